/* A file's rows are cut into blocks that each rebuild alone. The footer lists them. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

#define BLOCK_INDEX_KEY "streamlake.blocks"
#define BLOCK_MAX_BYTES (16 * MIB)

struct block {
    int64_t first_row; /* follows from the blocks before it */
    int64_t rows;
    int32_t bytes;          /* of its keys, values and headers */
    int32_t last_partition; /* rows are in the order of partition and offset */
    int64_t last_offset;
    uint64_t checksum; /* of the original records */
};

struct block_index {
    struct block *items;
    size_t count;
    size_t capacity;
};

void block_index_write(const struct block_index *index, struct buf *out);
MUST_USE enum status block_index_read(struct view text, struct block_index *out, struct error *err);
/* The first block with a record at or after this place, or `count`. */
size_t block_index_find(const struct block_index *index, int32_t partition, int64_t offset);
