/* Where the demo plays: a temporary folder, and copies of this program that run in it.
 *
 * 1. They get none of the user's STREAMLAKE_* variables, and so reach only the stage's server.
 * 2. None outlives the demo. After a signal every wait fails, so that the stage is closed.
 */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

#define WORDS(...) ((const char *const[]){"streamlake", __VA_ARGS__, NULL})

struct stage {
    struct buf folder;
    struct buf address; /* of the server's HTTP port */
    pid_t server;
};

/* Takes a zeroed one, and makes its folder the working one. Close it even after a failure. */
MUST_USE enum status stage_open(struct stage *stage, struct error *err);
void stage_close(struct stage *stage);

MUST_USE enum status stage_serve(struct stage *stage, const char *const *words, struct error *err);
void stage_kill_server(struct stage *stage);
/* Runs a client to its end. What it prints goes to the file `output`. */
MUST_USE enum status stage_run(const struct stage *stage, const char *const *words,
                               const char *output, struct error *err);
/* Waits a moment. */
MUST_USE enum status stage_pause(struct error *err);

MUST_USE enum status stage_read(const char *path, struct buf *out, struct error *err);
MUST_USE enum status stage_remove(const char *path, struct error *err);
/* What a folder's files take on the file system, as du counts it. */
int64_t stage_folder_bytes(const char *path);
