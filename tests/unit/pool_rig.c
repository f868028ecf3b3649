#include "pool_rig.h"

#include "store/status.h"

#define GROUP "readers"

enum {
    SETTLE_ROUNDS_MAX = 200
};

static const struct {
    const char *name;
    const char *settings;
    struct series series;
} topics[HOLDING_TOPICS] = {
    {"plain", "retention.ms=-1", {1, 9 * KIB}},
    {"events", "retention.ms=-1,table.enable=true,table.buffer.ms=0", {2, 2 * KIB}},
};

bool promise_kept(struct promise *promise, int64_t seen)
{
    bool within = seen >= promise->at_least && seen <= promise->at_most;
    promise->at_least = seen;
    return within;
}

struct disk *pool_rig_spare(struct pool_rig *rig)
{
    ASSERT(rig->disk_count < RIG_DISKS_MAX);
    return rig->disks[rig->disk_count++] = sim_disk_beside(rig->rig->disk);
}

struct pool_rig *pool_rig_new(uint64_t seed, struct pool_shape shape)
{
    struct pool_rig *rig = mem_zeroed(sizeof *rig);
    rig->rig = rig_new(seed);
    rig->disks[rig->disk_count++] = rig->rig->disk;
    while (rig->disk_count < shape.hot + shape.cold)
        pool_rig_spare(rig);
    for (size_t i = 0; i < rig->disk_count; i++)
        buf_printf(&rig->lists[i >= shape.hot], "%s,", rig->disks[i]->name);
    struct lake_options *options = &rig->rig->options;
    options->disks.tiers[TIER_HOT] =
        (struct tier_options){buf_text(&rig->lists[TIER_HOT]), shape.hot_redundancy};
    options->disks.tiers[TIER_COLD] =
        (struct tier_options){buf_text(&rig->lists[TIER_COLD]), shape.cold_redundancy};
    options->plog_size_bytes = 384 * KIB;
    options->cache_bytes = options->replay_cache_bytes = 0;
    rig->committed = (struct promise){-1, -1};
    return rig;
}

void pool_rig_free(struct pool_rig **rig)
{
    struct pool_rig *ended = *rig;
    for (size_t i = 1; i < ended->disk_count; i++)
        disk_free(ended->disks[i]);
    rig_free(&ended->rig);
    for (enum tier tier = 0; tier < TIERS; tier++)
        buf_free(&ended->lists[tier]);
    free(ended);
}

enum status pool_rig_open(struct pool_rig *rig, struct error *err)
{
    TRY(rig_open(rig->rig, err));
    for (size_t i = 0; i < HOLDING_TOPICS; i++) {
        if (rig_topic(rig->rig, topics[i].name) != NULL)
            continue;
        REQUIRE(rig->ends[i].at_least == 0);
        TRY(rig_create_topic(rig->rig, topics[i].name, 1, topics[i].settings, err));
    }
    return OK;
}

enum status pool_rig_restart(struct pool_rig *rig, struct error *err)
{
    rig_cut_power(rig->rig);
    return pool_rig_open(rig, err);
}

enum status pool_rig_settle(struct pool_rig *rig, bool scrub, struct error *err)
{
    struct lake *lake = &rig->rig->lake;
    members_watch(lake->members);
    uint64_t request = keeper_ask(lake->keeper, scrub);
    for (int round = 0; keeper_report(lake->keeper).answered != request; round++) {
        REQUIRE(round < SETTLE_ROUNDS_MAX);
        TRY(keeper_tend(lake->keeper, &(bool){0}, err));
        TRY(rig_maintain(rig->rig, 0, err));
    }
    return OK;
}

json_t *pool_rig_status(struct pool_rig *rig)
{
    json_t *status = NULL;
    assert_ok(pool_status(&rig->rig->lake.pool, rig->rig->lake.keeper, &status, &err));
    return status;
}

int pool_rig_tolerance(struct pool_rig *rig)
{
    json_auto_t *status = pool_rig_status(rig);
    int64_t least = SPARE_PIECES_MAX;
    size_t i;
    json_t *pool;
    json_array_foreach(json_object_get(status, "pools"), i, pool)
        least = MIN(least, json_get_integer(pool, "failures_tolerated"));
    return (int)least;
}

uint64_t pool_rig_used_bytes(struct pool_rig *rig)
{
    uint64_t total = 0;
    for (size_t i = 0; i < rig->disk_count; i++)
        total += sim_disk_used_bytes(rig->disks[i]);
    return total;
}

static struct stream *stream_of(struct pool_rig *rig, enum holding_topic topic)
{
    return rig_stream(rig->rig, topics[topic].name, 0);
}

enum status hold_records(struct pool_rig *rig, enum holding_topic topic, int count,
                         struct error *err)
{
    struct stream *stream = stream_of(rig, topic);
    int64_t end = stream_bounds(stream).end + count;
    rig->ends[topic].at_most = MAX(rig->ends[topic].at_most, end);
    TRY(append_samples(stream, topics[topic].series, count, err));
    rig->ends[topic] = (struct promise){end, end};
    return OK;
}

enum status hold_offset(struct pool_rig *rig, struct error *err)
{
    TRY(rig_commit_offset(rig->rig, GROUP, topics[PLAIN_TOPIC].name, ++rig->committed.at_most,
                          err));
    rig->committed.at_least = rig->committed.at_most;
    return OK;
}

enum status hold_object(struct pool_rig *rig, size_t size, struct error *err)
{
    if (rig->object_count == OBJECTS_MAX)
        return OK;
    struct lake *lake = &rig->rig->lake;
    OWNED(buf_free) struct buf bytes = {0};
    OWNED(blob_writer_free) struct blob_writer *writer = blob_writer_new(lake->blobs);
    OWNED(batch_free) struct meta_batch batch = {.meta = lake->meta};
    put_noise(&bytes, size, size);
    TRY(blob_write(writer, buf_view(&bytes), err));
    TRY(blob_finish(writer, err));
    struct object *object = &rig->objects[rig->object_count++];
    *object = (struct object){blob_stage(writer, &batch), size, {0, 1}};
    TRY(blob_retain(&batch, object->blob, err));
    TRY(batch_commit(&batch, err));
    object->exists.at_least = 1;
    return OK;
}

enum status drop_object(struct pool_rig *rig, size_t index, struct error *err)
{
    struct object *object = &rig->objects[index];
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->rig->lake.meta};
    if (object->exists.at_least == 0)
        return OK;
    TRY(blob_release(&batch, object->blob, err));
    object->exists.at_least = 0;
    TRY(batch_commit(&batch, err));
    object->exists.at_most = 0;
    return OK;
}

void hold_some_of_each(struct pool_rig *rig)
{
    for (int i = 0; i < 4; i++) {
        assert_ok(hold_records(rig, PLAIN_TOPIC, 1 + 10 * i, &err));
        assert_ok(hold_records(rig, TABLE_TOPIC, 20, &err));
    }
    assert_ok(rig_convert(rig->rig, topics[TABLE_TOPIC].name, &err));
    assert_ok(hold_object(rig, 100, &err));
    assert_ok(hold_object(rig, 200 * KIB, &err));
    assert_ok(hold_object(rig, MIB + 12345, &err));
    assert_ok(pool_rig_settle(rig, false, &err));
    assert_ok(hold_records(rig, PLAIN_TOPIC, 2, &err));
    assert_ok(hold_records(rig, TABLE_TOPIC, 3, &err));
    assert_ok(hold_object(rig, 300, &err));
    assert_ok(hold_offset(rig, &err));
}

static enum status check_object(struct pool_rig *rig, struct object *object, struct error *err)
{
    OWNED(blob_close) struct blob_reader *reader = NULL;
    enum status status = blob_open(rig->rig->lake.blobs, object->blob, &reader, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    /* One that a failed commit was to drop may still go at the next start. */
    struct promise exists = object->exists;
    REQUIRE(promise_kept(&exists, status == OK));
    if (status != OK)
        return OK;
    OWNED(buf_free) struct buf expected = {0};
    OWNED(buf_free) struct buf got = {0};
    put_noise(&expected, object->size, object->size);
    TRY(blob_read(reader, 0, blob_size(reader), buf_extend(&got, blob_size(reader)), err));
    REQUIRE(view_equal(buf_view(&got), buf_view(&expected)));
    return OK;
}

static enum status check_rows(struct pool_rig *rig, struct error *err)
{
    int64_t converted = stream_bounds(stream_of(rig, TABLE_TOPIC)).converted;
    struct table table;
    OWNED(vec_free) struct table_rows rows = {0};
    if (converted > 0)
        TRY(rig_read_table(rig->rig, topics[TABLE_TOPIC].name, &table, &rows, err));
    REQUIRE((int64_t)rows.count == converted);
    for (size_t i = 0; i < rows.count; i++)
        REQUIRE(rows.items[i].offset == (int64_t)i);
    return OK;
}

enum status check_holdings(struct pool_rig *rig, struct error *err)
{
    for (enum holding_topic topic = 0; topic < HOLDING_TOPICS; topic++) {
        struct stream *stream = stream_of(rig, topic);
        REQUIRE(stream_bounds(stream).start == 0);
        REQUIRE(promise_kept(&rig->ends[topic], stream_bounds(stream).end));
        TRY(check_samples(stream, topics[topic].series, err));
    }
    REQUIRE(promise_kept(&rig->committed,
                         rig_committed_offset(rig->rig, GROUP, topics[PLAIN_TOPIC].name)));
    for (size_t i = 0; i < rig->object_count; i++)
        TRY(check_object(rig, &rig->objects[i], err));
    return check_rows(rig, err);
}
