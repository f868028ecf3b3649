#include "convert/position_deletes.h"

#include "object/blob_io.h"
#include "object/names.h"

static int by_place(const void *left, const void *right)
{
    const struct deleted_row *a = left;
    const struct deleted_row *b = right;
    int order = a->file == b->file ? 0 : view_compare(a->file->path, b->file->path);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

/* The paths keep their whole bounds, by which readers tell the files that it applies to. */
static enum status write_rows(const struct schema *schema, const struct deleted_rows *rows,
                              struct blob_writer *blob, struct arena *arena, struct data_file *out,
                              struct error *err)
{
    OWNED(columns_free) struct columns columns = {0};
    OWNED(parquet_writer_free) struct parquet_writer *writer = NULL;
    columns_for_schema(schema, &columns);
    vec_each(row, rows) {
        if (row < vec_last(rows) && by_place(row, row + 1) == 0)
            continue;
        column_put_bytes(&columns.items[0], row->file->path, false);
        column_put_number(&columns.items[1], row->position);
        if (++out->rows % PARQUET_PAGE_ROWS != 0 && row < vec_last(rows))
            continue;
        if (writer == NULL)
            TRY(parquet_writer_open(schema, &columns, blob_sink(blob), &writer, err));
        TRY(parquet_write(writer, &columns, err));
        columns_clear(&columns);
    }
    TRY(parquet_writer_finish(writer, NULL, (struct view){0}, arena, &out->stats, err));
    TRY(blob_finish(blob, err));
    out->size_bytes = (int64_t)blob_written_bytes(blob);
    return OK;
}

enum status position_deletes_stage(struct meta_batch *batch, const struct table *table,
                                   struct blob_writer *blob, int64_t now_ms,
                                   struct deleted_rows *rows, struct arena *arena,
                                   struct data_file *out, struct error *err)
{
    OWNED(schema_free) struct schema schema = {0};
    schema_init(&schema);
    schema_add(schema.root, 0, DELETED_PATH_FIELD_ID, "file_path", TYPE_STRING)->required = true;
    schema_add(schema.root, 1, DELETED_POSITION_FIELD_ID, "pos", TYPE_LONG)->required = true;
    schema_index(&schema);
    const struct data_file *first = rows->items[0].file;
    *out = (struct data_file){.content = CONTENT_POSITION_DELETES,
                              .spec_id = first->spec_id,
                              .partition = arena_copy(arena, first->partition)};
    qsort(rows->items, rows->count, sizeof *rows->items, by_place);
    TRY(write_rows(&schema, rows, blob, arena, out, err));

    json_auto_t *physical = type_to_json(schema.root);
    TRY(table_stage_physical_schema(batch, table, physical, &out->schema_id, err));
    struct named_blob target = {blob_stage(blob, batch), (uint64_t)out->size_bytes, now_ms};
    OWNED(buf_free) struct buf name = {0};
    TRY(table_put_data_folder(batch->meta, table, out, &name, err));
    buf_printf(&name, "deletes-%s.parquet", uuid_format(target.blob).text);
    out->path = view_text(arena_printf(arena, "s3://%s", buf_text(&name)));
    return name_put(batch, buf_text(&name), target, err);
}
