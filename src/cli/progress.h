/* A line on standard error that shows how long work is going, if that is a terminal. */
#pragma once

#include "base/thread.h"

#include <stdatomic.h>

struct progress {
    const char *activity;
    _Atomic int64_t records; /* the worker adds to these */
    _Atomic int64_t bytes;
    int64_t total_bytes; /* 0 if unknown */
    int64_t began_ms;
    bool shown;
    struct ticker *ticker;
};

/* Start one zeroed but for `activity` and `total_bytes`. */
void progress_start(struct progress *progress);
/* Wipes the line. It may be called again. */
void progress_stop(struct progress *progress);
