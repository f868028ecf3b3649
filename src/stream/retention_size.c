/* retention.bytes: finds the offset before which a stream has more than it should keep. Records
 * count for the bytes that they took in the log, wherever they are now. As in Kafka, whole pieces
 * go, and only while what is left is at least the limit. */
#include "stream/internal.h"

enum {
    /* Weighing walks the whole index, so a full stream first grows by this part of its limit. */
    SLACK_DIVISOR = 32
};

struct weighing {
    int64_t next_offset;
    uint64_t bytes;
    uint64_t max_bytes; /* the walk stops before passing this */
    bool stopped;
};

static bool add_piece(struct weighing *weighing, int64_t last_offset, uint64_t bytes)
{
    weighing->stopped = bytes > weighing->max_bytes - weighing->bytes;
    if (!weighing->stopped) {
        weighing->bytes += bytes;
        weighing->next_offset = last_offset + 1;
    }
    return !weighing->stopped;
}

static bool add_hold(void *weighing, const struct hold *hold)
{
    return add_piece(weighing, hold->last_offset, hold->log_bytes);
}

static bool add_slice(void *weighing, const struct slice *slice)
{
    return add_piece(weighing, slice->last_offset, slice->bytes);
}

static enum status walk(struct stream *stream, struct weighing *weighing, struct error *err)
{
    struct meta *meta = stream->topic->owner->meta;
    TRY(holds_scan(meta, stream->id, 0, add_hold, weighing, err));
    if (weighing->stopped)
        return OK;
    return slices_scan(meta, stream->id, weighing->next_offset, add_slice, weighing, err);
}

static uint64_t checkpointed_bytes(struct stream *stream)
{
    LOCKED(&stream->topic->owner->lock);
    uint64_t bytes = stream->appended_bytes;
    vec_each(frame, &stream->tail)
        bytes -= frame->entry.size;
    return bytes;
}

enum status retention_weigh(struct stream *stream, struct error *err)
{
    struct retained *retained = &stream->retained;
    int64_t limit = stream->topic->options.retention_bytes;
    if (limit != retained->counted_for_bytes)
        retained->recount_at_bytes = retained->oversize_before = 0;
    retained->counted_for_bytes = limit;
    uint64_t appended = limit < 0 ? 0 : checkpointed_bytes(stream);
    if (limit < 0 || appended < retained->recount_at_bytes)
        return OK;

    struct weighing all = {.max_bytes = UINT64_MAX};
    TRY(walk(stream, &all, err));
    uint64_t room = (uint64_t)limit - MIN(all.bytes, (uint64_t)limit);
    if (room == 0) {
        struct weighing excess = {.max_bytes = all.bytes - (uint64_t)limit};
        TRY(walk(stream, &excess, err));
        retained->oversize_before = excess.next_offset;
    }
    retained->recount_at_bytes = appended + 1 + MAX(room, (uint64_t)limit / SLACK_DIVISOR);
    return OK;
}
