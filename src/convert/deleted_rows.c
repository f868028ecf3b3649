/* Turns delete files into a bit for each row of a rewrite's inputs. Each delete file is read once.
 * Equality keys are gathered up to a limit and then applied, so any number of them fits. */
#include "convert/rewrite.h"

#include "base/cursor.h"

#define KEYS_MAX_BYTES (128 * MIB)

enum {
    KEY_OVERHEAD_BYTES = 64,
};

struct marking {
    struct rewrite *rewrite;
    struct map inputs; /* by path */
    const struct data_file *deletes;
    struct rewrite_input *input;
    struct view ids; /* of the columns that `keys` are made of */
    struct map keys; /* of the delete file with the greatest sequence number that has each */
    size_t key_bytes;
};

struct key_column {
    const struct field *field; /* NULL if the file does not have it */
    size_t next_value;
};

static void marking_free(struct marking *marking)
{
    map_free(&marking->inputs);
    map_free(&marking->keys);
}

static void put_key_part(const struct columns *columns, size_t row, struct key_column *part,
                         struct buf *key)
{
    const struct column *column = part->field ? &columns->items[part->field->leaf] : NULL;
    uint8_t wide[WIDE_DECIMAL_BYTES];
    if (column == NULL || column_is_null(column, row)) {
        buf_put_sized(key, (struct view){0});
    } else if (column->holds_bytes) {
        buf_put_sized(key, column_bytes(column, part->next_value++));
    } else {
        decimal_widen(column->values.items[part->next_value++], wide);
        size_t skipped = part->field->type == TYPE_DECIMAL ? 0 : sizeof wide - sizeof(int64_t);
        buf_put_sized(key, view_of(wide + skipped, sizeof wide - skipped));
    }
}

enum status table_file_each_key(const struct rewrite *rewrite, const struct data_file *file,
                                struct view ids, key_visit *visit, void *context, struct error *err)
{
    OWNED(table_file_close) struct open_table_file open = {0};
    TRY(table_file_open(rewrite, file, &open, err));
    OWNED(mem_release) bool *wanted = mem_zeroed(open.schema.leaves.count + 1);
    OWNED(vec_free) VEC(struct key_column) parts = {0};
    for (struct cursor in = cursor_of(ids); cursor_left(&in) > 0;) {
        const struct field *field = schema_field(&open.schema, (int32_t)cursor_varint(&in));
        if (field ? type_is_nested(field->type) || field->repetition > 0
                  : file->content != CONTENT_DATA)
            return error_set(err, ERR_CORRUPT, "%.*s lacks a column that rows are deleted by",
                             VIEW_ARGS(file->path));
        if (field != NULL)
            wanted[field->leaf] = true;
        vec_push(&parts, (struct key_column){field});
    }
    OWNED(columns_free) struct columns columns = {0};
    OWNED(buf_free) struct buf key = {0};
    for (size_t done = 0, rows = 1; rows > 0; done += rows) {
        TRY(rewrite_check_running(rewrite, err));
        TRY(parquet_read_next(open.reader.parquet, wanted, &columns, &rows, err));
        vec_each(part, &parts)
            part->next_value = 0;
        for (size_t row = 0; row < rows; row++) {
            key.size = 0;
            vec_each(part, &parts)
                put_key_part(&columns, row, part, &key);
            TRY(visit(context, (int64_t)(done + row), buf_view(&key), err));
        }
    }
    return OK;
}

void input_delete(struct rewrite_input *input, struct arena *arena, uint64_t row)
{
    if (row >= (uint64_t)input->file.rows)
        return;
    if (input->deleted == NULL)
        input->deleted = arena_alloc(arena, (size_t)input->file.rows / 8 + 1);
    input->deleted[row / 8] |= (uint8_t)(1 << row % 8);
}

size_t input_count_deleted(const struct rewrite_input *input)
{
    size_t count = 0;
    for (int64_t i = 0; input->deleted != NULL && i <= input->file.rows / 8; i++)
        count += (size_t)__builtin_popcount(input->deleted[i]);
    return count;
}

struct position_reading {
    const struct data_file *deletes;
    position_visit *visit;
    void *context;
};

static enum status read_position(void *context, int64_t row, struct view key, struct error *err)
{
    (void)row;
    struct position_reading *reading = context;
    struct cursor in = cursor_of(key);
    struct view path = cursor_sized(&in);
    in = cursor_of(cursor_sized(&in));
    uint64_t position = cursor_u64(&in);
    if (!cursor_done(&in))
        return error_set(err, ERR_CORRUPT, "%.*s has a delete with no position",
                         VIEW_ARGS(reading->deletes->path));
    reading->visit(reading->context, path, position);
    return OK;
}

enum status position_deletes_read(const struct rewrite *rewrite, const struct data_file *deletes,
                                  position_visit *visit, void *context, struct error *err)
{
    OWNED(buf_free) struct buf ids = {0};
    buf_put_varint(&ids, DELETED_PATH_FIELD_ID);
    buf_put_varint(&ids, DELETED_POSITION_FIELD_ID);
    return table_file_each_key(rewrite, deletes, buf_view(&ids), read_position,
                               &(struct position_reading){deletes, visit, context}, err);
}

static void mark_position(void *context, struct view path, uint64_t row)
{
    struct marking *marking = context;
    struct rewrite_input *input = map_get(&marking->inputs, path);
    if (input != NULL && input->file.sequence <= marking->deletes->sequence)
        input_delete(input, &marking->rewrite->arena, row);
}

static enum status mark_if_equal(void *context, int64_t row, struct view key, struct error *err)
{
    (void)err;
    struct marking *marking = context;
    const struct data_file *deletes = map_get(&marking->keys, key);
    if (deletes != NULL && marking->input->file.sequence < deletes->sequence)
        input_delete(marking->input, &marking->rewrite->arena, (uint64_t)row);
    return OK;
}

static enum status apply_keys(struct marking *marking, struct error *err)
{
    vec_each(input, &marking->rewrite->inputs) {
        marking->input = *input;
        if (marking->keys.count > 0 && (*input)->deletes.count > 0)
            TRY(table_file_each_key(marking->rewrite, &(*input)->file, marking->ids, mark_if_equal,
                                    marking, err));
    }
    map_free(&marking->keys);
    marking->key_bytes = 0;
    return OK;
}

static enum status gather_key(void *context, int64_t row, struct view key, struct error *err)
{
    (void)row;
    struct marking *marking = context;
    const struct data_file *other = map_get(&marking->keys, key);
    if (other == NULL || other->sequence < marking->deletes->sequence)
        map_put(&marking->keys, key, (void *)marking->deletes);
    marking->key_bytes += other ? 0 : key.size + KEY_OVERHEAD_BYTES;
    return marking->key_bytes >= KEYS_MAX_BYTES ? apply_keys(marking, err) : OK;
}

static enum status read_deletes(struct marking *marking, struct error *err)
{
    const struct data_file *deletes = marking->deletes;
    if (deletes->content == CONTENT_POSITION_DELETES)
        return position_deletes_read(marking->rewrite, deletes, mark_position, marking, err);
    if (deletes->equality_ids.size == 0)
        return error_set(err, ERR_CORRUPT, "%.*s names no columns", VIEW_ARGS(deletes->path));
    if (!view_equal(deletes->equality_ids, marking->ids))
        TRY(apply_keys(marking, err));
    marking->ids = deletes->equality_ids;
    return table_file_each_key(marking->rewrite, deletes, marking->ids, gather_key, marking, err);
}

static int by_equality_ids(const void *a, const void *b)
{
    return view_compare((*(const struct data_file *const *)a)->equality_ids,
                        (*(const struct data_file *const *)b)->equality_ids);
}

enum status rewrite_find_deleted(struct rewrite *rewrite, struct error *err)
{
    OWNED(marking_free) struct marking marking = {rewrite};
    OWNED(map_free) struct map seen = {0};
    OWNED(vec_free) struct file_refs files = {0};
    vec_each(input, &rewrite->inputs) {
        map_put(&marking.inputs, (*input)->file.path, *input);
        vec_each(deletes, &(*input)->deletes)
            if (map_put(&seen, (*deletes)->path, &seen) == NULL)
                vec_push(&files, *deletes);
    }
    if (files.count > 0)
        qsort((void *)files.items, files.count, sizeof(void *), by_equality_ids);
    vec_each(deletes, &files) {
        marking.deletes = *deletes;
        TRY(read_deletes(&marking, err));
    }
    return apply_keys(&marking, err);
}
