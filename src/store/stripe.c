#include "store/stripe.h"

#include "base/checksum.h"

#include <isa-l/erasure_code.h>

struct stripes stripes_of(uint64_t plog_size, size_t data)
{
    size_t rest = plog_size % stripe_bytes(data);
    return (struct stripes){data, plog_size / stripe_bytes(data) + (rest > 0),
                            rest > 0 ? block_ceiling((rest + data - 1) / data) : STRIPE_UNIT_BYTES};
}

uint64_t shard_checksums_at(struct stripes stripes)
{
    return stripes.count * STRIPE_UNIT_BYTES - (STRIPE_UNIT_BYTES - stripes.last_unit_bytes);
}

uint64_t shard_file_bytes(struct stripes stripes)
{
    return shard_checksums_at(stripes) + block_ceiling(stripes.count * sizeof(uint32_t));
}

uint32_t unit_checksum(uint64_t plog, size_t shard, size_t stripe, struct view unit)
{
    uint8_t place[16];
    store_u64(place, plog);
    store_u32(place + 8, (uint32_t)shard);
    store_u32(place + 12, (uint32_t)stripe);
    return crc32c(crc32c(0, view_of(place, sizeof place)), unit);
}

/* A Cauchy matrix, as any `data` of its rows can be inverted. That is not so for Vandermonde's. */
static void make_matrix(struct redundancy shape, uint8_t *matrix)
{
    gf_gen_cauchy1_matrix(matrix, (int)redundancy_width(shape), shape.data);
}

void coder_for_parity(struct coder *coder, struct redundancy shape)
{
    uint8_t matrix[PIECES_MAX * DATA_SHARDS_MAX];
    make_matrix(shape, matrix);
    coder->inputs = shape.data;
    coder->outputs = shape.spare;
    ec_init_tables(shape.data, shape.spare, matrix + coder->inputs * coder->inputs, coder->tables);
}

void coder_for_recovery(struct coder *coder, struct redundancy shape, const size_t *sources)
{
    size_t k = shape.data;
    uint8_t matrix[PIECES_MAX * DATA_SHARDS_MAX];
    uint8_t rows[DATA_SHARDS_MAX * DATA_SHARDS_MAX];
    uint8_t inverse[DATA_SHARDS_MAX * DATA_SHARDS_MAX];
    make_matrix(shape, matrix);
    for (size_t i = 0; i < k; i++)
        memcpy(rows + i * k, matrix + sources[i] * k, k);
    int singular = gf_invert_matrix(rows, inverse, (int)k);
    ASSERT(!singular);
    *coder = (struct coder){k};
    for (size_t shard = 0, next_source = 0; shard < k; shard++) {
        if (sources[next_source] == shard)
            next_source++;
        else
            memcpy(rows + coder->outputs++ * k, inverse + shard * k, k);
    }
    ec_init_tables((int)k, (int)coder->outputs, rows, coder->tables);
}

void coder_run(struct coder *coder, size_t size, uint8_t **inputs, uint8_t **outputs)
{
    ec_encode_data((int)size, (int)coder->inputs, (int)coder->outputs, coder->tables, inputs,
                   outputs);
}
