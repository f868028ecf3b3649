/* PLogs: entries, checksums, and where recovery seals one. */
#include "rig.h"
#include "store/layout.h"

static const size_t entry_sizes[] = {0, 1, DISK_BLOCK_BYTES - (size_t)2 * PLOG_ENTRY_HEADER_BYTES,
                                     200 * KIB};

/* Writes and syncs a group of one entry, whose bytes follow from its size. */
static struct extent write_entry(struct plog_writer *writer, size_t size)
{
    OWNED(buf_free) struct buf bytes = {0};
    OWNED(plog_group_free) struct plog_group group = {0};
    put_noise(&bytes, size, size);
    struct extent entry = plog_group_add(&group, (struct view){0}, buf_view(&bytes));
    assert_ok(plog_write(writer, &group, &entry.position, &err));
    assert_ok(plog_sync(writer, &err));
    entry.plog = writer->info.id;
    return entry;
}

static enum status check_entry(void *count, struct extent entry, struct view payload,
                               struct error *err)
{
    (void)err;
    OWNED(buf_free) struct buf expected = {0};
    put_noise(&expected, entry.size, entry.size);
    assert_views_equal(payload, buf_view(&expected));
    ++*(size_t *)count;
    return OK;
}

static enum status read_entry(struct pool *pool, struct extent entry, struct error *err)
{
    OWNED(plog_reader_free) struct plog_reader reader = {.pool = pool};
    struct view payload;
    TRY(plog_read(&reader, entry, &payload, err));
    return check_entry(&(size_t){0}, entry, payload, err);
}

static void entries_are_read_and_scanned(void **state)
{
    struct pool *pool = &((struct rig *)*state)->lake.pool;
    OWNED(plog_abandon) struct plog_writer writer = {0};
    assert_ok(plog_create(pool, PLOG_REGROUPED, &writer, &err));
    for (size_t i = 0; i < COUNT_OF(entry_sizes); i++)
        assert_ok(read_entry(pool, write_entry(&writer, entry_sizes[i]), &err));
    size_t count = 0;
    assert_ok(plog_scan(pool, &writer.info, 0, check_entry, &count, &err));
    assert_int_equal(count, COUNT_OF(entry_sizes));
}

static void any_flipped_bit_is_an_error(void **state)
{
    struct rig *rig = *state;
    OWNED(plog_abandon) struct plog_writer writer = {0};
    assert_ok(plog_create(&rig->lake.pool, PLOG_REGROUPED, &writer, &err));
    for (size_t at = 0; at < PLOG_ENTRY_HEADER_BYTES + 50; at++) {
        struct extent entry = write_entry(&writer, at % 8 ? 50 : 200 * KIB);
        sim_disk_flip_bit(rig->disk, disk_name(PLOG_FILES, entry.plog).text, entry.position + at);
        assert_status(read_entry(&rig->lake.pool, entry, &err), ERR_CORRUPT);
    }
    assert_status(plog_scan(&rig->lake.pool, &writer.info, 0, check_entry, &(size_t){0}, &err),
                  ERR_CORRUPT);
}

static void sound_bytes_in_the_wrong_place_are_an_error(void **state)
{
    struct rig *rig = *state;
    OWNED(plog_abandon) struct plog_writer writer = {0};
    assert_ok(plog_create(&rig->lake.pool, PLOG_REGROUPED, &writer, &err));
    struct extent entry = write_entry(&writer, 10);
    OWNED(buf_free) struct buf bytes = {0};
    load_file(rig->disk, disk_name(PLOG_FILES, entry.plog).text, &bytes);

    struct extent elsewhere = {entry.plog + 1, entry.position, entry.size};
    assert_status(read_entry(&rig->lake.pool, elsewhere, &err), ERR_NOT_FOUND);
    OWNED(plog_abandon) struct plog_writer other = {0};
    assert_ok(plog_create(&rig->lake.pool, PLOG_REGROUPED, &other, &err));
    replace_file(rig->disk, disk_name(PLOG_FILES, elsewhere.plog), buf_view(&bytes));
    assert_status(read_entry(&rig->lake.pool, elsewhere, &err), ERR_CORRUPT);

    uint8_t *again = buf_extend(&bytes, DISK_BLOCK_BYTES);
    memcpy(again, again - DISK_BLOCK_BYTES, DISK_BLOCK_BYTES);
    replace_file(rig->disk, disk_name(PLOG_FILES, entry.plog), buf_view(&bytes));
    assert_ok(read_entry(&rig->lake.pool, entry, &err));
    entry.position += DISK_BLOCK_BYTES;
    assert_status(read_entry(&rig->lake.pool, entry, &err), ERR_CORRUPT);
}

/* Leaves a log open, as a crash would, with a bit flipped in one of its three groups. */
static enum status recover_with_flip(struct rig *rig, size_t flipped, struct extent entries[3],
                                     uint64_t *size, struct error *err)
{
    struct plog_writer writer;
    TRY(plog_create(&rig->lake.pool, PLOG_LOG, &writer, err));
    for (size_t i = 0; i < 3; i++)
        entries[i] = write_entry(&writer, 3 * DISK_BLOCK_BYTES);
    plog_abandon(&writer);
    if (flipped < 3)
        sim_disk_flip_bit(rig->disk, disk_name(PLOG_FILES, entries[0].plog).text,
                          entries[flipped].position + DISK_BLOCK_BYTES);
    TRY(pool_open(&rig->lake.pool, err));
    struct plog_record record;
    TRY(plog_record_get(rig->lake.meta, entries[0].plog, &record, err));
    *size = record.info.size;
    return OK;
}

static void damage_is_a_torn_write_only_in_the_last_group(void **state)
{
    struct extent entries[3] = {0};
    uint64_t size = 0;
    assert_ok(recover_with_flip(*state, 3, entries, &size, &err));
    assert_int_equal(size, entries[2].position + 4 * DISK_BLOCK_BYTES);
    assert_ok(recover_with_flip(*state, 2, entries, &size, &err));
    assert_int_equal(size, entries[2].position);
    assert_status(recover_with_flip(*state, 0, entries, &size, &err), ERR_CORRUPT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(entries_are_read_and_scanned),
        RIG_TEST(any_flipped_bit_is_an_error),
        RIG_TEST(sound_bytes_in_the_wrong_place_are_an_error),
        RIG_TEST(damage_is_a_torn_write_only_in_the_last_group),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
