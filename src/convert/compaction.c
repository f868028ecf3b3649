/* Chooses what to rewrite. A pass scans the file index, stops at each partition that looks worth
 * it, and packs that partition's candidates, oldest first, into bins of the target size. */
#include "base/thread.h"
#include "convert/binding.h"
#include "convert/rewrite.h"
#include "disk/scheduler.h"
#include "object/names.h"
#include "stream/hold.h"

#define TARGET_BYTES ((int64_t)(512 * MIB))

enum {
    MIN_INPUT_FILES = 32,
    /* In the background a file is rewritten only into one this many times its size, so that each
     * byte is rewritten few times. */
    GROWTH_MIN = 4,
    BIN_FILES_MAX = 512,
    CANDIDATES_MAX = 16 * BIN_FILES_MAX,
    CONFLICTS_MAX = 8,
};

struct compactor {
    const struct conversion_options *options;
    struct streams *streams;
    _Atomic bool stopping;
    pthread_mutex_t lock; /* held while candidates are chosen and rewritten */
    struct map revisions; /* of each table when the chore last found nothing to do */
    struct engine_watch engines;
};

/* Files of one partition. */
struct candidates {
    VEC(struct rewrite_input) inputs;
    int64_t bytes;
    bool has_deletes;
    struct map deletes; /* their copies, by path */
    struct arena arena;
    struct topics topics;
};

struct pass {
    struct compactor *compactor;
    struct uuid id;
    bool background;
    int64_t newest_version; /* later files are left, but for those that we made */
    struct map made;        /* by path */
    struct compaction_report report;
    size_t conflicts;
    struct error failure; /* one bin's does not stop the others */

    struct table table;
    struct specs specs;
    int64_t target_bytes;
    int64_t min_files;
    struct candidates found;
    struct buf position; /* of the last candidate */
    bool paused;
};

struct bin {
    struct rewrite_input **items;
    size_t count;
    size_t capacity;
};

static void candidates_free(struct candidates *found)
{
    vec_each(input, &found->inputs)
        vec_free(&input->deletes);
    vec_free(&found->inputs);
    map_free(&found->deletes);
    arena_free(&found->arena);
    topics_release(&found->topics);
    *found = (struct candidates){0};
}

static void pass_free(struct pass *pass)
{
    candidates_free(&pass->found);
    map_free(&pass->made);
    buf_free(&pass->position);
}

static bool is_large(const struct pass *pass, int64_t bytes)
{
    return bytes >= pass->target_bytes - pass->target_bytes / 4;
}

static bool is_worth_it(const struct pass *pass, size_t files, int64_t bytes, bool has_deletes)
{
    if (!pass->background)
        return files >= 2 || has_deletes;
    return files >= 2 && ((int64_t)files >= pass->min_files || is_large(pass, bytes));
}

static struct data_file copy_without_stats(const struct data_file *file, struct arena *arena)
{
    struct data_file bare = *file;
    bare.stats = (struct column_stats_list){0};
    return data_file_copy(&bare, arena);
}

static void add_candidate(struct candidates *found, const struct scan_task *task)
{
    struct rewrite_input input = {copy_without_stats(task->file, &found->arena)};
    vec_each(deletes, &task->deletes) {
        struct data_file *copy = map_get(&found->deletes, (*deletes)->path);
        if (copy == NULL) {
            copy = arena_alloc(&found->arena, sizeof *copy);
            *copy = copy_without_stats(*deletes, &found->arena);
            map_put(&found->deletes, copy->path, copy);
        }
        vec_push(&input.deletes, copy);
    }
    vec_push(&found->inputs, input);
    found->bytes += MIN(input.file.size_bytes, INT64_MAX / CANDIDATES_MAX);
    found->has_deletes |= task->deletes.count > 0;
}

static bool candidates_are_worth_it(const struct pass *pass)
{
    const struct candidates *found = &pass->found;
    return is_worth_it(pass, found->inputs.count, found->bytes, found->has_deletes);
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
    if ((file->since_version > pass->newest_version && !map_get(&pass->made, file->path)) ||
        (is_large(pass, file->size_bytes) && (pass->background || task->deletes.count == 0)))
        return !pass->compactor->stopping;
    add_candidate(found, task);
    pass->position.size = 0;
    buf_put_view(&pass->position, task->position);
    return !pass->compactor->stopping;
}

struct holder_search {
    struct map inputs; /* by blob */
    struct topic *topic;
};

static bool note_hold(void *context, const struct hold *hold)
{
    struct holder_search *search = context;
    struct rewrite_input *input = map_get(&search->inputs, MAP_KEY(hold->blob));
    if (input != NULL) {
        input->holder = search->topic;
        input->holds++;
    }
    return true;
}

static enum status note_holds(struct pass *pass, struct holder_search *search, struct error *err)
{
    if (!binding_is(pass->compactor->options->meta, search->topic, pass->id))
        return OK;
    for (int32_t i = 0; i < topic_partitions(search->topic); i++)
        TRY(stream_scan_holds(topic_stream(search->topic, i), note_hold, search, err));
    return OK;
}

static enum status find_holders(struct pass *pass, struct error *err)
{
    struct holder_search search = {0};
    vec_each(input, &pass->found.inputs) {
        struct named_blob named;
        struct view name = location_object(input->file.path);
        /* A file that cannot be found is reported when its bin is checked. */
        if (name.data != NULL &&
            name_get(pass->compactor->options->meta, name, &named, err) == OK) {
            input->blob = named.blob;
            map_put(&search.inputs, MAP_KEY(input->blob), input);
        }
    }
    topics_list(pass->compactor->streams, &pass->found.topics);
    enum status status = OK;
    for (size_t i = 0; i < pass->found.topics.count && status == OK; i++) {
        search.topic = pass->found.topics.items[i];
        status = note_holds(pass, &search, err);
    }
    map_free(&search.inputs);
    return status;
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

static void leave_outsized(struct bin *bin)
{
    while (bin->count > 0) {
        size_t largest = 0;
        for (size_t i = 1; i < bin->count; i++)
            largest =
                bin->items[i]->file.size_bytes > bin->items[largest]->file.size_bytes ? i : largest;
        if (bin->items[largest]->file.size_bytes <= bytes_of(bin->items, bin->count) / GROWTH_MIN)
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
        if (status != ERR_UNSUPPORTED && status != ERR_NOT_FOUND && status != ERR_CORRUPT)
            return status;
        pass->report.skipped = *err;
        vec_remove(bin, i, 1);
    }
    return OK;
}

static enum status begin(struct pass *pass, const struct bin *bin, struct rewrite *out,
                         struct error *err)
{
    *out = (struct rewrite){pass->compactor->options, &pass->compactor->stopping, &pass->table,
                            pass->background ? &pass->compactor->engines : NULL};
    TRY(specs_find(&pass->specs, bin->items[0]->file.spec_id, &out->spec, err));
    return rewrite_begin(out, err);
}

/* Takes what it rewrote off the bin. */
static enum status rewrite_front(struct pass *pass, struct bin *bin, struct error *err)
{
    OWNED(rewrite_free) struct rewrite rewrite = {0};
    TRY(begin(pass, bin, &rewrite, err));
    vec_each(input, bin)
        vec_push(&rewrite.inputs, *input);
    TRY((bin->items[0]->holder ? rewrite_merge_held : rewrite_concatenate)(&rewrite, err));
    TRY(rewrite_commit(&rewrite, err));
    struct compaction_report *report = &pass->report;
    report->files_removed += (int64_t)rewrite.inputs.count;
    report->bytes_removed += bytes_of(bin->items, rewrite.inputs.count);
    report->files_added += rewrite.written.rows > 0;
    report->bytes_added += rewrite.written.size_bytes;
    report->rows += rewrite.written.rows;
    if (rewrite.written.rows > 0)
        map_put(&pass->made, rewrite.written.path, pass);
    vec_remove(bin, 0, rewrite.inputs.count);
    return OK;
}

static enum status rewrite_bin(struct pass *pass, struct bin *bin, struct error *err)
{
    if (pass->background)
        leave_outsized(bin);
    if (!bin_is_worth_it(pass, bin))
        return OK;
    OWNED(rewrite_free) struct rewrite trial = {0};
    TRY(begin(pass, bin, &trial, err));
    TRY(leave_unreadable(pass, &trial, bin, err));
    for (bool more = bin_is_worth_it(pass, bin); more; more = bin->count >= 2)
        TRY(rewrite_front(pass, bin, err));
    return OK;
}

static void close_bin(struct pass *pass, struct bin *bin)
{
    struct error err;
    enum status status = pass->compactor->stopping ? OK : rewrite_bin(pass, bin, &err);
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
        if (bin.count == BIN_FILES_MAX ||
            input->file.size_bytes > pass->target_bytes - bytes_of(bin.items, bin.count))
            close_bin(pass, &bin);
        vec_push(&bin, input);
    }
    close_bin(pass, &bin);
}

static enum status pack_candidates(struct pass *pass, struct error *err)
{
    TRY(find_holders(pass, err));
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
    pass->target_bytes =
        MAX(table_property(definition, "write.target-file-size-bytes", TARGET_BYTES), 1);
    pass->min_files = MIN(table_property(definition, "compaction.min-input-files", MIN_INPUT_FILES),
                          BIN_FILES_MAX / 2);
    pass->paused = false;
    if (pass->table.dropped_ms != 0 || (pass->background && pass->min_files <= 0))
        return OK;
    candidates_free(&pass->found);
    struct scan scan = {&pass->table, &pass->specs, pass->table.version, .visit = consider_file,
                        .context = pass};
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
    } while (pass->paused);
    return error_keep_first(OK, pass->failure.code, &pass->failure, err);
}

enum status compact_table(struct compactor *compactor, struct uuid id,
                          struct compaction_report *out, struct error *err)
{
    struct table table;
    TRY(table_read(compactor->options->meta, id, &table, err));
    if (table.format_version < 2)
        return error_set(err, ERR_UNSUPPORTED, "upgrade the table to format version 2 first");
    OWNED(pass_free) struct pass pass = {compactor, id, .newest_version = table.version};
    /* It ends, as each pass that does something leaves fewer files or fewer with deletes. */
    for (int rounds_lost = 0; rounds_lost < CONFLICTS_MAX; rounds_lost += pass.conflicts > 0) {
        int64_t before = pass.report.files_removed;
        pass.conflicts = 0;
        TRY(run_pass(&pass, err));
        *out = pass.report;
        if (pass.report.files_removed == before && pass.conflicts == 0)
            return OK;
    }
    return error_set(err, ERR_CONFLICT, "other writers keep changing the same files; try again");
}

static enum status run_on_table(struct compactor *compactor, const struct table *table,
                                struct error *err)
{
    const struct clock *clock = compactor->options->clock;
    if (engine_watch_holds_back(&compactor->engines, table->id, clock_now_ms(clock)))
        return error_set(err, ERR_CONFLICT, "an engine goes first");
    OWNED(pass_free) struct pass pass = {compactor, table->id, true, table->version};
    enum status status = run_pass(&pass, err);
    if (pass.report.files_removed > 0)
        engine_watch_renew(&compactor->engines, table->id, clock_now_ms(clock));
    if (status != OK && status != ERR_NOT_FOUND)
        return error_prefix(err, "%s", name_dotted(&table->name).text);
    return pass.conflicts > 0 ? error_set(err, ERR_CONFLICT, "another writer came first") : OK;
}

enum status compactor_run(struct compactor *compactor, struct error *err)
{
    OWNED(vec_free) struct table_list tables = {0};
    TRY(catalog_all_tables(compactor->options->meta, &tables, err));
    engine_watch_trim(&compactor->engines, clock_now_ms(compactor->options->clock));
    struct map revisions = {0};
    enum status status = OK;
    vec_each(table, &tables) {
        int64_t *seen = map_remove(&compactor->revisions, MAP_KEY(table->id));
        bool due = table->files >= GROWTH_MIN && table->format_version >= 2 &&
                   (seen == NULL || *seen != table->revision) && !compactor->stopping;
        free(seen);
        struct error failure;
        enum status outcome = due ? run_on_table(compactor, table, &failure) : OK;
        if (outcome == OK)
            map_put(&revisions, MAP_KEY(table->id),
                    memcpy(mem_zeroed(sizeof *seen), &table->revision, sizeof *seen));
        else if (outcome != ERR_CONFLICT && !compactor->stopping)
            status = error_keep_first(status, outcome, &failure, err);
    }
    map_free_with(&compactor->revisions, free);
    compactor->revisions = revisions;
    return status;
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
    map_free_with(&compactor->revisions, free);
    engine_watch_free(&compactor->engines);
    free(compactor);
}
