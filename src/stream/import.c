/* Appending batches that another broker has numbered. Runs on the caller's thread. */
#include "stream/internal.h"

#include <inttypes.h>

struct imported {
    struct awaited_write awaited;
    size_t position;
    size_t size;
    int64_t first_offset;
    int64_t end;
};

struct imported_list {
    struct imported *items;
    size_t count;
    size_t capacity;
};

enum {
    BATCHES_MAX = 10000
};

/* Checks the batches, and adds one for a gap at the end. */
static enum status split(struct buf *batches, int64_t next, int64_t end, struct imported_list *out,
                         struct error *err)
{
    struct batch_header header;
    for (size_t at = 0; at < batches->size; at += header.size) {
        if (!batch_parse_header(view_from(buf_view(batches), at), &header))
            return error_set(err, ERR_INVALID, "a batch is cut short");
        if (header.size > (size_t)MESSAGE_MAX_BYTES + KIB || out->count == BATCHES_MAX)
            return error_set(err, ERR_TOO_LARGE,
                             "an import takes up to %d batches, of up to 64 MiB", BATCHES_MAX);
        if (batch_admit(batches->data + at, header.size, (struct batch_rules){.imported = true},
                        &header, err) != OK)
            return err->code == ERR_CORRUPT ? (err->code = ERR_INVALID) : err->code;
        if (header.first_offset < next)
            return error_set(err, ERR_INVALID, "a batch starts at %" PRId64 ", before %" PRId64,
                             header.first_offset, next);
        next = header.last_offset + 1;
        vec_push(out, (struct imported){.position = at, header.size, header.first_offset, next});
    }
    if (next < end) {
        vec_push(out,
                 (struct imported){.position = batches->size, BATCH_HEADER_BYTES, end - 1, end});
        batch_put_gap(batches, end - 1, end - 1, 0);
    }
    return OK;
}

static enum status add_all(struct stream *stream, int64_t from, struct buf *batches,
                           struct imported_list *list, struct error *err)
{
    LOCKED(&stream->topic->owner->lock);
    TRY(stream_await_append(stream, err));
    if (stream->accepted_end != from || stream->bounds.end != from)
        return error_set(err, ERR_CONFLICT, "%s-%d ends at %" PRId64 ", not at %" PRId64,
                         stream->topic->name, stream->partition, stream->accepted_end, from);
    vec_each(item, list) {
        uint8_t *batch = batches->data + item->position;
        batch_stamp(batch, item->first_offset, stream->bounds.epoch);
        awaited_write_start(&item->awaited);
        item->awaited.write.stream = stream;
        stream_add_batch(&item->awaited.write, FRAME_SPARSE_BATCH, view_of(batch, item->size),
                         item->end);
    }
    return OK;
}

enum status stream_import(struct stream *stream, int64_t from, struct buf *batches, int64_t end,
                          struct error *err)
{
    if (from < 0 || end > OFFSET_MAX)
        return error_set(err, ERR_INVALID, "offsets run from 0 to %" PRId64, OFFSET_MAX);
    OWNED(vec_free) struct imported_list list = {0};
    TRY(split(batches, from, end, &list, err));
    TRY(add_all(stream, from, batches, &list, err));
    /* They are in one group, so they have one outcome. */
    enum status status = OK;
    vec_each(item, &list)
        status = awaited_write_finish(&item->awaited, err);
    return status;
}
