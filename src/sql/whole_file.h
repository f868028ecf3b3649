/* An input as a file that DuckDB can read more than once, and that is mapped for our own checks.
 * Unless it is such a file already, it is copied to the scratch folder. */
#pragma once

#include "client/input.h"

#include <stdio.h>

/* Start one zeroed, and close it even after a failure. */
struct whole_file {
    FILE *file;
    struct view bytes;
    char path[32]; /* as a string of SQL. A file's own name could be taken for a pattern */
};

MUST_USE enum status whole_file_open(struct whole_file *whole, struct input *input,
                                     struct error *err);
/* Checks that it is UTF-8, and mends what DuckDB misreads: a byte order mark, and mixed line ends
 * outside quotes. `delimiter` is NULL if it is one of the usual. */
MUST_USE enum status whole_file_make_text(struct whole_file *whole, const char *delimiter,
                                          struct error *err);
/* The line, from 1, that this byte is in. */
int64_t whole_file_line_of(const struct whole_file *whole, const uint8_t *at);
void whole_file_close(struct whole_file *whole);
