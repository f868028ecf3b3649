#include "store/layout.h"

#include "store/stripe.h"

#include <inttypes.h>
#include <stdio.h>

bool layout_same_files(const struct plog_layout *a, const struct plog_layout *b)
{
    if (a->shape.data != b->shape.data || a->shape.spare != b->shape.spare)
        return false;
    for (size_t i = 0; i < layout_width(a); i++)
        if (a->pieces[i].disk_id != b->pieces[i].disk_id || a->pieces[i].tag != b->pieces[i].tag)
            return false;
    return true;
}

struct piece piece_on(const struct member *member)
{
    return (struct piece){member->id, (uint32_t)random_u64() | 1};
}

struct disk_name piece_name(uint64_t plog, uint32_t tag)
{
    char kind[16] = PLOG_FILES;
    if (tag != 0)
        snprintf(kind, sizeof kind, PLOG_FILES ".%08" PRIx32, tag);
    return disk_name(kind, plog);
}

bool piece_name_parse(const char *name, uint64_t *plog, uint32_t *tag)
{
    const char *dash = strchr(name, '-');
    const char *dot = strchr(name, '.');
    *plog = dash ? strtoull(dash + 1, NULL, 16) : 0;
    *tag = dot ? (uint32_t)strtoul(dot + 1, NULL, 16) : 0;
    return strcmp(piece_name(*plog, *tag).text, name) == 0;
}

uint64_t piece_bytes(uint64_t plog_size, struct redundancy shape)
{
    return shape.data == 1 ? plog_size : shard_file_bytes(stripes_of(plog_size, shape.data));
}

struct key plog_key(uint64_t id)
{
    return key_of_u64(KEY_PLOG, id);
}

void plog_record_stage(struct meta_batch *batch, const struct plog_record *record)
{
    const struct plog_layout *layout = &record->layout;
    OWNED(buf_free) struct buf value = {0};
    buf_put_u8(&value, record->info.kind);
    buf_put_u8(&value, record->info.state);
    buf_put_u64(&value, record->info.size);
    buf_put_u16(&value, record->shard);
    buf_put_u8(&value, layout->tier);
    buf_put_u8(&value, layout->shape.data);
    buf_put_u8(&value, layout->shape.spare);
    buf_put_varint(&value, record->sealed_ms);
    buf_put_u8(&value, record->has_hole);
    for (size_t i = 0; i < layout_width(layout); i++) {
        buf_put_u32(&value, layout->pieces[i].disk_id);
        buf_put_u32(&value, layout->pieces[i].tag);
        buf_put_u8(&value, layout->pieces[i].damaged);
    }
    if (record->info.writer != 0)
        buf_put_u64(&value, record->info.writer);
    batch_put(batch, plog_key(record->info.id), buf_view(&value));
}

enum status plog_record_decode(uint64_t id, struct view value, struct plog_record *out,
                               struct error *err)
{
    struct cursor in = cursor_of(value);
    struct plog_layout *layout = &out->layout;
    *out = (struct plog_record){.info.id = id};
    out->info.kind = cursor_u8(&in);
    out->info.state = cursor_u8(&in);
    out->info.size = cursor_u64(&in);
    out->shard = cursor_u16(&in);
    layout->tier = cursor_u8(&in);
    layout->shape.data = cursor_u8(&in);
    layout->shape.spare = cursor_u8(&in);
    if (!redundancy_is_valid(layout->shape) || layout->tier >= TIERS)
        return meta_damaged(err, "a PLog");
    /* A record that ends here is from a pool of one disk with no label. */
    layout->pieces[0].disk_id = FIRST_MEMBER_ID;
    if (cursor_done(&in))
        return OK;
    out->sealed_ms = cursor_varint(&in);
    out->has_hole = cursor_u8(&in);
    for (size_t i = 0; i < layout_width(layout); i++) {
        layout->pieces[i].disk_id = cursor_u32(&in);
        layout->pieces[i].tag = cursor_u32(&in);
        layout->pieces[i].damaged = cursor_u8(&in);
    }
    if (cursor_left(&in) > 0)
        out->info.writer = cursor_u64(&in);
    return cursor_done(&in) ? OK : meta_damaged(err, "a PLog");
}

enum status plog_record_get(struct meta *meta, uint64_t id, struct plog_record *out,
                            struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status = meta_get(meta, plog_key(id), &value, err);
    if (status == OK)
        TRY(plog_record_decode(id, buf_view(&value), out, err));
    if (status == ERR_NOT_FOUND || (status == OK && out->info.state == PLOG_DEAD))
        return error_set(err, ERR_NOT_FOUND, "PLog %" PRIu64 " has been removed", id);
    return status;
}

struct record_scan {
    plog_record_visit *visit;
    void *context;
    enum status status;
    struct error *err;
};

static bool visit_value(void *context, struct view key, struct view value)
{
    struct record_scan *scan = context;
    struct cursor parts = key_parts(key);
    struct plog_record record;
    scan->status = plog_record_decode(cursor_u64(&parts), value, &record, scan->err);
    return scan->status == OK && scan->visit(scan->context, &record);
}

enum status plog_records_scan(struct meta *meta, uint64_t from, plog_record_visit *visit,
                              void *context, struct error *err)
{
    struct record_scan scan = {visit, context, OK, err};
    TRY(meta_scan_from(meta, key_of(KEY_PLOG), plog_key(from), visit_value, &scan, err));
    return scan.status;
}
