/* The cluster's core: ownership, fencing, lost replies, and transactions across nodes. */
#include "cluster/internal.h"
#include "fleet.h"
#include "stream/internal.h"

#define SERIES ((struct series){1})
#define PARTITIONS 3

static struct stream *stream_at(struct fleet *fleet, size_t node, int partition)
{
    return rig_stream(fleet->nodes[node], "t", partition);
}

static struct stream *led_stream(struct fleet *fleet, int partition)
{
    return stream_at(fleet, fleet_leader(fleet, "t", partition), partition);
}

static void create(struct fleet *fleet, const char *settings)
{
    assert_ok(rig_create_topic(fleet->nodes[1], "t", PARTITIONS, settings, &err));
}

static void append_to_all(struct fleet *fleet, int count)
{
    for (int partition = 0; partition < PARTITIONS; partition++)
        assert_ok(append_samples(led_stream(fleet, partition), SERIES, count, &err));
}

static void assert_all_have(struct fleet *fleet, int64_t end)
{
    fleet_sync(fleet);
    for (size_t node = 0; node < FLEET_NODES; node++) {
        for (int partition = 0; fleet->nodes[node] != NULL && partition < PARTITIONS; partition++) {
            assert_int_equal(stream_bounds(stream_at(fleet, node, partition)).end, end);
            assert_ok(check_samples(stream_at(fleet, node, partition), SERIES, &err));
        }
    }
}

static enum status send_marked(struct stream *stream, int64_t first, int64_t *offset,
                               struct error *err)
{
    struct pending pending;
    pending_start(&pending, stream, SERIES, first, 5, (struct producer_mark){7, 0, (int32_t)first});
    return pending_finish(&pending, offset, err);
}

static void each_node_takes_only_its_streams_and_reads_them_all(void **state)
{
    struct fleet *fleet = *state;
    create(fleet, NULL);
    unsigned leaders = 0;
    for (int partition = 0; partition < PARTITIONS; partition++)
        leaders |= 1U << fleet_leader(fleet, "t", partition);
    assert_int_equal(leaders, 7);
    struct stream *foreign = stream_at(fleet, (fleet_leader(fleet, "t", 0) + 1) % FLEET_NODES, 0);
    assert_true(stream_bounds(foreign).elsewhere);
    assert_status(append_samples(foreign, SERIES, 1, &err), ERR_UNAVAILABLE);

    append_to_all(fleet, 10);
    assert_all_have(fleet, 10);
    fleet_maintain(fleet, 0);
    append_to_all(fleet, 10);
    fleet_stop(fleet, 0);
    append_to_all(fleet, 10);
    fleet_start(fleet, 0);
    append_to_all(fleet, 10);
    assert_all_have(fleet, 40);
}

static void a_node_whose_lease_has_ended_commits_nothing(void **state)
{
    struct fleet *fleet = *state;
    create(fleet, NULL);
    size_t old = fleet_leader(fleet, "t", 0);
    int64_t offset;
    assert_ok(send_marked(stream_at(fleet, old, 0), 0, &offset, &err));
    int32_t epoch = stream_bounds(stream_at(fleet, old, 0)).epoch;
    fleet_evict(fleet, old);

    /* The new owner knows the batch for a repeat. */
    assert_true(stream_bounds(led_stream(fleet, 0)).epoch > epoch);
    assert_ok(send_marked(led_stream(fleet, 0), 0, &offset, &err));
    assert_int_equal(offset, 0);
    assert_ok(send_marked(led_stream(fleet, 0), 5, &offset, &err));

    fleet_heal(fleet, old);
    struct lake *zombie = &fleet->nodes[old]->lake;
    OWNED(batch_free) struct meta_batch batch = {.meta = zombie->meta};
    struct error failure;
    batch_put(&batch, key_of('?'), view_text("late"));
    assert_int_not_equal(batch_commit(&batch, &failure), OK);
    assert_status(append_samples(stream_at(fleet, old, 0), SERIES, 1, &err), ERR_UNAVAILABLE);
    assert_status(feed_sync(zombie->cluster, &err), ERR_UNAVAILABLE);
    assert_status(cluster_check(zombie->cluster, &err), ERR_UNAVAILABLE);
    assert_int_equal(stream_bounds(led_stream(fleet, 0)).end, 10);
    assert_ok(check_samples(led_stream(fleet, 0), SERIES, &err));
}

static void a_node_that_cannot_renew_its_lease_stops_asking_the_store(void **state)
{
    struct fleet *fleet = *state;
    struct lake *lake = &fleet->nodes[0]->lake;
    OWNED(buf_free) struct buf value = {0};
    fleet->links[0].cut = true;
    lease_renew(lake->cluster);
    fleet_heal(fleet, 0);
    assert_ok(meta_get(lake->meta, key_of(KEY_ROSTER), &value, &err));

    lake->cluster->valid_until_ms = 0;
    assert_status(meta_get(lake->meta, key_of(KEY_ROSTER), &value, &err), ERR_UNAVAILABLE);
    assert_status(feed_sync(lake->cluster, &err), ERR_UNAVAILABLE);

    lease_renew(lake->cluster);
    assert_ok(meta_get(lake->meta, key_of(KEY_ROSTER), &value, &err));
    create(fleet, NULL);
    append_to_all(fleet, 10);
    assert_all_have(fleet, 10);
}

/* The second commit of a group is the one that counts. */
static void a_group_whose_reply_is_lost_is_stored_once(void **state)
{
    struct fleet *fleet = *state;
    create(fleet, NULL);
    size_t leader = fleet_leader(fleet, "t", 0);
    struct stream *stream = stream_at(fleet, leader, 0);
    for (int64_t round = 0; round < 8; round++) {
        int64_t offset;
        struct error failure;
        fleet_fail_commit(fleet, leader, 1 + (int)(round % 2), round / 2 % 2);
        assert_int_not_equal(send_marked(stream, round * 5, &offset, &failure), OK);
        fleet_heal(fleet, leader);
        if (send_marked(stream, round * 5, &offset, &failure) != OK)
            assert_ok(send_marked(stream, round * 5, &offset, &err));
        assert_int_equal(offset, round * 5);
    }
    fleet_maintain(fleet, 0);
    fleet_maintain(fleet, MINUTE_MS);
    assert_int_equal(fleet_count_plogs(fleet, PLOG_GROUP), 0);
    for (size_t node = 0; node < FLEET_NODES; node++) {
        assert_int_equal(stream_bounds(stream_at(fleet, node, 0)).end, 40);
        assert_ok(check_samples(stream_at(fleet, node, 0), SERIES, &err));
    }
}

static void the_steward_may_die_at_any_commit_of_its_maintenance(void **state)
{
    struct fleet *fleet = *state;
    create(fleet, "table.enable=true,table.buffer.ms=0");
    int64_t end = 0;
    for (int step = 0, struck = 1; struck; step++) {
        append_to_all(fleet, 3);
        fleet_sync(fleet);
        assert_ok(rig_convert(fleet->nodes[step % FLEET_NODES], "t", &err));
        append_to_all(fleet, 2);
        size_t steward = fleet_steward(fleet);
        fleet_fail_commit(fleet, steward, 1 + step / 2, step % 2);
        (void)!lake_maintain(&fleet->nodes[steward]->lake, &(struct error){0});
        struck = fleet->links[steward].cut;
        fleet_evict(fleet, steward);
        fleet_stop(fleet, steward);
        /* The next to take the lock is by turns a node that starts, and one that was there. */
        if (step % 3 == 0)
            fleet_maintain(fleet, 0);
        fleet_start(fleet, steward);
        assert_all_have(fleet, end += 5);
        fleet_maintain(fleet, 0);
        assert_all_have(fleet, end);
    }
    assert_true(end >= 40);
}

static enum status send_across(struct fleet *fleet, struct sender *sender, int partition,
                               struct entry *entry, struct error *err)
{
    sender->rig = fleet->nodes[fleet_coordinator(fleet, "id")];
    sender->leader = fleet->nodes[fleet_leader(fleet, "t", partition)];
    return sender_send(sender, "t", partition, entry, err);
}

static struct sender started(struct fleet *fleet)
{
    struct sender sender = {fleet->nodes[fleet_coordinator(fleet, "id")], {view_text("id")}};
    assert_ok(sender_init(&sender, &err));
    return sender;
}

static void await_markers(struct fleet *fleet)
{
    fleet_maintain(fleet, 0);
    topic_await_markers(rig_topic(fleet->nodes[fleet_steward(fleet)], "t"),
                        steady_ms() + MINUTE_MS);
    fleet_sync(fleet);
}

static void a_decision_outlives_the_node_that_owes_its_marker(void **state)
{
    struct fleet *fleet = *state;
    create(fleet, NULL);
    struct sender sender = started(fleet);
    struct entry entries[PARTITIONS] = {{.value = 1}, {.value = 2}, {.value = 3}};
    for (int partition = 0; partition < PARTITIONS; partition++)
        assert_ok(send_across(fleet, &sender, partition, &entries[partition], &err));
    size_t coordinator = fleet_coordinator(fleet, "id");
    sender.group_node = fleet->nodes[(coordinator + 1) % FLEET_NODES];
    assert_ok(sender_send_offset(&sender, "g", "t", 7, &err));

    size_t victim = 2 - (coordinator == 2);
    fleet->links[victim].cut = true;
    assert_ok(sender_end(&sender, true, &err));
    fleet_maintain(fleet, 0);
    /* Every node then starts from the checkpoint that has the debt. */
    fleet_evict(fleet, victim);
    for (size_t i = 0; i < FLEET_NODES; i++) {
        fleet_stop(fleet, (victim + i) % FLEET_NODES);
        fleet_start(fleet, (victim + i) % FLEET_NODES);
    }
    await_markers(fleet);
    for (size_t node = 0; node < FLEET_NODES; node++) {
        assert_int_equal(rig_committed_offset(fleet->nodes[node], "g", "t"), 7);
        for (int partition = 0; partition < PARTITIONS; partition++) {
            assert_int_equal(stream_bounds(stream_at(fleet, node, partition)).end, 2);
            assert_reads(stream_at(fleet, node, partition), entries[partition]);
        }
    }
}

/* With no pause between them, a leader often has yet to hear that the last one has ended. */
static void transactions_in_quick_succession_keep_their_own_outcomes(void **state)
{
    struct fleet *fleet = *state;
    create(fleet, NULL);
    struct sender sender = started(fleet);
    int partition = fleet_leader(fleet, "t", 0) == fleet_coordinator(fleet, "id");
    sender.leader = fleet->nodes[fleet_leader(fleet, "t", partition)];
    OWNED(vec_free) struct entries committed = {0};
    for (int64_t value = 0; value < 40; value++) {
        struct entry entry = {.value = value};
        assert_ok(sender_send(&sender, "t", partition, &entry, &err));
        assert_ok(sender_end(&sender, value % 2, &err));
        if (value % 2)
            vec_push(&committed, entry);
    }
    await_markers(fleet);
    for (size_t node = 0; node < FLEET_NODES; node++)
        assert_entries(stream_at(fleet, node, partition), committed.items, committed.count);
}

static void a_time_out_aborts_after_the_coordinator_has_moved(void **state)
{
    struct fleet *fleet = *state;
    create(fleet, NULL);
    struct sender sender = started(fleet);
    assert_ok(send_across(fleet, &sender, 0, &(struct entry){0}, &err));
    assert_ok(sender_send_offset(&sender, "g", "t", 7, &err));
    size_t old = fleet_coordinator(fleet, "id");
    fleet_evict(fleet, old);
    fleet_stop(fleet, old);
    fleet_maintain(fleet, 2 * MINUTE_MS);
    struct stream *stream = led_stream(fleet, 0);
    for (int64_t deadline_ms = steady_ms() + MINUTE_MS; stream_bounds(stream).stable == 0;)
        assert_true(steady_ms() < deadline_ms);
    assert_entries(stream, NULL, 0);
    assert_status(send_across(fleet, &sender, 0, &(struct entry){0}, &err), ERR_FENCED);
    assert_int_equal(rig_committed_offset(sender.rig, "g", "t"), -1);
}

static void small_groups_are_merged_and_then_expire(void **state)
{
    struct fleet *fleet = *state;
    create(fleet, "retention.ms=3600000");
    for (int round = 0; round < 10; round++)
        append_to_all(fleet, 2);
    assert_int_equal(fleet_count_plogs(fleet, PLOG_GROUP), 30);
    /* A dead node's fall to the steward. */
    fleet_evict(fleet, 2);
    fleet_stop(fleet, 2);
    fleet_maintain(fleet, 0);
    fleet_maintain(fleet, MINUTE_MS);
    assert_int_equal(fleet_count_plogs(fleet, PLOG_GROUP), 0);
    assert_int_equal(fleet_count_plogs(fleet, PLOG_REGROUPED), 2);
    assert_all_have(fleet, 20);

    fleet_maintain(fleet, HOUR_MS);
    assert_int_equal(fleet_count_plogs(fleet, 0), 0);
    fleet_start(fleet, 2);
    for (size_t node = 0; node < FLEET_NODES; node++)
        assert_int_equal(stream_bounds(stream_at(fleet, node, 0)).start, 20);
    assert_int_equal(count_keys(fleet->nodes[0], KEY_STREAM_IN_PLOG), 0);
}

static void changes_to_a_topic_reach_every_node(void **state)
{
    struct fleet *fleet = *state;
    create(fleet, NULL);
    assert_status(rig_create_topic(fleet->nodes[0], "t", 1, NULL, &err), ERR_EXISTS);
    append_to_all(fleet, 10);
    assert_ok(topic_grow(rig_topic(fleet->nodes[0], "t"), 5, false, &err));
    assert_ok(rig_alter_topic(fleet->nodes[2], "t", "retention.ms=12345678", &err));
    struct deletion deletion = {stream_at(fleet, 1, 0), 4};
    assert_ok(streams_delete_records(fleet->nodes[1]->lake.streams, &deletion, 1, &err));
    fleet_sync(fleet);
    for (size_t node = 0; node < FLEET_NODES; node++) {
        struct topic *topic = rig_topic(fleet->nodes[node], "t");
        assert_int_equal(topic_partitions(topic), 5);
        assert_int_equal(topic_options(topic).retention_ms, 12345678);
        assert_int_equal(stream_bounds(topic_stream(topic, 0)).start, 4);
    }

    /* One that lands unseen is applied all the same. */
    struct error failure;
    fleet_fail_commit(fleet, 0, 2, true);
    OWNED(topic_release) struct topic *topic = topic_retain(rig_topic(fleet->nodes[0], "t"));
    assert_int_equal(topic_delete(topic, &failure), ERR_UNKNOWN_OUTCOME);
    fleet_heal(fleet, 0);
    fleet_maintain(fleet, 0);
    for (size_t node = 0; node < FLEET_NODES; node++)
        assert_null(rig_topic(fleet->nodes[node], "t"));
    fleet_maintain(fleet, MINUTE_MS);
    assert_int_equal(fleet_count_plogs(fleet, 0), 0);
}

static void a_refused_first_batch_is_not_overtaken(void **state)
{
    struct fleet *fleet = *state;
    create(fleet, NULL);
    struct stream *stream = led_stream(fleet, 0);
    int64_t offset;
    topic_pause_appends(stream->topic);
    assert_status(send_marked(stream, 0, &offset, &err), ERR_UNAVAILABLE);
    topic_resume_appends(stream->topic);
    assert_status(send_marked(stream, 5, &offset, &err), ERR_SEQUENCE);
    assert_ok(send_marked(stream, 0, &offset, &err));
    assert_ok(send_marked(stream, 5, &offset, &err));
    assert_ok(check_samples(stream, SERIES, &err));
}

/* As when retention has taken them, and its node has died before saying so. */
static void slices_that_have_gone_are_not_swapped(void **state)
{
    struct fleet *fleet = *state;
    create(fleet, NULL);
    append_to_all(fleet, 10);
    append_to_all(fleet, 10);
    fleet_maintain(fleet, 0);
    uint64_t id = stream_at(fleet, 0, 0)->id;
    OWNED(batch_free) struct meta_batch batch = {.meta = fleet->meta};
    assert_ok(slices_remove(&batch, id, 0, 9, &err));
    assert_ok(batch_commit(&batch, &err));
    batch_free(&batch);
    assert_status(slices_remove(&batch, id, 0, 9, &err), ERR_CONFLICT);
    assert_int_equal(batch.writes.count, 0);
}

static void a_node_with_another_prefix_is_refused(void **state)
{
    struct fleet *fleet = *state;
    struct rig *rig = fleet->nodes[0];
    struct disk *other = sim_disk_beside(fleet->home->disk);
    rig->options.disks.tiers[TIER_HOT].disks = "s3://sim2";
    assert_status(rig_open(rig, &err), ERR_INVALID);
    rig->options.disks.tiers[TIER_HOT].disks = "s3://sim1";
    rig->options.disks.tiers[TIER_COLD].disks = "s3://sim2";
    assert_ok(rig_open(rig, &err));
    rig->options.disks.tiers[TIER_COLD].disks = NULL;
    assert_status(rig_open(rig, &err), ERR_INVALID);
    disk_free(other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FLEET_TEST(each_node_takes_only_its_streams_and_reads_them_all),
        FLEET_TEST(a_node_whose_lease_has_ended_commits_nothing),
        FLEET_TEST(a_node_that_cannot_renew_its_lease_stops_asking_the_store),
        FLEET_TEST(a_group_whose_reply_is_lost_is_stored_once),
        FLEET_TEST(the_steward_may_die_at_any_commit_of_its_maintenance),
        FLEET_TEST(a_decision_outlives_the_node_that_owes_its_marker),
        FLEET_TEST(transactions_in_quick_succession_keep_their_own_outcomes),
        FLEET_TEST(a_time_out_aborts_after_the_coordinator_has_moved),
        FLEET_TEST(small_groups_are_merged_and_then_expire),
        FLEET_TEST(changes_to_a_topic_reach_every_node),
        FLEET_TEST(a_refused_first_batch_is_not_overtaken),
        FLEET_TEST(slices_that_have_gone_are_not_swapped),
        FLEET_TEST(a_node_with_another_prefix_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
