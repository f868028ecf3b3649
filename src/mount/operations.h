/* Answers the kernel's requests, on libfuse's threads. */
#pragma once

#include "mount/space.h"
#include "mount/tree.h"

#define FUSE_USE_VERSION 312
#include <fuse_lowlevel.h>

/* The session's user data. */
struct mounted {
    struct tree tree;
    struct space_gauge space;
    struct fuse_session *session;
    _Atomic int64_t saving_until_ms; /* the last saves share one patience */
};

extern const struct fuse_lowlevel_ops mount_operations;
