/* A file or standard input as a stream of bytes, decompressed and made UTF-8 on the way. */
#pragma once

#include "base/buffer.h"

struct input_options {
    bool decompresses;           /* if it starts as gzip or zstd does */
    const char *encoding;        /* a name that iconv knows, or NULL to leave the bytes alone */
    bool follows_utf16_mark;     /* with no `encoding` */
    _Atomic int64_t *read_bytes; /* counts those of the file itself; may be NULL */
};

struct input;

/* "-" is standard input. Close it even after a failure. */
MUST_USE enum status input_open(const char *path, const struct input_options *options,
                                struct input **out, struct error *err);
/* Appends what there is, and waits only if there is nothing. It appends nothing at the end. */
MUST_USE enum status input_read(struct input *input, struct buf *out, struct error *err);
/* The descriptor of a named, regular file whose bytes are given as they are; or else -1. */
int input_plain_file(const struct input *input);
void input_close(struct input **input);

/* `start` is the first bytes of something. */
bool starts_as_utf16(struct view start);
