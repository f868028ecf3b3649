/* Appending to a stream, and telling its watchers. */
#include "stream/internal.h"

#include <inttypes.h>
#include <semaphore.h>

struct stream_bounds stream_bounds(struct stream *stream)
{
    LOCKED(&stream->topic->owner->lock);
    struct stream_bounds bounds = stream->bounds;
    bounds.deleted = stream->topic->deleted;
    return bounds;
}

static enum status accept_batch(struct append *append, struct batch_header *header,
                                struct error *err)
{
    struct stream *stream = append->write.stream;
    struct topic *topic = stream->topic;
    LOCKED(&topic->owner->lock);
    commit_log_await_room(topic->owner);
    if (topic->deleted)
        return error_set(err, ERR_NOT_FOUND, "topic %s was deleted", topic->name);
    if (topic->pauses > 0)
        return error_set(err, ERR_UNAVAILABLE, "topic %s is being deleted", topic->name);
    if (append->size > (size_t)topic->options.max_message_bytes)
        return error_set(err, ERR_TOO_LARGE,
                         "a batch of %zu bytes is larger than max.message.bytes (%" PRId64 ")",
                         append->size, topic->options.max_message_bytes);

    append->write.producer_id = header->producer_id;
    append->first_offset = header->first_offset = stream->accepted_end;
    bool repeated;
    TRY(producers_accept(&stream->producers, header, &repeated, &append->first_offset, err));
    if (repeated) {
        /* The first copy may not be durable yet, so the answer waits its turn. */
        commit_log_add(topic->owner, &append->write, NULL);
        return OK;
    }
    stream->accepted_end += header->count;
    stream->last_arrival_ms = MAX(stream->last_arrival_ms, streams_now_ms(topic->owner));
    batch_stamp(append->batch, append->first_offset, stream->bounds.epoch);
    struct frame frame = {FRAME_BATCH, stream->id, stream->bounds.epoch, stream->last_arrival_ms,
                          view_of(append->batch, append->size)};
    commit_log_add(topic->owner, &append->write, &frame);
    return OK;
}

static void run_append(struct task *task)
{
    struct append *append = CONTAINER_OF(task, struct append, work);
    struct batch_header header;
    struct error err;
    if (batch_admit(append->batch, append->size, &header, &err) == OK &&
        accept_batch(append, &header, &err) == OK)
        return;
    append->write.result = err;
    append->write.done.run(&append->write.done);
}

void stream_append(struct stream *stream, struct append *append)
{
    struct streams *streams = stream->topic->owner;
    append->write.stream = stream;
    append->work.run = run_append;
    workers_submit(streams->workers, stream->id, &append->work);
}

struct barrier {
    struct log_write write;
    sem_t passed;
};

static void pass_barrier(struct task *task)
{
    sem_post(&CONTAINER_OF(task, struct barrier, write.done)->passed);
}

void topic_pause_appends(struct topic *topic)
{
    struct barrier barrier = {.write.done.run = pass_barrier};
    sem_init(&barrier.passed, 0, 0);
    {
        LOCKED(&topic->owner->lock);
        topic->pauses++;
        commit_log_add(topic->owner, &barrier.write, NULL);
    }
    while (sem_wait(&barrier.passed) != 0)
        continue;
}

void topic_resume_appends(struct topic *topic)
{
    LOCKED(&topic->owner->lock);
    topic->pauses--;
}

enum status stream_apply(struct stream *stream, const struct frame *frame, struct extent entry,
                         struct error *err)
{
    struct batch_header header;
    if (!batch_parse_header(frame->body, &header) || header.first_offset != stream->bounds.end)
        return error_set(err, ERR_CORRUPT, "the log of %s-%d does not go on at offset %" PRId64,
                         stream->topic->name, stream->partition, stream->bounds.end);
    vec_push(&stream->tail, (struct frame_ref){header.first_offset, header.last_offset,
                                               header.max_timestamp, frame->arrival_ms, entry});
    stream->bounds.end = header.last_offset + 1;
    stream->accepted_end = MAX(stream->accepted_end, stream->bounds.end);
    stream->last_arrival_ms = MAX(stream->last_arrival_ms, frame->arrival_ms);
    producers_apply(&stream->producers, &header, frame->arrival_ms);
    stream_notify(stream);
    return OK;
}

void stream_forget_accepted(struct stream *stream, int64_t producer_id)
{
    stream->accepted_end = stream->bounds.end;
    producers_forget_accepted(&stream->producers, producer_id);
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
