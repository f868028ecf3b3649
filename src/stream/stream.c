/* Appending to a stream, and telling its watchers. */
#include "stream/internal.h"

#include <inttypes.h>

struct stream_bounds stream_bounds(struct stream *stream)
{
    LOCKED(&stream->topic->owner->lock);
    struct stream_bounds bounds = stream->bounds;
    bounds.deleted = stream->topic->deleted;
    bounds.elsewhere = !stream_is_ours(stream);
    return bounds;
}

void stream_free(struct stream *stream)
{
    vec_free(&stream->tail);
    vec_free(&stream->open);
    vec_free(&stream->aborted);
    vec_free(&stream->cleaning.marks);
    map_free_with(&stream->producers, free);
}

enum status stream_await_append(struct stream *stream, struct error *err)
{
    struct topic *topic = stream->topic;
    commit_log_await_room(topic->owner);
    if (topic->deleted)
        return error_set(err, ERR_NOT_FOUND, "topic %s was deleted", topic->name);
    if (topic->pauses > 0 || (topic->paused_until_ms > 0 && steady_ms() < topic->paused_until_ms))
        return error_set(err, ERR_UNAVAILABLE, "topic %s is being deleted", topic->name);
    if (!stream_is_ours(stream))
        return error_set(err, ERR_UNAVAILABLE, "%s-%d is another node's", topic->name,
                         stream->partition);
    markers_pay(stream);
    return OK;
}

void stream_add_batch(struct log_write *write, enum frame_type type, struct view batch, int64_t end)
{
    struct stream *stream = write->stream;
    struct streams *streams = stream->topic->owner;
    stream->accepted_end = end;
    stream->last_arrival_ms = MAX(stream->last_arrival_ms, streams_now_ms(streams));
    struct frame frame = {type, stream->id, stream->bounds.epoch, stream->last_arrival_ms, batch};
    commit_log_add(streams, write, &frame);
}

static enum status accept_batch(struct append *append, uint8_t *batch, struct batch_header *header,
                                struct error *err)
{
    struct stream *stream = append->write.stream;
    struct streams *streams = stream->topic->owner;
    LOCKED(&streams->lock);
    if (stream_await_append(stream, err) != OK) {
        producers_expect(&stream->producers, header);
        return err->code;
    }
    TRY(transactions_admit(stream, header, err));
    append->write.producer_id = header->producer_id;
    append->first_offset = header->first_offset = stream->accepted_end;
    bool repeated;
    TRY(producers_accept(&stream->producers, header, &repeated, &append->first_offset, err));
    if (repeated) {
        /* The first copy may not be durable yet, so the answer waits its turn. */
        commit_log_add(streams, &append->write, NULL);
        return OK;
    }
    batch_stamp(batch, append->first_offset, stream->bounds.epoch);
    stream_add_batch(&append->write, FRAME_BATCH, view_of(batch, header->size),
                     append->first_offset + header->count);
    return OK;
}

static struct intake intake_of(struct topic *topic)
{
    LOCKED(&topic->owner->lock);
    return topic->options.intake;
}

static struct batch_rules rules_at(const struct intake *intake, int64_t now_ms)
{
    return (struct batch_rules){
        .needs_keys = intake->needs_keys,
        .limits_time = !intake->log_append_time,
        .earliest_ms =
            intake->before_max_ms == INT64_MAX ? INT64_MIN : now_ms - intake->before_max_ms,
        .latest_ms = now_ms + MIN(intake->after_max_ms, INT64_MAX - now_ms),
    };
}

static enum status check_size(size_t size, const struct intake *intake, struct error *err)
{
    if (size <= (size_t)intake->max_message_bytes)
        return OK;
    return error_set(err, ERR_TOO_LARGE,
                     "a batch of %zu bytes is larger than max.message.bytes (%" PRId64 ")", size,
                     intake->max_message_bytes);
}

static enum status take_batch(struct append *append, struct error *err)
{
    struct topic *topic = append->write.stream->topic;
    struct intake intake = intake_of(topic);
    int64_t now_ms = streams_now_ms(topic->owner);
    struct batch_header header;
    uint8_t *batch = append->batch;
    TRY(check_size(append->size, &intake, err));
    TRY(batch_admit(batch, append->size, rules_at(&intake, now_ms), &header, err));
    OWNED(buf_free) struct buf recompressed = {0};
    if (intake.recompress && batch_codec(&header) != intake.compression.codec) {
        TRY(batch_recompress(view_of(batch, header.size), intake.compression, &header,
                             &recompressed, err));
        TRY(check_size(header.size, &intake, err));
        batch = recompressed.data;
    }
    append->append_time_ms = intake.log_append_time ? now_ms : NO_TIMESTAMP;
    if (intake.log_append_time)
        batch_set_append_time(batch, &header, now_ms);
    /* Its coordinator may be another node, which has ended one transaction and begun the next. */
    if (header.attributes & BATCH_TRANSACTIONAL)
        TRY(feed_sync_since(topic->owner->shared.cluster, append->feed_ticket, err));
    return accept_batch(append, batch, &header, err);
}

static void run_append(struct task *task)
{
    struct append *append = CONTAINER_OF(task, struct append, work);
    struct error err;
    if (take_batch(append, &err) == OK)
        return;
    append->write.result = err;
    append->write.done.run(&append->write.done);
}

void stream_append(struct stream *stream, struct append *append)
{
    struct streams *streams = stream->topic->owner;
    append->write.stream = stream;
    append->work.run = run_append;
    append->feed_ticket = feed_ticket(streams->shared.cluster);
    workers_submit(streams->workers, stream->id, &append->work);
}

static void wake_waiter(struct task *task)
{
    latch_open(&CONTAINER_OF(task, struct awaited_write, write.done)->done);
}

void awaited_write_start(struct awaited_write *awaited)
{
    awaited->write = (struct log_write){.done.run = wake_waiter, .producer_id = NO_PRODUCER};
    latch_init(&awaited->done);
}

enum status awaited_write_finish(struct awaited_write *awaited, struct error *err)
{
    latch_await(&awaited->done);
    *err = awaited->write.result;
    return err->code;
}

void topic_pause_appends(struct topic *topic)
{
    struct awaited_write barrier;
    awaited_write_start(&barrier);
    {
        LOCKED(&topic->owner->lock);
        topic->pauses++;
        commit_log_add(topic->owner, &barrier.write, NULL);
    }
    (void)!awaited_write_finish(&barrier, &(struct error){0});
    follow_announce_pause(topic, true);
}

void topic_resume_appends(struct topic *topic)
{
    follow_announce_pause(topic, false);
    LOCKED(&topic->owner->lock);
    topic->pauses--;
}

enum status stream_apply(struct stream *stream, const struct frame *frame, struct extent entry,
                         struct error *err)
{
    struct batch_header header;
    if (!batch_parse_header(frame->body, &header) || header.first_offset < stream->bounds.end ||
        (header.first_offset > stream->bounds.end && frame->type != FRAME_SPARSE_BATCH))
        return error_set(err, ERR_CORRUPT, "the log of %s-%d does not go on at offset %" PRId64,
                         stream->topic->name, stream->partition, stream->bounds.end);
    vec_push(&stream->tail, (struct frame_ref){stream->bounds.end, header.last_offset,
                                               header.max_timestamp, frame->arrival_ms, entry});
    stream->bounds.end = header.last_offset + 1;
    stream->accepted_end = MAX(stream->accepted_end, stream->bounds.end);
    stream->last_arrival_ms = MAX(stream->last_arrival_ms, frame->arrival_ms);
    stream->appended_bytes += entry.size;
    isolation_apply(stream, &header, frame->body);
    if (header.attributes & BATCH_CONTROL)
        markers_note_paid(stream, header.producer_id);
    producers_apply(&stream->producers, &header, frame->arrival_ms);
    stream_notify(stream);
    return OK;
}

void stream_forget_accepted(struct stream *stream, int64_t producer_id)
{
    stream->accepted_end = stream->bounds.end;
    producers_forget_accepted(&stream->producers, producer_id);
    markers_forget_queued(stream);
}

void stream_list_producers(struct stream *stream, struct producer_states *out)
{
    OWNED(map_free) struct map open = {0};
    LOCKED(&stream->topic->owner->lock);
    producers_list(&stream->producers, out);
    vec_each(transaction, &stream->open)
        map_put(&open, MAP_KEY(transaction->producer_id), transaction);
    vec_each(producer, out) {
        const struct open_transaction *transaction = map_get(&open, MAP_KEY(producer->id));
        if (transaction != NULL)
            producer->open_since = transaction->first_offset;
    }
}

void stream_notify(struct stream *stream)
{
    for (struct stream_watch *watch = stream->watches; watch != NULL; watch = watch->next)
        watch->notify(watch->context);
}

void stream_watch(struct stream *stream, struct stream_watch *watch, int64_t end)
{
    LOCKED(&stream->topic->owner->lock);
    watch->link = &stream->watches;
    watch->next = stream->watches;
    if (watch->next != NULL)
        watch->next->link = &watch->next;
    stream->watches = watch;
    if (stream->bounds.end != end || stream->topic->deleted)
        watch->notify(watch->context);
}

void stream_unwatch(struct stream *stream, struct stream_watch *watch)
{
    LOCKED(&stream->topic->owner->lock);
    *watch->link = watch->next;
    if (watch->next != NULL)
        watch->next->link = watch->link;
}
