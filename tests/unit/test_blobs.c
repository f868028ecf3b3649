/* Blobs, their references, and the names that point at them. */
#include "object/names.h"
#include "rig.h"

#define CHUNK_BYTES (64 * KIB)

/* The bytes of a blob follow from its size. They are written in pieces of any size. */
static struct blob_writer *write_blob(struct rig *rig, size_t size)
{
    OWNED(buf_free) struct buf bytes = {0};
    put_noise(&bytes, size, size);
    struct blob_writer *writer = blob_writer_new(rig->lake.blobs);
    uint64_t seed = size;
    for (size_t at = 0, piece; at < size; at += piece) {
        piece = 1 + seeded_below(&seed, MIN(size - at, 3 * CHUNK_BYTES));
        assert_ok(blob_write(writer, view_of(bytes.data + at, piece), &err));
    }
    assert_ok(blob_finish(writer, &err));
    return writer;
}

static struct uuid commit_blob(struct rig *rig, struct blob_writer *writer, const char *name)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    struct named_blob target = {blob_stage(writer, &batch), blob_written_bytes(writer)};
    assert_ok(name_put(&batch, name, target, &err));
    assert_ok(batch_commit(&batch, &err));
    blob_writer_free(&writer);
    return target.blob;
}

static struct uuid put_blob(struct rig *rig, const char *name, size_t size)
{
    return commit_blob(rig, write_blob(rig, size), name);
}

static void delete_name(struct rig *rig, const char *name)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    assert_ok(name_delete(&batch, name, &err));
    assert_ok(batch_commit(&batch, &err));
    assert_ok(blobs_reclaim(rig->lake.blobs, &err));
}

/* Reads the whole blob, and then ranges of it. */
static void check_blob(struct rig *rig, struct uuid blob, size_t size)
{
    OWNED(buf_free) struct buf expected = {0};
    OWNED(mem_release) uint8_t *got = mem_zeroed(size + 1);
    OWNED(blob_close) struct blob_reader *reader = NULL;
    put_noise(&expected, size, size);
    assert_ok(blob_open(rig->lake.blobs, blob, &reader, &err));
    assert_int_equal(blob_size(reader), size);
    uint64_t seed = 1;
    for (size_t i = 0, from = 0, count = size; i < 100; i++) {
        assert_ok(blob_read(reader, from, count, got, &err));
        assert_true(view_equal(view_of(got, count), view_of(expected.data + from, count)));
        from = seeded_below(&seed, size + 1);
        count = seeded_below(&seed, MIN(size - from, 3 * CHUNK_BYTES) + 1);
    }
    assert_status(blob_read(reader, size, 1, got, &err), ERR_OUT_OF_RANGE);
    assert_status(blob_read(reader, UINT64_MAX, 2, got, &err), ERR_OUT_OF_RANGE);
}

static void blobs_of_any_size_are_read_in_ranges(void **state)
{
    struct rig *rig = *state;
    const size_t sizes[] = {0,       1,           CHUNK_BYTES - 1, CHUNK_BYTES, CHUNK_BYTES + 1,
                            4 * MIB, 13 * MIB + 7};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct uuid blob = put_blob(rig, "b/key", sizes[i]);
        rig_restart(rig);
        check_blob(rig, blob, sizes[i]);
    }
    assert_ok(blobs_reclaim(rig->lake.blobs, &err));
    assert_int_equal(rig_count_files(rig, PLOG_FILES), 2);
}

static void rot_spoils_only_its_chunk(void **state)
{
    struct rig *rig = *state;
    OWNED(blob_close) struct blob_reader *reader = NULL;
    assert_ok(blob_open(rig->lake.blobs, put_blob(rig, "b/key", 3 * CHUNK_BYTES), &reader, &err));
    sim_disk_flip_bit(rig->disk, rig_newest_file(rig, PLOG_FILES).text, 100 * KIB);
    uint8_t bytes[2];
    for (int twice = 0; twice < 2; twice++)
        assert_status(blob_read(reader, CHUNK_BYTES - 1, 2, bytes, &err), ERR_CORRUPT);
    assert_ok(blob_read(reader, CHUNK_BYTES - 2, 2, bytes, &err));
    assert_ok(blob_read(reader, 2 * CHUNK_BYTES, 2, bytes, &err));
}

static void space_returns_with_the_last_reference(void **state)
{
    struct rig *rig = *state;
    struct uuid blob = put_blob(rig, "b/first", MIB);
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    for (int twice = 0; twice < 2; twice++)
        assert_ok(name_put(&batch, "b/second", (struct named_blob){blob, MIB}, &err));
    assert_ok(batch_commit(&batch, &err));
    delete_name(rig, "b/first");
    check_blob(rig, blob, MIB);
    delete_name(rig, "b/second");
    assert_int_equal(rig_count_files(rig, PLOG_FILES), 0);
    assert_status(blob_open(rig->lake.blobs, blob, &(struct blob_reader *){0}, &err),
                  ERR_NOT_FOUND);
}

static void small_blobs_share_a_plog_until_all_are_gone(void **state)
{
    struct rig *rig = *state;
    put_blob(rig, "b/first", 10);
    struct uuid second = put_blob(rig, "b/second", 20);
    rig_restart(rig);
    delete_name(rig, "b/first");
    assert_int_equal(rig_count_files(rig, PLOG_FILES), 1);
    check_blob(rig, second, 20);
    delete_name(rig, "b/second");
    assert_int_equal(rig_count_files(rig, PLOG_FILES), 0);
}

static void a_writer_keeps_its_blob_until_it_commits_or_ends(void **state)
{
    struct rig *rig = *state;
    struct blob_writer *kept = write_blob(rig, MIB);
    struct blob_writer *dropped = write_blob(rig, 2 * MIB);
    blob_writer_free(&dropped);
    assert_ok(blobs_reclaim(rig->lake.blobs, &err));
    assert_int_equal(rig_count_files(rig, PLOG_FILES), 1);
    check_blob(rig, commit_blob(rig, kept, "b/key"), MIB);
}

static void a_failed_writer_stays_failed(void **state)
{
    struct rig *rig = *state;
    rig->lake.pool.plog_size_bytes = MIB;
    OWNED(buf_free) struct buf bytes = {0};
    put_noise(&bytes, 4 * MIB, 1);
    bool struck = true;
    for (unsigned nth = 1; struck; nth++) {
        OWNED(blob_writer_free) struct blob_writer *writer = blob_writer_new(rig->lake.blobs);
        sim_disk_fail(rig->disk, nth, SIM_ERROR);
        enum status first = blob_write(writer, buf_view(&bytes), &(struct error){0});
        struck = sim_disk_fault_fired(rig->disk);
        sim_disk_fail(rig->disk, 0, SIM_ERROR);
        assert_status(blob_write(writer, view_text("footer"), &err), first);
        assert_status(blob_finish(writer, &err), first);
    }
    assert_ok(blobs_reclaim(rig->lake.blobs, &err));
    assert_int_equal(rig_count_files(rig, PLOG_FILES), 0);
}

static const char *long_name(struct arena *arena, int padding, const char *ending)
{
    return arena_printf(arena, "b/%0*d%s", padding, 0, ending);
}

static bool list_size(void *out, struct view name, const struct named_blob *target)
{
    buf_printf(out, "%c%d ", name.data[name.size - 1], (int)target->size);
    return true;
}

static void names_longer_than_a_key_keep_their_order(void **state)
{
    struct rig *rig = *state;
    OWNED(arena_free) struct arena arena = {0};
    put_blob(rig, long_name(&arena, 1000, "c"), 1);
    put_blob(rig, long_name(&arena, 1000, "a"), 2);
    put_blob(rig, long_name(&arena, 1000, "b"), 3);
    put_blob(rig, long_name(&arena, 1000, "b"), 4);
    put_blob(rig, long_name(&arena, KEY_MAX_BYTES - 3, ""), 5);
    put_blob(rig, "b/z", 6);
    struct named_blob found;
    assert_ok(name_get(rig->lake.meta, view_text(long_name(&arena, 1000, "b")), &found, &err));
    assert_int_equal(found.size, 4);
    assert_int_equal(found.version, 2);
    struct view prefix = view_text(long_name(&arena, 1000, ""));
    assert_status(name_get(rig->lake.meta, prefix, &found, &err), ERR_NOT_FOUND);

    OWNED(buf_free) struct buf seen = {0};
    assert_ok(names_scan(rig->lake.meta, view_text("b/"), view_text(""), list_size, &seen, &err));
    assert_string_equal(buf_text(&seen), "05 a2 b4 c1 z6 ");
    delete_name(rig, long_name(&arena, 1000, "c"));
    seen.size = 0;
    assert_ok(names_scan(rig->lake.meta, prefix, view_text(long_name(&arena, 1000, "aa")),
                         list_size, &seen, &err));
    assert_string_equal(buf_text(&seen), "b4 ");

    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    assert_status(name_put(&batch, long_name(&arena, NAME_MAX_BYTES, ""), found, &err),
                  ERR_TOO_LARGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(blobs_of_any_size_are_read_in_ranges),
        RIG_TEST(rot_spoils_only_its_chunk),
        RIG_TEST(space_returns_with_the_last_reference),
        RIG_TEST(small_blobs_share_a_plog_until_all_are_gone),
        RIG_TEST(a_writer_keeps_its_blob_until_it_commits_or_ends),
        RIG_TEST(a_failed_writer_stays_failed),
        RIG_TEST(names_longer_than_a_key_keep_their_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
