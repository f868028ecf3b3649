#include "stream/producers.h"

#include "stream/internal.h"

#include <inttypes.h>

#define IDLE_EXPIRY_MS DAY_MS

enum {
    REMEMBERED_BATCHES = 5, /* as many as a client may have in flight */
    PRODUCERS_MAX = 100000,
};

struct sent_batch {
    int32_t first_sequence;
    int32_t last_sequence;
    int64_t first_offset;
};

struct history {
    int16_t epoch;
    size_t count;
    struct sent_batch items[REMEMBERED_BATCHES];
};

struct producer {
    struct history accepted;
    struct history durable;
    int64_t last_arrival_ms;
};

static int32_t sequence_after(int32_t sequence, int32_t steps)
{
    return (int32_t)(((uint32_t)sequence + (uint32_t)steps) & INT32_MAX);
}

static void remember(struct history *history, const struct batch_header *header)
{
    if (history->epoch != header->producer_epoch)
        history->count = 0;
    if (history->count == REMEMBERED_BATCHES)
        vec_remove(history, 0, 1);
    history->epoch = header->producer_epoch;
    history->items[history->count++] = (struct sent_batch){
        header->first_sequence,
        sequence_after(header->first_sequence, header->count - 1),
        header->first_offset,
    };
}

static struct producer *find_or_add(struct map *producers, int64_t id)
{
    struct producer *producer = map_get(producers, MAP_KEY(id));
    if (producer == NULL) {
        producer = mem_zeroed(sizeof *producer);
        map_put(producers, MAP_KEY(id), producer);
    }
    return producer;
}

static enum status check_sequence(const struct history *history, const struct batch_header *header,
                                  bool *repeated, int64_t *first_offset, struct error *err)
{
    if (header->producer_epoch < history->epoch)
        return error_set(err, ERR_FENCED, "producer %" PRId64 " has moved on to epoch %d",
                         header->producer_id, history->epoch);
    int32_t expected = 0;
    if (header->producer_epoch == history->epoch) {
        vec_each(sent, history) {
            *repeated =
                sent->first_sequence == header->first_sequence &&
                sent->last_sequence == sequence_after(header->first_sequence, header->count - 1);
            if (*repeated) {
                *first_offset = sent->first_offset;
                return OK;
            }
            expected = sequence_after(sent->last_sequence, 1);
        }
    }
    if (header->first_sequence != expected)
        return error_set(err, ERR_SEQUENCE, "producer %" PRId64 " sent sequence %d, not %d",
                         header->producer_id, header->first_sequence, expected);
    return OK;
}

void producers_expect(struct map *producers, const struct batch_header *header)
{
    if (header->producer_id == NO_PRODUCER || producers->count >= PRODUCERS_MAX ||
        map_get(producers, MAP_KEY(header->producer_id)) != NULL)
        return;
    struct producer *producer = find_or_add(producers, header->producer_id);
    producer->accepted = producer->durable = (struct history){
        header->producer_epoch, 1, {{-1, sequence_after(header->first_sequence, -1), -1}}};
}

enum status producers_accept(struct map *producers, const struct batch_header *header,
                             bool *repeated, int64_t *first_offset, struct error *err)
{
    *repeated = false;
    if (header->producer_id == NO_PRODUCER)
        return OK;
    struct producer *producer = map_get(producers, MAP_KEY(header->producer_id));
    if (producer != NULL)
        TRY(check_sequence(&producer->accepted, header, repeated, first_offset, err));
    else if (producers->count >= PRODUCERS_MAX)
        return error_set(err, ERR_UNAVAILABLE, "a partition has had %d producers within a day",
                         PRODUCERS_MAX);
    if (*repeated)
        return OK;
    producers_expect(producers, header);
    remember(&find_or_add(producers, header->producer_id)->accepted, header);
    return OK;
}

void producers_apply(struct map *producers, const struct batch_header *header, int64_t arrival_ms)
{
    if (header->producer_id == NO_PRODUCER || (header->attributes & BATCH_CONTROL))
        return;
    struct producer *producer = find_or_add(producers, header->producer_id);
    remember(&producer->durable, header);
    producer->last_arrival_ms = arrival_ms;
    /* In recovery, nothing was accepted first. */
    if (producer->accepted.count == 0 ||
        vec_last(&producer->accepted)->first_offset < header->first_offset)
        producer->accepted = producer->durable;
}

void producers_forget_accepted(struct map *producers, int64_t producer_id)
{
    struct producer *producer = map_get(producers, MAP_KEY(producer_id));
    if (producer != NULL)
        producer->accepted = producer->durable;
}

static struct key producer_key(uint64_t stream, const struct map_walk *walk)
{
    return key_of_pair(KEY_PRODUCER, stream, map_key_u64(walk->key));
}

void producers_stage(struct map *producers, uint64_t stream, int64_t from_offset,
                     struct meta_batch *batch)
{
    OWNED(buf_free) struct buf value = {0};
    for (struct map_walk walk = {0}; map_next(producers, &walk);) {
        const struct producer *producer = walk.value;
        if (vec_last(&producer->durable)->first_offset < from_offset)
            continue;
        value.size = 0;
        buf_put_varint(&value, producer->last_arrival_ms);
        buf_put_varint(&value, producer->durable.epoch);
        vec_each(sent, &producer->durable) {
            buf_put_varint(&value, sent->first_sequence);
            buf_put_varint(&value, sent->last_sequence);
            buf_put_varint(&value, sent->first_offset);
        }
        batch_put(batch, producer_key(stream, &walk), buf_view(&value));
    }
}

void producers_expire(struct map *producers, uint64_t stream, int64_t durable_end, int64_t now_ms,
                      struct meta_batch *batch)
{
    for (struct map_walk walk = {0}; map_next(producers, &walk);) {
        struct producer *producer = walk.value;
        if (producer->last_arrival_ms == 0) /* none of its batches has become durable */
            producer->last_arrival_ms = now_ms;
        if (vec_last(&producer->accepted)->first_offset < durable_end &&
            now_ms - producer->last_arrival_ms > IDLE_EXPIRY_MS) {
            batch_delete(batch, producer_key(stream, &walk));
            free(map_remove(producers, walk.key));
        }
    }
}

bool producers_load(struct map *producers, int64_t producer_id, struct view value)
{
    struct producer *producer = find_or_add(producers, producer_id);
    struct history *history = &producer->durable;
    struct cursor in = cursor_of(value);
    producer->last_arrival_ms = cursor_varint(&in);
    history->epoch = (int16_t)cursor_varint(&in);
    do {
        struct sent_batch *sent = &history->items[history->count++];
        sent->first_sequence = (int32_t)cursor_varint(&in);
        sent->last_sequence = (int32_t)cursor_varint(&in);
        sent->first_offset = cursor_varint(&in);
    } while (cursor_left(&in) > 0 && history->count < REMEMBERED_BATCHES);
    producer->accepted = *history;
    return cursor_done(&in);
}

void producers_list(const struct map *producers, struct producer_states *out)
{
    for (struct map_walk walk = {0}; map_next(producers, &walk);) {
        const struct producer *producer = walk.value;
        const struct sent_batch *last = vec_last(&producer->durable);
        if (last->first_offset >= 0)
            vec_push(out, (struct producer_state){(int64_t)map_key_u64(walk.key),
                                                  producer->durable.epoch, last->last_sequence,
                                                  producer->last_arrival_ms, -1});
    }
}
