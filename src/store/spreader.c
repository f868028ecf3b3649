#include "store/spreader.h"

#define POLITE_TRANSFER_BYTES (256 * KIB)
#define TRANSFER_BYTES (16 * MIB)

enum {
    SPAN_STRIPES = 4 /* coded and written together */
};

size_t transfer_bytes(const struct member *member)
{
    bool remote = member != NULL && member->disk.read_ahead_bytes > 0;
    return io_class_now() == IO_REPAIR && !remote ? POLITE_TRANSFER_BYTES : TRANSFER_BYTES;
}

enum status spreader_create(struct spreader *spreader, struct members *members,
                            const struct plog_record *record, piece_set pieces, struct error *err)
{
    const struct plog_layout *layout = &record->layout;
    spreader->files.members = members;
    spreader->plog = record->info.id;
    spreader->shape = layout->shape;
    for (size_t i = 0; i < layout_width(layout); i++) {
        if (!(pieces >> i & 1))
            continue;
        spreader->pieces[spreader->files.disks.count] = i;
        file_set_add(&spreader->files, members_find(members, layout->pieces[i].disk_id),
                     piece_name(record->info.id, layout->pieces[i].tag));
    }
    if (layout_is_striped(layout))
        coder_for_parity(&spreader->coder, layout->shape);
    return file_set_create(&spreader->files,
                           spreader->is_cached ? DISK_CREATE : DISK_CREATE_ALIGNED, err);
}

enum status spreader_copy(struct spreader *spreader, struct view bytes, struct error *err)
{
    size_t step = transfer_bytes(spreader->files.disks.items[0]);
    for (size_t at = 0; at < bytes.size; at += step)
        TRY(file_set_append(&spreader->files, view_of(bytes.data + at, MIN(step, bytes.size - at)),
                            err));
    return OK;
}

static enum status append_shards(struct spreader *spreader, size_t size, struct error *err)
{
    struct view parts[PIECES_MAX];
    for (size_t i = 0; i < spreader->files.disks.count; i++)
        parts[i] = view_of(spreader->shards[spreader->pieces[i]].bytes, size);
    return file_set_append_each(&spreader->files, parts, err);
}

/* Deals the units of a span out to the data shards, with zeros past its end. */
static void deal(struct spreader *spreader, struct view span, struct stripes stripes)
{
    for (size_t stripe = 0; stripe < stripes.count; stripe++) {
        size_t unit = stripe_unit_bytes(stripes, stripe);
        for (size_t shard = 0; shard < stripes.data; shard++) {
            uint8_t *to = spreader->shards[shard].bytes + stripe * STRIPE_UNIT_BYTES;
            size_t taken = MIN(unit, span.size);
            memset(mempcpy(to, span.data, taken), 0, unit - taken);
            span = view_from(span, taken);
        }
    }
}

static enum status write_span(struct spreader *spreader, struct view span, struct error *err)
{
    struct stripes stripes = stripes_of(span.size, spreader->shape.data);
    size_t size = shard_checksums_at(stripes);
    uint8_t *shards[PIECES_MAX];
    for (size_t i = 0; i < redundancy_width(spreader->shape); i++) {
        plog_group_reserve(&spreader->shards[i], size);
        shards[i] = spreader->shards[i].bytes;
    }
    deal(spreader, span, stripes);
    coder_run(&spreader->coder, size, shards, shards + stripes.data);
    for (size_t i = 0; i < spreader->files.disks.count; i++) {
        size_t shard = spreader->pieces[i];
        for (size_t stripe = 0; stripe < stripes.count; stripe++)
            buf_put_u32(
                &spreader->checksums[shard],
                unit_checksum(spreader->plog, shard, spreader->stripes_written + stripe,
                              view_of(spreader->shards[shard].bytes + stripe * STRIPE_UNIT_BYTES,
                                      stripe_unit_bytes(stripes, stripe))));
    }
    spreader->stripes_written += stripes.count;
    return append_shards(spreader, size, err);
}

enum status spreader_write(struct spreader *spreader, struct view bytes, struct error *err)
{
    if (spreader->shape.data == 1)
        return spreader_copy(spreader, bytes, err);
    size_t span_bytes = SPAN_STRIPES * stripe_bytes(spreader->shape.data);
    struct plog_group *pending = &spreader->pending;
    while (bytes.size > 0) {
        struct view part = view_of(bytes.data, MIN(bytes.size, span_bytes - pending->size));
        bytes = view_from(bytes, part.size);
        if (part.size < span_bytes) {
            plog_group_reserve(pending, span_bytes);
            memcpy(pending->bytes + pending->size, part.data, part.size);
            pending->size += part.size;
            part = view_of(pending->bytes, pending->size);
        }
        if (part.size == span_bytes) {
            pending->size = 0;
            TRY(write_span(spreader, part, err));
        }
    }
    return OK;
}

static enum status finish_shards(struct spreader *spreader, struct error *err)
{
    if (spreader->pending.size > 0)
        TRY(write_span(spreader, view_of(spreader->pending.bytes, spreader->pending.size), err));
    size_t size = block_ceiling(spreader->stripes_written * sizeof(uint32_t));
    for (size_t i = 0; i < spreader->files.disks.count; i++) {
        struct plog_group *shard = &spreader->shards[spreader->pieces[i]];
        struct view checksums = buf_view(&spreader->checksums[spreader->pieces[i]]);
        plog_group_reserve(shard, size);
        memset(mempcpy(shard->bytes, checksums.data, checksums.size), 0, size - checksums.size);
    }
    return append_shards(spreader, size, err);
}

enum status spreader_sync(struct spreader *spreader, struct error *err)
{
    if (spreader->stripes_written > 0 || spreader->pending.size > 0)
        TRY(finish_shards(spreader, err));
    return file_set_sync(&spreader->files, err);
}

void spreader_free(struct spreader *spreader)
{
    file_set_close(&spreader->files);
    plog_group_free(&spreader->pending);
    for (size_t i = 0; i < PIECES_MAX; i++) {
        plog_group_free(&spreader->shards[i]);
        buf_free(&spreader->checksums[i]);
    }
}
