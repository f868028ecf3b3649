#include "stream/erase.h"

#include "stream/log_compaction.h"
#include "stream/reclaim.h"
#include "stream/topic_lock.h"

#include <unistd.h>

/* Checkpoints wait for one commit's worth. */
#define COMMIT_AFTER_BYTES (16 * MIB)

enum {
    ATTEMPTS = 8,
    POLL_US = 10000,
};

static int64_t first_logged(struct stream *stream)
{
    LOCKED(&stream->topic->owner->lock);
    return stream->first_logged;
}

struct stored_scan {
    int64_t *offset;
    batch_visit *visit;
    void *context;
};

static bool visit_stored(void *context, struct view batch, int64_t arrival_ms)
{
    struct stored_scan *scan = context;
    struct batch_header header;
    if (batch_parse_header(batch, &header))
        *scan->offset = header.last_offset + 1;
    return scan->visit(scan->context, batch, arrival_ms);
}

enum status stream_scan_stored(struct stream *stream, int64_t *offset, batch_visit *visit,
                               void *context, struct error *err)
{
    struct stored_scan scan = {offset, visit, context};
    int64_t end = stream_bounds(stream).end;
    for (int attempt = 1;; attempt++) {
        *offset = MAX(*offset, first_logged(stream));
        enum status status = stream_scan_log(stream, *offset, end, visit_stored, &scan, err);
        /* Retention or compaction came between. */
        if ((status != ERR_NOT_FOUND && status != ERR_CONFLICT) || attempt == ATTEMPTS)
            return status;
    }
}

/* One commit's work. */
struct erasing {
    struct stream *stream;
    const struct ranges *offsets;
    int64_t next_offset;
    int64_t count;
    struct frame_refs frames;  /* of the slices that are rewritten */
    VEC(size_t) slice_lengths; /* in frames */
    uint64_t bytes;
    struct plog_reader reader;
    struct plog_writer writer;
    struct plog_group group;
    struct buf batch;
};

static void erasing_free(struct erasing *erasing)
{
    vec_free(&erasing->frames);
    vec_free(&erasing->slice_lengths);
    plog_reader_free(&erasing->reader);
    if (plog_seal(&erasing->writer, &(struct error){0}) != OK)
        plog_abandon(&erasing->writer);
    plog_group_free(&erasing->group);
    buf_free(&erasing->batch);
}

static bool choose_slice(void *context, const struct slice *slice)
{
    struct erasing *erasing = context;
    if (ranges_overlap(erasing->offsets, slice->first_offset, slice->last_offset)) {
        vec_each(frame, &slice->frames)
            vec_push(&erasing->frames, *frame);
        vec_push(&erasing->slice_lengths, slice->frames.count);
        erasing->bytes += slice->bytes;
    }
    erasing->next_offset = slice->last_offset + 1;
    return erasing->bytes < COMMIT_AFTER_BYTES &&
           erasing->next_offset < vec_last(erasing->offsets)->end;
}

static bool keeps(void *context, int64_t offset)
{
    struct erasing *erasing = context;
    bool goes = ranges_overlap(erasing->offsets, offset, offset);
    erasing->count += goes;
    return !goes;
}

/* Leaves `ref` with the frame's place in the group. */
static enum status copy_frame(struct erasing *erasing, struct frame_ref *ref, struct error *err)
{
    struct view payload;
    struct frame frame;
    struct batch_header header;
    TRY(plog_read(&erasing->reader, ref->entry, &payload, err));
    TRY(frame_parse(payload, &frame, err));
    if (ranges_overlap(erasing->offsets, ref->first_offset, ref->last_offset) &&
        batch_parse_header(frame.body, &header) && !(header.attributes & BATCH_CONTROL)) {
        TRY(batch_filter(frame.body, keeps, erasing, &erasing->batch, err));
        frame.body = buf_view(&erasing->batch);
    }
    ref->entry = frame_add(&erasing->group, &frame);
    return OK;
}

/* The old PLog's share is left as it was, which is how a purge sees that it has dead frames. */
static enum status rewrite_slices(struct erasing *erasing, struct error *err)
{
    struct streams *streams = erasing->stream->topic->owner;
    vec_each(ref, &erasing->frames)
        TRY(copy_frame(erasing, ref, err));
    uint32_t position;
    TRY(plog_append(streams->options.pool, PLOG_REGROUPED, &erasing->writer, &erasing->group,
                    &position, err));
    vec_each(ref, &erasing->frames) {
        ref->entry.plog = erasing->writer.info.id;
        ref->entry.position += position;
    }
    TRY(plog_seal(&erasing->writer, err));
    OWNED(batch_free) struct meta_batch batch = {.meta = streams->meta};
    TRY(topic_require_unlocked(&batch, erasing->stream->topic, NO_ERASURE, err));
    const struct frame_ref *frames = erasing->frames.items;
    vec_each(length, &erasing->slice_lengths) {
        TRY(slice_stage(&batch, erasing->stream->id, frames, *length, err));
        frames += *length;
    }
    return batch_commit(&batch, err);
}

enum status stream_erase(struct stream *stream, const struct ranges *offsets, int64_t *count,
                         struct error *err)
{
    struct streams *streams = stream->topic->owner;
    OWNED(cleaner_let_go) struct streams *cleaning = NULL;
    TRY(cleaner_hold(streams, &cleaning, err));
    for (int64_t from = offsets->items[0].first; from < vec_last(offsets)->end;) {
        OWNED(admin_end) struct streams *held = NULL;
        TRY(admin_begin(streams, &held, err));
        OWNED(erasing_free) struct erasing erasing = {stream, offsets, .reader.pool = streams->options.pool};
        TRY(checkpoint_write(streams, err));
        TRY(slices_scan(streams->meta, stream->id, from, choose_slice, &erasing, err));
        if (erasing.frames.count == 0 || stream->topic->deleted)
            break;
        TRY(rewrite_slices(&erasing, err));
        *count += erasing.count;
        from = erasing.next_offset;
    }
    return OK;
}

static enum status settle(struct streams *streams, struct plog_infos *plogs, struct error *err)
{
    OWNED(admin_end) struct streams *held = NULL;
    TRY(admin_begin(streams, &held, err));
    TRY(checkpoint_write(streams, err));
    TRY(retention_apply(streams, err));
    return pool_list_all(streams->options.pool, 0, plogs, err);
}

static enum status purge_plog(struct streams *streams, const struct topic *topic,
                              const struct plog_info *info, struct error *err)
{
    OWNED(admin_end) struct streams *held = NULL;
    TRY(admin_begin(streams, &held, err));
    enum status status = reclaim_purge(streams, topic, info, err);
    return status == ERR_NOT_FOUND ? OK : status;
}

/* `*newest` is set by the first pass, as later PLogs have nothing that was erased. */
static enum status purge_pass(struct streams *streams, const struct topic *topic, uint64_t *newest,
                              struct error *err)
{
    OWNED(vec_free) struct plog_infos plogs = {0};
    TRY(settle(streams, &plogs, err));
    if (*newest == 0 && plogs.count > 0)
        *newest = vec_last(&plogs)->id;
    enum status status = OK;
    vec_each(info, &plogs) {
        struct error failure;
        if (info->kind != PLOG_BLOBS && info->id <= *newest)
            status =
                error_keep_first(status, purge_plog(streams, topic, info, &failure), &failure, err);
    }
    return status;
}

enum status streams_purge(struct streams *streams, const struct topic *topic, int64_t deadline_ms,
                          struct error *err)
{
    TRY(follow_announce_erasure(streams, err));
    OWNED(cleaner_let_go) struct streams *cleaning = NULL;
    TRY(cleaner_hold(streams, &cleaning, err));
    uint64_t newest = 0;
    for (int attempt = 1;; attempt++) {
        enum status status = purge_pass(streams, topic, &newest, err);
        if ((status != ERR_UNAVAILABLE && status != ERR_CONFLICT) ||
            (attempt > 1 && steady_ms() >= deadline_ms))
            return status;
        usleep(POLL_US);
    }
}
