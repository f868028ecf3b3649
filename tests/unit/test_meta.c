/* What every metadata store must do. The one suite runs on each. */
#include "base/thread.h"
#include "base/version.h"
#include "meta/data_version.h"
#include "meta/postgres.h"
#include "meta_tools.h"
#include "rig.h"

#include <stdio.h>
#include <unistd.h>

struct subject {
    struct meta *meta;
    struct rig *rig; /* NULL for PostgreSQL */
};

static bool on_postgres;

static int set_up(void **state)
{
    struct subject *store = *state = mem_zeroed(sizeof *store);
    if (on_postgres) {
        store->meta = postgres_open_empty(postgres_url());
        return 0;
    }
    store->rig = rig_new(0);
    assert_ok(rig_open(store->rig, &err));
    store->meta = store->rig->lake.meta;
    return 0;
}

static int tear_down(void **state)
{
    struct subject *store = *state;
    if (store->rig == NULL)
        meta_close(store->meta);
    else
        rig_free(&store->rig);
    free(store);
    return 0;
}

static void restart(struct subject *store)
{
    if (store->rig == NULL) {
        meta_close(store->meta);
        assert_ok(postgres_open(postgres_url(), &store->meta, &err));
    } else {
        rig_restart(store->rig);
        store->meta = store->rig->lake.meta;
    }
}

static void a_batch_applies_all_at_once_and_sees_itself(void **state)
{
    struct subject *store = *state;
    put_value(store->meta, "gone", "soon");
    OWNED(batch_free) struct meta_batch batch = {.meta = store->meta};
    OWNED(buf_free) struct buf value = {0};
    batch_put(&batch, test_key("empty"), view_text(""));
    batch_put(&batch, test_key("new"), view_text("1"));
    batch_delete(&batch, test_key("gone"));
    batch_delete(&batch, test_key("never there"));
    assert_ok(batch_get(&batch, test_key("new"), &value, &err));
    assert_view_is(buf_view(&value), "1");
    assert_status(batch_get(&batch, test_key("gone"), &value, &err), ERR_NOT_FOUND);
    expect_stored(store->meta, "new", NULL);
    assert_ok(batch_commit(&batch, &err));
    restart(store);
    expect_stored(store->meta, "empty", "");
    expect_stored(store->meta, "new", "1");
    expect_stored(store->meta, "gone", NULL);
}

static void a_commit_needs_what_it_read_to_be_unchanged(void **state)
{
    struct subject *store = *state;
    const char *const values[] = {"", "1", "2"}; /* the first replaces an absent key */
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        OWNED(batch_free) struct meta_batch batch = {.meta = store->meta};
        OWNED(buf_free) struct buf value = {0};
        assert_status(batch_get(&batch, test_key("read"), &value, &err), i ? OK : ERR_NOT_FOUND);
        batch_put(&batch, test_key("written"), view_text("x"));
        put_value(store->meta, "read", values[i]);
        assert_status(batch_commit(&batch, &err), ERR_CONFLICT);
    }
    restart(store);
    expect_stored(store->meta, "written", NULL);
}

static void an_id_is_given_once(void **state)
{
    struct subject *store = *state;
    OWNED(batch_free) struct meta_batch winner = {.meta = store->meta};
    OWNED(batch_free) struct meta_batch loser = {.meta = store->meta};
    uint64_t id;
    assert_ok(batch_take_ids(&loser, "test", 1, &id, &err));
    assert_ok(batch_take_ids(&winner, "test", 10, &id, &err));
    assert_int_equal(id, 1);
    assert_ok(batch_commit(&winner, &err));
    assert_status(batch_commit(&loser, &err), ERR_CONFLICT);
    restart(store);
    OWNED(batch_free) struct meta_batch later = {.meta = store->meta};
    assert_ok(batch_take_ids(&later, "test", 1, &id, &err));
    assert_int_equal(id, 11);
}

static bool list_until_stop(void *out, struct view key, struct view value)
{
    buf_printf(out, "%.*s ", VIEW_ARGS(view_from(key, 1)));
    return !view_is(value, "stop");
}

static void a_scan_is_ordered_and_bounded(void **state)
{
    struct subject *store = *state;
    const char *const names[] = {"b\xff", "c", "b", "a", "ba", "bb"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        put_value(store->meta, names[i], "");
    OWNED(buf_free) struct buf seen = {0};
    assert_ok(meta_scan(store->meta, test_key("b"), list_until_stop, &seen, &err));
    assert_string_equal(buf_text(&seen), "b ba bb b\xff ");
    put_value(store->meta, "bb", "stop");
    seen.size = 0;
    assert_ok(
        meta_scan_from(store->meta, test_key("b"), test_key("b0"), list_until_stop, &seen, &err));
    assert_string_equal(buf_text(&seen), "ba bb ");
    bool found;
    assert_ok(meta_has_prefix(store->meta, test_key("bc"), &found, &err));
    assert_false(found);
}

static void a_newer_value_is_refused(void **state)
{
    struct subject *store = *state;
    struct key key = test_key("key");
    OWNED(batch_free) struct meta_batch batch = {.meta = store->meta};
    batch_put(&batch, key, view_text("value"));
    struct meta_change *change = map_get(&batch.writes, key_view(&key));
    *(uint8_t *)change->value.data = STREAMLAKE_DATA_VERSION + 1;
    assert_ok(batch_commit(&batch, &err));
    OWNED(buf_free) struct buf value = {0};
    assert_status(meta_get(store->meta, key, &value, &err), ERR_UNSUPPORTED);
    assert_status(meta_scan(store->meta, key, list_until_stop, &value, &err), ERR_UNSUPPORTED);
}

static void store_cluster_id(struct meta *meta, struct uuid id, uint8_t version)
{
    struct key key = key_of(KEY_CLUSTER);
    OWNED(batch_free) struct meta_batch batch = {.meta = meta};
    batch_put(&batch, key, MAP_KEY(id));
    struct meta_change *change = map_get(&batch.writes, key_view(&key));
    *(uint8_t *)change->value.data = version;
    assert_ok(batch_commit(&batch, &err));
}

static void expect_adopted(struct meta *meta, struct uuid *id)
{
    OWNED(buf_free) struct buf value = {0};
    assert_ok(meta_adopt(meta, id, &err));
    assert_ok(meta->ops->get(meta, view_text("@"), &value, &err));
    assert_int_equal(value.data[0], STREAMLAKE_DATA_VERSION);
    assert_views_equal(view_from(buf_view(&value), 1), MAP_KEY(*id));
}

static void data_is_marked_against_earlier_builds_and_refused_if_later(void **state)
{
    struct subject *store = *state;
    struct uuid made;
    struct uuid found;
    expect_adopted(store->meta, &made);
    for (uint8_t version = VALUE_VERSION; version <= STREAMLAKE_DATA_VERSION; version++) {
        store_cluster_id(store->meta, made, version);
        expect_adopted(store->meta, &found);
        assert_views_equal(MAP_KEY(found), MAP_KEY(made));
    }
    store_cluster_id(store->meta, made, STREAMLAKE_DATA_VERSION + 1);
    assert_status(meta_adopt(store->meta, &found, &err), ERR_UNSUPPORTED);
}

static void a_prefix_may_end_in_the_greatest_byte(void **state)
{
    struct subject *store = *state;
    const char *const names[] = {"a", "a\xff", "a\xff\xff", "a\xff\xffz", "b"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        put_value(store->meta, names[i], "");
    OWNED(buf_free) struct buf seen = {0};
    assert_ok(meta_scan(store->meta, test_key("a\xff\xff"), list_until_stop, &seen, &err));
    assert_string_equal(buf_text(&seen), "a\xff\xff a\xff\xffz ");
}

static void the_longest_key_holds_a_large_value(void **state)
{
    struct subject *store = *state;
    OWNED(buf_free) struct buf bytes = {0};
    OWNED(buf_free) struct buf value = {0};
    put_noise(&bytes, 3 * MIB, 1);
    struct key key = test_key("");
    key_add(&key, view_of(bytes.data, KEY_MAX_BYTES - key.size));
    OWNED(batch_free) struct meta_batch batch = {.meta = store->meta};
    batch_put(&batch, key, buf_view(&bytes));
    assert_ok(batch_commit(&batch, &err));
    assert_ok(meta_get(store->meta, key, &value, &err));
    assert_views_equal(buf_view(&value), buf_view(&bytes));
}

enum {
    MANY_KEYS = 1500,
    THREADS = 24 /* more than there are connections */
};

static struct key numbered(uint64_t number)
{
    struct key key = test_key("n");
    key_add_u64(&key, number);
    return key;
}

static void put_many(struct meta *meta, const char *value)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = meta};
    for (uint64_t i = 0; i < MANY_KEYS; i++)
        batch_put(&batch, numbered(i), view_text(value));
    assert_ok(batch_commit(&batch, &err));
}

struct walker {
    struct meta *meta;
    uint64_t count;
    bool changes_all;
    int failures;
};

static bool visit_old(void *context, struct view key, struct view value)
{
    struct walker *walker = context;
    struct key expected = numbered(walker->count++);
    walker->failures += !view_equal(key, key_view(&expected)) || !view_is(value, "old");
    if (walker->count == 1 && walker->changes_all)
        put_many(walker->meta, "new");
    bool found;
    struct error err;
    if (walker->count % 500 == 1)
        walker->failures += meta_has_prefix(walker->meta, expected, &found, &err) != OK || !found;
    return true;
}

static void *walk(void *argument)
{
    struct walker *walker = argument;
    struct error err;
    enum status status = meta_scan(walker->meta, test_key("n"), visit_old, walker, &err);
    walker->failures += status != OK || walker->count != MANY_KEYS;
    return NULL;
}

static void run_threads(struct meta *meta, void *(*run)(void *))
{
    struct walker walkers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        walkers[i] = (struct walker){.meta = meta};
        threads[i] = thread_start("test", run, &walkers[i]);
    }
    int failures = 0;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        failures += walkers[i].failures;
    }
    assert_int_equal(failures, 0);
}

static void a_long_scan_is_of_one_moment_and_may_read_the_store(void **state)
{
    struct subject *store = *state;
    put_many(store->meta, "old");
    run_threads(store->meta, walk);
    struct walker walker = {store->meta, .changes_all = true};
    walk(&walker);
    assert_int_equal(walker.failures, 0);
}

enum {
    TURNS = 4,
    FLAGS = 4
};

/* Raises its flag if it sees none, which only conditions on keys that it does not write protect. */
static enum status enter(struct meta *meta, uint64_t flag, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = meta};
    OWNED(buf_free) struct buf value = {0};
    for (uint64_t i = 0; i < FLAGS; i++) {
        enum status status = batch_get(&batch, numbered(i), &value, err);
        if (status != ERR_NOT_FOUND)
            return status == OK ? ERR_CONFLICT : status;
    }
    batch_put(&batch, numbered(flag), view_text("up"));
    return batch_commit(&batch, err);
}

static enum status count_and_leave(struct meta *meta, uint64_t flag, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = meta};
    uint64_t id;
    enum status status = batch_take_ids(&batch, "turns", 1, &id, err);
    batch_delete(&batch, numbered(flag));
    return status == OK ? batch_commit(&batch, err) : status;
}

static void *take_turns(void *argument)
{
    struct walker *walker = argument;
    struct error err;
    for (int turn = 0; turn < TURNS && walker->failures == 0; turn++) {
        uint64_t flag = random_u64() % FLAGS;
        enum status status;
        while ((status = enter(walker->meta, flag, &err)) == ERR_CONFLICT)
            usleep(5000);
        if (status != OK || count_and_leave(walker->meta, flag, &err) != OK) {
            fprintf(stderr, "%s\n", err.message);
            abort(); /* or the others would wait for ever */
        }
    }
    return NULL;
}

static void conditions_on_absent_keys_give_mutual_exclusion(void **state)
{
    struct subject *store = *state;
    run_threads(store->meta, take_turns);
    OWNED(batch_free) struct meta_batch batch = {.meta = store->meta};
    uint64_t id;
    assert_ok(batch_take_ids(&batch, "turns", 1, &id, &err));
    assert_int_equal(id, THREADS * TURNS + 1);
}

#define STORE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_batch_applies_all_at_once_and_sees_itself),
        STORE_TEST(a_commit_needs_what_it_read_to_be_unchanged),
        STORE_TEST(an_id_is_given_once),
        STORE_TEST(a_scan_is_ordered_and_bounded),
        STORE_TEST(a_newer_value_is_refused),
        STORE_TEST(data_is_marked_against_earlier_builds_and_refused_if_later),
        STORE_TEST(a_prefix_may_end_in_the_greatest_byte),
        STORE_TEST(the_longest_key_holds_a_large_value),
        STORE_TEST(a_long_scan_is_of_one_moment_and_may_read_the_store),
        STORE_TEST(conditions_on_absent_keys_give_mutual_exclusion),
    };
    int failures = cmocka_run_group_tests_name("embedded", tests, NULL, NULL);
    on_postgres = true;
    return failures + cmocka_run_group_tests_name("PostgreSQL", tests, NULL, NULL);
}
