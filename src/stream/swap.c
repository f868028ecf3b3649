/* Replaces runs of slices with their compacted frames.
 *
 * 1. A commit names frames only after they are synced.
 * 2. Their PLog is sealed under `admin_lock`, or it would be reclaimed before the commit names it.
 * 3. How far a stream is cleaned is recorded only if every swap of its pass was made.
 */
#include "disk/scheduler.h"
#include "stream/log_compaction.h"
#include "stream/topic_lock.h"

#define COMMIT_AFTER_BYTES (64 * MIB)

static enum status write_swap(struct swaps *swaps, struct stream *stream, struct view batches,
                              const struct frame_refs *frames, struct error *err)
{
    if (swaps->written_bytes == 0)
        TRY(plog_create(swaps->streams->options.pool, PLOG_REGROUPED, &swaps->writer, err));
    OWNED(plog_group_free) struct plog_group group = {0};
    struct swap swap = {stream, swaps->frames.count, frames->count};
    int32_t epoch = stream_bounds(stream).epoch;
    vec_each(ref, frames) {
        struct frame frame = {FRAME_SPARSE_BATCH, stream->id, epoch, ref->arrival_ms,
                              view_of(batches.data + ref->entry.position, ref->entry.size)};
        vec_push(&swaps->frames, *ref);
        vec_last(&swaps->frames)->entry = frame_add(&group, &frame);
    }
    swaps->written_bytes += group.size;
    uint32_t position;
    TRY(plog_write(&swaps->writer, &group, &position, err));
    for (size_t i = swap.first_frame; i < swaps->frames.count; i++) {
        swaps->frames.items[i].entry.plog = swaps->writer.info.id;
        swaps->frames.items[i].entry.position += position;
    }
    vec_push(&swaps->swaps, swap);
    return OK;
}

enum status swaps_add(struct swaps *swaps, struct stream *stream, struct view batches,
                      const struct frame_refs *frames, struct error *err)
{
    enum status status = write_swap(swaps, stream, batches, frames, err);
    if (status == OK &&
        (swaps->written_bytes >= COMMIT_AFTER_BYTES || plog_is_spent(&swaps->writer)))
        status = swaps_commit(swaps, err);
    swaps->failed = status != OK;
    return status;
}

static bool is_abandoned(struct swaps *swaps, struct stream *stream)
{
    return stream->topic->deleted || !stream->topic->options.compact ||
           map_get(&swaps->abandoned, MAP_KEY(stream->id)) != NULL;
}

static enum status stage_swap(struct swaps *swaps, const struct swap *swap,
                              struct meta_batch *batch, struct error *err)
{
    struct stream *stream = swap->stream;
    const struct frame_ref *frames = &swaps->frames.items[swap->first_frame];
    enum status locked = topic_require_unlocked(batch, stream->topic, "it is not compacted", err);
    if (locked != OK && locked != ERR_LOCKED)
        return locked;
    if (locked != OK || is_abandoned(swaps, stream) ||
        stream->first_logged > frames[0].first_offset) {
        map_put(&swaps->abandoned, MAP_KEY(stream->id), stream);
        return OK;
    }
    TRY(slices_remove(batch, stream->id, frames[0].first_offset,
                      frames[swap->frame_count - 1].last_offset, err));
    for (size_t i = 0; i < swap->frame_count; i++)
        TRY(slice_stage(batch, stream->id, &frames[i], 1, err));
    return OK;
}

static void stage_cleaning(const struct finished_pass *pass, struct meta_batch *batch)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_varint(&value, pass->cleaning.cleaned_to);
    vec_each(mark, &pass->cleaning.marks) {
        buf_put_varint(&value, mark->offset);
        buf_put_varint(&value, mark->cleaned_ms);
    }
    batch_put(batch, key_of_u64(KEY_CLEANING, pass->stream->id), buf_view(&value));
}

void cleaning_load(struct cleaning *cleaning, struct cursor *in)
{
    cleaning->cleaned_to = cursor_varint(in);
    while (cursor_left(in) > 0) {
        struct tombstone_mark mark = {cursor_varint(in)};
        mark.cleaned_ms = cursor_varint(in);
        vec_push(&cleaning->marks, mark);
    }
}

static void forget_results(struct swaps *swaps)
{
    vec_each(pass, &swaps->passes)
        vec_free(&pass->cleaning.marks);
    vec_free(&swaps->passes);
    vec_free(&swaps->swaps);
    vec_free(&swaps->frames);
    swaps->written_bytes = 0;
}

enum status swaps_commit(struct swaps *swaps, struct error *err)
{
    struct streams *streams = swaps->streams;
    if (swaps->written_bytes == 0 && swaps->passes.count == 0)
        return OK;
    if (swaps->written_bytes > 0)
        TRY(plog_sync(&swaps->writer, err));
    OWNED(batch_free) struct meta_batch batch = {.meta = streams->meta};
    IO_CLASS(IO_READ); /* others wait for the lock */
    OWNED(admin_end) struct streams *held = NULL;
    TRY(admin_begin(streams, &held, err));
    TRY(plog_seal(&swaps->writer, err));
    vec_each(swap, &swaps->swaps)
        TRY(stage_swap(swaps, swap, &batch, err));
    vec_each(pass, &swaps->passes)
        if (!is_abandoned(swaps, pass->stream))
            stage_cleaning(pass, &batch);
    TRY(admin_commit(streams, &batch, err));
    forget_results(swaps);
    return OK;
}

void swaps_free(struct swaps *swaps)
{
    if (plog_seal(&swaps->writer, &(struct error){0}) != OK)
        plog_abandon(&swaps->writer);
    forget_results(swaps);
    map_free(&swaps->abandoned);
}
