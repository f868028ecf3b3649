/* Reed-Solomon stripes: where a PLog's bytes lie in its shards, and the coding. No I/O.
 *
 * A stripe is one unit on each shard. The last stripe's unit is as small as will do. A shard's file
 * is its units, and then a checksum for each, which says which shard to blame.
 */
#pragma once

#include "disk/disk.h"
#include "disk/redundancy.h"

#define STRIPE_UNIT_BYTES (64 * KIB)

struct stripes {
    size_t data;  /* shards */
    size_t count; /* the last included */
    size_t last_unit_bytes;
};

/* ISA-L's tables, for one job of coding. */
struct coder {
    size_t inputs;
    size_t outputs;
    uint8_t tables[32 * DATA_SHARDS_MAX * SPARE_PIECES_MAX];
};

struct stripes stripes_of(uint64_t plog_size, size_t data);

/* The PLog's bytes in a full one. */
static inline size_t stripe_bytes(size_t data)
{
    return data * STRIPE_UNIT_BYTES;
}

static inline size_t stripe_unit_bytes(struct stripes stripes, size_t stripe)
{
    return stripe + 1 == stripes.count ? stripes.last_unit_bytes : STRIPE_UNIT_BYTES;
}

uint64_t shard_checksums_at(struct stripes stripes);
uint64_t shard_file_bytes(struct stripes stripes);
uint32_t unit_checksum(uint64_t plog, size_t shard, size_t stripe, struct view unit);

/* From the data shards to the parity shards. */
void coder_for_parity(struct coder *coder, struct redundancy shape);
/* From `shape.data` shards, given by rising index, to the data shards that are not among them. */
void coder_for_recovery(struct coder *coder, struct redundancy shape, const size_t *sources);
void coder_run(struct coder *coder, size_t size, uint8_t **inputs, uint8_t **outputs);
