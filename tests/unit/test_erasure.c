/* Erasure with a fault at each of its writes and syncs: a file loses its rows everywhere or
 * nowhere, no other record is hurt, and a second run leaves nothing. */
#include "convert/erasure.h"
#include "convert/retype.h"
#include "rig.h"
#include "stream/hold.h"
#include "stream/stream.h"

#include <inttypes.h>

enum {
    FILE_RECORDS = 4,
    RECORDS = 3 * FILE_RECORDS, /* two files, and a tail that is only in the log */
};

static const struct series series = {1, 32};

static struct eraser eraser_of(struct rig *rig)
{
    struct lake *lake = &rig->lake;
    return (struct eraser){&lake->conversion, lake->streams, lake->compactor, &lake->pool,
                           lake->replay};
}

static struct table table_of(struct rig *rig)
{
    struct table table;
    struct table_name name = table_name_for_topic("t");
    assert_ok(table_find(rig->lake.meta, &name, &table, &err));
    return table;
}

static bool is_doomed(int64_t offset)
{
    return offset % FILE_RECORDS == 1;
}

/* As a client would find them: the second row of each file that has not been rewritten. */
static enum status erase(struct rig *rig, int64_t patience_ms, struct error *err)
{
    struct eraser eraser = eraser_of(rig);
    struct uuid id = table_of(rig).id;
    json_auto_t *plan = NULL;
    json_auto_t *files = json_array();
    json_auto_t *reply = NULL;
    TRY(erasure_list_files(&eraser, id, &plan, err));
    size_t i;
    const json_t *file;
    json_array_foreach(json_object_get(plan, "files"), i, file)
        if (strstr(json_get_text(file, "path"), "rewritten-") == NULL)
            json_array_append_new(
                files, json_pack("{ss s[ii]}", "path", json_get_text(file, "path"), "rows", 1, 2));
    if (json_array_size(files) > 0)
        TRY(erasure_remove_rows(&eraser, id, files, &reply, err));
    json_auto_t *offsets = json_pack("[iiiiii]", 1, 2, 5, 6, 9, 10);
    TRY(erasure_remove_records(&eraser, id, rig_topic(rig, "t"), 0, offsets, &(int64_t){0}, err));
    json_auto_t *unreached = json_array();
    TRY(erasure_purge(&eraser, id, patience_ms, unreached, err));
    return json_array_size(unreached) == 0
               ? OK
               : error_set(err, ERR_IO, "%s", json_string_value(json_array_get(unreached, 0)));
}

/* Returns how many doomed records a consumer still gets. */
static int expect_others(struct rig *rig)
{
    OWNED(buf_free) struct buf batches = {0};
    OWNED(buf_free) struct buf storage = {0};
    OWNED(batch_reader_free) struct batch_reader reader = {0};
    int counts[2] = {0};
    for (int64_t offset = 0; offset < RECORDS; offset = reader.header.last_offset + 1) {
        batches.size = 0;
        assert_ok(stream_read(rig_stream(rig, "t", 0), (struct stream_read){offset, 1, true},
                              &batches, &err));
        assert_ok(batch_reader_open(&reader, buf_view(&batches), &err));
        for (struct record record; batch_reader_next(&reader, &record);) {
            struct record expected = sample_record(series, record.offset, &storage);
            assert_true(records_identical(&record, &expected));
            counts[is_doomed(record.offset)]++;
        }
    }
    assert_int_equal(counts[false], RECORDS - RECORDS / FILE_RECORDS);
    return counts[true];
}

static size_t rows_in_table(struct rig *rig)
{
    struct table table;
    OWNED(vec_free) struct table_rows rows = {0};
    assert_ok(rig_read_table(rig, "t", &table, &rows, &err));
    assert_int_equal(rows.count, table.rows);
    return rows.count;
}

/* Noise does not compress, so a value is on the disk as it is. */
static bool is_on_disk(struct rig *rig, int64_t offset)
{
    OWNED(buf_free) struct buf storage = {0};
    OWNED(buf_free) struct buf bytes = {0};
    OWNED(vec_free) struct disk_entries entries = {0};
    struct view value = sample_record(series, offset, &storage).value;
    assert_ok(disk_list_all(rig->disk, &entries, &err));
    vec_each(entry, &entries) {
        OWNED(disk_close) struct disk_file *file = NULL;
        assert_ok(disk_open(rig->disk, entry->name.text, DISK_READ, &file, &err));
        assert_ok(disk_read(file, 0, &(struct iovec){buf_extend(&bytes, entry->size), entry->size},
                            1, &err));
    }
    return memmem(buf_view(&bytes).data, bytes.size, value.data, value.size) != NULL;
}

static bool survives(enum sim_fault fault, unsigned nth)
{
    uint64_t seed = nth + 1000 * (uint64_t)fault;
    fprintf(stderr, "fault %d: seed %" PRIu64 ", nth %u\n", fault, seed, nth);
    OWNED(rig_free) struct rig *rig = rig_new(seed);
    assert_ok(rig_open(rig, &err));
    assert_ok(rig_create_topic(rig, "t", 1, "table.enable=true,table.buffer.ms=0", &err));
    for (int i = 0; i < RECORDS; i += FILE_RECORDS) {
        assert_ok(rig_convert(rig, "t", &err));
        assert_ok(append_samples(rig_stream(rig, "t", 0), series, FILE_RECORDS, &err));
        assert_ok(rig_maintain(rig, 0, &err));
    }
    sim_disk_fail(rig->disk, nth, fault);
    bool done = erase(rig, 0, &(struct error){0}) == OK;
    bool fired = sim_disk_fault_fired(rig->disk);
    rig_restart(rig);
    int left = expect_others(rig);
    assert_true(done ? left == 0 : left != 2);
    assert_int_equal(rows_in_table(rig), 2 * (FILE_RECORDS - (left < 3)));
    if (!done)
        assert_ok(erase(rig, MINUTE_MS, &err));
    assert_int_equal(expect_others(rig), 0);
    for (int64_t offset = 0; offset < RECORDS; offset++)
        assert_int_equal(is_on_disk(rig, offset), !is_doomed(offset));
    assert_ok(rig_convert(rig, "t", &err));
    assert_int_equal(rows_in_table(rig), RECORDS - RECORDS / FILE_RECORDS);
    return fired;
}

static void a_power_cut_at_each_operation(void **state)
{
    (void)state;
    unsigned nth = 1;
    while (survives(SIM_POWER_CUT, nth))
        nth++;
    assert_true(nth > 20);
}

static struct {
    const struct meta_ops *real;
    struct meta_ops faulty;
} store;
static _Thread_local int reads_left; /* until one fails */

static enum status get_or_fail(struct meta *meta, struct view key, struct buf *value,
                               struct error *err)
{
    bool fails = reads_left == 1;
    reads_left -= reads_left > 0;
    if (fails)
        return error_set(err, ERR_UNAVAILABLE, "the metadata store is away");
    return store.real->get(meta, key, value, err);
}

/* Its records are only in held files. */
static struct rig *rig_with_faulty_reads(void)
{
    struct rig *rig = rig_new(1);
    assert_ok(rig_open(rig, &err));
    assert_ok(rig_create_topic(rig, "t", 1,
                               "table.enable=true,table.buffer.ms=0,table.schema=v long", &err));
    assert_ok(append_samples(rig_stream(rig, "t", 0), series, RECORDS, &err));
    assert_ok(rig_convert(rig, "t", &err));
    assert_ok(rig_maintain(rig, 0, &err));
    store.real = rig->lake.meta->ops;
    store.faulty = *store.real;
    store.faulty.get = get_or_fail;
    rig->lake.meta->ops = &store.faulty;
    return rig;
}

static void a_failed_read_never_hides_a_topic_from_an_erasure(void **state)
{
    (void)state;
    OWNED(rig_free) struct rig *rig = rig_with_faulty_reads();
    struct eraser eraser = eraser_of(rig);
    struct uuid id = table_of(rig).id;
    for (int nth = 1; reads_left == 0; nth++) {
        json_auto_t *plan = NULL;
        reads_left = nth;
        if (erasure_list_files(&eraser, id, &plan, &(struct error){0}) == OK)
            assert_int_equal(json_array_size(json_object_get(plan, "topics")), 1);
    }
    reads_left = 0;
}

static bool note_first_file(void *blob, const struct hold *hold)
{
    *(struct uuid *)blob = hold->files[0];
    return false;
}

static void a_failed_read_never_parts_a_retyped_file_from_its_hold(void **state)
{
    (void)state;
    OWNED(rig_free) struct rig *rig = rig_with_faulty_reads();
    struct conversion_options options = rig->lake.conversion;
    options.streams = rig->lake.streams;
    for (int nth = 1, left = 0; left == 0; nth++) {
        struct table table = table_of(rig);
        struct uuid before;
        struct uuid after;
        json_auto_t *report = json_object();
        assert_ok(stream_scan_holds(rig_stream(rig, "t", 0), note_first_file, &before, &err));
        reads_left = nth;
        enum status status =
            retype_as_asked(&options, &table, NULL, "v", "double", report, &(struct error){0});
        left = reads_left;
        reads_left = 0;
        assert_true(status == OK || left == 0);
        assert_ok(stream_scan_holds(rig_stream(rig, "t", 0), note_first_file, &after, &err));
        assert_int_equal(view_equal(MAP_KEY(before), MAP_KEY(after)), status != OK);
        expect_others(rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_power_cut_at_each_operation),
        cmocka_unit_test(a_failed_read_never_hides_a_topic_from_an_erasure),
        cmocka_unit_test(a_failed_read_never_parts_a_retyped_file_from_its_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
