/* Encodes a file's blocks as Parquet, each on another thread while its caller fills the next. */
#pragma once

#include "disk/scheduler.h"
#include "format/parquet.h"

#include <pthread.h>

/* Start one zeroed. It must not move, and its sink must outlive it. */
struct block_writer {
    struct parquet_writer *parquet;
    bool is_busy; /* while it is, `parquet`, `block` and `failure` are the thread's */
    pthread_t thread;
    enum io_class io_class;
    struct columns block;
    struct error failure;
};

/* `sample` decides the encodings. */
MUST_USE enum status block_writer_open(struct block_writer *writer, const struct schema *schema,
                                       const struct columns *sample, struct parquet_sink sink,
                                       struct error *err);
/* Takes the block's values, and leaves it with some that are to be cleared. A failure comes from
 * the next call. After the last block `parquet` is the caller's to finish. */
MUST_USE enum status block_writer_add(struct block_writer *writer, struct columns *block,
                                      bool is_last, struct error *err);
void block_writer_free(struct block_writer *writer);
