/* The seeded records of the demo and of every benchmark: mobile network session logs in JSON, of
 * about 1.2 KB and 60 fields, skewed as real ones are. */
#pragma once

#include "base/buffer.h"

struct session_logs {
    uint64_t random; /* start it as the seed */
    int64_t count;
};

/* Appends one record, with no newline. */
void session_log_next(struct session_logs *logs, struct buf *out);
