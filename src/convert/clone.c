#include "convert/clone.h"

#include "convert/position_deletes.h"
#include "convert/rewrite.h"
#include "table/cloning.h"
#include "table/file_index.h"

enum {
    PAGE_FILES = 2048,
    PAGE_DELETED_ROWS = 16 << 20, /* which keeps a page short */
    ATTEMPTS = 8,                 /* streams and reclaim also change the blobs' keys */
};

struct job {
    struct cloning cloning;
    size_t page_files;
    struct map seen_deletes; /* by key in the index */

    /* Of the source's page in hand. */
    struct data_files files;
    int64_t deleted_rows;
    struct buf position; /* empty after the last */
    struct arena arena;
};

static void job_free(struct job *job)
{
    cloning_free(&job->cloning);
    map_free(&job->seen_deletes);
    vec_free(&job->files);
    buf_free(&job->position);
    arena_free(&job->arena);
}

static void take_deletes(struct job *job, const struct data_file *deletes)
{
    const struct plan *plan = &job->cloning.plan;
    const struct partition_spec *spec;
    enum status status = specs_find(&plan->specs, deletes->spec_id, &spec, &(struct error){0});
    ASSERT(status == OK); /* the plan found it by its spec */
    struct key key = index_key(&plan->table, spec, deletes);
    if (map_put(&job->seen_deletes, key_view(&key), job) != NULL)
        return;
    vec_push(&job->files, data_file_copy(deletes, &job->arena));
    job->deleted_rows += MIN(deletes->rows, PAGE_DELETED_ROWS);
}

static bool take_task(void *context, const struct scan_task *task)
{
    struct job *job = context;
    vec_push(&job->files, data_file_copy(task->file, &job->arena));
    vec_each(deletes, &task->deletes)
        take_deletes(job, *deletes);
    if (job->files.count < job->page_files && job->deleted_rows < PAGE_DELETED_ROWS)
        return true;
    buf_put_view(&job->position, task->position);
    return false;
}

static enum status read_page(struct job *job, struct error *err)
{
    struct plan *plan = &job->cloning.plan;
    arena_free(&job->arena);
    plan->position = arena_copy(&job->arena, view_of(job->position.data, job->position.size));
    job->files.count = job->position.size = 0;
    job->deleted_rows = 0;
    return plan_run(plan, NULL, false, take_task, job, err);
}

/* One position delete file on its way to the clone's paths. */
struct renaming {
    struct clone_page *page;
    const struct data_file *deletes;
    struct map targets; /* by the source's path */
    struct deleted_rows rows;
};

static void renaming_free(struct renaming *renaming)
{
    map_free(&renaming->targets);
    vec_free(&renaming->rows);
}

static void rename_row(void *context, struct view path, uint64_t row)
{
    struct renaming *renaming = context;
    struct data_file *target = map_get(&renaming->targets, path);
    if (target == NULL) {
        target = arena_alloc(&renaming->page->arena, sizeof *target);
        *target = (struct data_file){clone_page_path(renaming->page, path),
                                     .spec_id = renaming->deletes->spec_id,
                                     .partition = renaming->deletes->partition};
        map_put(&renaming->targets, path, target);
    }
    vec_push(&renaming->rows, (struct deleted_row){target, (int64_t)row});
}

static enum status rewrite_deletes(struct clone_page *page, const struct data_file *deletes,
                                   struct error *err)
{
    struct object_batch *objects = &page->objects;
    struct tables *tables = objects->tables;
    struct conversion_options options = {tables->meta, tables->blobs, tables->clock};
    struct rewrite reading = {&options, NULL, &page->cloning->plan.table};
    OWNED(renaming_free) struct renaming renaming = {page, deletes};
    TRY(position_deletes_read(&reading, deletes, rename_row, &renaming, err));
    if (renaming.rows.count == 0)
        return OK;
    struct data_file file;
    vec_push(&objects->writers, blob_writer_new(tables->blobs));
    TRY(position_deletes_stage(&objects->batch, &page->table, *vec_last(&objects->writers),
                               clock_now_ms(tables->clock), &renaming.rows, &page->arena, &file,
                               err));
    file.sequence = deletes->sequence;
    vec_push(&page->files, file);
    return OK;
}

static enum status write_page(struct job *job, struct error *err)
{
    OWNED(clone_page_free) struct clone_page page = {&job->cloning};
    TRY(clone_page_open(&page, err));
    vec_each(file, &job->files)
        TRY(file->content == CONTENT_POSITION_DELETES ? rewrite_deletes(&page, file, err)
                                                      : clone_page_share(&page, file, err));
    return clone_page_commit(&page, err);
}

enum status clone_table(struct tables *tables, const struct clone_request *request,
                        struct table *out, struct error *err)
{
    OWNED(job_free) struct job job = {.page_files = request->page_files ? request->page_files : PAGE_FILES};
    TRY(plan_open(&job.cloning.plan, tables, request->source, request->choice, err));
    TRY(cloning_begin(&job.cloning, &request->name, err));
    do {
        TRY(read_page(&job, err));
        enum status status = job.files.count > 0 ? ERR_CONFLICT : OK;
        for (int i = 0; i < ATTEMPTS && status == ERR_CONFLICT; i++)
            status = write_page(&job, err);
        TRY(status);
    } while (job.position.size > 0);
    TRY(cloning_finish(&job.cloning, err));
    *out = job.cloning.table;
    return OK;
}
