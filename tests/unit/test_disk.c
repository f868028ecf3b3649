/* What both disks promise, and the faults that only the simulated one has. */
#include "disk/folder.h"
#include "disk/sim.h"
#include "support.h"

static struct scratch scratch;

static int open_folder(void **state)
{
    scratch_create(&scratch);
    assert_ok(folder_disk_open(scratch_path(&scratch, "made/on/demand"), true,
                               (struct disk **)state, &err));
    return 0;
}

static int close_folder(void **state)
{
    disk_free(*state);
    scratch_remove(&scratch);
    return 0;
}

static int open_sim(void **state)
{
    *state = sim_disk_new(1);
    return 0;
}

static int close_sim(void **state)
{
    disk_free(*state);
    return 0;
}

static void appends_are_read_back_in_parts(void **state)
{
    OWNED(disk_close) struct disk_file *writer = NULL;
    OWNED(disk_close) struct disk_file *reader = NULL;
    assert_ok(disk_open(*state, "a", DISK_CREATE, &writer, &err));
    assert_ok(disk_append(writer, view_text("hello, "), &err));
    assert_ok(disk_open(*state, "a", DISK_READ, &reader, &err));
    assert_ok(disk_append(writer, view_text("world"), &err));
    assert_int_equal(writer->size, 12);
    assert_int_equal(reader->size, 7);

    char text[9];
    struct iovec parts[] = {{text + 6, 3}, {text, 6}};
    assert_ok(disk_read(reader, 3, parts, 2, &err));
    assert_memory_equal(text, " worldlo,", 9);
    assert_status(disk_read(reader, 4, parts, 2, &err), ERR_CORRUPT);
}

static void a_file_is_created_only_once(void **state)
{
    struct disk_file *file = NULL;
    assert_status(disk_open(*state, "a", DISK_READ, &file, &err), ERR_NOT_FOUND);
    write_file(*state, "a", view_text("first"));
    assert_int_not_equal(disk_open(*state, "a", DISK_CREATE, &file, &(struct error){0}), OK);
    OWNED(buf_free) struct buf text = {0};
    load_file(*state, "a", &text);
    assert_view_is(buf_view(&text), "first");
}

static void a_removed_file_stays_readable_while_open(void **state)
{
    write_file(*state, "a", view_text("old"));
    OWNED(disk_close) struct disk_file *file = NULL;
    assert_ok(disk_open(*state, "a", DISK_READ, &file, &err));
    assert_ok(disk_remove(*state, "a", &err));
    assert_ok(disk_remove(*state, "a", &err));
    write_file(*state, "a", view_text("new"));
    OWNED(buf_free) struct buf text = {0};
    assert_ok(disk_load(file, &text, &err));
    assert_view_is(buf_view(&text), "old");
}

static void a_listing_has_one_kind_in_order(void **state)
{
    const uint64_t numbers[] = {UINT64_MAX, 10, 2};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        write_file(*state, disk_name("plog", numbers[i]).text, view_text(""));
    write_file(*state, disk_name("journal", 3).text, view_text(""));
    write_file(*state, "plog-4", view_text(""));
    write_file(*state, "plog-0000000000000005.bak", view_text(""));
    OWNED(vec_free) struct disk_numbers found = {0};
    assert_ok(disk_list(*state, "plog", &found, &err));
    assert_int_equal(found.count, 3);
    assert_memory_equal(found.items, ((uint64_t[]){2, 10, UINT64_MAX}), sizeof numbers);
}

static void aligned_transfers_work(void **state)
{
    OWNED(mem_release) uint8_t *blocks = aligned_alloc(DISK_BLOCK_BYTES, 2 * DISK_BLOCK_BYTES);
    memset(blocks, 'a', DISK_BLOCK_BYTES);
    memset(blocks + DISK_BLOCK_BYTES, 'b', DISK_BLOCK_BYTES);
    OWNED(disk_close) struct disk_file *writer = NULL;
    OWNED(disk_close) struct disk_file *reader = NULL;
    assert_ok(disk_open(*state, "a", DISK_CREATE_ALIGNED, &writer, &err));
    assert_ok(disk_append(writer, view_of(blocks, 2 * DISK_BLOCK_BYTES), &err));
    assert_ok(disk_open(*state, "a", DISK_READ_ALIGNED, &reader, &err));
    assert_ok(
        disk_read(reader, DISK_BLOCK_BYTES, &(struct iovec){blocks, DISK_BLOCK_BYTES}, 1, &err));
    assert_memory_equal(blocks, blocks + DISK_BLOCK_BYTES, DISK_BLOCK_BYTES);
}

static void a_folder_has_one_user(void **state)
{
    struct disk *second = NULL;
    assert_status(folder_disk_open(scratch.path, false, &second, &err), ERR_EXISTS);
    disk_free(*state);
    assert_ok(folder_disk_open(scratch.path, false, (struct disk **)state, &err));
}

/* In how many of 40 seeds the bytes of a struck sync are gone after the power is cut. */
static int count_losses(enum sim_fault fault, bool read_first)
{
    int losses = 0;
    OWNED(buf_free) struct buf before = {0};
    OWNED(buf_free) struct buf after = {0};
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct disk *disk = sim_disk_new(seed);
        struct disk_file *file = NULL;
        assert_ok(disk_open(disk, "a", DISK_CREATE, &file, &err));
        assert_ok(disk_append(file, view_text("synced"), &err));
        assert_ok(disk_sync(file, &err));
        assert_ok(disk_append(file, view_text(" or not"), &err));
        sim_disk_fail(disk, 1, fault);
        assert_status(disk_sync(file, &err), ERR_IO);
        assert_status(disk_sync(file, &err), fault == SIM_ERROR ? OK : ERR_IO);
        disk_close(&file);
        if (fault == SIM_KILL)
            sim_disk_restart(disk);
        before.size = 0;
        if (read_first)
            load_file(disk, "a", &before);
        else
            buf_put_text(&before, "synced or not");
        sim_disk_restart(disk);
        load_file(disk, "a", &after);
        assert_true(view_starts_with(buf_view(&after), view_text("synced")));
        losses += !view_equal(buf_view(&before), buf_view(&after));
        disk_free(disk);
    }
    return losses;
}

static void only_unsynced_bytes_are_lost(void **state)
{
    (void)state;
    assert_int_in_range(count_losses(SIM_POWER_CUT, false), 1, 39);
    assert_int_in_range(count_losses(SIM_KILL, false), 1, 39);
    assert_int_in_range(count_losses(SIM_ERROR, false), 1, 39);
    assert_int_equal(count_losses(SIM_KILL, true), 0);
    assert_int_equal(count_losses(SIM_ERROR, true), 0);
}

#define ON_BOTH_DISKS(test)                               \
    {#test " (folder)", test, open_folder, close_folder}, \
    {                                                     \
        #test " (sim)", test, open_sim, close_sim         \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH_DISKS(appends_are_read_back_in_parts),
        ON_BOTH_DISKS(a_file_is_created_only_once),
        ON_BOTH_DISKS(a_removed_file_stays_readable_while_open),
        ON_BOTH_DISKS(a_listing_has_one_kind_in_order),
        ON_BOTH_DISKS(aligned_transfers_work),
        cmocka_unit_test_setup_teardown(a_folder_has_one_user, open_folder, close_folder),
        cmocka_unit_test(only_unsynced_bytes_are_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
