/* Runs this same program as a child process, within limits, and waits for it.
 *
 * 1. The child has three descriptors, and of the environment only TMPDIR.
 * 2. It has ended when the call returns, and it dies with the server, even with a killed one.
 */
#pragma once

#include "base/buffer.h"

struct child_options {
    const char *const *arguments; /* from the program's name on, ended by NULL */
    struct view input;
    int64_t timeout_ms;
    int64_t memory_bytes; /* resident; also the size of any file that it writes */
    size_t output_bytes;
    int client_socket; /* it is killed once this is shut down, from either end */
};

/* `output` gets its standard output. Passing a limit gives ERR_INVALID, with the reason. */
MUST_USE enum status child_run(const struct child_options *options, struct buf *output,
                               int *exit_status, struct error *err);
