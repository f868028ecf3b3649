#include "ledger.h"

#include "cluster/feed.h"
#include "stream/isolation.h"

#include <inttypes.h>

/* From Kafka's description of the format. */
enum {
    ATTRIBUTES_AT = 21,
    PRODUCER_ID_AT = 43,
    PRODUCER_EPOCH_AT = 51,
    SEQUENCE_AT = 53,
};

/* Runs a call that takes `&awaited.write`, and returns its outcome. */
#define RETURN_AWAITED(call)       \
    struct awaited_write awaited;  \
    awaited_write_start(&awaited); \
    TRY(call);                     \
    return awaited_write_finish(&awaited, err)

enum status sender_init(struct sender *sender, struct error *err)
{
    *sender = (struct sender){sender->rig, {sender->who.id, {NO_PRODUCER, -1}}};
    RETURN_AWAITED(
        transaction_init(sender->rig->lake.streams, &sender->who, MINUTE_MS, &awaited.write, err));
}

static enum status add_stream(struct sender *sender, struct stream *stream, struct error *err)
{
    RETURN_AWAITED(transaction_add_streams(sender->rig->lake.streams, sender->who,
                                           &(struct stream_list){&stream, stream != NULL},
                                           &awaited.write, err));
}

enum status sender_send_offset(struct sender *sender, const char *group, const char *topic,
                               int64_t offset, struct error *err)
{
    TRY(add_stream(sender, NULL, err));
    struct group_offset item = {.topic = view_text(topic), .offset = offset};
    struct lake *lake = &(sender->group_node ? sender->group_node : sender->rig)->lake;
    TRY(feed_sync(lake->cluster, err));
    RETURN_AWAITED(transaction_add_offsets(lake->streams, sender->who, view_text(group),
                                           &(struct group_offset_list){&item, 1}, &awaited.write,
                                           err));
}

enum status sender_end(struct sender *sender, bool commit, struct error *err)
{
    TRY(feed_sync(sender->rig->lake.cluster, err));
    RETURN_AWAITED(
        transaction_end(sender->rig->lake.streams, sender->who, commit, &awaited.write, err));
}

static void make_batch(const struct entry *entries, size_t count, enum codec codec, struct buf *out)
{
    struct batch_writer writer = {out, .codec = codec};
    for (size_t i = 0; i < count; i++) {
        char key[24];
        char value[24];
        snprintf(key, sizeof key, "%" PRId64, entries[i].key);
        snprintf(value, sizeof value, "%" PRId64, entries[i].value);
        batch_writer_add(
            &writer, &(struct record){
                         (int64_t)i, sample_timestamp(entries[i].value), view_text(key),
                         view_text(entries[i].value == TOMBSTONE ? NULL : value), view_of("", 1)});
    }
    batch_writer_flush(&writer);
}

static void wake(struct task *task)
{
    sem_post(&CONTAINER_OF(task, struct pending, append.write.done)->done);
}

/* Takes over the batch. */
static enum status append_batch(struct stream *stream, struct buf batch, int64_t *first_offset,
                                struct error *err)
{
    struct pending pending = {{.write.done.run = wake, .batch = batch.data, .size = batch.size},
                              batch};
    sem_init(&pending.done, 0, 0);
    stream_append(stream, &pending.append);
    return pending_finish(&pending, first_offset, err);
}

enum status sender_send(struct sender *sender, const char *topic, int partition,
                        struct entry *entry, struct error *err)
{
    struct stream *stream = rig_stream(sender->rig, topic, partition);
    TRY(add_stream(sender, stream, err));
    if (sender->leader != NULL)
        stream = rig_stream(sender->leader, topic, partition);
    struct buf batch = {0};
    make_batch(entry, 1, CODEC_NONE, &batch);
    store_u16(batch.data + ATTRIBUTES_AT, BATCH_TRANSACTIONAL);
    store_u64(batch.data + PRODUCER_ID_AT, (uint64_t)sender->who.producer.id);
    store_u16(batch.data + PRODUCER_EPOCH_AT, (uint16_t)sender->who.producer.epoch);
    store_u32(batch.data + SEQUENCE_AT, (uint32_t)sender->sequences[partition]);
    batch_reseal(&batch);
    TRY(append_batch(stream, batch, &entry->offset, err));
    sender->sequences[partition]++;
    return OK;
}

enum status entries_append(struct stream *stream, struct entry *entries, size_t count,
                           enum codec codec, struct error *err)
{
    struct buf batch = {0};
    make_batch(entries, count, codec, &batch);
    int64_t first_offset;
    TRY(append_batch(stream, batch, &first_offset, err));
    for (size_t i = 0; i < count; i++)
        entries[i].offset = first_offset + (int64_t)i;
    return OK;
}

static void take_records(struct batch_reader *reader, int64_t position, struct entries *out)
{
    for (struct record record; batch_reader_next(reader, &record);) {
        struct entry entry = {.value = TOMBSTONE, .offset = record.offset};
        assert_true(view_to_integer(record.key, &entry.key));
        assert_true(record.value.data == NULL || view_to_integer(record.value, &entry.value));
        assert_int_equal(record.timestamp, sample_timestamp(entry.value));
        if (record.offset >= position)
            vec_push(out, entry);
    }
    assert_false(reader->records.failed);
}

/* A producer is skipped from a listed first offset up to its next abort marker. */
static void consume(struct view batches, const struct aborted_list *aborted, int64_t *position,
                    struct entries *out)
{
    OWNED(batch_reader_free) struct batch_reader reader = {0};
    OWNED(map_free) struct map skipped = {0};
    const struct batch_header *header = &reader.header;
    for (size_t next = 0; batches.size > 0; batches = view_from(batches, header->size)) {
        assert_ok(batch_reader_open(&reader, batches, &err));
        for (; next < aborted->count && aborted->items[next].first_offset <= header->last_offset;
             next++)
            map_put(&skipped, MAP_KEY(aborted->items[next].producer_id), out);
        if (header->attributes & BATCH_CONTROL) {
            if (!batch_marker_commits(batches))
                map_remove(&skipped, MAP_KEY(header->producer_id));
        } else if (!(header->attributes & BATCH_TRANSACTIONAL) ||
                   map_get(&skipped, MAP_KEY(header->producer_id)) == NULL) {
            take_records(&reader, *position, out);
        }
        assert_true(header->last_offset >= *position);
        *position = header->last_offset + 1;
    }
}

void entries_read(struct stream *stream, size_t max_bytes, struct entries *out)
{
    OWNED(buf_free) struct buf memory = {0};
    OWNED(vec_free) struct aborted_list aborted = {0};
    struct stream_bounds bounds = stream_bounds(stream);
    out->count = 0;
    for (int64_t position = bounds.start; position < bounds.stable;) {
        struct fetched fetched;
        assert_ok(stream_fetch_committed(stream, (struct stream_read){position, max_bytes, true},
                                         &memory, &fetched, &aborted, &err));
        assert_true(fetched.batches.size > 0);
        consume(fetched.batches, &aborted, &position, out);
        assert_true(position <= stream_bounds(stream).stable);
    }
}

void assert_entries(struct stream *stream, const struct entry *expected, size_t count)
{
    const size_t sizes[] = {1, 300, MIB};
    OWNED(vec_free) struct entries got = {0};
    for (size_t s = 0; s < COUNT_OF(sizes); s++) {
        entries_read(stream, sizes[s], &got);
        assert_int_equal(got.count, count);
        if (count > 0)
            assert_memory_equal(got.items, expected, count * sizeof *expected);
    }
}

static bool count_key(void *count, struct view key, struct view value)
{
    (void)key;
    (void)value;
    ++*(size_t *)count;
    return true;
}

size_t count_keys(struct rig *rig, char space)
{
    size_t count = 0;
    assert_ok(meta_scan(rig->lake.meta, key_of(space), count_key, &count, &err));
    return count;
}
