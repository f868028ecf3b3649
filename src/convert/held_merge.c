/* Merges files that streams hold. Rows are copied column by column, so the table shows what it did.
 *
 * 1. The new file has every column of every input, dropped ones too, as shapes may name them.
 * 2. Each block that is read passes its checksum, and each that is written is first rebuilt and
 *    compared with the records that went in.
 * 3. One block of each input is in memory at a time, and one of each output.
 */
#include "convert/block_index.h"
#include "convert/compaction_turn.h"
#include "convert/rebuild.h"
#include "convert/spread.h"

#include <stdio.h>

#define INPUTS_MAX_BYTES (256 * MIB)

enum {
    CELL_BYTES = 12,
    COLUMN_BYTES = 2048,
};

struct source {
    const struct rewrite_input *input;
    struct open_table_file open;
    struct block_index index;
    size_t next_block;
    struct projection projection;
    struct columns columns;
    size_t own[OWN_COLUMNS];
    struct rebuilt_rows block; /* without its bytes */
    VEC(uint64_t) checksums;   /* of each row by itself */
    const uint16_t *routes;    /* from the next row on, or NULL */
};

struct target {
    struct rewrite *output;
    struct block_index index;
    struct block block; /* the one being filled */
    struct map codes;   /* of its shapes, by text */
    struct arena arena; /* for those */
    VEC(uint64_t) checksums;
};

struct merge {
    struct rewrite *rewrite;
    VEC(struct source) sources;
    VEC(struct target) targets;
    size_t own[OWN_COLUMNS];
    struct rebuilt_rows rebuilt;
};

static void source_free(struct source *source)
{
    table_file_close(&source->open);
    vec_free(&source->index);
    projection_free(&source->projection);
    columns_free(&source->columns);
    rebuilt_rows_free(&source->block);
    vec_free(&source->checksums);
}

static void merge_free(struct merge *merge)
{
    vec_each(source, &merge->sources)
        source_free(source);
    vec_free(&merge->sources);
    vec_each(target, &merge->targets) {
        vec_free(&target->index);
        map_free(&target->codes);
        arena_free(&target->arena);
        vec_free(&target->checksums);
    }
    vec_free(&merge->targets);
    rebuilt_rows_free(&merge->rebuilt);
}

static size_t resident_bytes(const struct source *source)
{
    size_t columns = source->open.schema.leaves.count;
    size_t largest = 0;
    vec_each(block, &source->index)
        largest = MAX(largest, (size_t)block->bytes + (size_t)block->rows * columns * CELL_BYTES);
    return largest + columns * COLUMN_BYTES;
}

static enum status open_sources(struct merge *merge, struct error *err)
{
    struct rewrite *rewrite = merge->rewrite;
    size_t bytes = 0;
    size_t holds = 0;
    vec_each(input, &rewrite->inputs) {
        if (merge->sources.count >= 2 && rewrite->parts.count == 0 &&
            (bytes > INPUTS_MAX_BYTES || holds > MOVED_HOLDS_MAX))
            break;
        vec_push(&merge->sources, (struct source){*input, .routes = (*input)->routes});
        struct source *source = vec_last(&merge->sources);
        TRY(table_file_open(rewrite, &(*input)->file, &source->open, err));
        if (!view_equal(MAP_KEY(source->open.id), MAP_KEY((*input)->blob)))
            return error_set(err, ERR_CONFLICT, "a file has been replaced");
        TRY(block_index_read(parquet_footer_value(source->open.reader.parquet, BLOCK_INDEX_KEY),
                             &source->index, err));
        bytes += resident_bytes(source);
        holds += (*input)->holds;
    }
    rewrite->inputs.count = merge->sources.count;
    return OK;
}

static bool has_child_named(const struct field *parent, const char *name)
{
    vec_each(child, &parent->children)
        if (strcasecmp((*child)->name, name) == 0)
            return true;
    return false;
}

/* Adds what `to` lacks. A dropped field's name may be in use again, so it gets one of its own. */
static bool add_dropped(struct field *to, const struct field *from)
{
    bool added = false;
    vec_each(slot, &from->children) {
        const struct field *field = *slot;
        struct field *same = NULL;
        vec_each(child, &to->children)
            same = (*child)->id == field->id ? *child : same;
        if (same == NULL && !layout_hides(field->id)) {
            char name[64];
            int attempt = 0;
            do
                snprintf(name, sizeof name, "_streamlake_dropped_%d_%d", field->id, attempt++);
            while (has_child_named(to, name));
            same = schema_add(to, to->children.count, field->id,
                              to->type == TYPE_STRUCT ? name : field->name, field->type);
            same->precision = field->precision;
            same->scale = field->scale;
            same->required = field->required && to->type != TYPE_STRUCT;
            added = true;
        }
        added |= same != NULL && add_dropped(same, field);
    }
    return added;
}

static enum status unite_schemas(struct merge *merge, struct error *err)
{
    struct rewrite *rewrite = merge->rewrite;
    bool has_dropped = false;
    vec_each(source, &merge->sources)
        has_dropped |= add_dropped(rewrite->schema.root, source->open.schema.root);
    if (has_dropped)
        rewrite->physical = type_to_json(rewrite->schema.root);
    layout_add_hidden(&rewrite->schema);
    rewrite_prepare_outputs(rewrite);
    struct rewrites outputs = rewrite_outputs(rewrite);
    vec_each(output, &outputs)
        vec_push(&merge->targets, (struct target){output, .block.last_partition = -1});
    if (!layout_find(&outputs.items[0].columns, merge->own))
        return error_set(err, ERR_UNSUPPORTED, "the table no longer has a topic's columns");
    vec_each(source, &merge->sources) {
        TRY(projection_init(&source->projection, &source->open.schema, &rewrite->schema, err));
        projection_leave_out(&source->projection, merge->own[COLUMN_SHAPE]);
        projection_leave_out(&source->projection, merge->own[COLUMN_SHAPE_TEXT]);
    }
    return OK;
}

static uint64_t row_checksum(const struct row *row, const struct buf *bytes)
{
    struct record record = row_record(row, bytes);
    return record_checksum(0, row->partition, &record);
}

/* NULL at the end of the file. */
static const struct row *row_ahead(const struct source *source, size_t by)
{
    size_t at = source->projection.row + by;
    return at < source->block.rows.count ? &source->block.rows.items[at] : NULL;
}

static enum status advance(struct source *source, struct error *err)
{
    if (row_ahead(source, 0) != NULL || source->next_block == source->index.count)
        return OK;
    const struct block *block = &source->index.items[source->next_block++];
    TRY(parquet_read(source->open.reader.parquet, block->first_row, block->rows, &source->columns,
                     err));
    uint64_t checksum;
    if (!layout_find(&source->columns, source->own) ||
        !rebuild_rows(&source->columns, (size_t)block->rows, &source->block, &checksum) ||
        checksum != block->checksum)
        return error_set(err, ERR_CORRUPT, "a block of blob %s fails its checksum",
                         uuid_format(source->open.id).text);
    source->checksums.count = 0;
    vec_each(row, &source->block.rows)
        vec_push(&source->checksums, row_checksum(row, &source->block.bytes));
    buf_free(&source->block.bytes);
    projection_rewind(&source->projection);
    return OK;
}

static enum status end_block(struct merge *merge, struct target *target, struct error *err)
{
    struct rewrite *rewrite = target->output;
    if (rewrite->buffered_rows == 0)
        return OK;
    bool same = rebuild_rows(&rewrite->columns, rewrite->buffered_rows, &merge->rebuilt,
                             &target->block.checksum);
    for (size_t i = 0; same && i < target->checksums.count; i++)
        same = row_checksum(&merge->rebuilt.rows.items[i], &merge->rebuilt.bytes) ==
               target->checksums.items[i];
    if (!same)
        return error_set(err, ERR_CORRUPT, "a record does not survive compaction");
    target->block.rows = (int64_t)rewrite->buffered_rows;
    vec_push(&target->index, target->block);
    target->block.bytes = 0;
    target->checksums.count = 0;
    map_free(&target->codes);
    arena_free(&target->arena);
    TRY(rewrite_check_running(merge->rewrite, err));
    return rewrite_flush(rewrite, err);
}

/* Shapes are numbered within a block, so the row gets the new block's number for its shape. */
static void put_shape(struct merge *merge, struct target *target, const struct source *source,
                      size_t row, size_t to_row)
{
    struct column *columns = target->output->columns.items;
    int64_t code = source->columns.items[source->own[COLUMN_SHAPE]].values.items[row];
    struct view new_text = {0};
    if (code >= VALUE_FIRST_SHAPE) {
        struct view text = column_bytes(&source->columns.items[source->own[COLUMN_SHAPE_TEXT]],
                                        (size_t)(code - VALUE_FIRST_SHAPE));
        int64_t *known = map_get(&target->codes, text);
        if (known == NULL) {
            known = arena_alloc(&target->arena, sizeof *known);
            *known = VALUE_FIRST_SHAPE + (int64_t)target->codes.count;
            map_put(&target->codes, text, known);
            new_text = text;
        }
        code = *known;
    }
    column_put_number(&columns[merge->own[COLUMN_SHAPE]], code);
    if (new_text.data != NULL)
        column_put_bytes(&columns[merge->own[COLUMN_SHAPE_TEXT]], new_text, true);
    else
        column_put_null(&columns[merge->own[COLUMN_SHAPE_TEXT]], to_row, 0);
}

static bool comes_before(const struct row *a, const struct row *b)
{
    return b == NULL ||
           (a->partition != b->partition ? a->partition < b->partition : a->offset < b->offset);
}

static bool block_is_full(const struct target *target)
{
    size_t rows = rewrite_page_rows(target->output);
    return target->checksums.count == rows ||
           (size_t)target->block.bytes >= BLOCK_MAX_BYTES / PARQUET_PAGE_ROWS * rows;
}

static bool is_deleted_ahead(const struct source *source, size_t by)
{
    size_t first = (size_t)source->index.items[source->next_block - 1].first_row;
    return is_deleted(source->input, first + source->projection.row + by);
}

static enum status skip_row(struct source *source, struct error *err)
{
    TRY(projection_copy(&source->projection, &source->columns, 1, NULL, 0, err));
    source->routes = source->routes ? source->routes + 1 : NULL;
    return advance(source, err);
}

/* Copies the source's rows that come before `limit`, as far as both blocks reach. */
static enum status copy_run(struct merge *merge, struct source *source, const struct row *limit,
                            struct error *err)
{
    const uint16_t *routes = source->routes;
    struct target *target = &merge->targets.items[routes ? routes[0] : 0];
    struct rewrite *rewrite = target->output;
    struct block *block = &target->block;
    size_t rows = 0;
    for (const struct row *row = row_ahead(source, 0);
         row != NULL && !block_is_full(target) && comes_before(row, limit) &&
         !is_deleted_ahead(source, rows) && (routes == NULL || routes[rows] == routes[0]);
         row = row_ahead(source, ++rows)) {
        if (!comes_before(&(struct row){block->last_offset, .partition = block->last_partition},
                          row))
            break;
        put_shape(merge, target, source, source->projection.row + rows,
                  rewrite->buffered_rows + rows);
        vec_push(&target->checksums, source->checksums.items[source->projection.row + rows]);
        block->bytes += MAX(row->value_size, 0) + MAX(row->key_size, 0) + row->headers_size;
        block->last_partition = row->partition;
        block->last_offset = row->offset;
    }
    if (rows == 0)
        return error_set(err, ERR_CORRUPT, "held files repeat an offset, or are out of order");
    TRY(projection_copy(&source->projection, &source->columns, rows, &rewrite->columns,
                        rewrite->buffered_rows, err));
    rewrite->buffered_rows += rows;
    source->routes = routes ? routes + rows : NULL;
    if (block_is_full(target))
        TRY(end_block(merge, target, err));
    return advance(source, err);
}

/* The source whose next row comes first, or NULL. `limit` is the next row of any other. */
static struct source *pick_source(struct merge *merge, const struct row **limit)
{
    struct source *first = NULL;
    *limit = NULL;
    vec_each(source, &merge->sources) {
        const struct row *row = row_ahead(source, 0);
        const struct row *best = first ? row_ahead(first, 0) : NULL;
        if (row != NULL && comes_before(row, best)) {
            first = source;
            *limit = best;
        } else if (row != NULL && comes_before(row, *limit)) {
            *limit = row;
        }
    }
    return first;
}

enum status rewrite_merge_held(struct rewrite *rewrite, struct error *err)
{
    OWNED(merge_free) struct merge merge = {rewrite};
    rewrite->page_rows = spread_block_rows(rewrite->spec);
    TRY(open_sources(&merge, err));
    TRY(unite_schemas(&merge, err));
    vec_each(source, &merge.sources)
        TRY(advance(source, err));
    const struct row *limit;
    for (struct source *source; (source = pick_source(&merge, &limit)) != NULL;)
        TRY(is_deleted_ahead(source, 0) ? skip_row(source, err)
                                        : copy_run(&merge, source, limit, err));
    int64_t rows = 0;
    vec_each(input, &rewrite->inputs)
        rows += (*input)->file.rows - (int64_t)input_count_deleted(*input);
    vec_each(target, &merge.targets) {
        TRY(end_block(&merge, target, err));
        OWNED(buf_free) struct buf index = {0};
        block_index_write(&target->index, &index);
        TRY(rewrite_finish(target->output, BLOCK_INDEX_KEY, buf_view(&index), err));
        rows -= target->output->written.rows;
    }
    return rows == 0 ? OK
                     : error_set(err, ERR_CORRUPT, "held files have rows outside their blocks");
}
