/* The changes that a transaction can go through.
 *
 * 1. A transaction's markers and its outcome, which commits its offsets, are added to the log under
 *    one hold of the lock. So they are in one group, and become durable and visible together.
 *    In a cluster the outcome goes alone, and the markers follow it: see markers.c.
 * 2. Additions may overlap. An end or a new epoch has its id to itself, and shuts out its batches.
 */
#include "stream/internal.h"

#include <inttypes.h>

#define ALL_TRANSACTIONS_MAX_BYTES (256 * MIB)

enum {
    /* One more is left, for an abort that fences. */
    EPOCH_MAX = INT16_MAX - 1
};

#define NOBODY ((struct producer_ref){NO_PRODUCER, -1})

/* One change on its way to the log. */
struct change {
    struct log_write write;
    struct streams *streams;
    struct transaction *transaction;
    struct log_write *caller; /* may be NULL */
};

static void end_write(struct streams *streams, struct transaction *transaction)
{
    LOCKED(&streams->lock);
    if (--transaction->writes > 0)
        return;
    transaction->closing = CLOSING_NOTHING;
    buf_free(&transaction->accepted_offsets);
    if (transaction->record.serial == NO_PRODUCER)
        transaction_forget(&streams->transactions, transaction);
}

static void on_changed(struct task *task)
{
    struct change *change = CONTAINER_OF(task, struct change, write.done);
    end_write(change->streams, change->transaction);
    if (change->caller != NULL) {
        change->caller->result = change->write.result;
        change->caller->done.run(&change->caller->done);
    }
    free(change);
}

static struct change *change_new(struct streams *streams, struct transaction *transaction,
                                 struct log_write *caller)
{
    struct change *change = mem_zeroed(sizeof *change);
    change->write.done.run = on_changed;
    change->streams = streams;
    change->transaction = transaction;
    change->caller = caller;
    transaction->writes++;
    return change;
}

static void change_submit(struct change *change, enum frame_type type,
                          struct transaction_record record, const struct map *added,
                          struct view offsets)
{
    OWNED(buf_free) struct buf body = {0};
    record.updated_ms = streams_now_ms(change->streams);
    transaction_encode(change->transaction->id, &record, added, offsets, &body);
    struct frame frame = {type, 0, 0, record.updated_ms, buf_view(&body)};
    commit_log_add(change->streams, &change->write, &frame);
}

/* Ends what is open, and moves to `next`. */
static void close_into(struct streams *streams, struct transaction *transaction,
                       struct transaction_record next, struct log_write *caller)
{
    bool alone = streams->shared.cluster == NULL;
    bool fences = !same_producer(transaction->record.status.producer, next.status.producer);
    transaction->closing = fences ? CLOSING_EPOCH : CLOSING_TRANSACTION;
    next.updated_ms = streams_now_ms(streams);
    if (alone)
        transaction_mark(streams, transaction, &next, marker_append);
    change_submit(change_new(streams, transaction, caller),
                  alone ? FRAME_TRANSACTION : FRAME_DECISION, next, &(struct map){0},
                  (struct view){0});
}

/* Needs `lock`. */
static enum status check_coordinator(const struct streams *streams, struct view id,
                                     struct error *err)
{
    if (name_is_ours(streams, id))
        return OK;
    return error_set(err, ERR_UNAVAILABLE, "another node coordinates the transaction");
}

/* For a request that repeats one whose change is durable. */
static enum status change_nothing(struct streams *streams, struct log_write *write)
{
    write->stream = NULL;
    commit_log_add(streams, write, NULL);
    return OK;
}

static enum status busy(struct error *err)
{
    return error_set(err, ERR_EXISTS, "another change to the transaction is under way");
}

static enum status fenced(const struct transaction *transaction, struct error *err)
{
    return error_set(err, ERR_FENCED,
                     "transactional id %.*s has a newer producer, or its transaction timed out",
                     (int)MIN(transaction->id.size, 200), transaction->id.data);
}

static enum status not_open(struct error *err)
{
    return error_set(err, ERR_CONFLICT, "the producer has no open transaction");
}

static enum status check_room(const struct streams *streams, size_t bytes, struct error *err)
{
    if (streams->transactions.cost_bytes + bytes > ALL_TRANSACTIONS_MAX_BYTES)
        return error_set(err, ERR_TOO_LARGE, "transactions are limited to 256 MiB of state in all");
    return OK;
}

static struct transaction_record with_next_epoch(const struct transaction *transaction,
                                                 int64_t unused_id)
{
    struct transaction_record next = transaction->record;
    struct producer_ref *producer = &next.status.producer;
    int epoch = producer->epoch + 1 + (next.status.state == TRANSACTION_OPEN);
    if (producer->id == NO_PRODUCER || epoch > EPOCH_MAX)
        *producer = (struct producer_ref){unused_id, 0};
    else
        producer->epoch = (int16_t)epoch;
    if (next.serial == NO_PRODUCER)
        next.serial = unused_id;
    next.status.state = TRANSACTION_EMPTY;
    next.status.started_ms = -1;
    return next;
}

enum status transaction_init(struct streams *streams, struct transaction_ref *who,
                             int32_t timeout_ms, struct log_write *write, struct error *err)
{
    if (who->id.size == 0 || who->id.size > TRANSACTIONAL_ID_MAX_BYTES)
        return error_set(err, ERR_INVALID, "a transactional id has 1 to %d bytes",
                         TRANSACTIONAL_ID_MAX_BYTES);
    int64_t unused_id;
    if (streams_new_producer_id(streams, &unused_id, err) != OK)
        return err->code = ERR_UNAVAILABLE;
    LOCKED(&streams->lock);
    TRY(check_coordinator(streams, who->id, err));
    struct transaction *transaction = map_get(&streams->transactions.by_id, who->id);
    if (transaction == NULL) {
        TRY(check_room(streams, who->id.size, err));
        transaction = transaction_find_or_add(&streams->transactions, who->id);
    } else if (transaction->writes > 0) {
        return busy(err);
    } else if (who->producer.id != NO_PRODUCER &&
               !same_producer(who->producer, transaction->record.status.producer)) {
        if (!same_producer(who->producer, transaction->record.previous))
            return fenced(transaction, err);
        who->producer = transaction->record.status.producer;
        return change_nothing(streams, write);
    }
    struct transaction_record next = with_next_epoch(transaction, unused_id);
    next.previous = who->producer;
    next.status.timeout_ms = timeout_ms;
    who->producer = next.status.producer;
    close_into(streams, transaction, next, write);
    return OK;
}

static enum status find_current(struct streams *streams, struct transaction_ref who,
                                struct transaction **out, struct error *err)
{
    struct transaction *transaction = *out = map_get(&streams->transactions.by_id, who.id);
    if (transaction == NULL || who.producer.id < 0 ||
        transaction->record.status.producer.id != who.producer.id) {
        error_set(err, ERR_NOT_FOUND, "the transactional id does not have this producer id");
        return ERR_NOT_FOUND;
    }
    if (transaction->record.status.producer.epoch != who.producer.epoch ||
        who.producer.epoch > EPOCH_MAX)
        return fenced(transaction, err);
    return transaction->closing == CLOSING_NOTHING ? OK : busy(err);
}

enum status transaction_add_streams(struct streams *streams, struct transaction_ref who,
                                    const struct stream_list *added, struct log_write *write,
                                    struct error *err)
{
    OWNED(map_free) struct map ids = {0};
    LOCKED(&streams->lock);
    struct transaction *transaction;
    TRY(check_coordinator(streams, who.id, err));
    TRY(find_current(streams, who, &transaction, err));
    vec_each(stream, added)
        if (map_get(&transaction->streams, MAP_KEY((*stream)->id)) == NULL)
            map_put(&ids, MAP_KEY((*stream)->id), *stream);
    struct transaction_record next = transaction->record;
    if (next.status.state == TRANSACTION_OPEN && ids.count == 0)
        return change_nothing(streams, write);
    TRY(check_room(streams, 0, err));
    if (next.status.state != TRANSACTION_OPEN)
        next.status.started_ms = streams_now_ms(streams);
    next.status.state = TRANSACTION_OPEN;
    change_submit(change_new(streams, transaction, write), FRAME_TRANSACTION, next, &ids,
                  (struct view){0});
    return OK;
}

enum status transaction_add_offsets(struct streams *streams, struct transaction_ref who,
                                    struct view group, const struct group_offset_list *offsets,
                                    struct log_write *write, struct error *err)
{
    OWNED(buf_free) struct buf body = {0};
    LOCKED(&streams->lock);
    struct transaction *transaction;
    TRY(find_current(streams, who, &transaction, err));
    if (transaction->record.status.state != TRANSACTION_OPEN)
        return not_open(err);
    TRY(group_offsets_encode(streams, group, offsets, &body, err));
    TRY(check_room(streams, body.size, err));
    size_t start = transaction->accepted_offsets.size;
    buf_put_sized(&transaction->accepted_offsets, buf_view(&body));
    /* The group's coordinator takes them, and may not be the transaction's. */
    enum frame_type type = streams->shared.cluster ? FRAME_TRANSACTION_OFFSETS : FRAME_TRANSACTION;
    change_submit(change_new(streams, transaction, write), type, transaction->record,
                  &(struct map){0}, view_from(buf_view(&transaction->accepted_offsets), start));
    return OK;
}

enum status transaction_end(struct streams *streams, struct transaction_ref who, bool commit,
                            struct log_write *write, struct error *err)
{
    LOCKED(&streams->lock);
    struct transaction *transaction;
    TRY(check_coordinator(streams, who.id, err));
    TRY(find_current(streams, who, &transaction, err));
    if (transaction->writes > 0)
        return busy(err);
    struct transaction_record next = transaction->record;
    next.status.state = commit ? TRANSACTION_COMMITTED : TRANSACTION_ABORTED;
    if (transaction->record.status.state == next.status.state)
        return change_nothing(streams, write);
    if (transaction->record.status.state != TRANSACTION_OPEN)
        return not_open(err);
    close_into(streams, transaction, next, write);
    return OK;
}

static void abort_and_fence(struct streams *streams, struct transaction *transaction,
                            struct log_write *caller)
{
    struct transaction_record next = transaction->record;
    next.status.state = TRANSACTION_ABORTED;
    next.status.producer.epoch++;
    next.previous = NOBODY;
    close_into(streams, transaction, next, caller);
}

enum status transaction_abort(struct streams *streams, struct producer_ref producer,
                              struct log_write *write, struct error *err)
{
    LOCKED(&streams->lock);
    struct transaction *transaction =
        map_get(&streams->transactions.by_producer, MAP_KEY(producer.id));
    if (transaction == NULL || transaction->record.status.state != TRANSACTION_OPEN)
        return not_open(err);
    if (transaction->record.status.producer.epoch != producer.epoch)
        return fenced(transaction, err);
    if (transaction->writes > 0)
        return busy(err);
    TRY(check_coordinator(streams, transaction->id, err));
    abort_and_fence(streams, transaction, write);
    return OK;
}

void transactions_abort_overdue(struct streams *streams)
{
    int64_t now_ms = streams_now_ms(streams);
    LOCKED(&streams->lock);
    for (struct map_walk walk = {0}; map_next(&streams->transactions.open, &walk);) {
        struct transaction *transaction = walk.value;
        const struct transaction_status *status = &transaction->record.status;
        /* Additions under way reach the log first, and their streams have no records yet. */
        if (transaction->closing == CLOSING_NOTHING &&
            now_ms - status->started_ms > status->timeout_ms &&
            name_is_ours(streams, transaction->id))
            abort_and_fence(streams, transaction, NULL);
    }
}

enum status transactions_admit(struct stream *stream, const struct batch_header *header,
                               struct error *err)
{
    const struct transaction *transaction =
        map_get(&stream->topic->owner->transactions.by_producer, MAP_KEY(header->producer_id));
    bool transactional = header->attributes & BATCH_TRANSACTIONAL;
    if (transaction == NULL)
        return transactional ? not_open(err) : OK;
    if (header->producer_epoch != transaction->record.status.producer.epoch ||
        transaction->closing == CLOSING_EPOCH)
        return fenced(transaction, err);
    bool added = transaction->closing == CLOSING_NOTHING &&
                 map_get(&transaction->streams, MAP_KEY(stream->id)) != NULL;
    if (transactional == added)
        return OK;
    return error_set(err, ERR_CONFLICT, "%s-%d is %s an open transaction of producer %" PRId64,
                     stream->topic->name, stream->partition, added ? "in" : "not in",
                     header->producer_id);
}
