#include "rig.h"
#include "stream/tail_cache.h"

#define CAPACITY_BYTES (4 * KIB)

static bool holds(struct tail_cache *cache, struct extent entry)
{
    OWNED(buf_free) struct buf got = {0};
    OWNED(buf_free) struct buf expected = {0};
    if (!tail_cache_get(cache, entry, &got))
        return false;
    put_noise(&expected, entry.size, entry.position);
    assert_views_equal(buf_view(&got), buf_view(&expected));
    return true;
}

static void add(struct tail_cache *cache, struct extent entry)
{
    OWNED(buf_free) struct buf payload = {0};
    put_noise(&payload, entry.size, entry.position);
    tail_cache_add(cache, entry, buf_view(&payload));
}

static void the_ring_keeps_the_newest_and_never_gives_wrong_bytes(void **state)
{
    (void)state;
    struct tail_cache *cache = tail_cache_new(CAPACITY_BYTES);
    struct extent entries[1000];
    uint64_t seed = 1;
    for (uint32_t i = 0; i < COUNT_OF(entries); i++) {
        entries[i] = (struct extent){1, i, 1 + (uint32_t)seeded_below(&seed, i % 7 ? 100 : 1000)};
        add(cache, entries[i]);
        size_t newer_bytes = 0;
        for (size_t back = 0; back <= i && newer_bytes < 2 * CAPACITY_BYTES; back++) {
            newer_bytes += entries[i - back].size;
            bool hit = holds(cache, entries[i - back]);
            assert_true(hit ? newer_bytes <= CAPACITY_BYTES : newer_bytes > CAPACITY_BYTES / 4);
        }
    }
    struct extent too_large = {2, 0, CAPACITY_BYTES};
    add(cache, too_large);
    assert_false(holds(cache, too_large));
    assert_true(holds(cache, entries[COUNT_OF(entries) - 1]));
    tail_cache_free(cache);
}

/* Damages a batch on the disk, so that only the cache can serve it. */
static enum status read_damaged_tail(struct rig *rig, const char *topic, const char *settings,
                                     bool followed, struct error *err)
{
    const struct series series = {1};
    TRY(rig_create_topic(rig, topic, 1, settings, err));
    struct stream *stream = rig_stream(rig, topic, 0);
    OWNED(buf_free) struct buf bytes = {0};
    if (followed)
        TRY(stream_read(stream, (struct stream_read){0, MIB}, &bytes, err));
    TRY(append_samples(stream, series, 1, err));
    struct disk_name plog = rig_newest_file(rig, PLOG_FILES);
    load_file(rig->disk, plog.text, &bytes);
    sim_disk_flip_bit(rig->disk, plog.text, bytes.size - DISK_BLOCK_BYTES + 100);
    return check_samples(stream, series, err);
}

static void only_a_followed_stream_is_cached(void **state)
{
    assert_ok(read_damaged_tail(*state, "followed", NULL, true, &err));
    assert_status(read_damaged_tail(*state, "unread", NULL, false, &err), ERR_CORRUPT);
    assert_status(read_damaged_tail(*state, "off", "cache.enable=false", true, &err), ERR_CORRUPT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_ring_keeps_the_newest_and_never_gives_wrong_bytes),
        RIG_TEST(only_a_followed_stream_is_cached),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
