/* Shows a bucket as a folder, through FUSE. It is a client: all that it does is S3 calls. */
#pragma once

#include "client/api.h"

struct mount_options {
    struct api *api;
    const char *place; /* BUCKET or BUCKET/PREFIX */
    const char *folder;
    const char *scratch_folder;
    int64_t patience_ms; /* how long a call waits for a server that is away */
    bool is_read_only;
};

/* Serves until the folder is unmounted, or a signal asks for that. It then saves what is still
 * unsaved, and fails if it cannot. */
MUST_USE enum status mount_run(const struct mount_options *options, struct error *err);
