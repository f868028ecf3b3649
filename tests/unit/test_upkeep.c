/* What the pool does by itself: encoding, balancing, tiering, and reclaim. */
#include "pool_rig.h"
#include "store/layout.h"

static const struct pool_shape six = {6, "ec:4+2"};

static struct pool_rig *opened(struct pool_shape shape)
{
    struct pool_rig *rig = pool_rig_new(1, shape);
    rig->rig->options.plog_size_bytes = 2 * MIB;
    assert_ok(pool_rig_open(rig, &err));
    return rig;
}

/* The background work of some time, with nobody asking for anything. */
static void idle(struct pool_rig *rig, int64_t for_ms)
{
    for (int round = 0; round < 4; round++) {
        assert_ok(rig_maintain(rig->rig, round == 0 ? for_ms : 0, &err));
        members_watch(rig->rig->lake.members);
        for (bool more = true; more;)
            assert_ok(keeper_tend(rig->rig->lake.keeper, &more, &err));
    }
}

/* Returns the bytes of the records' values. */
static uint64_t hold_megabytes(struct pool_rig *rig, int megabytes)
{
    for (int i = 0; i < megabytes; i++)
        assert_ok(hold_records(rig, PLAIN_TOPIC, 114, &err));
    return (uint64_t)megabytes * 114 * 9 * KIB;
}

static void settled_data_takes_little_more_than_its_parity(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = opened(six);
    uint64_t size = hold_megabytes(rig, 11);
    assert_true(pool_rig_used_bytes(rig) > 3 * size);
    for (size_t object = 1000; object < 3 * MIB; size += object, object = object * 5 / 4 + 9000)
        assert_ok(hold_object(rig, object, &err));
    idle(rig, MINUTE_MS);
    print_message("%.3f times its size\n", (double)pool_rig_used_bytes(rig) / (double)size);
    assert_uint_in_range(pool_rig_used_bytes(rig), size * 15 / 10, size * 16 / 10);
    assert_ok(check_holdings(rig, &err));
}

static void a_seventh_disk_takes_its_share_and_no_more_moves(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = opened(six);
    hold_megabytes(rig, 28);
    idle(rig, MINUTE_MS);
    uint64_t stored = pool_rig_used_bytes(rig);
    uint64_t moved = 0;
    for (size_t i = 0; i < 6; i++)
        moved -= sim_disk_written_bytes(rig->disks[i]);
    assert_ok(members_add(rig->rig->lake.members, TIER_HOT, pool_rig_spare(rig)->name, &err));
    idle(rig, SECOND_MS);
    for (size_t i = 0; i < 7; i++) {
        moved += sim_disk_written_bytes(rig->disks[i]);
        assert_uint_in_range(sim_disk_used_bytes(rig->disks[i]), stored / 7 * 9 / 10,
                             stored / 7 * 11 / 10);
    }
    print_message("%.1f%% moved\n", 100 * (double)moved / (double)stored);
    assert_uint_in_range(moved, stored / 10, stored / 5);

    assert_ok(members_remove(rig->rig->lake.members, "sim0", &err));
    assert_status(members_remove(rig->rig->lake.members, "sim1", &err), ERR_INVALID);
    idle(rig, SECOND_MS);
    assert_true(sim_disk_used_bytes(rig->disks[0]) < DISK_BLOCK_BYTES);
    for (size_t i = 0; i < 3; i++)
        sim_disk_wipe(rig->disks[i]);
    assert_ok(pool_rig_restart(rig, &err));
    assert_ok(check_holdings(rig, &err));
}

static void shards_follow_capacity_and_stay_put_when_a_disk_joins(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = pool_rig_new(1, (struct pool_shape){3, "replica:1"});
    for (size_t i = 0; i < 3; i++)
        sim_disk_set_capacity(rig->disks[i], (i + 1) * KIB * MIB);
    assert_ok(pool_rig_open(rig, &err));
    struct members *members = rig->rig->lake.members;
    static struct member *homes[LOGICAL_SHARDS];
    size_t counts[3] = {0};
    for (size_t shard = 0; shard < LOGICAL_SHARDS; shard++) {
        homes[shard] = members_rank(members, &(struct disk_wish){TIER_HOT, shard}, 1).items[0];
        counts[homes[shard]->path[3] - '0']++;
    }
    for (size_t i = 0; i < 3; i++)
        assert_uint_in_range(counts[i], LOGICAL_SHARDS * (i + 1) / 6 - 180,
                             LOGICAL_SHARDS * (i + 1) / 6 + 180);

    struct disk *added = pool_rig_spare(rig);
    sim_disk_set_capacity(added, 2 * KIB * MIB);
    assert_ok(members_add(members, TIER_HOT, added->name, &err));
    size_t moved = 0;
    for (size_t shard = 0; shard < LOGICAL_SHARDS; shard++) {
        struct member *home =
            members_rank(members, &(struct disk_wish){TIER_HOT, shard}, 1).items[0];
        moved += home != homes[shard];
        assert_true(home == homes[shard] || strcmp(home->path, added->name) == 0);
    }
    assert_uint_in_range(moved, LOGICAL_SHARDS / 4 - 180, LOGICAL_SHARDS / 4 + 180);
}

static void a_small_read_touches_only_its_shards(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = opened(six);
    assert_ok(hold_object(rig, 2 * MIB, &err));
    OWNED(blob_close) struct blob_reader *reader = NULL;
    assert_ok(blob_open(rig->rig->lake.blobs, rig->objects[0].blob, &reader, &err));
    uint64_t before[6];
    for (size_t i = 0; i < 6; i++)
        before[i] = sim_disk_read_bytes(rig->disks[i]);
    uint8_t bytes[100];
    assert_ok(blob_read(reader, MIB + 7, sizeof bytes, bytes, &err));
    uint64_t read = 0;
    size_t touched = 0;
    for (size_t i = 0; i < 6; i++) {
        read += sim_disk_read_bytes(rig->disks[i]) - before[i];
        touched += sim_disk_read_bytes(rig->disks[i]) > before[i];
    }
    assert_int_equal(touched, 2);
    assert_int_equal(read, 64 * KIB + PLOG_ENTRY_HEADER_BYTES);
}

static void every_shape_survives_the_loss_of_its_spares(void **state)
{
    (void)state;
    const struct pool_shape shapes[] = {
        {3, "ec:2+1"}, {8, "ec:5+3"}, {24, "ec:16+8"}, {9, "replica:9"}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        OWNED(pool_rig_free) struct pool_rig *rig = opened(shapes[i]);
        hold_some_of_each(rig);
        for (int lost = pool_rig_tolerance(rig); lost > 0; lost--)
            sim_disk_wipe(rig->disks[lost]);
        assert_ok(pool_rig_restart(rig, &err));
        assert_int_equal(pool_rig_tolerance(rig), 0);
        assert_ok(check_holdings(rig, &err));
    }
}

static void a_new_redundancy_rewrites_the_data(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = opened((struct pool_shape){1});
    uint64_t size = hold_megabytes(rig, 6);
    const int tolerances[] = {1, 2, 2, 2, 2};
    for (size_t i = 0; i < COUNT_OF(tolerances); i++) {
        assert_ok(members_add(rig->rig->lake.members, TIER_HOT, pool_rig_spare(rig)->name, &err));
        idle(rig, SECOND_MS);
        assert_int_equal(pool_rig_tolerance(rig), tolerances[i]);
    }
    assert_uint_in_range(pool_rig_used_bytes(rig), size * 15 / 10, size * 16 / 10);
    rig->rig->options.disks.tiers[TIER_HOT].redundancy = "replica:2";
    assert_ok(pool_rig_restart(rig, &err));
    idle(rig, SECOND_MS);
    assert_uint_in_range(pool_rig_used_bytes(rig), size * 2, size * 21 / 10);
    assert_ok(check_holdings(rig, &err));
}

static void data_goes_cold_by_age_and_by_fill(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = opened((struct pool_shape){1, NULL, 1});
    struct disk *hot = rig->disks[0];
    struct disk *cold = rig->disks[1];
    uint64_t size = hold_megabytes(rig, 4);
    idle(rig, DAY_MS - 1);
    assert_true(sim_disk_used_bytes(cold) < DISK_BLOCK_BYTES);
    idle(rig, DAY_MS);
    assert_true(sim_disk_used_bytes(cold) > size && sim_disk_used_bytes(hot) < size / 10);

    sim_disk_set_capacity(hot, 12 * MIB);
    for (int i = 0; i < 15; i++) {
        hold_megabytes(rig, 1);
        idle(rig, 0);
        assert_true(sim_disk_used_bytes(hot) <= 12 * MIB * 8 / 10);
    }
    assert_true(sim_disk_used_bytes(hot) > 12 * MIB / 2);
    assert_ok(check_holdings(rig, &err));

    sim_disk_set_capacity(hot, 100 * MIB);
    assert_ok(members_remove(rig->rig->lake.members, cold->name, &err));
    idle(rig, 0);
    sim_disk_wipe(cold);
    assert_ok(pool_rig_restart(rig, &err));
    assert_ok(check_holdings(rig, &err));
}

static void expect_range(struct blob_reader *reader, const struct object *object, size_t from)
{
    OWNED(buf_free) struct buf expected = {0};
    uint8_t got[1000];
    put_noise(&expected, object->size, object->size);
    assert_ok(blob_read(reader, from, sizeof got, got, &err));
    assert_memory_equal(got, expected.data + from, sizeof got);
}

static void a_partly_dead_plog_is_freed_under_its_readers(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = opened(six);
    struct lake *lake = &rig->rig->lake;
    for (size_t i = 0; i < 16; i++)
        assert_ok(hold_object(rig, 200 * KIB + i, &err));
    idle(rig, MINUTE_MS);
    OWNED(blob_close) struct blob_reader *reading = NULL;
    OWNED(blob_close) struct blob_reader *waiting = NULL;
    assert_ok(blob_open(lake->blobs, rig->objects[0].blob, &reading, &err));
    assert_ok(blob_open(lake->blobs, rig->objects[8].blob, &waiting, &err));
    expect_range(reading, &rig->objects[0], 0);

    /* A second blob on the same bytes must move with the first. */
    struct uuid joined;
    OWNED(batch_free) struct meta_batch batch = {.meta = lake->meta};
    assert_ok(blob_stage_joined(&batch, &rig->objects[0].blob, 1, &joined, &err));
    assert_ok(blob_retain(&batch, joined, &err));
    assert_ok(batch_commit(&batch, &err));
    rig->objects[rig->object_count++] = (struct object){joined, rig->objects[0].size, {1, 1}};
    for (size_t i = 0; i < 16; i++)
        if (i % 8 != 0)
            assert_ok(drop_object(rig, i, &err));
    idle(rig, SECOND_MS);
    assert_true(pool_rig_used_bytes(rig) < KIB * 3 * (400 + 32));
    expect_range(reading, &rig->objects[0], 150 * KIB);
    expect_range(waiting, &rig->objects[8], 70 * KIB);
    assert_ok(check_holdings(rig, &err));
}

static void a_pinned_reader_outlives_its_blob(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = opened(six);
    assert_ok(hold_object(rig, 2 * MIB, &err));
    struct blob_reader *reader = NULL;
    assert_ok(blob_open(rig->rig->lake.blobs, rig->objects[0].blob, &reader, &err));
    blob_pin(reader);
    assert_ok(drop_object(rig, 0, &err));
    idle(rig, SECOND_MS);
    expect_range(reader, &rig->objects[0], MIB);
    blob_close(&reader);
    idle(rig, SECOND_MS);
    assert_true(pool_rig_used_bytes(rig) < 100 * KIB);
}

static void orphans_go_and_uploads_in_flight_stay(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = opened(six);
    struct lake *lake = &rig->rig->lake;
    assert_ok(hold_object(rig, 3 * MIB, &err));
    sim_disk_unplug(rig->disks[4], true);
    members_watch(lake->members);
    assert_ok(drop_object(rig, 0, &err));
    idle(rig, SECOND_MS);
    sim_disk_unplug(rig->disks[4], false);
    write_file(rig->disks[4], "notes.txt", view_text("not ours"));
    assert_true(sim_disk_used_bytes(rig->disks[4]) > 700 * KIB);
    idle(rig, SECOND_MS);
    assert_true(sim_disk_used_bytes(rig->disks[4]) < 50 * KIB);

    OWNED(buf_free) struct buf bytes = {0};
    lake->pool.plog_size_bytes = 8 * MIB;
    OWNED(blob_writer_free) struct blob_writer *upload = blob_writer_new(lake->blobs);
    put_noise(&bytes, 5 * MIB, 5 * MIB);
    assert_ok(blob_write(upload, buf_view(&bytes), &err));
    assert_ok(pool_rig_settle(rig, true, &err));
    assert_ok(blob_finish(upload, &err));
    OWNED(batch_free) struct meta_batch batch = {.meta = lake->meta};
    rig->objects[0] = (struct object){blob_stage(upload, &batch), 5 * MIB, {1, 1}};
    assert_ok(blob_retain(&batch, rig->objects[0].blob, &err));
    assert_ok(batch_commit(&batch, &err));
    assert_ok(check_holdings(rig, &err));
    load_file(rig->disks[4], "notes.txt", &bytes);
}

static void a_scrub_comes_by_itself_and_mends(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = pool_rig_new(1, six);
    rig->rig->options.keeper.scrub_interval_ms = 7 * DAY_MS;
    assert_ok(pool_rig_open(rig, &err));
    hold_some_of_each(rig);
    sim_disk_rot(rig->disks[0], 40);
    sim_disk_rot(rig->disks[1], 40);
    idle(rig, 6 * DAY_MS);
    assert_int_equal(keeper_report(rig->rig->lake.keeper).scrubbed_ms, 0);
    assert_ok(pool_rig_restart(rig, &err));
    idle(rig, DAY_MS);
    assert_true(keeper_report(rig->rig->lake.keeper).pieces_found > 0);
    sim_disk_wipe(rig->disks[2]);
    sim_disk_wipe(rig->disks[3]);
    assert_ok(pool_rig_restart(rig, &err));
    assert_ok(check_holdings(rig, &err));
}

static void rot_in_the_only_copy_is_reported_and_does_not_pin_its_disk(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = opened((struct pool_shape){1, "replica:1"});
    assert_ok(hold_object(rig, 200 * KIB, &err));
    sim_disk_flip_bit(rig->disks[0], rig_newest_file(rig->rig, PLOG_FILES).text, 100 * KIB);
    assert_ok(pool_rig_settle(rig, true, &err));
    assert_ok(members_replace(rig->rig->lake.members, "sim0", pool_rig_spare(rig)->name, &err));
    assert_ok(pool_rig_settle(rig, false, &err));
    json_auto_t *status = pool_rig_status(rig);
    assert_int_equal(json_array_size(json_object_get(status, "disks")), 1);
    assert_true(
        json_text_is(json_array_get(json_object_get(status, "pools"), 0), "health", "damaged"));
    assert_status(check_holdings(rig, &err), ERR_CORRUPT);
    OWNED(blob_close) struct blob_reader *reader = NULL;
    assert_ok(blob_open(rig->rig->lake.blobs, rig->objects[0].blob, &reader, &err));
    expect_range(reader, &rig->objects[0], 150 * KIB);
}

static void fill_and_free(struct pool_shape shape, bool by_others)
{
    OWNED(pool_rig_free) struct pool_rig *rig = pool_rig_new(1, shape);
    rig->rig->options.disks.ballast_bytes = 64 * KIB;
    for (size_t i = 0; i < shape.hot; i++)
        sim_disk_set_capacity(rig->disks[i], 8 * MIB);
    assert_ok(pool_rig_open(rig, &err));
    assert_ok(hold_object(rig, 3 * MIB, &err));
    idle(rig, 0);
    for (size_t i = 0; by_others && i < shape.hot; i++)
        sim_disk_set_capacity(rig->disks[i], sim_disk_used_bytes(rig->disks[i]));
    struct error refusal;
    while (hold_records(rig, PLAIN_TOPIC, 20, &refusal) == OK)
        continue;
    assert_int_equal(refusal.code, ERR_UNAVAILABLE);
    assert_non_null(strstr(refusal.message, "the hot pool is full"));
    assert_status(hold_object(rig, 2 * MIB, &err), ERR_FULL);
    assert_ok(check_holdings(rig, &err));
    assert_ok(pool_rig_restart(rig, &err));
    assert_ok(check_holdings(rig, &err));

    assert_ok(drop_object(rig, 0, &err));
    idle(rig, MINUTE_MS);
    assert_ok(hold_records(rig, PLAIN_TOPIC, 20, &err));
    assert_ok(check_holdings(rig, &err));
}

static void a_full_pool_reads_deletes_restarts_and_recovers(void **state)
{
    (void)state;
    for (int by_others = 0; by_others < 2; by_others++) {
        fill_and_free((struct pool_shape){1}, by_others);
        fill_and_free(six, by_others);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settled_data_takes_little_more_than_its_parity),
        cmocka_unit_test(a_seventh_disk_takes_its_share_and_no_more_moves),
        cmocka_unit_test(shards_follow_capacity_and_stay_put_when_a_disk_joins),
        cmocka_unit_test(a_small_read_touches_only_its_shards),
        cmocka_unit_test(every_shape_survives_the_loss_of_its_spares),
        cmocka_unit_test(a_new_redundancy_rewrites_the_data),
        cmocka_unit_test(data_goes_cold_by_age_and_by_fill),
        cmocka_unit_test(a_partly_dead_plog_is_freed_under_its_readers),
        cmocka_unit_test(a_pinned_reader_outlives_its_blob),
        cmocka_unit_test(orphans_go_and_uploads_in_flight_stay),
        cmocka_unit_test(a_scrub_comes_by_itself_and_mends),
        cmocka_unit_test(rot_in_the_only_copy_is_reported_and_does_not_pin_its_disk),
        cmocka_unit_test(a_full_pool_reads_deletes_restarts_and_recovers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
