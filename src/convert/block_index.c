#include "convert/block_index.h"

#include "base/json.h"

#include <inttypes.h>

enum {
    FORMAT_VERSION = 1
};

void block_index_write(const struct block_index *index, struct buf *out)
{
    json_t *blocks = json_array();
    vec_each(block, index)
        json_array_append_new(blocks,
                              json_pack("[IiiIo]", (json_int_t)block->rows, block->bytes,
                                        block->last_partition, (json_int_t)block->last_offset,
                                        json_sprintf("%016" PRIx64, block->checksum)));
    json_auto_t *json = json_pack("{si so}", "version", FORMAT_VERSION, "blocks", blocks);
    json_to_buf(json, out);
}

enum status block_index_read(struct view text, struct block_index *out, struct error *err)
{
    json_auto_t *json = json_from_view(text);
    if (json_get_integer(json, "version") != FORMAT_VERSION)
        return error_set(err, ERR_UNSUPPORTED, "a file's blocks are not of format version %d",
                         FORMAT_VERSION);
    int64_t first_row = 0;
    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(json, "blocks"), i, item) {
        int rows;
        int bytes;
        int partition;
        json_int_t offset;
        const char *checksum;
        if (json_unpack(item, "[iiiIs]", &rows, &bytes, &partition, &offset, &checksum) != 0 ||
            rows < 1 || bytes < 0)
            return error_set(err, ERR_CORRUPT, "a file's list of blocks is damaged");
        vec_push(out, (struct block){first_row, rows, bytes, partition, offset,
                                     strtoull(checksum, NULL, 16)});
        first_row += rows;
    }
    return OK;
}

size_t block_index_find(const struct block_index *index, int32_t partition, int64_t offset)
{
    size_t at = 0;
    vec_each(block, index)
        at += block->last_partition < partition ||
              (block->last_partition == partition && block->last_offset < offset);
    return at;
}
