#include "brain/split.h"

#include "format/laid_out.h"

#define WRITERS_MAX_BYTES (256.0 * MIB)
/* A writer keeps a row group, and for each column a page and a dictionary. */
#define ROW_GROUP_BYTES (64.0 * MIB)
#define COLUMN_BYTES (128.0 * KIB)
#define BUFFER_BYTES (2 * MIB)

enum {
    LEAVES_MAX = 256,
    PASSES_FOR_COLUMNS = 4, /* at most this many are spent on the writers' fixed memory */
    NOWHERE = UINT16_MAX,   /* the route of a deleted row */
    /* Replay keeps a block of each held file at once, so together they have about this many rows.
     */
    HELD_BLOCKS_ROWS = 2 * PARQUET_PAGE_ROWS,
    HELD_BLOCK_ROWS_MIN = 1024,
};

static bool is_held(const struct split *split)
{
    return split->rewrite.inputs.items[0]->holder != NULL;
}

static double writer_bytes(const struct split *split, double file_bytes)
{
    return MIN(file_bytes, ROW_GROUP_BYTES) +
           (double)split->rewrite.schema.leaves.count * COLUMN_BYTES;
}

size_t split_leaves_max(const struct split *split)
{
    size_t fitting = (size_t)(WRITERS_MAX_BYTES / writer_bytes(split, 0));
    return MIN(MAX(fitting, 2) * (is_held(split) ? 1 : PASSES_FOR_COLUMNS), LEAVES_MAX);
}

struct reading {
    struct split *split;
    points_visit *visit;
    void *context;
    const struct rewrite_input *input;
};

static enum status visit_if_running(void *context, const struct points *points, size_t first_row,
                                    struct error *err)
{
    struct reading *reading = context;
    TRY(rewrite_check_running(&reading->split->rewrite, err));
    return reading->visit(reading->context, points, first_row, err);
}

static enum status read_points(struct reading *reading, struct error *err)
{
    struct split *split = reading->split;
    vec_each(input, &split->rewrite.inputs) {
        OWNED(table_file_close) struct open_table_file open = {0};
        TRY(table_file_open(&split->rewrite, &(*input)->file, &open, err));
        if (parquet_reader_rows(open.reader.parquet) != (*input)->file.rows)
            return error_set(err, ERR_CONFLICT, "a file has been replaced");
        reading->input = *input;
        TRY(space_read(&split->demand->space, open.reader.parquet, &open.schema, visit_if_running,
                       reading, err));
    }
    return OK;
}

enum status split_sample(struct split *split, struct sampler *out, struct error *err)
{
    *out = sampler_start(&split->demand->space, (size_t)split->rows);
    return read_points(&(struct reading){split, sampler_visit, out}, err);
}

struct routing {
    struct reading reading;
    const struct query_tree *tree;
    int64_t file_max_rows;
    uint16_t files[LEAVES_MAX]; /* the one that each leaf is filling */
};

static enum status route_rows(void *context, const struct points *points, size_t first_row,
                              struct error *err)
{
    (void)err;
    struct routing *routing = context;
    struct split *split = routing->reading.split;
    const struct rewrite_input *input = routing->reading.input;
    if (first_row == 0)
        vec_push(&split->before, (struct split_file){input->file.rows, extents_empty()});
    for (size_t i = 0; i < points->count; i++) {
        extents_add(&vec_last(&split->before)->extents, points, i, split->demand->space.count);
        input->routes[first_row + i] = NOWHERE;
        if (is_deleted(input, first_row + i))
            continue;
        size_t leaf = query_tree_route(routing->tree, points, i);
        if (split->leaf_rows[leaf]++ % routing->file_max_rows == 0) {
            routing->files[leaf] = (uint16_t)split->files.count;
            vec_push(&split->files, (struct split_file){0, extents_empty()});
        }
        struct split_file *file = &split->files.items[routing->files[leaf]];
        file->rows++;
        extents_add(&file->extents, points, i, split->demand->space.count);
        input->routes[first_row + i] = routing->files[leaf];
    }
    return OK;
}

enum status split_route(struct split *split, const struct query_tree *tree, double file_max_bytes,
                        struct error *err)
{
    ASSERT(tree->leaves <= LEAVES_MAX);
    struct arena *arena = &split->rewrite.arena;
    double share =
        is_held(split) ? 1 : MAX(MIN(file_max_bytes / split->bytes, 1), 1.0 / LEAVES_MAX);
    struct routing routing = {
        {split, route_rows, &routing}, tree, (int64_t)(share * (double)split->rows) + 1};
    split->leaf_rows = arena_alloc(arena, tree->leaves * sizeof *split->leaf_rows);
    vec_each(input, &split->rewrite.inputs)
        (*input)->routes = arena_alloc(arena, (size_t)(*input)->file.rows * sizeof(uint16_t));
    TRY(rewrite_find_deleted(&split->rewrite, err));
    return read_points(&routing.reading, err);
}

/* The files from `first` to before `end`, which are being written. */
struct pass {
    struct split *split;
    size_t first;
    size_t end;
    struct projection_target *targets; /* for each file */
    VEC(struct projection_target *) routes;
};

static void pass_free(struct pass *pass)
{
    vec_free(&pass->routes);
}

static bool is_in_pass(const struct pass *pass, uint16_t route)
{
    return route >= pass->first && route < pass->end;
}

static enum status flush_full(struct pass *pass, struct error *err)
{
    for (size_t i = pass->first; i < pass->end; i++) {
        struct rewrite *part = &pass->split->rewrite.parts.items[i];
        part->buffered_rows = pass->targets[i].rows;
        if (part->buffered_rows < PARQUET_PAGE_ROWS && columns_bytes(&part->columns) < BUFFER_BYTES)
            continue;
        TRY(rewrite_flush(part, err));
        pass->targets[i].rows = 0;
    }
    return OK;
}

static enum status scatter_file(struct pass *pass, const struct rewrite_input *input,
                                struct error *err)
{
    struct rewrite *rewrite = &pass->split->rewrite;
    size_t end = (size_t)input->file.rows;
    while (end > 0 && !is_in_pass(pass, input->routes[end - 1]))
        end--;
    OWNED(table_file_close) struct open_table_file open = {0};
    OWNED(projection_free) struct projection projection = {0};
    OWNED(columns_free) struct columns from = {0};
    TRY(table_file_open(rewrite, &input->file, &open, err));
    TRY(projection_init(&projection, &open.schema, &rewrite->schema, err));
    for (size_t done = 0, rows; done < end; done += rows) {
        TRY(rewrite_check_running(rewrite, err));
        TRY(parquet_read_next(open.reader.parquet, projection.wanted, &from, &rows, err));
        if (rows == 0 || done + rows > (size_t)input->file.rows)
            return error_set(err, ERR_CORRUPT, "%.*s does not have the rows that it states",
                             VIEW_ARGS(input->file.path));
        pass->routes.count = 0;
        for (const uint16_t *route = input->routes + done; pass->routes.count < rows; route++)
            vec_push(&pass->routes, is_in_pass(pass, *route) ? &pass->targets[*route] : NULL);
        projection_rewind(&projection);
        TRY(projection_scatter(&projection, &from, rows, pass->routes.items, err));
        TRY(flush_full(pass, err));
    }
    return OK;
}

static enum status run_pass(struct pass *pass, struct error *err)
{
    struct split *split = pass->split;
    struct rewrite *parts = split->rewrite.parts.items;
    pass->first = pass->end;
    for (double bytes = 0; pass->end < split->files.count && bytes < WRITERS_MAX_BYTES;
         pass->end++) {
        bytes += writer_bytes(split, split_file_bytes(split, &split->files.items[pass->end]));
        pass->targets[pass->end].columns = &parts[pass->end].columns;
    }
    vec_each(input, &split->rewrite.inputs)
        TRY(scatter_file(pass, *input, err));
    for (size_t i = pass->first; i < pass->end; i++) {
        TRY(rewrite_finish(&parts[i], NULL, (struct view){0}, err));
        parquet_writer_free(&parts[i].writer);
        columns_free(&parts[i].columns);
    }
    return OK;
}

static enum status write_plain(struct split *split, struct error *err)
{
    OWNED(pass_free) struct pass pass = {split};
    pass.targets = arena_alloc(&split->rewrite.arena, split->files.count * sizeof *pass.targets);
    rewrite_prepare_outputs(&split->rewrite);
    while (pass.end < split->files.count)
        TRY(run_pass(&pass, err));
    return OK;
}

static const char *facts_of(struct split *split, const struct extents *extents)
{
    OWNED(buf_free) struct buf facts = {0};
    for (size_t i = 0; i < split->demand->space.count; i++) {
        const struct dimension *pair = &split->demand->space.items[i];
        if (pair->other == NULL)
            continue;
        unsigned orderings = 0;
        for (coordinate at = extents->box.low[i]; at <= extents->box.high[i]; at++)
            orderings |= (unsigned)ORDER_LESS << (unsigned)at;
        laid_out_put_fact(&facts, pair->field->id, pair->other->id, orderings);
    }
    return arena_text(&split->rewrite.arena, buf_view(&facts));
}

enum status split_write(struct split *split, struct error *err)
{
    struct rewrite *rewrite = &split->rewrite;
    ASSERT(split->files.count > 0);
    size_t block_rows =
        MIN(MAX(HELD_BLOCKS_ROWS / split->files.count, HELD_BLOCK_ROWS_MIN), PARQUET_PAGE_ROWS);
    arena_array(&rewrite->arena, &rewrite->parts, split->files.count);
    for (size_t i = 0; i < split->files.count; i++)
        rewrite->parts.items[i] =
            (struct rewrite){rewrite->options, rewrite->stopping, rewrite->table,
                             .page_rows = is_held(split) ? block_rows : 0,
                             .facts = facts_of(split, &split->files.items[i].extents)};
    TRY(is_held(split) ? rewrite_merge_held(rewrite, err) : write_plain(split, err));
    for (size_t i = 0; i < split->files.count; i++)
        if (rewrite->parts.items[i].written.rows != split->files.items[i].rows)
            return error_set(err, ERR_CORRUPT,
                             "a file does not get the rows that were routed to it");
    return OK;
}

void split_free(struct split *split)
{
    vec_each(input, &split->rewrite.inputs)
        (*input)->routes = NULL;
    rewrite_free(&split->rewrite);
    vec_free(&split->before);
    vec_free(&split->files);
}
