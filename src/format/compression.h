/* The codecs of Kafka's record batches. */
#pragma once

#include "base/buffer.h"

/* Numbered as in a batch's attributes. */
enum codec {
    CODEC_NONE,
    CODEC_GZIP,
    CODEC_SNAPPY,
    CODEC_LZ4,
    CODEC_ZSTD,
};

/* Replaces the contents of `out`. Gives ERR_TOO_LARGE soon after it passes `limit_bytes`. */
MUST_USE enum status decompress(enum codec codec, struct view in, size_t limit_bytes,
                                struct buf *out, struct error *err);

struct compression {
    enum codec codec;
    int level; /* 0 for the codec's usual one */
};

/* Appends to `out`, in the form that every client reads. */
void compress_into(struct compression how, struct view in, struct buf *out);
/* Appends the bare stream, with no zlib header, which is Avro's "deflate". */
void deflate_raw(struct view in, struct buf *out);
