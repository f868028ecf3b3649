#include "convert/upsert.h"

#include "base/log.h"
#include "convert/debezium.h"
#include "convert/live_files.h"
#include "convert/position_deletes.h"
#include "convert/shredder.h"

enum {
    MERGED_MIN_ROWS = 4096, /* smaller delete files are always merged */
    MERGED_MAX_ROWS = 4 << 20,
};

void upsert_free(struct upsert *upsert)
{
    vec_free(&upsert->rows);
    vec_free(&upsert->change.added);
    vec_free(&upsert->change.removed);
    vec_each(blob, &upsert->blobs)
        blob_writer_free(blob);
    vec_free(&upsert->blobs);
    arena_free(&upsert->arena);
}

/* A truncation has no key, so only a single partition says which rows came before it. */
static void note_truncation(struct upsert *upsert, int64_t offset)
{
    if (topic_partitions(upsert->topic) == 1)
        upsert->truncated_before = MAX(upsert->truncated_before, offset + 1);
    else
        log_warn("topic %s has several partitions, so a truncation is not applied to its table",
                 topic_name(upsert->topic));
}

static void note_row(void *context, size_t file, int64_t position, int32_t partition,
                     const struct record *record, const struct shredder *shredder)
{
    struct upsert *upsert = context;
    char op = shredder->op;
    bool is_about_row = op != OP_TRUNCATE && op != OP_MESSAGE;
    bool has_key = record->key.data != NULL && is_about_row;
    if (op == OP_TRUNCATE)
        note_truncation(upsert, record->offset);
    vec_push(&upsert->rows,
             (struct upsert_row){
                 keyed_row_of(upsert->table, partition, record->key, (uint32_t)position),
                 record->offset, (uint16_t)file, has_key,
                 !is_about_row || op == OP_DELETE || (has_key && record->value.data == NULL)});
}

static void restart(void *context)
{
    struct upsert *upsert = context;
    upsert->rows.count = 0;
    upsert->truncated_before = 0;
}

static enum status index_row(void *context, int64_t row, struct view parts, struct error *err)
{
    struct file_keys_writer *writer = context;
    struct cursor in = cursor_of(parts);
    struct cursor number = cursor_of(cursor_sized(&in));
    int32_t partition = (int32_t)cursor_u64(&number);
    struct view key = cursor_sized(&in);
    if (key.data == NULL || number.failed)
        return OK;
    return file_keys_add(writer, keyed_row_of(writer->keys->table, partition, key, (uint32_t)row),
                         err);
}

/* A file that only its engine can read must not stall the table. */
static enum status index_file(const struct live_files *live, struct file_keys *keys,
                              const struct data_file *file, struct error *err)
{
    OWNED(file_keys_writer_free) struct file_keys_writer writer = {keys};
    OWNED(buf_free) struct buf ids = {0};
    buf_put_varint(&ids, KAFKA_PARTITION_FIELD_ID);
    buf_put_varint(&ids, KAFKA_KEY_FIELD_ID);
    struct rewrite reading = live_files_rewrite(live);
    enum status status =
        file->rows > INT32_MAX
            ? error_set(err, ERR_UNSUPPORTED, "%.*s has too many rows", VIEW_ARGS(file->path))
            : table_file_each_key(&reading, file, buf_view(&ids), index_row, &writer, err);
    if (status == ERR_UNSUPPORTED)
        log_warn("upserts will not replace the rows of a file: %s", err->message);
    else
        TRY(status);
    return file_keys_commit(&writer, file, err);
}

static enum status load(struct live_files *live, struct file_keys *keys, struct error *err)
{
    TRY(live_files_load(live, err));
    TRY(file_keys_load(keys, err));
    vec_each(partition, &live->partitions)
        vec_each(input, &(*partition)->files)
            if (!file_keys_has(keys, &(*input)->file))
                TRY(index_file(live, keys, &(*input)->file, err));
    return OK;
}

enum status upsert_begin(struct upsert *upsert, struct step *step, const struct table *table,
                         struct error *err)
{
    *upsert = (struct upsert){step->options, step->topic, table->id};
    step->on_row = note_row;
    step->on_restart = restart;
    step->context = upsert;
    OWNED(live_files_free) struct live_files live = {upsert->options, table};
    OWNED(file_keys_free) struct file_keys keys = {upsert->options->tables, table->id};
    /* Out of the turn, a file may go at any moment. */
    if (load(&live, &keys, err) != OK && err->code != ERR_NOT_FOUND && err->code != ERR_CONFLICT)
        return err->code;
    return OK;
}

struct staging {
    struct upsert *upsert;
    struct meta_batch *batch;
    int64_t now_ms;
    struct live_files live;
    struct file_keys keys;
    struct keyed_rows wanted;

    /* Of one partition. */
    struct map files; /* by path */
    const struct data_file *merging;
    struct deleted_rows rows;
};

static void staging_free(struct staging *staging)
{
    live_files_free(&staging->live);
    file_keys_free(&staging->keys);
    vec_free(&staging->wanted);
    map_free(&staging->files);
    vec_free(&staging->rows);
}

static int by_key_and_offset(const void *left, const void *right)
{
    const struct upsert_row *a = left;
    const struct upsert_row *b = right;
    int order =
        a->has_key != b->has_key ? a->has_key - b->has_key : keyed_row_compare(&a->key, &b->key);
    return order ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

/* Marks the step's own dead rows, and lists its keys. */
static void settle_new_rows(struct staging *staging, const struct data_files *added)
{
    struct upsert *upsert = staging->upsert;
    OWNED(vec_free) VEC(struct rewrite_input *) inputs = {0};
    vec_each(file, added)
        vec_push(&inputs, live_files_add(&staging->live, file));
    qsort(upsert->rows.items, upsert->rows.count, sizeof *upsert->rows.items, by_key_and_offset);
    vec_each(row, &upsert->rows) {
        bool is_superseded = row->has_key && row < vec_last(&upsert->rows) &&
                             keyed_row_compare(&row->key, &row[1].key) == 0;
        ASSERT(row->file < inputs.count);
        if (row->is_dead || is_superseded || row->offset < upsert->truncated_before)
            input_delete(inputs.items[row->file], &staging->live.arena, row->key.row);
        if (row->has_key && !is_superseded)
            vec_push(&staging->wanted, row->key);
    }
}

static bool is_committed(const struct rewrite_input *input)
{
    return input->file.since_version > 0;
}

static enum status gather_rows(struct staging *staging, const struct live_partition *partition,
                               struct error *err)
{
    OWNED(vec_free) struct keyed_rows found = {0};
    staging->rows.count = 0;
    vec_each(slot, &partition->files) {
        const struct rewrite_input *input = *slot;
        found.count = 0;
        if (is_committed(input))
            TRY(file_keys_find(&staging->keys, &input->file, &staging->wanted, &found, err));
        vec_each(hit, &found)
            vec_push(&staging->rows, (struct deleted_row){&input->file, hit->row});
        for (int64_t row = 0; !is_committed(input) && row < input->file.rows; row++)
            if (is_deleted(input, (size_t)row))
                vec_push(&staging->rows, (struct deleted_row){&input->file, row});
    }
    return OK;
}

/* The indexes also find the rows that a key had earlier. */
static void keep_undeleted(struct staging *staging)
{
    size_t kept = 0;
    vec_each(row, &staging->rows) {
        struct rewrite_input *input = CONTAINER_OF(row->file, struct rewrite_input, file);
        if (is_committed(input) && is_deleted(input, (size_t)row->position))
            continue;
        input_delete(input, &staging->live.arena, (uint64_t)row->position);
        staging->rows.items[kept++] = *row;
    }
    staging->rows.count = kept;
}

static void carry_row(void *context, struct view path, uint64_t row)
{
    struct staging *staging = context;
    const struct data_file *file = map_get(&staging->files, path);
    if (file != NULL && file->sequence <= staging->merging->sequence && row < (uint64_t)file->rows)
        vec_push(&staging->rows, (struct deleted_row){file, (int64_t)row});
}

static int by_rows(const void *left, const void *right)
{
    int64_t a = (*(const struct data_file *const *)left)->rows;
    int64_t b = (*(const struct data_file *const *)right)->rows;
    return (a > b) - (a < b);
}

/* Takes in the smaller delete files, less their rows for files that are gone. */
static enum status merge_deletes(struct staging *staging, struct live_partition *partition,
                                 struct file_refs *left, struct error *err)
{
    struct rewrite reading = live_files_rewrite(&staging->live);
    map_free(&staging->files);
    vec_each(input, &partition->files)
        map_put(&staging->files, (*input)->file.path, &(*input)->file);
    if (partition->deletes.count > 0)
        qsort((void *)partition->deletes.items, partition->deletes.count, sizeof(void *), by_rows);
    vec_each(slot, &partition->deletes) {
        const struct data_file *deletes = staging->merging = *slot;
        int64_t rows = (int64_t)staging->rows.count;
        if (deletes->content != CONTENT_POSITION_DELETES ||
            deletes->rows > MAX(2 * rows, MERGED_MIN_ROWS) ||
            deletes->rows + rows > MERGED_MAX_ROWS) {
            vec_push(left, deletes);
            continue;
        }
        TRY(position_deletes_read(&reading, deletes, carry_row, staging, err));
        vec_push(&staging->upsert->change.removed, *deletes);
    }
    return OK;
}

static enum status stage_partition(struct staging *staging, struct live_partition *partition,
                                   struct error *err)
{
    struct upsert *upsert = staging->upsert;
    TRY(gather_rows(staging, partition, err));
    if (staging->rows.count == 0)
        return OK;
    /* Beside an engine's delete files that we cannot read, a row may be deleted twice. */
    enum status known = live_partition_find_deleted(&staging->live, partition, err);
    if (known != ERR_UNSUPPORTED)
        TRY(known);
    keep_undeleted(staging);
    if (staging->rows.count == 0)
        return OK;
    OWNED(vec_free) struct file_refs deletes = {0};
    if (known == OK)
        TRY(merge_deletes(staging, partition, &deletes, err));
    struct data_file file;
    vec_push(&upsert->blobs, blob_writer_new(upsert->options->blobs));
    TRY(position_deletes_stage(staging->batch, staging->live.table, *vec_last(&upsert->blobs),
                               staging->now_ms, &staging->rows, &upsert->arena, &file, err));
    vec_push(&upsert->change.added, file);
    vec_push(&deletes, &file);
    if (known == OK)
        live_partition_remember(&staging->live, partition, &deletes);
    return OK;
}

static bool remove_file(void *context, const struct scan_task *task)
{
    struct upsert *upsert = context;
    vec_push(&upsert->change.removed, data_file_copy(task->file, &upsert->arena));
    return true;
}

enum status upsert_stage(struct upsert *upsert, struct meta_batch *batch, struct table *table,
                         const struct data_files *added, int64_t now_ms, struct error *err)
{
    struct table_change *change = &upsert->change;
    OWNED(staging_free) struct staging staging = {
        upsert, batch, now_ms, {upsert->options, table}, {upsert->options->tables, table->id}};
    *change = (struct table_change){.base_version = table->version, .background = true};
    vec_each(file, added)
        vec_push(&change->added, *file);
    if (upsert->truncated_before > 0)
        TRY(table_scan_files(batch->meta, table, remove_file, upsert, err));
    else
        TRY(load(&staging.live, &staging.keys, err));
    settle_new_rows(&staging, added);
    vec_each(partition, &staging.live.partitions)
        TRY(stage_partition(&staging, *partition, err));
    TRY(file_keys_stage_trim(&staging.keys, batch, err));
    bool only_adds = change->added.count == added->count && change->removed.count == 0;
    change->operation = only_adds ? "append" : "overwrite";
    return table_stage_change(batch, table, change, now_ms, err);
}
