/* Reads a small text file, or a pipe, whole. */
#pragma once

#include "base/buffer.h"

/* Fills an empty `out`. The file must be under `max_bytes`, and have no NUL. */
MUST_USE enum status text_file_read(const char *path, size_t max_bytes, struct buf *out,
                                    struct error *err);
