/* Passes rewrite the files that they have not met. The last has the table's turn, and commits. */
#include "convert/retype.h"

#include "convert/binding.h"
#include "convert/candidates.h"
#include "convert/fold.h"
#include "convert/layout.h"
#include "disk/scheduler.h"
#include "stream/hold.h"
#include "table/commit.h"
#include "table/table_lock.h"

#include <stdio.h>

enum {
    FILES_MAX = 20000, /* that one commit swaps */
    PASSES_MAX = 4,
    FEW_FILES = 4,
};

struct rewritten {
    struct rewrite rewrite;
    struct uuid blob;
};

struct job {
    struct retyping *asked;
    int32_t last_column_id; /* the new fields are numbered from after this */
    bool reserved;
    struct map sources; /* the ids of the siblings that are folded, once they are chosen */
    bool chosen;
    struct map done; /* the last pass's results, by put_key */

    /* Of the pass under way. */
    struct table table;
    struct inference before;
    struct inference after;
    json_t *physical;
    struct schema both; /* `after`, and the old columns */
    struct fold fold;
    struct candidates files;
    VEC(struct rewritten *) results; /* one for each of the files */
    size_t fresh;
};

static void rewritten_free(void *value)
{
    rewrite_free(&((struct rewritten *)value)->rewrite);
    free(value);
}

static void end_pass(struct job *job)
{
    inference_free(&job->before);
    inference_free(&job->after);
    job->before = job->after = (struct inference){0};
    json_decref(job->physical);
    job->physical = NULL;
    schema_free(&job->both);
    vec_free(&job->fold.sources);
    candidates_free(&job->files);
    vec_free(&job->results);
    job->fold = (struct fold){0};
    job->fresh = 0;
}

static void job_free(struct job *job)
{
    map_free_with(&job->done, rewritten_free);
    map_free(&job->sources);
    end_pass(job);
}

static struct field *copy_field(struct field *parent, const struct field *field, const char *name)
{
    struct field *copy = schema_add(parent, parent->children.count, field->id, name, field->type);
    copy->precision = field->precision;
    copy->scale = field->scale;
    copy->required = field->required;
    copy->form = field->form;
    vec_each(child, &field->children)
        copy_field(copy, *child, (*child)->name);
    return copy;
}

static struct field *field_in(const struct schema *schema, int32_t id)
{
    return (struct field *)schema_field(schema, id);
}

/* Moves the folded columns out of `after`, and into `both` under names of their own. */
static void plan_schemas(struct job *job, const struct field *primary)
{
    struct inference *after = &job->after;
    const char *key = inference_key_of(&job->before, primary);
    OWNED(vec_free) VEC(const struct field *) old = {0};
    vec_push(&old, primary);
    const struct field *sibling;
    for (size_t nth = 1; (sibling = inference_column(&job->before, primary->parent, key, nth));
         nth++) {
        if (!job->chosen && fold_can_take(job->asked->type, sibling))
            map_put(&job->sources, MAP_KEY(sibling->id), job);
        if (map_get(&job->sources, MAP_KEY(sibling->id)) != NULL &&
            fold_can_take(job->asked->type, sibling)) {
            vec_push(&old, sibling);
            inference_remove(after, field_in(&after->schema, sibling->id));
        }
    }
    job->chosen = true;
    after->schema.last_id = job->last_column_id;
    struct field *target =
        inference_replace(after, field_in(&after->schema, primary->id), job->asked->type);
    after->schema.last_id = MAX(after->schema.last_id, job->table.last_column_id);
    if (job->asked->by_user)
        inference_declare(after, target, target->form);

    schema_init(&job->both);
    vec_each(field, &after->schema.root->children)
        copy_field(job->both.root, *field, (*field)->name);
    job->fold = (struct fold){field_in(&job->both, target->id), .names = &job->before};
    vec_each(field, &old) {
        inference_note_origin(after, target, &job->before, *field);
        char name[64];
        snprintf(name, sizeof name, "_streamlake_dropped_%d_0", (*field)->id);
        vec_push(&job->fold.sources, copy_field(job->fold.target->parent, *field, name));
    }
    schema_index(&job->both);
    job->physical = type_to_json(job->both.root);
}

static enum status check_column(const struct job *job, const struct field *field, struct error *err)
{
    if (field == NULL || (!job->reserved && job->table.last_column_id != job->last_column_id))
        return error_set(err, ERR_CONFLICT, "the table's schema has changed meanwhile");
    if (layout_owns(field->id) || field->parent->type != TYPE_STRUCT)
        return error_set(err, ERR_INVALID, "it is not a column that records' fields fill");
    if (!fold_can_take(job->asked->type, field))
        return error_set(err, ERR_UNSUPPORTED,
                         "a primitive can only become another, in as many lists, and a map or a "
                         "struct of primitives a map");
    return OK;
}

/* A sibling that fails this stays. */
static enum status check_spec(struct job *job, const struct partition_spec *spec, const char *what,
                              struct error *err)
{
    vec_each(part, spec)
        for (const struct field *source = schema_field(&job->before.schema, part->source_id);
             source; source = source->parent)
            vec_each(folded, &job->fold.sources)
                if (source->id == (*folded)->id) {
                    job->fold.failed = *folded;
                    return error_set(err, ERR_INVALID, "%s partitioned by it", what);
                }
    return OK;
}

/* Files keep their spec when they are rewritten. */
static enum status check_specs(struct job *job, struct error *err)
{
    struct specs specs;
    OWNED(arena_free) struct arena arena = {0};
    TRY(check_spec(job, job->before.spec, "the table is", err));
    TRY(specs_load(job->before.definition, &arena, &specs, err));
    vec_each(spec, &specs) {
        bool is_used = false;
        vec_each(input, &job->files.inputs)
            is_used |= input->file.spec_id == spec->id;
        if (is_used)
            TRY(check_spec(job, spec, "some of the table's files are still", err));
    }
    return OK;
}

static enum status plan(struct job *job, struct error *err)
{
    struct meta *meta = job->asked->options->meta;
    end_pass(job);
    TRY(table_read(meta, job->asked->table, &job->table, err));
    TRY(binding_load_inference(meta, &job->table, SIZE_MAX, &job->before, err));
    TRY(binding_load_inference(meta, &job->table, SIZE_MAX, &job->after, err));
    const struct field *primary = schema_field(&job->before.schema, job->asked->field_id);
    TRY(check_column(job, primary, err));
    plan_schemas(job, primary);
    return job->table.files <= FILES_MAX
               ? OK
               : error_set(err, ERR_TOO_LARGE,
                           "the table has more than %d files; run `table optimize` first",
                           FILES_MAX);
}

static enum status amend(void *fold, struct columns *columns, size_t rows, struct error *err)
{
    return fold_columns(fold, columns, rows, err);
}

static enum status rewrite_file(struct job *job, struct rewrite_input *input,
                                struct rewrite *rewrite, struct error *err)
{
    struct specs specs;
    OWNED(arena_free) struct arena arena = {0};
    *rewrite = (struct rewrite){job->asked->options, job->asked->options->stopping, &job->table,
                                .amend = amend, .amend_context = &job->fold};
    TRY(specs_load(job->before.definition, &arena, &specs, err));
    TRY(specs_find(&specs, input->file.spec_id, &rewrite->spec, err));
    TRY(schema_from_json(job->physical, &rewrite->schema, err));
    TRY(rewrite_check_input(rewrite, input, err));
    vec_push(&rewrite->inputs, input);
    TRY(rewrite_write(rewrite, err));
    rewrite->physical = rewrite->physical ? rewrite->physical : json_incref(job->physical);
    /* Thousands may wait for the commit. */
    parquet_writer_free(&rewrite->writer);
    columns_free(&rewrite->columns);
    schema_free(&rewrite->schema);
    return OK;
}

/* All that a file's rewrite depends on. Only one that was held is written so that it replays. */
static void put_key(const struct rewrite_input *input, struct buf *key)
{
    buf_put_u8(key, input->holder != NULL);
    buf_put_sized(key, input->file.path);
    vec_each(deletes, &input->deletes)
        buf_put_sized(key, (*deletes)->path);
}

/* Frees the results that this pass cannot use, before it writes more. */
static void drop_stale(struct job *job)
{
    struct map usable = {0};
    vec_each(input, &job->files.inputs) {
        OWNED(buf_free) struct buf key = {0};
        put_key(input, &key);
        struct rewritten *result = map_remove(&job->done, buf_view(&key));
        if (result != NULL)
            map_put(&usable, buf_view(&key), result);
    }
    map_free_with(&job->done, rewritten_free);
    job->done = usable;
}

static enum status find_or_rewrite(struct job *job, struct rewrite_input *input, struct error *err)
{
    OWNED(buf_free) struct buf key = {0};
    put_key(input, &key);
    struct rewritten *result = map_get(&job->done, buf_view(&key));
    if (result == NULL) {
        result = mem_zeroed(sizeof *result);
        enum status status = rewrite_file(job, input, &result->rewrite, err);
        result->rewrite.inputs.count = 0; /* they last only as long as the pass */
        if (status != OK) {
            rewritten_free(result);
            return status;
        }
        map_put(&job->done, buf_view(&key), result);
        job->fresh++;
    }
    vec_push(&job->results, result);
    return OK;
}

static bool note_file(void *files, const struct scan_task *task)
{
    candidates_add(files, task);
    return true;
}

static enum status pass(struct job *job, struct error *err)
{
    struct meta *meta = job->asked->options->meta;
    TRY(plan(job, err));
    TRY(table_scan_files(meta, &job->table, note_file, &job->files, err));
    TRY(candidates_find_holders(&job->files, meta, job->asked->options->streams, job->table.id,
                                err));
    TRY(check_specs(job, err));
    /* A topic cannot replay from a file without its deleted rows, so it keeps the old one. */
    vec_each(input, &job->files.inputs)
        input->holder = input->deletes.count > 0 ? NULL : input->holder;
    drop_stale(job);
    vec_each(input, &job->files.inputs)
        TRY(find_or_rewrite(job, input, err));
    return OK;
}

static enum status stage_files(struct job *job, struct table_edit *edit, struct map *moves,
                               struct error *err)
{
    OWNED(vec_free) struct data_files added = {0};
    OWNED(vec_free) struct data_files removed = {0};
    vec_each(input, &job->files.inputs) {
        struct rewritten *result = job->results.items[input - job->files.inputs.items];
        struct rewrite *rewrite = &result->rewrite;
        vec_push(&removed, input->file);
        if (rewrite->written.rows == 0)
            continue;
        vec_push(&rewrite->inputs, input);
        enum status status = rewrite_stage_file(rewrite, rewrite, edit->batch, &result->blob, err);
        rewrite->inputs.count = 0;
        TRY(status);
        vec_push(&added, rewrite->written);
        if (input->holder != NULL)
            map_put(moves, MAP_KEY(input->blob), &result->blob);
    }
    struct table_change change = {"replace", job->table.version,   added,
                                  removed,   !job->asked->by_user, .keeps_rows = true};
    return removed.count ? table_stage_change(edit->batch, &edit->table, &change, edit->now_ms, err)
                         : OK;
}

static enum status commit(struct job *job, struct error *err)
{
    const struct conversion_options *options = job->asked->options;
    OWNED(table_turn_end) struct table_turn *turn = table_turn_take(
        options->tables, job->asked->table, job->asked->by_user ? WRITER_USER : WRITER_BACKGROUND);
    TRY(pass(job, err));
    OWNED(batch_free) struct meta_batch batch = {.meta = options->meta};
    OWNED(edit_free) struct table_edit edit = {options->tables, &batch};
    OWNED(map_free) struct map moves = {0};
    TRY(edit_open(&edit, job->table.id, err));
    if (edit.table.revision != job->table.revision)
        return error_set(err, ERR_CONFLICT, "the table has changed meanwhile");
    TRY(binding_edit_schema(&edit, &job->after, err));
    TRY(edit_finish(&edit, err));
    TRY(stage_files(job, &edit, &moves, err));
    vec_each(topic, &job->files.topics)
        for (int32_t i = 0; moves.count > 0 && i < topic_partitions(*topic); i++)
            TRY(holds_swap(topic_stream(*topic, i), &batch, &moves, err));
    return batch_commit(&batch, err);
}

/* So that the columns which conversion adds meanwhile get other ids. */
static enum status reserve_ids(struct job *job, struct error *err)
{
    const struct conversion_options *options = job->asked->options;
    OWNED(table_turn_end) struct table_turn *turn =
        table_turn_take(options->tables, job->asked->table, WRITER_USER);
    OWNED(batch_free) struct meta_batch batch = {.meta = options->meta};
    struct table table;
    TRY(table_get(&batch, job->asked->table, &table, err));
    job->last_column_id = table.last_column_id;
    job->reserved = true;
    TRY(plan(job, err));
    table.last_column_id = job->after.schema.last_id;
    table_stage_revision(&batch, &table, clock_now_ms(options->clock));
    return batch_commit(&batch, err);
}

static enum status attempt(struct job *job, struct error *err)
{
    /* On a busy upsert table every file gets new deletes, and further passes gain nothing. */
    size_t before = SIZE_MAX;
    for (int left = PASSES_MAX; left > 0; left--) {
        TRY(pass(job, err));
        if (job->fresh <= FEW_FILES || job->fresh > before / 2)
            break;
        before = job->fresh;
    }
    enum status status = ERR_CONFLICT;
    for (int left = PASSES_MAX; left > 0 && status == ERR_CONFLICT; left--)
        status = commit(job, err);
    return status;
}

enum status retype_column(struct retyping *retyping, struct error *err)
{
    IO_CLASS(IO_CONVERSION);
    struct table table;
    TRY(table_read(retyping->options->meta, retyping->table, &table, err));
    /* Its commit would be refused, but only after every file had been rewritten. */
    OWNED(batch_free) struct meta_batch reading = {.meta = retyping->options->meta};
    TRY(table_require_unlocked(&reading, &table, clock_now_ms(retyping->options->clock),
                               "no column can be retyped", err));
    OWNED(job_free) struct job job = {retyping, table.last_column_id};
    if (retyping->by_user)
        TRY(reserve_ids(&job, err));
    enum status status;
    while ((status = attempt(&job, err)) == ERR_INVALID && job.fold.failed != NULL &&
           map_remove(&job.sources, MAP_KEY(job.fold.failed->id)) != NULL)
        map_free_with(&job.done, rewritten_free);
    TRY(status);
    retyping->files = (int64_t)job.results.count;
    for (size_t i = 1; retyping->folded != NULL && i < job.fold.sources.count; i++)
        json_array_append_new(
            retyping->folded,
            json_string(schema_field(&job.before.schema, job.fold.sources.items[i]->id)->name));
    return OK;
}
