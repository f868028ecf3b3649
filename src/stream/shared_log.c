/* The log of a cluster. A group is one sealed PLog, and an entry of the feed with its digest: each
 * frame's place, and the frame without its records. Every node applies every digest.
 *
 * 1. One commit lists the PLog and adds the digest, and only then is the group acknowledged.
 * 2. That commit follows every earlier entry, and is not made if one of them has spoilt the group.
 *    So a stream's offsets are given out by one node at a time, each building on the last.
 */
#include "disk/scheduler.h"
#include "stream/internal.h"
#include "stream/owners.h"

enum {
    SLOW_BYTES_PER_MS = 2000,
    BATCH_LENGTH_AT = 8,
    BATCH_LENGTH_ENDS_AT = 12,
};

static void put_frame(struct buf *digest, struct extent entry, struct view payload)
{
    struct frame frame;
    struct batch_header header;
    enum status status = frame_parse(payload, &frame, &(struct error){0});
    ASSERT(status == OK);
    bool has_records = frame.stream != 0 && batch_parse_header(frame.body, &header) &&
                       !(header.attributes & BATCH_CONTROL);
    if (has_records)
        payload.size -= frame.body.size - BATCH_HEADER_BYTES;
    buf_put_uvarint(digest, entry.position);
    buf_put_uvarint(digest, entry.size);
    buf_put_sized(digest, payload);
    if (has_records)
        store_u32(digest->data + digest->size - BATCH_HEADER_BYTES + BATCH_LENGTH_AT,
                  BATCH_HEADER_BYTES - BATCH_LENGTH_ENDS_AT);
}

static void make_digest(struct streams *streams, const struct log_group *group, struct extent place,
                        struct buf *digest)
{
    buf_put_u64(digest, cluster_life(streams->shared.cluster));
    buf_put_uvarint(digest, streams->log.groups_finished);
    buf_put_uvarint(digest, place.plog);
    for (struct task *task = group->writes.first; task != NULL; task = task->next) {
        struct extent entry = CONTAINER_OF(task, struct log_write, done)->entry;
        struct view payload = plog_group_payload(&group->entries, entry);
        entry.position += place.position;
        if (entry.size > 0)
            put_frame(digest, entry, payload);
    }
}

enum status shared_log_apply(struct streams *streams, struct view digest, struct error *err)
{
    struct cursor in = cursor_of(digest);
    bool is_own = cursor_u64(&in) == cluster_life(streams->shared.cluster);
    uint64_t serial = cursor_uvarint(&in);
    struct extent entry = {cursor_uvarint(&in)};
    LOCKED(&streams->lock);
    /* A group that was given up for lost, after its offsets may have been given out again. */
    if (is_own && serial != streams->log.groups_finished)
        commit_log_spoil(streams, NULL);
    if (entry.plog != 0)
        vec_push(&streams->shared.uncovered, entry.plog);
    while (cursor_left(&in) > 0) {
        entry.position = (uint32_t)cursor_uvarint(&in);
        entry.size = (uint32_t)cursor_uvarint(&in);
        TRY(commit_log_apply(streams, entry, cursor_sized(&in), err));
    }
    return in.failed ? meta_damaged(err, "a group of the log") : OK;
}

static enum status check_unspoilt(void *context, struct error *err)
{
    struct streams *streams = context;
    LOCKED(&streams->lock);
    return streams->log.spoilt ? error_set(err, ERR_FENCED, "the cluster changed meanwhile") : OK;
}

/* Offsets and transactions' changes are whole in the digest. */
static bool has_batches(const struct log_group *group)
{
    for (struct task *task = group->writes.first; task != NULL; task = task->next) {
        const struct log_write *write = CONTAINER_OF(task, struct log_write, done);
        if (write->stream != NULL && write->entry.size > 0)
            return true;
    }
    return false;
}

static enum status store_group(struct streams *streams, struct log_group *group,
                               struct plog_writer *writer, struct extent *place, struct error *err)
{
    IO_CLASS(IO_APPEND);
    streams->log.next_write_ms = steady_ms() + streams->options.group_interval_ms;
    TRY(plog_create_whole(streams->options.pool, PLOG_GROUP, writer, err));
    place->plog = writer->info.id;
    TRY(plog_write(writer, &group->entries, &place->position, err));
    streams->log.stored_by_ms = steady_ms() + (int64_t)(group->entries.size / SLOW_BYTES_PER_MS);
    enum status status = plog_sync(writer, err);
    streams->log.stored_by_ms = 0;
    TRY(status);
    commit_log_cache(streams, group, *place);
    return OK;
}

int64_t streams_write_overdue_ms(struct streams *streams)
{
    int64_t due_ms = streams->log.stored_by_ms;
    return due_ms == 0 ? 0 : steady_ms() - due_ms;
}

enum status shared_log_write(struct streams *streams, struct log_group *group, struct error *err)
{
    TRY(check_unspoilt(streams, err));
    if (group->entries.size == 0)
        return OK;
    OWNED(plog_discard) struct plog_writer writer = {0};
    OWNED(batch_free) struct meta_batch batch = {.meta = streams->meta};
    OWNED(buf_free) struct buf digest = {0};
    struct extent place = {0};
    if (has_batches(group)) {
        /* Whatever became of the PLog, no record of it counts yet. */
        if (store_group(streams, group, &writer, &place, err) != OK)
            return err->code = ERR_UNAVAILABLE;
        plog_stage_seal(&writer, &batch);
    }
    make_digest(streams, group, place, &digest);
    struct feed_addition addition = {FEED_GROUP, buf_view(&digest), check_unspoilt, streams};
    enum status status = feed_add(streams->shared.cluster, &batch, addition, err);
    if (status == OK || status == ERR_UNKNOWN_OUTCOME)
        plog_abandon(&writer);
    return status;
}
