/* Transactions: isolation, fencing, time-outs, conversion, and a fault at every operation. */
#include "ledger.h"
#include "stream/internal.h"

#define TABLE "table.enable=true,table.buffer.ms=0"

static struct sender started(struct rig *rig, const char *id)
{
    struct sender sender = {rig, {view_text(id)}};
    assert_ok(sender_init(&sender, &err));
    return sender;
}

static struct entry sent(struct sender *sender, int64_t value)
{
    struct entry entry = {.value = value};
    assert_ok(sender_send(sender, "t", 0, &entry, &err));
    return entry;
}

static bool is_unsettled(struct rig *rig, const char *group)
{
    OWNED(map_free) struct map unsettled = {0};
    transactions_find_unsettled(rig->lake.streams, view_text(group), &unsettled);
    return unsettled.count > 0;
}

static void an_open_transaction_holds_back_later_ones_across_restarts(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, "retention.ms=1", &err));
    struct sender slow = started(rig, "slow");
    struct sender quick = started(rig, "quick");
    struct entry first = sent(&slow, 1);
    sent(&quick, 2);
    assert_ok(sender_end(&quick, false, &err));
    struct entry last = sent(&quick, 3);
    assert_ok(sender_end(&quick, true, &err));
    assert_ok(sender_send_offset(&slow, "g", "t", 7, &err));

    /* From the log, and then from a checkpoint, whose retention must spare it all. */
    for (int round = 0; round < 2; round++) {
        rig_restart(rig);
        assert_int_equal(stream_bounds(rig_stream(rig, "t", 0)).stable, 0);
        assert_true(is_unsettled(rig, "g"));
        assert_false(is_unsettled(rig, "other"));
        assert_int_equal(rig_committed_offset(rig, "g", "t"), -1);
        assert_ok(rig_maintain(rig, SECOND_MS, &err));
    }
    assert_ok(sender_end(&slow, true, &err));
    assert_reads(rig_stream(rig, "t", 0), first, last);
    assert_false(is_unsettled(rig, "g"));
    assert_int_equal(rig_committed_offset(rig, "g", "t"), 7);

    assert_ok(sender_end(&slow, true, &err));
    assert_status(sender_end(&slow, false, &err), ERR_CONFLICT);
    assert_int_equal(count_keys(rig, KEY_ABORTED), 1);
    assert_ok(rig_maintain(rig, SECOND_MS, &err));
    assert_int_equal(count_keys(rig, KEY_ABORTED), 0);
}

static void a_new_producer_or_a_time_out_aborts_and_fences(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, NULL, &err));
    struct sender old = started(rig, "id");
    sent(&old, 1);
    assert_ok(sender_send_offset(&old, "g", "t", 7, &err));
    struct sender young = started(rig, "id");
    assert_int_equal(young.who.producer.id, old.who.producer.id);
    assert_status(sender_send(&old, "t", 0, &(struct entry){0}, &err), ERR_FENCED);
    assert_status(sender_end(&old, true, &err), ERR_FENCED);
    struct entry kept = sent(&young, 2);
    assert_ok(sender_end(&young, true, &err));

    sent(&young, 3);
    assert_ok(rig_maintain(rig, MINUTE_MS, &err));
    rig_restart(rig);
    assert_int_equal(stream_bounds(rig_stream(rig, "t", 0)).stable, 4);
    assert_ok(rig_maintain(rig, 1, &err));
    assert_status(sender_end(&young, true, &err), ERR_FENCED);
    assert_int_equal(stream_bounds(rig_stream(rig, "t", 0)).stable, 6);
    assert_reads(rig_stream(rig, "t", 0), kept);
    assert_int_equal(rig_committed_offset(rig, "g", "t"), -1);
}

static void a_deleted_topic_leaves_its_transaction_able_to_commit(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, NULL, &err));
    assert_ok(rig_create_topic(rig, "gone", 2, NULL, &err));
    struct sender sender = started(rig, "id");
    assert_ok(sender_send(&sender, "gone", 1, &(struct entry){0}, &err));
    assert_ok(sender_end(&sender, false, &err));
    assert_ok(rig_maintain(rig, 0, &err));
    assert_ok(sender_send(&sender, "gone", 1, &(struct entry){0}, &err));
    assert_ok(sender_send_offset(&sender, "g", "gone", 1, &err));
    struct entry kept = sent(&sender, 1);
    assert_ok(topic_delete(rig_topic(rig, "gone"), &err));
    assert_ok(sender_end(&sender, true, &err));
    rig_restart(rig);
    assert_reads(rig_stream(rig, "t", 0), kept);
    assert_ok(rig_maintain(rig, 0, &err));
    assert_int_equal(count_keys(rig, KEY_ABORTED) + count_keys(rig, KEY_GROUP_OFFSET), 0);
}

static void an_idle_id_is_forgotten_after_a_week(void **state)
{
    struct rig *rig = *state;
    struct sender idle = started(rig, "idle");
    assert_ok(rig_maintain(rig, 7 * DAY_MS, &err));
    assert_status(sender_end(&idle, true, &err), ERR_CONFLICT);
    assert_ok(rig_maintain(rig, HOUR_MS, &err));
    assert_status(sender_end(&idle, true, &err), ERR_NOT_FOUND);
    assert_int_equal(count_keys(rig, KEY_TRANSACTION), 0);
    assert_true(started(rig, "idle").who.producer.id != idle.who.producer.id);
}

static void the_last_epoch_gives_way_to_a_new_producer_id(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, NULL, &err));
    struct sender last = started(rig, "id");
    /* The same as 32,766 restarts of the producer. */
    struct transaction *known = map_get(&rig->lake.streams->transactions.by_id, last.who.id);
    known->record.status.producer.epoch = last.who.producer.epoch = INT16_MAX - 1;
    sent(&last, 1);
    assert_ok(rig_maintain(rig, 0, &err));
    struct sender next = started(rig, "id");
    assert_true(next.who.producer.id != last.who.producer.id && next.who.producer.epoch == 0);
    assert_ok(rig_maintain(rig, 0, &err));
    rig_restart(rig);
    assert_status(sender_end(&last, true, &err), ERR_NOT_FOUND);
    struct entry kept = sent(&next, 2);
    assert_ok(sender_end(&next, true, &err));
    assert_reads(rig_stream(rig, "t", 0), kept);
    assert_int_equal(count_keys(rig, KEY_TRANSACTION), 1);
}

static size_t table_rows(struct rig *rig, struct table *table)
{
    OWNED(vec_free) struct table_rows rows = {0};
    assert_ok(rig_convert(rig, "t", &err));
    assert_ok(rig_read_table(rig, "t", table, &rows, &err));
    assert_ok(rig_maintain(rig, SECOND_MS, &err));
    return rows.count;
}

static void a_table_gets_only_committed_records_and_replays_their_gaps(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, TABLE, &err));
    struct stream *stream = rig_stream(rig, "t", 0);
    struct sender sender = started(rig, "id");
    struct table table;
    sent(&sender, 1);
    assert_ok(sender_end(&sender, false, &err));
    struct entry first = sent(&sender, 2);
    assert_int_equal(table_rows(rig, &table), 0);
    assert_int_equal(table.files, 0);
    assert_int_equal(stream_bounds(stream).converted, 2);

    assert_ok(sender_end(&sender, true, &err));
    sent(&sender, 3);
    assert_ok(sender_end(&sender, false, &err));
    struct entry second = sent(&sender, 4);
    assert_ok(sender_end(&sender, true, &err));
    assert_int_equal(table_rows(rig, &table), 2);
    sent(&sender, 5);
    assert_ok(sender_end(&sender, false, &err));
    assert_int_equal(table_rows(rig, &table), 2);

    rig_restart(rig);
    stream = rig_stream(rig, "t", 0);
    assert_int_equal(stream_bounds(stream).log_start, 10);
    assert_reads(stream, first, second);
    assert_ok(rig_maintain(rig, 8 * DAY_MS, &err));
    assert_int_equal(stream_bounds(stream).start, 10);
}

enum {
    ROUNDS = 4
};

/* Round n writes n to both partitions and commits offset n, but the second is aborted. */
struct outcomes {
    bool acknowledged[ROUNDS];
    bool asked[ROUNDS];
};

static enum status run_round(struct sender *sender, int n, struct outcomes *outcomes,
                             struct error *err)
{
    TRY(sender_send(sender, "t", 0, &(struct entry){.value = n}, err));
    TRY(sender_send_offset(sender, "g", "t", n, err));
    if (n == 2)
        TRY(rig_maintain(sender->rig, 0, err));
    TRY(sender_send(sender, "t", 1, &(struct entry){.value = n}, err));
    outcomes->asked[n] = n != 1;
    TRY(sender_end(sender, n != 1, err));
    outcomes->acknowledged[n] = n != 1;
    return n == 2 ? rig_convert(sender->rig, "t", err) : OK;
}

static void check_outcomes(struct rig *rig, const struct outcomes *outcomes)
{
    started(rig, "id");
    OWNED(vec_free) struct entries seen = {0};
    OWNED(vec_free) struct entries other = {0};
    entries_read(rig_stream(rig, "t", 0), MIB, &seen);
    entries_read(rig_stream(rig, "t", 1), MIB, &other);
    assert_int_equal(seen.count, other.count);
    size_t at = 0;
    for (int n = 0; n < ROUNDS; n++) {
        bool visible = at < seen.count && seen.items[at].value == n;
        assert_true(visible ? outcomes->asked[n] : !outcomes->acknowledged[n]);
        assert_true(!visible || other.items[at++].value == n);
    }
    assert_int_equal(at, seen.count);
    assert_int_equal(rig_committed_offset(rig, "g", "t"), at ? vec_last(&seen)->value : -1);

    struct table table;
    assert_int_equal(table_rows(rig, &table), 2 * seen.count);
    struct stream_bounds bounds = stream_bounds(rig_stream(rig, "t", 0));
    assert_int_equal(bounds.log_start, bounds.end);
    assert_entries(rig_stream(rig, "t", 0), seen.items, seen.count);
}

static bool survives_fault(unsigned nth, enum sim_fault fault)
{
    OWNED(rig_free) struct rig *rig = rig_new(nth);
    assert_ok(rig_open(rig, &err));
    assert_ok(rig_create_topic(rig, "t", 2, TABLE, &err));
    sim_disk_fail(rig->disk, nth, fault);
    struct sender sender = {rig, {view_text("id")}};
    struct outcomes outcomes = {0};
    struct error failure;
    bool healthy = false;
    /* After an error, a producer starts again, as an application would. */
    for (int n = 0; n < ROUNDS; n++)
        healthy = (healthy || sender_init(&sender, &failure) == OK) &&
                  run_round(&sender, n, &outcomes, &failure) == OK;
    bool fired = sim_disk_fault_fired(rig->disk);
    rig_restart(rig);
    check_outcomes(rig, &outcomes);
    return fired;
}

static void a_transaction_is_whole_or_absent_after_any_fault(void **state)
{
    (void)state;
    unsigned nth = 1;
    while (survives_fault(nth, SIM_POWER_CUT) && survives_fault(nth, SIM_ERROR))
        nth++;
    assert_true(nth > 10 * ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(an_open_transaction_holds_back_later_ones_across_restarts),
        RIG_TEST(a_new_producer_or_a_time_out_aborts_and_fences),
        RIG_TEST(a_deleted_topic_leaves_its_transaction_able_to_commit),
        RIG_TEST(an_idle_id_is_forgotten_after_a_week),
        RIG_TEST(the_last_epoch_gives_way_to_a_new_producer_id),
        RIG_TEST(a_table_gets_only_committed_records_and_replays_their_gaps),
        cmocka_unit_test(a_transaction_is_whole_or_absent_after_any_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
