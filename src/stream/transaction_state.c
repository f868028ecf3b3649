#include "stream/internal.h"

#define IDLE_EXPIRY_MS (7 * DAY_MS)
#define SWEEP_INTERVAL_MS (10 * MINUTE_MS)

enum {
    ID_OVERHEAD_BYTES = 400,
    STREAM_OVERHEAD_BYTES = 64,
};

struct transaction *transaction_find_or_add(struct transactions *all, struct view id)
{
    struct transaction *transaction = map_get(&all->by_id, id);
    if (transaction == NULL) {
        transaction = mem_zeroed(sizeof *transaction + id.size);
        transaction->id = view_of(memcpy(transaction->id_bytes, id.data, id.size), id.size);
        transaction->record.serial = transaction->record.status.producer.id = NO_PRODUCER;
        map_put(&all->by_id, id, transaction);
    }
    return transaction;
}

static void transaction_free(void *value)
{
    struct transaction *transaction = value;
    map_free(&transaction->streams);
    buf_free(&transaction->offsets);
    buf_free(&transaction->accepted_offsets);
    free(transaction);
}

void transaction_forget(struct transactions *all, struct transaction *transaction)
{
    all->cost_bytes -= transaction->cost_bytes;
    map_remove(&all->by_producer, MAP_KEY(transaction->record.status.producer.id));
    transaction_free(map_remove(&all->by_id, transaction->id));
}

void transactions_free(struct transactions *all)
{
    map_free_with(&all->by_id, transaction_free);
    map_free(&all->by_producer);
    map_free(&all->open);
    map_free(&all->changed);
}

void transaction_encode(struct view id, const struct transaction_record *record,
                        const struct map *streams, struct view offsets, struct buf *out)
{
    const struct transaction_status *status = &record->status;
    const int64_t numbers[] = {
        record->serial,      status->producer.id,    status->producer.epoch,
        record->previous.id, record->previous.epoch, status->state,
        status->timeout_ms,  status->started_ms,     record->updated_ms,
    };
    buf_put_sized(out, id);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buf_put_varint(out, numbers[i]);
    buf_put_uvarint(out, streams->count);
    for (struct map_walk walk = {0}; map_next(streams, &walk);)
        buf_put_uvarint(out, map_key_u64(walk.key));
    buf_put_view(out, offsets);
}

static struct transaction_record decode_record(struct cursor *in)
{
    struct transaction_record record;
    record.serial = cursor_varint(in);
    record.status.producer.id = cursor_varint(in);
    record.status.producer.epoch = (int16_t)cursor_varint(in);
    record.previous.id = cursor_varint(in);
    record.previous.epoch = (int16_t)cursor_varint(in);
    record.status.state = (enum transaction_state)cursor_varint(in);
    record.status.timeout_ms = (int32_t)cursor_varint(in);
    record.status.started_ms = cursor_varint(in);
    record.updated_ms = cursor_varint(in);
    if (record.status.state > TRANSACTION_ABORTED)
        cursor_fail(in);
    return record;
}

static enum status settle(struct streams *streams, struct transaction *transaction,
                          struct error *err)
{
    struct cursor in = cursor_of(buf_view(&transaction->offsets));
    while (transaction->record.status.state == TRANSACTION_COMMITTED && cursor_left(&in) > 0)
        TRY(group_offsets_apply(streams, &(struct frame){.body = cursor_sized(&in)}, err));
    buf_free(&transaction->offsets);
    map_free(&transaction->streams);
    map_remove(&streams->transactions.open, MAP_KEY(transaction->record.serial));
    return OK;
}

static void recount(struct transactions *all, struct transaction *transaction)
{
    all->cost_bytes -= transaction->cost_bytes;
    transaction->cost_bytes = ID_OVERHEAD_BYTES + 2 * transaction->id.size +
                              transaction->offsets.size +
                              STREAM_OVERHEAD_BYTES * transaction->streams.count;
    all->cost_bytes += transaction->cost_bytes;
}

static void mark_changed(struct transactions *all, struct transaction *transaction)
{
    transaction->changes++;
    map_put(&all->changed, MAP_KEY(transaction->record.serial), transaction);
}

void transaction_mark(struct streams *streams, const struct transaction *transaction,
                      const struct transaction_record *next,
                      void (*give)(struct stream *stream, const struct batch_marker *marker))
{
    struct producer_ref producer = transaction->record.status.producer;
    bool fences = !same_producer(producer, next->status.producer);
    struct batch_marker marker = {producer.id, (int16_t)(producer.epoch + fences),
                                  next->status.state == TRANSACTION_COMMITTED, next->updated_ms};
    for (struct map_walk walk = {0}; map_next(&transaction->streams, &walk);) {
        struct stream *stream = map_get(&streams->by_id, walk.key);
        if (stream != NULL)
            give(stream, &marker);
    }
}

static bool is_still_open(const struct transaction *transaction,
                          const struct transaction_status *then)
{
    const struct transaction_status *now = transaction ? &transaction->record.status : NULL;
    return now != NULL && now->state == TRANSACTION_OPEN && now->started_ms == then->started_ms &&
           same_producer(now->producer, then->producer);
}

enum status transactions_apply(struct streams *streams, const struct frame *frame,
                               struct error *err)
{
    struct transactions *all = &streams->transactions;
    struct cursor in = cursor_of(frame->body);
    struct view id = cursor_sized(&in);
    struct transaction_record record = decode_record(&in);
    size_t added = cursor_count(&in);
    if (in.failed || id.size == 0)
        return error_set(err, ERR_CORRUPT, "the state of a transaction is damaged");

    /* Otherwise it was aborted, which its producer learns when it tries to commit. */
    if (frame->type == FRAME_TRANSACTION_OFFSETS &&
        !is_still_open(map_get(&all->by_id, id), &record.status))
        return OK;
    struct transaction *transaction = transaction_find_or_add(all, id);
    if (frame->type == FRAME_DECISION)
        transaction_mark(streams, transaction, &record, markers_owe);
    map_remove(&all->by_producer, MAP_KEY(transaction->record.status.producer.id));
    map_put(&all->by_producer, MAP_KEY(record.status.producer.id), transaction);
    transaction->record = record;
    for (; added > 0; added--) {
        uint64_t stream = cursor_uvarint(&in);
        map_put(&transaction->streams, MAP_KEY(stream), transaction);
    }
    buf_put_view(&transaction->offsets, cursor_rest(&in));
    if (record.status.state == TRANSACTION_OPEN)
        map_put(&all->open, MAP_KEY(record.serial), transaction);
    else
        TRY(settle(streams, transaction, err));
    recount(all, transaction);
    mark_changed(all, transaction);
    return OK;
}

static struct key transaction_key(const struct transaction *transaction)
{
    return key_of_u64(KEY_TRANSACTION, (uint64_t)transaction->record.serial);
}

void transactions_stage(struct streams *streams, struct meta_batch *batch)
{
    OWNED(buf_free) struct buf value = {0};
    for (struct map_walk walk = {0}; map_next(&streams->transactions.changed, &walk);) {
        struct transaction *transaction = walk.value;
        value.size = 0;
        transaction_encode(transaction->id, &transaction->record, &transaction->streams,
                           buf_view(&transaction->offsets), &value);
        batch_put(batch, transaction_key(transaction), buf_view(&value));
        transaction->staged_changes = transaction->changes;
    }
}

void transactions_checkpointed(struct streams *streams)
{
    for (struct map_walk walk = {0}; map_next(&streams->transactions.changed, &walk);) {
        const struct transaction *transaction = walk.value;
        if (transaction->staged_changes == transaction->changes)
            map_remove(&streams->transactions.changed, walk.key);
    }
}

struct loading {
    struct streams *streams;
    enum status status;
    struct error *err;
};

static bool load_transaction(void *context, struct view key, struct view value)
{
    (void)key;
    struct loading *loading = context;
    loading->status = transactions_apply(
        loading->streams, &(struct frame){FRAME_TRANSACTION, .body = value}, loading->err);
    return loading->status == OK;
}

enum status transactions_load(struct streams *streams, struct error *err)
{
    struct loading loading = {streams, OK, err};
    TRY(meta_scan(streams->meta, key_of(KEY_TRANSACTION), load_transaction, &loading, err));
    map_free(&streams->transactions.changed);
    return loading.status;
}

static bool is_at_rest(const struct transactions *all, const struct transaction *transaction)
{
    return transaction->record.status.state != TRANSACTION_OPEN && transaction->writes == 0 &&
           map_get(&all->changed, MAP_KEY(transaction->record.serial)) == NULL;
}

void transactions_forget(struct streams *streams, const struct map *keys)
{
    struct transactions *all = &streams->transactions;
    LOCKED(&streams->lock);
    for (struct map_walk walk = {0}; map_next(&all->by_id, &walk);) {
        struct key key = transaction_key(walk.value);
        if (map_get(keys, key_view(&key)) == NULL)
            continue;
        if (is_at_rest(all, walk.value))
            transaction_forget(all, walk.value);
        else
            mark_changed(all, walk.value);
    }
}

/* An id leaves memory only after it has left metadata, so that it never has two keys there. */
enum status transactions_forget_idle(struct streams *streams, struct error *err)
{
    struct transactions *all = &streams->transactions;
    int64_t now_ms = streams_now_ms(streams);
    if (now_ms - all->swept_ms < SWEEP_INTERVAL_MS)
        return OK;
    all->swept_ms = now_ms;
    OWNED(batch_free) struct meta_batch batch = {.meta = streams->meta};
    {
        LOCKED(&streams->lock);
        for (struct map_walk walk = {0}; map_next(&all->by_id, &walk);) {
            const struct transaction *transaction = walk.value;
            if (is_at_rest(all, transaction) &&
                now_ms - transaction->record.updated_ms > IDLE_EXPIRY_MS)
                batch_delete(&batch, transaction_key(transaction));
        }
    }
    return admin_commit(streams, &batch, err);
}

static void add_unsettled(struct streams *streams, struct view offsets, struct view group,
                          struct map *out)
{
    for (struct cursor bodies = cursor_of(offsets); cursor_left(&bodies) > 0;) {
        struct cursor in = cursor_of(cursor_sized(&bodies));
        if (!view_equal(cursor_sized(&in), group))
            continue;
        for (; cursor_left(&in) > 0; cursor_sized(&in)) {
            uint64_t id = cursor_uvarint(&in);
            uintptr_t stream = (uintptr_t)map_get(&streams->by_id, MAP_KEY(id));
            if (stream != 0)
                map_put(out, MAP_KEY(stream), out);
        }
    }
}

void transactions_find_unsettled(struct streams *streams, struct view group, struct map *out)
{
    LOCKED(&streams->lock);
    for (struct map_walk walk = {0}; map_next(&streams->transactions.open, &walk);) {
        const struct transaction *transaction = walk.value;
        add_unsettled(streams, buf_view(&transaction->offsets), group, out);
        /* Their sender was a member when it sent them, though it may be none now. */
        add_unsettled(streams, buf_view(&transaction->accepted_offsets), group, out);
    }
}

static int compare_names(const void *left, const void *right)
{
    const struct partition_name *a = left;
    const struct partition_name *b = right;
    int order = view_compare(a->topic, b->topic);
    return order ? order : a->partition - b->partition;
}

bool transaction_describe(struct streams *streams, struct view id, struct arena *arena,
                          struct transaction_status *out, struct partition_names *partitions)
{
    LOCKED(&streams->lock);
    const struct transaction *transaction = map_get(&streams->transactions.by_id, id);
    if (transaction == NULL || transaction->record.serial == NO_PRODUCER)
        return false;
    *out = transaction->record.status;
    arena_array(arena, partitions, transaction->streams.count);
    partitions->count = 0;
    for (struct map_walk walk = {0}; map_next(&transaction->streams, &walk);) {
        const struct stream *stream = map_get(&streams->by_id, walk.key);
        if (stream != NULL)
            partitions->items[partitions->count++] = (struct partition_name){
                arena_copy(arena, view_text(stream->topic->name)), stream->partition};
    }
    qsort(partitions->items, partitions->count, sizeof *partitions->items, compare_names);
    return true;
}

void transactions_each(struct streams *streams, transaction_visit *visit, void *context)
{
    int64_t now_ms = streams_now_ms(streams);
    LOCKED(&streams->lock);
    for (struct map_walk walk = {0}; map_next(&streams->transactions.by_producer, &walk);) {
        const struct transaction *transaction = walk.value;
        visit(context, transaction->id, &transaction->record.status, now_ms);
    }
}
