/* A pass scans the file index, stops at each partition that looks worth it, and packs that
 * partition's candidates, oldest first, into bins of the target size. */
#include "convert/candidates.h"
#include "convert/compaction_turn.h"
#include "disk/scheduler.h"

#define TARGET_BYTES ((int64_t)(512 * MIB))

enum {
    CONFLICTS_MAX = 8,
};

struct compactor {
    const struct conversion_options *options;
    struct streams *streams;
    _Atomic bool stopping;
    pthread_mutex_t lock; /* held while candidates are chosen and rewritten */
    struct engine_watch engines;
};

struct pass {
    struct compactor *compactor;
    struct uuid id;
    const struct packing *background; /* NULL if a user has asked */
    int64_t newest_version;           /* later files are left, but for those that we made */
    bool dry_run;
    struct map made; /* by path */
    struct compaction_report report;
    size_t conflicts;
    struct error failure; /* one bin's does not stop the others */

    struct table table;
    struct specs specs;
    int64_t target_bytes;
    struct candidates found;
    struct buf position; /* of the last candidate */
    bool paused;
};

struct bin {
    struct rewrite_input **items;
    size_t count;
    size_t capacity;
};

static void pass_free(struct pass *pass)
{
    candidates_free(&pass->found);
    map_free(&pass->made);
    buf_free(&pass->position);
}

int64_t compaction_target_bytes(const json_t *definition)
{
    return MAX(table_property(definition, "write.target-file-size-bytes", TARGET_BYTES), 1);
}

bool file_is_rewritten(const struct data_file *file)
{
    struct view mark = view_text("/compacted-");
    return memmem(file->path.data, file->path.size, mark.data, mark.size) != NULL ||
           data_file_is_laid_out(file);
}

static bool is_worth_it(const struct pass *pass, size_t files, int64_t bytes, bool has_deletes)
{
    if (!pass->background)
        return files >= 2 || has_deletes;
    return files >= 2 &&
           ((int64_t)files >= pass->background->min_files || is_large(bytes, pass->target_bytes));
}

static bool candidates_are_worth_it(const struct pass *pass)
{
    const struct candidates *found = &pass->found;
    return is_worth_it(pass, found->inputs.count, found->bytes, found->has_deletes);
}

static bool is_candidate(const struct pass *pass, const struct scan_task *task)
{
    const struct data_file *file = task->file;
    if (file->since_version > pass->newest_version && !map_get(&pass->made, file->path))
        return false;
    if (pass->background)
        return file_is_small(file, pass->target_bytes) &&
               file->size_bytes <= pass->background->largest_bytes;
    return file_is_small(file, pass->target_bytes) || task->deletes.count > 0;
}

static bool consider_file(void *context, const struct scan_task *task)
{
    struct pass *pass = context;
    struct candidates *found = &pass->found;
    const struct data_file *file = task->file;
    const struct data_file *first = found->inputs.count ? &found->inputs.items[0].file : file;
    if (first->spec_id != file->spec_id || !view_equal(first->partition, file->partition) ||
        found->inputs.count == CANDIDATES_MAX) {
        pass->paused = candidates_are_worth_it(pass);
        if (pass->paused)
            return false;
        candidates_free(found);
    }
    if (!is_candidate(pass, task))
        return !pass->compactor->stopping;
    candidates_add(found, task);
    pass->position.size = 0;
    buf_put_view(&pass->position, task->position);
    return !pass->compactor->stopping;
}

static int64_t bytes_of(struct rewrite_input *const *inputs, size_t count)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += inputs[i]->file.size_bytes;
    return bytes;
}

static bool bin_is_worth_it(const struct pass *pass, const struct bin *bin)
{
    return is_worth_it(pass, bin->count, bytes_of(bin->items, bin->count),
                       bin->count > 0 && bin->items[0]->deletes.count > 0);
}

static void leave_outsized(struct bin *bin, int64_t growth)
{
    while (bin->count > 0) {
        size_t largest = 0;
        for (size_t i = 1; i < bin->count; i++)
            largest =
                bin->items[i]->file.size_bytes > bin->items[largest]->file.size_bytes ? i : largest;
        if (bin->items[largest]->file.size_bytes <= bytes_of(bin->items, bin->count) / growth)
            return;
        vec_remove(bin, largest, 1);
    }
}

static enum status leave_unreadable(struct pass *pass, const struct rewrite *rewrite,
                                    struct bin *bin, struct error *err)
{
    for (size_t i = bin->count; i-- > 0;) {
        enum status status = rewrite_check_input(rewrite, bin->items[i], err);
        if (status == OK)
            continue;
        if (!is_unreadable(status))
            return status;
        pass->report.skipped = *err;
        vec_remove(bin, i, 1);
    }
    return OK;
}

static enum status begin(struct pass *pass, const struct bin *bin, struct rewrite *out,
                         struct error *err)
{
    *out = compactor_rewrite(pass->compactor, &pass->table, pass->background != NULL);
    TRY(specs_find(&pass->specs, bin->items[0]->file.spec_id, &out->spec, err));
    return rewrite_begin(out, err);
}

static void count_rewrite(struct compaction_report *report, const struct bin *bin, size_t inputs,
                          const struct data_file *written)
{
    report->files_removed += (int64_t)inputs;
    report->bytes_removed += bytes_of(bin->items, inputs);
    report->files_added += written->rows > 0;
    report->bytes_added += written->size_bytes;
    report->rows += written->rows;
}

/* Takes the new file to be as large as the old ones together. */
static void count_dry_run(struct compaction_report *report, const struct bin *bin)
{
    struct data_file written = {.size_bytes = bytes_of(bin->items, bin->count)};
    vec_each(input, bin)
        written.rows += (*input)->file.rows;
    count_rewrite(report, bin, bin->count, &written);
}

/* Takes what it rewrote off the bin. */
static enum status rewrite_front(struct pass *pass, struct bin *bin, struct error *err)
{
    OWNED(rewrite_free) struct rewrite rewrite = {0};
    TRY(begin(pass, bin, &rewrite, err));
    vec_each(input, bin)
        vec_push(&rewrite.inputs, *input);
    TRY(rewrite_write(&rewrite, err));
    pass->report.bytes_moved +=
        bytes_of(bin->items, rewrite.inputs.count) + rewrite.written.size_bytes;
    TRY(rewrite_commit(&rewrite, err));
    count_rewrite(&pass->report, bin, rewrite.inputs.count, &rewrite.written);
    if (rewrite.written.rows > 0)
        map_put(&pass->made, rewrite.written.path, pass);
    vec_remove(bin, 0, rewrite.inputs.count);
    return OK;
}

static enum status rewrite_bin(struct pass *pass, struct bin *bin, struct error *err)
{
    if (pass->background)
        leave_outsized(bin, pass->background->growth);
    if (!bin_is_worth_it(pass, bin))
        return OK;
    OWNED(rewrite_free) struct rewrite trial = {0};
    TRY(begin(pass, bin, &trial, err));
    TRY(leave_unreadable(pass, &trial, bin, err));
    if (pass->dry_run && bin_is_worth_it(pass, bin))
        count_dry_run(&pass->report, bin);
    for (bool more = !pass->dry_run && bin_is_worth_it(pass, bin); more; more = bin->count >= 2)
        TRY(rewrite_front(pass, bin, err));
    return OK;
}

static bool must_end(const struct pass *pass)
{
    return pass->compactor->stopping ||
           (pass->background && pass->report.bytes_moved >= pass->background->allowance_bytes);
}

static void close_bin(struct pass *pass, struct bin *bin)
{
    struct error err;
    enum status status = must_end(pass) ? OK : rewrite_bin(pass, bin, &err);
    pass->conflicts += status == ERR_CONFLICT;
    if (status != ERR_CONFLICT)
        error_keep_first(pass->failure.code, status, &err, &pass->failure);
    bin->count = 0;
}

/* Held files go only with those of the same topic. */
static void pack(struct pass *pass, const struct topic *holder)
{
    OWNED(vec_free) struct bin bin = {0};
    vec_each(input, &pass->found.inputs) {
        if (input->holder != holder || (holder != NULL && input->deletes.count > 0))
            continue;
        bool alone = data_file_is_laid_out(&input->file);
        if (alone || bin.count == BIN_FILES_MAX ||
            input->file.size_bytes > pass->target_bytes - bytes_of(bin.items, bin.count))
            close_bin(pass, &bin);
        vec_push(&bin, input);
        if (alone)
            close_bin(pass, &bin);
    }
    close_bin(pass, &bin);
}

static enum status pack_candidates(struct pass *pass, struct error *err)
{
    TRY(candidates_find_holders(&pass->found, pass->compactor->options->meta,
                                pass->compactor->streams, pass->id, err));
    /* Without its deleted rows, a held file is a second copy. Only a user may ask for that. */
    vec_each(input, &pass->found.inputs)
        if (input->deletes.count > 0 && !pass->background)
            input->holder = NULL;
    pack(pass, NULL);
    vec_each(topic, &pass->found.topics)
        pack(pass, *topic);
    return OK;
}

/* Scans from the last position to the next partition that is worth it, and packs that. */
static enum status step(struct pass *pass, struct error *err)
{
    struct meta *meta = pass->compactor->options->meta;
    IO_CLASS(IO_CONVERSION);
    LOCKED(&pass->compactor->lock);
    json_auto_t *definition = NULL;
    OWNED(arena_free) struct arena arena = {0};
    TRY(table_read(meta, pass->id, &pass->table, err));
    TRY(table_get_definition(meta, &pass->table, &definition, err));
    TRY(specs_load(definition, &arena, &pass->specs, err));
    pass->target_bytes = compaction_target_bytes(definition);
    pass->paused = false;
    if (pass->table.dropped_ms != 0)
        return OK;
    candidates_free(&pass->found);
    struct scan scan = {&pass->table, &pass->specs, pass->table.version, .visit = consider_file,
                        .context = pass};
    if (pass->background)
        scan.within = pass->background->partition;
    if (pass->position.size > 0)
        scan.after = arena_copy(&arena, buf_view(&pass->position));
    TRY(index_scan(meta, &scan, err));
    return candidates_are_worth_it(pass) ? pack_candidates(pass, err) : OK;
}

static enum status run_pass(struct pass *pass, struct error *err)
{
    pass->position.size = 0;
    do {
        TRY(step(pass, err));
        if (pass->compactor->stopping)
            return error_set(err, ERR_UNAVAILABLE, "the server is stopping");
    } while (pass->paused && !must_end(pass));
    return error_keep_first(OK, pass->failure.code, &pass->failure, err);
}

enum status compact_table(struct compactor *compactor, struct uuid id, bool dry_run,
                          struct compaction_report *out, struct error *err)
{
    struct table table;
    TRY(table_read(compactor->options->meta, id, &table, err));
    if (table.format_version < 2)
        return error_set(err, ERR_UNSUPPORTED, "upgrade the table to format version 2 first");
    OWNED(pass_free) struct pass pass = {compactor, id, .newest_version = table.version, dry_run};
    /* It ends, as each pass that does something leaves fewer files or fewer with deletes. */
    for (int rounds_lost = 0; rounds_lost < CONFLICTS_MAX; rounds_lost += pass.conflicts > 0) {
        int64_t before = pass.report.files_removed;
        pass.conflicts = 0;
        TRY(run_pass(&pass, err));
        *out = pass.report;
        if (dry_run || (pass.report.files_removed == before && pass.conflicts == 0))
            return OK;
    }
    return error_set(err, ERR_CONFLICT, "other writers keep changing the same files; try again");
}

enum status compact_partition(struct compactor *compactor, const struct table *table,
                              const struct packing *packing, struct compaction_report *out,
                              struct error *err)
{
    OWNED(pass_free) struct pass pass = {compactor, table->id, packing, table->version};
    enum status status = run_pass(&pass, err);
    *out = pass.report;
    if (status == OK && pass.conflicts > 0)
        return error_set(err, ERR_CONFLICT, "another writer came first");
    return status;
}

void compaction_report_put(const struct compaction_report *report, json_t *out)
{
    json_set_integer(out, "files_removed", report->files_removed);
    json_set_integer(out, "files_added", report->files_added);
    json_set_integer(out, "bytes_removed", report->bytes_removed);
    json_set_integer(out, "bytes_added", report->bytes_added);
}

struct engine_watch *compactor_engines(struct compactor *compactor)
{
    return &compactor->engines;
}

pthread_mutex_t *compactor_lock(struct compactor *compactor)
{
    return &compactor->lock;
}

struct rewrite compactor_rewrite(struct compactor *compactor, const struct table *table,
                                 bool background)
{
    return (struct rewrite){compactor->options, &compactor->stopping, table,
                            background ? &compactor->engines : NULL};
}

bool compactor_is_stopping(const struct compactor *compactor)
{
    return compactor->stopping;
}

struct compactor *compactor_new(const struct conversion_options *options, struct streams *streams)
{
    struct compactor *compactor = mem_zeroed(sizeof *compactor);
    compactor->options = options;
    compactor->streams = streams;
    pthread_mutex_init(&compactor->lock, NULL);
    pthread_mutex_init(&compactor->engines.lock, NULL);
    return compactor;
}

void compactor_note_engine(struct compactor *compactor, struct uuid table)
{
    engine_watch_note(&compactor->engines, table, clock_now_ms(compactor->options->clock));
}

void compactor_stop(struct compactor *compactor)
{
    if (compactor != NULL)
        compactor->stopping = true;
}

void compactor_free(struct compactor *compactor)
{
    if (compactor == NULL)
        return;
    engine_watch_free(&compactor->engines);
    free(compactor);
}
