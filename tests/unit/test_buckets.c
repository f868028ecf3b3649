/* Versions, locks, snapshots and clones of buckets, where a test needs faults, the clock, an exact
 * order of events, or to count what metadata is asked. */
#include "object/bucket_tree.h"
#include "object/versions.h"
#include "rig.h"

#define NEWEST ((struct view){0})
#define SEED 90

/* Passes calls on to the lake's metadata, and counts them. Before one read it lets others in. */
struct spy {
    struct meta meta;
    struct rig *rig;
    size_t reads;
    size_t largest_commit;
    size_t interrupt_at;
    void (*interrupt)(struct rig *rig);
};

static struct meta *note_read(struct meta *meta)
{
    struct spy *spy = CONTAINER_OF(meta, struct spy, meta);
    if (++spy->reads == spy->interrupt_at)
        spy->interrupt(spy->rig);
    return spy->rig->lake.meta;
}

static enum status spy_scan(struct meta *meta, struct view prefix, struct view from,
                            meta_visit *visit, void *context, struct error *err)
{
    meta = note_read(meta);
    return meta->ops->scan(meta, prefix, from, visit, context, err);
}

static enum status spy_get(struct meta *meta, struct view key, struct buf *value, struct error *err)
{
    meta = note_read(meta);
    return meta->ops->get(meta, key, value, err);
}

static enum status spy_commit(struct meta *meta, const struct meta_batch *batch, struct error *err)
{
    struct spy *spy = CONTAINER_OF(meta, struct spy, meta);
    spy->largest_commit = MAX(spy->largest_commit, batch->writes.count);
    return spy->rig->lake.meta->ops->commit(spy->rig->lake.meta, batch, err);
}

static const struct meta_ops spy_ops = {spy_scan, spy_get, spy_commit};

/* An object is told from others by its size. */
static enum status put(struct rig *rig, const char *name, size_t size, struct object_lock lock,
                       struct error *err)
{
    OWNED(blob_writer_free) struct blob_writer *writer = blob_writer_new(rig->lake.blobs);
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    OWNED(buf_free) struct buf bytes = {0};
    put_noise(&bytes, size, size);
    TRY(blob_write(writer, buf_view(&bytes), err));
    TRY(blob_finish(writer, err));
    struct object_version version = {{blob_stage(writer, &batch), size, rig->now_ms}, .lock = lock};
    TRY(version_add(&batch, view_text(name), &version, err));
    return batch_commit(&batch, err);
}

enum action {
    CREATE,
    VERSION, /* turns versioning on */
    LOCK,
    PUT,
    DELETE,
    REMOVE, /* the newest version */
    SNAPSHOT,
    CLONE,
    DISCARD,
};

struct step {
    enum action action;
    const char *name;
    const char *source;
    size_t size;
};

static enum status stage_step(struct rig *rig, struct meta_batch *batch, struct step step,
                              struct error *err)
{
    struct view name = view_text(step.name);
    struct bucket source;
    switch (step.action) {
    case CREATE:
        return bucket_create(batch, name, rig->now_ms, err);
    case VERSION:
        return bucket_set_versioning(batch, name, true, err);
    case LOCK:
        return bucket_set_lock(batch, name, (struct retention_rule){0}, err);
    case PUT:
        return put(rig, step.name, step.size, (struct object_lock){0}, err);
    case DELETE:
        return name_delete(batch, step.name, err);
    case REMOVE:
        return version_remove(batch, name, NEWEST, (struct lock_warrant){rig->now_ms}, err);
    case DISCARD:
        return bucket_discard(batch->meta, name, err);
    default:
        TRY(bucket_read(batch, view_text(step.source), &source, err));
        return bucket_branch(batch, &source, step.action == CLONE ? BUCKET_CLONE : BUCKET_SNAPSHOT,
                             name, rig->now_ms, &(struct bucket){0}, err);
    }
}

static enum status take(struct rig *rig, struct step step, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    TRY(stage_step(rig, &batch, step, err));
    return batch_commit(&batch, err);
}

#define DO(...) assert_ok(take(rig, (struct step){__VA_ARGS__}, &err))

struct survey {
    struct rig *rig;
    struct buf text;
};

static bool note_version(void *context, struct view name, const struct object_version *version)
{
    struct survey *survey = context;
    size_t size = version->target.size;
    buf_printf(&survey->text, " %.*s=%zu", VIEW_ARGS(name), size);
    if (version->is_marker)
        return true;
    OWNED(blob_close) struct blob_reader *reader = NULL;
    OWNED(buf_free) struct buf got = {0};
    OWNED(buf_free) struct buf wanted = {0};
    put_noise(&wanted, size, size);
    assert_ok(blob_open(survey->rig->lake.blobs, version->target.blob, &reader, &err));
    assert_ok(blob_read(reader, 0, size, buf_extend(&got, size), &err));
    assert_views_equal(buf_view(&got), buf_view(&wanted));
    return true;
}

static void note_bucket(void *context, const struct bucket *bucket)
{
    struct survey *survey = context;
    OWNED(buf_free) struct buf root = {0};
    buf_printf(&root, "%s/", bucket->name);
    buf_printf(&survey->text, "[%s %d]", bucket->name, bucket->versioning);
    assert_ok(versions_scan(survey->rig->lake.meta, (struct version_range){buf_view(&root)},
                            note_version, survey, &err));
}

/* Every version of every bucket, with its bytes checked. */
static struct view describe_all(struct rig *rig, struct arena *arena)
{
    struct survey survey = {rig};
    assert_ok(buckets_scan(rig->lake.meta, note_bucket, &survey, &err));
    struct view text = arena_copy(arena, buf_view(&survey.text));
    buf_free(&survey.text);
    return text;
}

static void expect_nothing_left(struct rig *rig)
{
    assert_ok(buckets_sweep(rig->lake.meta, &err));
    for (const char *space = "boqOX"; *space != 0; space++) {
        bool found;
        assert_ok(meta_has_prefix(rig->lake.meta, key_of(*space), &found, &err));
        if (found)
            fail_msg("a key that starts with %c is left", *space);
    }
}

static const struct step life[] = {
    {CREATE, "live"},
    {PUT, "live/a", .size = 1},
    {PUT, "live/b", .size = 2},
    {SNAPSHOT, "first", "live"},
    {PUT, "live/a", .size = 3},
    {VERSION, "live"},
    {DELETE, "live/b"},
    {SNAPSHOT, "second", "live"},
    {CLONE, "clone", "first"},
    {VERSION, "clone"},
    {PUT, "clone/a", .size = 4},
    {DELETE, "clone/b"},
    {SNAPSHOT, "third", "clone"},
    {REMOVE, "clone/a"},
    {REMOVE, "live/b"},
    {REMOVE, "live/a"},
    {DISCARD, "second"},
    {DISCARD, "third"},
    {DISCARD, "clone"},
    {REMOVE, "live/b"},
    {DISCARD, "first"},
    {DISCARD, "live"},
};

/* `states` has one more item than the life: the first is how it begins. */
static bool survive(enum sim_fault fault, unsigned nth, const struct view *states)
{
    OWNED(rig_free) struct rig *rig = rig_new(SEED + nth);
    OWNED(arena_free) struct arena arena = {0};
    assert_ok(rig_open(rig, &err));
    sim_disk_fail(rig->disk, nth, fault);
    bool struck = false;
    for (size_t i = 0; i < COUNT_OF(life); i++) {
        enum status status = take(rig, life[i], &(struct error){0});
        if (!struck && sim_disk_fault_fired(rig->disk)) {
            struck = true;
            rig_restart(rig);
            assert_ok(buckets_sweep(rig->lake.meta, &err));
            if (status != OK && view_equal(describe_all(rig, &arena), states[i]))
                assert_ok(take(rig, life[i], &err));
        }
        if (!view_equal(describe_all(rig, &arena), states[i + 1]))
            fail_msg("fault %d at operation %u, step %zu: %s", fault, nth, i,
                     describe_all(rig, &arena).data);
    }
    if (!struck)
        sim_disk_fail(rig->disk, 0, fault);
    expect_nothing_left(rig);
    return struck;
}

static void each_step_is_whole_or_absent_after_a_fault(void **state)
{
    struct rig *rig = *state;
    OWNED(arena_free) struct arena arena = {0};
    struct view states[COUNT_OF(life) + 1] = {describe_all(rig, &arena)};
    for (size_t i = 0; i < COUNT_OF(life); i++) {
        assert_ok(take(rig, life[i], &err));
        states[i + 1] = describe_all(rig, &arena);
    }
    assert_view_is(states[16], "[clone 1] clone/a=1 clone/b=0 clone/b=2[first 0] first/a=1 "
                               "first/b=2[live 1] live/b=2[second 0] second/a=3[third 0] "
                               "third/a=4[warehouse 0]");
    unsigned nth = 1;
    while (survive(SIM_POWER_CUT, nth, states))
        nth++;
    print_message("%u operations struck\n", nth - 1);
    assert_true(nth > 2 * COUNT_OF(life));
    for (nth = 1; survive(SIM_ERROR, nth, states);)
        nth += 5;
}

static void a_write_that_began_before_a_snapshot_does_not_commit_after_it(void **state)
{
    struct rig *rig = *state;
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    DO(CREATE, "live");
    DO(PUT, "live/a", .size = 1);
    assert_ok(name_delete(&batch, "live/a", &err));
    DO(SNAPSHOT, "snap", "live");
    assert_status(batch_commit(&batch, &err), ERR_CONFLICT);
}

static void overwrite(struct rig *rig)
{
    DO(PUT, "live/a", .size = 7);
    DO(PUT, "live/new", .size = 8);
    DO(PUT, "clone/b", .size = 2);
}

static void overwrite_and_discard(struct rig *rig)
{
    overwrite(rig);
    DO(DISCARD, "clone");
    DO(DISCARD, "snap");
}

static bool add_size(void *total, struct view name, const struct named_blob *target)
{
    (void)name;
    *(uint64_t *)total += target->size;
    return true;
}

/* False once the reading ends before the interruption. */
static bool read_while(void (*interrupt)(struct rig *), size_t at, const char *name, bool lists)
{
    OWNED(rig_free) struct rig *rig = rig_new(SEED);
    assert_ok(rig_open(rig, &err));
    DO(CREATE, "live");
    DO(PUT, "live/a", .size = 1);
    DO(SNAPSHOT, "snap", "live");
    DO(CLONE, "clone", "snap");
    struct spy spy = {{&spy_ops}, rig, .interrupt_at = at, .interrupt = interrupt};
    struct named_blob found = {0};
    struct error err;
    enum status status = lists ? names_scan(&spy.meta, view_text(name), (struct view){0}, add_size,
                                            &found.size, &err)
                               : name_get(&spy.meta, view_text(name), &found, &err);
    bool is_gone = status == ERR_CONFLICT || (at == 1 && found.size == 0);
    if (interrupt == overwrite || !is_gone)
        assert_int_equal(found.size, 1);
    return spy.reads >= at;
}

static void a_reader_never_sees_past_its_snapshot_whenever_others_come_in(void **state)
{
    (void)state;
    const char *const names[] = {"snap/a", "clone/a", "snap/", "clone/a"};
    for (size_t i = 0; i < 2 * COUNT_OF(names); i++) {
        size_t at = 1;
        while (read_while(i % 2 ? overwrite : overwrite_and_discard, at, names[i / 2], i >= 4))
            at++;
        assert_true(at > 4);
    }
}

static void replace_null(struct rig *rig)
{
    DO(PUT, "live/a", .size = 2);
}

static void a_null_version_that_is_being_replaced_is_never_missing(void **state)
{
    struct rig *rig = *state;
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    OWNED(arena_free) struct arena arena = {0};
    DO(CREATE, "live");
    assert_ok(bucket_set_versioning(&batch, view_text("live"), false, &err));
    assert_ok(batch_commit(&batch, &err));
    replace_null(rig);
    size_t conflicts = 0;
    struct error err;
    for (size_t at = 1; at <= 3; at++) {
        struct spy spy = {{&spy_ops}, rig, .interrupt_at = at, .interrupt = replace_null};
        OWNED(batch_free) struct meta_batch reading = {.meta = &spy.meta};
        enum status status =
            version_read(&reading, &arena, view_text("live/a"), view_text(NULL_VERSION),
                         &(struct object_version){0}, &err);
        assert_true(status == OK || status == ERR_CONFLICT);
        conflicts += status == ERR_CONFLICT;
    }
    assert_int_equal(conflicts, 1);
}

static void make_locked_bucket(struct rig *rig)
{
    DO(CREATE, "vault");
    DO(VERSION, "vault");
    DO(LOCK, "vault");
}

static void a_removal_that_races_with_a_lock_loses(void **state)
{
    struct rig *rig = *state;
    DO(CREATE, "vault");
    DO(PUT, "vault/from-before", .size = 1);
    DO(VERSION, "vault");
    DO(LOCK, "vault");
    DO(PUT, "vault/from-after", .size = 2);
    const char *const names[] = {"vault/from-before", "vault/from-after"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        OWNED(batch_free) struct meta_batch removal = {.meta = rig->lake.meta};
        OWNED(batch_free) struct meta_batch locking = {.meta = rig->lake.meta};
        assert_ok(stage_step(rig, &removal, (struct step){REMOVE, names[i]}, &err));
        assert_ok(version_set_lock(&locking, view_text(names[i]), NEWEST,
                                   (struct object_lock){.hold = LEGAL_HOLD_ON},
                                   (struct lock_warrant){rig->now_ms}, &err));
        assert_ok(batch_commit(&locking, &err));
        assert_status(batch_commit(&removal, &err), ERR_CONFLICT);
        assert_status(take(rig, (struct step){REMOVE, names[i]}, &err), ERR_FENCED);
    }
}

static void retention_outlasts_the_servers_own_deletes_and_ends_on_time(void **state)
{
    struct rig *rig = *state;
    make_locked_bucket(rig);
    int64_t until_ms = retention_rule_end_ms((struct retention_rule){.years = 4}, rig->now_ms);
    assert_int_equal(until_ms - rig->now_ms, (4 * 365 + 1) * DAY_MS);
    assert_ok(put(rig, "vault/a", 5, (struct object_lock){RETENTION_COMPLIANCE, until_ms}, &err));
    DO(PUT, "vault/a", .size = 6);
    DO(DELETE, "vault/a");
    DO(REMOVE, "vault/a");
    DO(REMOVE, "vault/a");
    rig_restart(rig);
    rig->now_ms = until_ms - 1;
    assert_status(take(rig, (struct step){REMOVE, "vault/a"}, &err), ERR_FENCED);
    assert_status(take(rig, (struct step){DISCARD, "vault"}, &err), ERR_EXISTS);
    rig->now_ms++;
    DO(REMOVE, "vault/a");
    DO(DISCARD, "vault");
    expect_nothing_left(rig);
}

/* Gives `count` names, or one name `count` versions, the blob of live/seed. */
static void fill(struct rig *rig, const char *prefix, size_t count, bool one_name)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    OWNED(arena_free) struct arena arena = {0};
    struct named_blob seed;
    assert_ok(name_get(rig->lake.meta, view_text("live/seed"), &seed, &err));
    for (size_t i = 0; i < count; i++)
        assert_ok(
            name_put(&batch, arena_printf(&arena, "%s%zu", prefix, one_name ? 0 : i), seed, &err));
    assert_ok(batch_commit(&batch, &err));
}

static void delete_numbers(struct rig *rig, const char *prefix, size_t first, size_t end)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    OWNED(arena_free) struct arena arena = {0};
    for (size_t i = first; i < end; i++)
        assert_ok(name_delete(&batch, arena_printf(&arena, "%s%zu", prefix, i), &err));
    assert_ok(batch_commit(&batch, &err));
}

static uint64_t total_size(struct rig *rig, const char *prefix)
{
    uint64_t total = 0;
    assert_ok(
        names_scan(rig->lake.meta, view_text(prefix), (struct view){0}, add_size, &total, &err));
    return total;
}

static size_t cost_of(struct rig *rig, struct step step)
{
    struct spy spy = {{&spy_ops}, rig};
    OWNED(batch_free) struct meta_batch batch = {.meta = &spy.meta};
    assert_ok(stage_step(rig, &batch, step, &err));
    assert_ok(batch_commit(&batch, &err));
    return spy.reads + spy.largest_commit;
}

static void costs_do_not_grow_with_a_names_versions(void **state)
{
    struct rig *rig = *state;
    DO(CREATE, "live");
    DO(PUT, "live/seed", .size = 1);
    DO(VERSION, "live");
    fill(rig, "live/few", 3, true);
    fill(rig, "live/many", 3000, true);
    const enum action actions[] = {DELETE, REMOVE, REMOVE};
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        assert_int_equal(cost_of(rig, (struct step){actions[i], "live/few0"}),
                         cost_of(rig, (struct step){actions[i], "live/many0"}));
}

static void a_large_bucket_is_kept_in_one_small_commit_and_swept_in_many(void **state)
{
    enum {
        NAMES = 6000
    };
    struct rig *rig = *state;
    DO(CREATE, "live");
    DO(PUT, "live/seed", .size = 1);
    size_t cost = cost_of(rig, (struct step){SNAPSHOT, "small", "live"});
    DO(DISCARD, "small");
    fill(rig, "live/", NAMES, false);
    uint64_t written = sim_disk_written_bytes(rig->disk);
    assert_int_equal(cost_of(rig, (struct step){SNAPSHOT, "snap", "live"}), cost);
    DO(CLONE, "clone", "snap");
    assert_true(sim_disk_written_bytes(rig->disk) - written < 16 * KIB);

    DO(PUT, "live/seed", .size = 2);
    fill(rig, "live/", NAMES, false);
    fill(rig, "clone/1", NAMES, false);
    delete_numbers(rig, "clone/", 0, 10);
    delete_numbers(rig, "clone/", 2000, 3000);
    assert_int_equal(total_size(rig, "snap/"), NAMES + 1);
    /* A thousand of the clone's own names, such as 1 and 234, replace inherited ones. */
    assert_int_equal(total_size(rig, "clone/"), 2 * NAMES + (NAMES + 1 - 1000) - 1010);
    struct spy spy = {{&spy_ops}, rig};
    assert_ok(bucket_discard(&spy.meta, view_text("clone"), &err));
    assert_status(take(rig, (struct step){CREATE, "clone"}, &err), ERR_UNAVAILABLE);
    assert_ok(bucket_discard(&spy.meta, view_text("snap"), &err));
    rig_restart(rig);
    bool is_left = true;
    for (int rounds = 0; is_left; rounds++) {
        assert_true(rounds < 5);
        assert_ok(buckets_sweep(&spy.meta, &err));
        assert_ok(meta_has_prefix(rig->lake.meta, key_of('X'), &is_left, &err));
    }
    assert_true(spy.largest_commit < 1100);
    DO(CREATE, "clone");
}

static void a_bucket_from_before_versions_opens(void **state)
{
    struct rig *rig = *state;
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    OWNED(arena_free) struct arena arena = {0};
    batch_put(&batch, key_of_bytes(KEY_BUCKET, view_text("old")), view_of("\x0e\x00", 2));
    assert_ok(batch_commit(&batch, &err));
    DO(PUT, "old/a", .size = 1);
    DO(VERSION, "old");
    DO(PUT, "old/a", .size = 2);
    assert_view_is(describe_all(rig, &arena), "[old 1] old/a=2 old/a=1[warehouse 0]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_step_is_whole_or_absent_after_a_fault),
        RIG_TEST(a_write_that_began_before_a_snapshot_does_not_commit_after_it),
        cmocka_unit_test(a_reader_never_sees_past_its_snapshot_whenever_others_come_in),
        RIG_TEST(a_null_version_that_is_being_replaced_is_never_missing),
        RIG_TEST(a_removal_that_races_with_a_lock_loses),
        RIG_TEST(retention_outlasts_the_servers_own_deletes_and_ends_on_time),
        RIG_TEST(costs_do_not_grow_with_a_names_versions),
        RIG_TEST(a_large_bucket_is_kept_in_one_small_commit_and_swept_in_many),
        RIG_TEST(a_bucket_from_before_versions_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
