#include "rig.h"

#include "convert/layout.h"
#include "format/parquet.h"
#include "object/names.h"
#include "stream/internal.h"
#include "table/scan.h"

#include <inttypes.h>

static int64_t rig_now_ms(const struct clock *clock)
{
    return CONTAINER_OF(clock, struct rig, clock)->now_ms;
}

struct rig *rig_new(uint64_t seed)
{
    struct rig *rig = mem_zeroed(sizeof *rig);
    scratch_create(&rig->scratch);
    rig->clock.now_ms = rig_now_ms;
    rig->now_ms = RIG_START_MS;
    rig->disk = sim_disk_new(seed);
    rig->options = (struct lake_options){
        .disks = {sim_disk_opener(rig->disk), &rig->clock, .default_disk = rig->disk->name},
        .keeper = {MINUTE_MS, .scrub_interval_ms = -1, .cold_after_ms = DAY_MS, 80},
        .clock = &rig->clock,
        .index_path = scratch_path(&rig->scratch, "index"),
        .workers = 1,
        .cache_bytes = 64 * KIB,
        .replay_cache_bytes = MIB,
        .plog_size_bytes = 8 * MIB,
        .journal_checkpoint_bytes = 4 * KIB,
        .file_input_bytes = 16 * MIB,
    };
    return rig;
}

void rig_free(struct rig **rig)
{
    lake_close(&(*rig)->lake);
    disk_free((*rig)->disk);
    scratch_remove(&(*rig)->scratch);
    free(*rig);
}

int rig_setup(void **state)
{
    *state = rig_new(1);
    assert_ok(rig_open(*state, &err));
    return 0;
}

int rig_teardown(void **state)
{
    rig_free(&(struct rig *){*state});
    return 0;
}

enum status rig_open(struct rig *rig, struct error *err)
{
    lake_close(&rig->lake);
    return lake_open(&rig->lake, &rig->options, err);
}

void rig_cut_power(struct rig *rig)
{
    sim_disk_stop(rig->disk);
    lake_close(&rig->lake);
    sim_disk_restart(rig->disk);
}

void rig_restart(struct rig *rig)
{
    rig_cut_power(rig);
    assert_ok(rig_open(rig, &err));
}

static void wake(struct task *task)
{
    sem_post(&CONTAINER_OF(task, struct pending, append.write.done)->done);
}

static void pending_init(struct pending *pending)
{
    *pending = (struct pending){.append.write.done.run = wake};
    sem_init(&pending->done, 0, 0);
}

void pending_start(struct pending *pending, struct stream *stream, struct series series,
                   int64_t first, int count, struct producer_mark mark)
{
    pending_init(pending);
    sample_batch(series, first, count, mark, &pending->batch);
    pending->append.batch = pending->batch.data;
    pending->append.size = pending->batch.size;
    stream_append(stream, &pending->append);
}

enum status pending_finish(struct pending *pending, int64_t *first_offset, struct error *err)
{
    assert_int_equal(sem_wait(&pending->done), 0);
    buf_free(&pending->batch);
    if (first_offset != NULL)
        *first_offset = pending->append.first_offset;
    *err = pending->append.write.result;
    return err->code;
}

enum status rig_maintain(struct rig *rig, int64_t after_ms, struct error *err)
{
    rig->now_ms += after_ms;
    /* One pass has the log's thread seal its PLog, and the next can then remove it. The write of
     * no frame between them only waits for that thread. */
    TRY(lake_maintain(&rig->lake, err));
    struct pending pending;
    pending_init(&pending);
    {
        LOCKED(&rig->lake.streams->lock);
        commit_log_add(rig->lake.streams, &pending.append.write, NULL);
    }
    TRY(pending_finish(&pending, NULL, err));
    return lake_maintain(&rig->lake, err);
}

size_t rig_count_plogs(struct rig *rig, enum plog_kind kind)
{
    OWNED(vec_free) struct plog_infos plogs = {0};
    assert_ok(pool_list(&rig->lake.pool, kind, &plogs, &err));
    return plogs.count;
}

size_t rig_count_files(struct rig *rig, const char *kind)
{
    OWNED(vec_free) struct disk_numbers numbers = {0};
    assert_ok(disk_list(rig->disk, kind, &numbers, &err));
    return numbers.count;
}

struct disk_name rig_newest_file(struct rig *rig, const char *kind)
{
    OWNED(vec_free) struct disk_numbers numbers = {0};
    assert_ok(disk_list(rig->disk, kind, &numbers, &err));
    ASSERT(numbers.count > 0);
    return disk_name(kind, *vec_last(&numbers));
}

static json_t *parse_settings(const char *text)
{
    json_t *given = json_object();
    for (struct view rest = view_text(text); rest.data != NULL;) {
        struct view value = view_split(&rest, ',');
        struct view name = view_split(&value, '=');
        assert_ok(settings_set(&topic_settings, given, name, value, &err));
    }
    return given;
}

enum status rig_create_topic(struct rig *rig, const char *name, int partitions,
                             const char *settings, struct error *err)
{
    json_auto_t *given = parse_settings(settings);
    OWNED(topic_release) struct topic *topic = NULL;
    return topic_create(rig->lake.streams, &(struct topic_plan){view_text(name), partitions, given},
                        &topic, err);
}

enum status rig_alter_topic(struct rig *rig, const char *name, const char *settings,
                            struct error *err)
{
    json_auto_t *changes = parse_settings(settings);
    return topic_alter(rig_topic(rig, name), changes, false, false, err);
}

struct topic *rig_topic(struct rig *rig, const char *name)
{
    struct topic *topic = topic_find(rig->lake.streams, view_text(name));
    topic_release(&(struct topic *){topic});
    return topic;
}

struct stream *rig_stream(struct rig *rig, const char *name, int partition)
{
    return topic_stream(rig_topic(rig, name), partition);
}

enum status append_samples(struct stream *stream, struct series series, int count,
                           struct error *err)
{
    struct pending pending;
    pending_start(&pending, stream, series, stream_bounds(stream).end, count, UNMARKED);
    return pending_finish(&pending, NULL, err);
}

enum status check_samples(struct stream *stream, struct series series, struct error *err)
{
    OWNED(buf_free) struct buf batches = {0};
    struct stream_bounds bounds = stream_bounds(stream);
    for (int64_t next = bounds.start; next < bounds.end; batches.size = 0) {
        int64_t from = next;
        TRY(stream_read(stream, (struct stream_read){from, 64 * KIB, true}, &batches, err));
        TRY(samples_check(series, buf_view(&batches), &next, err));
        if (next == from)
            return error_set(err, ERR_CORRUPT, "nothing can be read at offset %" PRId64, from);
    }
    return OK;
}

enum status rig_commit_offset(struct rig *rig, const char *group, const char *topic, int64_t offset,
                              struct error *err)
{
    struct pending pending;
    pending_init(&pending);
    struct group_offset item = {.topic = view_text(topic), .offset = offset};
    TRY(group_offsets_commit(rig->lake.streams, view_text(group),
                             &(struct group_offset_list){&item, 1}, &pending.append.write, err));
    return pending_finish(&pending, NULL, err);
}

int64_t rig_committed_offset(struct rig *rig, const char *group, const char *topic)
{
    OWNED(arena_free) struct arena arena = {0};
    struct group_offset item = {.topic = view_text(topic)};
    return group_offsets_get(rig->lake.streams, view_text(group), &arena, &item) ? item.offset : -1;
}

enum status rig_convert(struct rig *rig, const char *topic, struct error *err)
{
    for (bool more = true; more;)
        TRY(convert_step(&rig->lake.conversion, rig_topic(rig, topic), &more, err));
    return OK;
}

struct table_reading {
    struct lake *lake;
    struct table_rows *rows;
    enum status status;
    struct error *err;
};

static enum status read_blob(void *blob, uint64_t position, size_t size, uint8_t *to,
                             struct error *err)
{
    return blob_read(blob, position, size, to, err);
}

static enum status read_file(struct lake *lake, const struct data_file *file,
                             struct table_rows *rows, struct error *err)
{
    struct named_blob named;
    OWNED(blob_close) struct blob_reader *blob = NULL;
    OWNED(parquet_reader_free) struct parquet_reader *parquet = NULL;
    OWNED(columns_free) struct columns columns = {0};
    TRY(name_get(lake->meta, location_object(file->path), &named, err));
    TRY(blob_open(lake->blobs, named.blob, &blob, err));
    TRY(parquet_reader_open((struct parquet_source){read_blob, blob, (uint64_t)file->size_bytes},
                            &parquet, err));
    TRY(parquet_read(parquet, 0, file->rows, &columns, err));
    size_t own[OWN_COLUMNS];
    assert_true(layout_find(&columns, own));
    struct cursor partition = cursor_of(file->partition);
    int32_t period = (int32_t)value_integer(cursor_sized(&partition));
    for (int64_t i = 0; i < file->rows; i++)
        vec_push(rows,
                 (struct table_row){columns.items[own[COLUMN_PARTITION]].values.items[i],
                                    columns.items[own[COLUMN_OFFSET]].values.items[i],
                                    columns.items[own[COLUMN_INGESTED]].values.items[i], period});
    return OK;
}

static bool visit_file(void *context, const struct scan_task *task)
{
    struct table_reading *reading = context;
    reading->status = read_file(reading->lake, task->file, reading->rows, reading->err);
    return reading->status == OK;
}

static int compare_rows(const void *left, const void *right)
{
    const struct table_row *a = left;
    const struct table_row *b = right;
    int64_t order =
        a->partition != b->partition ? a->partition - b->partition : a->offset - b->offset;
    return (order > 0) - (order < 0);
}

enum status rig_read_table(struct rig *rig, const char *topic, struct table *table,
                           struct table_rows *rows, struct error *err)
{
    struct table_name name = table_name_for_topic(topic);
    TRY(table_find(rig->lake.meta, &name, table, err));
    struct table_reading reading = {&rig->lake, rows, OK, err};
    TRY(table_scan_files(rig->lake.meta, table, visit_file, &reading, err));
    if (rows->count > 0)
        qsort(rows->items, rows->count, sizeof *rows->items, compare_rows);
    return reading.status;
}
