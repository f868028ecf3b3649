#include "brain/layout_internal.h"
#include "brain/split.h"
#include "convert/compaction_turn.h"
#include "disk/scheduler.h"
#include "table/keys.h"

#define LEAF_MIN_BYTES ((int64_t)(4 * MIB))
/* Rewriting a byte takes about as long as this many queries that scan it. */
#define REWRITE_COST 30.0
/* Of what the workload reads from a window. Undoing a layout takes more, so that none flaps. */
#define FRESH_SAVING_MIN 0.10
#define REPEAT_SAVING_MIN 0.25

static void attempt_free(struct attempt *attempt)
{
    workload_free(&attempt->workload);
    demand_free(&attempt->demand);
    schema_free(&attempt->schema);
    batch_free(&attempt->tree_batch);
    json_decref(attempt->tree);
}

static double cost_of(const struct attempt *attempt, const struct window *window)
{
    return window->read_bytes + window->opens * file_cost_bytes(attempt->leaf_min_bytes);
}

/* Otherwise it notes why not. */
static bool pays(struct attempt *attempt, const struct window *window, double cost_after)
{
    double cost = cost_of(attempt, window);
    double saving = cost - cost_after;
    if (saving <= cost * (window->is_laid_out ? REPEAT_SAVING_MIN : FRESH_SAVING_MIN))
        attempt->reason = "no tree would let the queries skip much more than they do";
    else if (attempt->request->background && saving < REWRITE_COST * (double)window->bytes)
        attempt->reason = "what the queries would skip does not yet repay a rewrite";
    else
        return true;
    return false;
}

/* `taken` gets the files that can be read. */
static enum status take_inputs(struct attempt *attempt, const struct window *window,
                               struct split *split, struct window *taken, struct error *err)
{
    split->rewrite = compactor_rewrite(attempt->layouts->compactor, &attempt->table,
                                       attempt->request->background);
    split->rewrite.spec = window->spec;
    TRY(rewrite_begin(&split->rewrite, err));
    vec_each(input, &window->inputs) {
        enum status status = rewrite_check_input(&split->rewrite, *input, err);
        if (is_unreadable(status)) {
            attempt->report.skipped = *err;
            continue;
        }
        TRY(status);
        window_add(taken, *input, window->weights.items[input - window->inputs.items]);
        vec_push(&split->rewrite.inputs, *input);
    }
    split->rows = taken->rows;
    split->bytes = (double)taken->bytes;
    return OK;
}

static enum status build_tree(const struct attempt *attempt, struct split *split, size_t leaves_max,
                              struct query_tree *out, struct error *err)
{
    OWNED(sampler_free) struct sampler sampler = {0};
    OWNED(spn_free) struct spn *network = NULL;
    TRY(split_sample(split, &sampler, err));
    if (attempt->uses_network)
        network = spn_learn(&sampler.sample, attempt->demand.space.count, false);
    query_tree_build(&(struct tree_options){&attempt->demand, &sampler.sample, network,
                                            split->bytes, attempt->leaf_min_bytes,
                                            MIN(leaves_max, split_leaves_max(split))},
                     out);
    return OK;
}

static enum status carry_out(struct attempt *attempt, const struct window *window,
                             struct split *split, struct error *err)
{
    struct compaction_report *report = &attempt->report;
    int64_t added_bytes = window->bytes;
    if (!attempt->request->dry_run) {
        report->bytes_moved += 2 * window->bytes;
        TRY(split_write(split, err));
        TRY(rewrite_commit(&split->rewrite, err));
        added_bytes = 0;
        vec_each(part, &split->rewrite.parts)
            added_bytes += part->written.size_bytes;
    }
    report->files_removed += (int64_t)window->inputs.count;
    report->bytes_removed += window->bytes;
    report->files_added += (int64_t)split->files.count;
    report->bytes_added += added_bytes;
    vec_each(file, &split->files)
        report->rows += file->rows;
    return OK;
}

/* The window, as the workload would read it if it were files with these extents. */
static struct window weigh(const struct split *split, const struct split_files *files,
                           const struct window *window)
{
    struct window result = {.is_laid_out = window->is_laid_out, .bytes = window->bytes};
    vec_each(file, files) {
        double weight = demand_on_extents(split->demand, &file->extents);
        result.read_bytes += weight * split_file_bytes(split, file);
        result.opens += weight;
    }
    return result;
}

static enum status split_window(struct attempt *attempt, const struct window *window,
                                struct split *split, struct error *err)
{
    size_t leaves_max = SIZE_MAX;
    if (window->inputs.items[0]->holder != NULL)
        TRY(window_held_files_max(window, &leaves_max, err));
    if (leaves_max < 2) {
        attempt->reason = "replay already merges as many files as it should";
        return OK;
    }
    OWNED(query_tree_free) struct query_tree tree = {0};
    attempt->report.bytes_moved += window->bytes;
    TRY(build_tree(attempt, split, leaves_max, &tree, err));
    if (!pays(attempt, window, tree.cost))
        return OK;
    TRY(split_route(split, &tree, attempt->file_max_bytes, err));
    /* Extents can promise more than bounds keep, which must not look like a saving each time. */
    struct window before = weigh(split, &split->before, window);
    struct window after = weigh(split, &split->files, window);
    if (split->files.count == 0 || !pays(attempt, window, cost_of(attempt, &after)) ||
        !pays(attempt, &before, cost_of(attempt, &after)))
        return OK;
    TRY(carry_out(attempt, window, split, err));
    attempt->saved_bytes += window->read_bytes - after.read_bytes;
    if (window->bytes > attempt->tree_bytes) {
        json_decref(attempt->tree);
        attempt->tree = query_tree_draw(&tree, &attempt->demand.space, split->leaf_rows);
        attempt->tree_bytes = window->bytes;
    }
    return OK;
}

static enum status examine(struct attempt *attempt, const struct window *window, struct error *err)
{
    OWNED(split_free) struct split split = {.demand = &attempt->demand};
    OWNED(window_free) struct window readable = {.is_laid_out = window->is_laid_out};
    TRY(take_inputs(attempt, window, &split, &readable, err));
    if (readable.inputs.count == 0 || split.bytes < 2 * attempt->leaf_min_bytes)
        return OK;
    return split_window(attempt, &readable, &split, err);
}

static enum status visit_window(void *context, const struct window *window, struct error *err)
{
    struct attempt *attempt = context;
    if (!pays(attempt, window, 0) ||
        (attempt->request->background && !hints_window_is_due(attempt, window)))
        return OK;
    attempt->examined++;
    struct error failure;
    enum status status = examine(attempt, window, &failure);
    if (attempt->request->background)
        hints_note_window(attempt, window, status == ERR_CONFLICT);
    if (is_unreadable(status))
        attempt->report.skipped = failure;
    else
        error_keep_first(attempt->failure.code, status, &failure, &attempt->failure);
    return status == ERR_UNAVAILABLE ? error_keep_first(OK, status, &failure, err) : OK;
}

static enum status load_workload(struct attempt *attempt, struct error *err)
{
    const struct layout_request *request = attempt->request;
    struct query_log *log = attempt->layouts->options->tables->queries;
    struct uuid id = attempt->table.id;
    bool found;
    if (request->workload != NULL && !json_is_array(request->workload))
        return error_set(err, ERR_INVALID, "a workload is an array of filters");
    TRY(batch_find(&attempt->tree_batch, key_of_uuid(KEY_QUERY_TREE, id), NULL, &found, err));
    if (request->workload != NULL && !request->dry_run)
        TRY(query_log_declare(log, id, request->workload, err));
    TRY(query_log_save(log, id, &attempt->workload, err));
    if (request->workload != NULL && request->dry_run)
        workload_declare(&attempt->workload, request->workload);
    return OK;
}

static enum status load_settings(struct attempt *attempt, struct error *err)
{
    struct meta *meta = attempt->layouts->options->meta;
    json_auto_t *definition = NULL;
    json_auto_t *schema = NULL;
    TRY(table_get_definition(meta, &attempt->table, &definition, err));
    attempt->is_on_request = table_property_is(definition, "layout.enable", "false");
    attempt->uses_network = !table_property_is(definition, "layout.estimator", "sample");
    attempt->leaf_min_bytes =
        (double)MAX(table_property(definition, "layout.min-file-size-bytes", LEAF_MIN_BYTES), 1);
    attempt->file_max_bytes =
        MAX((double)compaction_target_bytes(definition), 2 * attempt->leaf_min_bytes);
    TRY(table_get_schema(meta, &attempt->table, attempt->table.schema_id, &schema, err));
    return schema_from_json(schema, &attempt->schema, err);
}

/* To a tenth of a percent. */
static json_t *skipping_text(double read_bytes, double all_bytes)
{
    return all_bytes > 0 ? json_sprintf("%.1f%%", 100 * MAX(1 - read_bytes / all_bytes, 0))
                         : json_null();
}

static json_t *describe(const struct attempt *attempt, const struct window_walk *walk)
{
    double all_bytes = walk->table_bytes * attempt->demand.weight;
    json_t *report =
        json_pack("{ss so so sI}", "action", attempt->tree ? "relayout" : "keep", "skipping_before",
                  skipping_text(walk->read_bytes, all_bytes), "predicted_skipping",
                  skipping_text(walk->read_bytes - attempt->saved_bytes, all_bytes), "bytes_moved",
                  (json_int_t)attempt->report.bytes_moved);
    compaction_report_put(&attempt->report, report);
    if (attempt->tree != NULL) {
        json_object_set(report, "tree", attempt->tree);
        json_object_set_new(report, "reason",
                            json_sprintf("the queries skip %s of the table, and with the tree %s",
                                         json_get_text(report, "skipping_before"),
                                         json_get_text(report, "predicted_skipping")));
    } else {
        const struct error *why =
            attempt->failure.code ? &attempt->failure : &attempt->report.skipped;
        json_set_text(report, "reason", why->code != OK ? why->message : attempt->reason);
    }
    if (attempt->report.skipped.code != OK)
        json_set_text(report, "warning", attempt->report.skipped.message);
    return report;
}

static enum status save_tree(struct attempt *attempt, json_t *report, struct error *err)
{
    OWNED(workload_free) struct workload now = {0};
    TRY(query_log_save(attempt->layouts->options->tables->queries, attempt->table.id, &now, err));
    json_auto_t *record = json_pack(
        "{sO sO sO ss sI sf sf}", "tree", attempt->tree, "skipping_before",
        json_object_get(report, "skipping_before"), "predicted_skipping",
        json_object_get(report, "predicted_skipping"), "estimator",
        attempt->uses_network ? "network" : "sample", "scans", (json_int_t)now.totals.scans,
        "table-bytes", now.totals.table_bytes, "read-bytes", now.totals.read_bytes);
    batch_put_json(&attempt->tree_batch, key_of_uuid(KEY_QUERY_TREE, attempt->table.id), record);
    enum status status = batch_commit(&attempt->tree_batch, err);
    return status == ERR_CONFLICT ? OK : status;
}

static enum status lay_out(struct attempt *attempt, json_t **report, struct error *err)
{
    struct layouts *layouts = attempt->layouts;
    struct window_walk walk = {
        layouts->compactor, layouts->options->meta,      layouts->streams, &attempt->table,
        &attempt->demand,   2 * attempt->leaf_min_bytes, visit_window,     attempt};
    enum status status = windows_walk(&walk, err);
    if (attempt->examined > 0 || !attempt->request->background)
        *report = describe(attempt, &walk);
    if (status == OK && attempt->tree != NULL && !attempt->request->dry_run)
        TRY(save_tree(attempt, *report, err));
    return error_keep_first(status, attempt->failure.code, &attempt->failure, err);
}

enum status layout_table(struct layouts *layouts, const struct table *table,
                         const struct layout_request *request, json_t **report, struct error *err)
{
    IO_CLASS(IO_CONVERSION);
    *report = NULL;
    int64_t began_ms = thread_cpu_ms();
    OWNED(attempt_free) struct attempt attempt = {
        layouts, request, *table, .tree_batch.meta = layouts->options->meta,
        .reason = "no partition has enough data for two files of layout.min-file-size-bytes"};
    TRY(load_workload(&attempt, err));
    if (table->format_version < 2 || table->dropped_ms != 0 ||
        (request->background &&
         (workload_weight(&attempt.workload) < REWRITE_COST || hints_table_rests(&attempt))))
        return OK;
    TRY(load_settings(&attempt, err));
    demand_init(&attempt.demand, &attempt.workload, &attempt.schema);
    if (attempt.demand.space.count == 0 && request->workload != NULL)
        *report = json_pack("{ss ss}", "action", "keep", "reason",
                            "the queries have no predicate that bounds can decide");
    if (attempt.demand.space.count == 0 || (request->background && attempt.is_on_request))
        return OK;
    TRY(lay_out(&attempt, report, err));
    if (request->background && attempt.examined == 0)
        hints_rest_table(&attempt, thread_cpu_ms() - began_ms);
    return OK;
}

enum status layout_explain(struct layouts *layouts, const struct table *table, json_t **out,
                           struct error *err)
{
    OWNED(workload_free) struct workload workload = {0};
    json_auto_t *record = NULL;
    TRY(query_log_save(layouts->options->tables->queries, table->id, &workload, err));
    enum status status =
        meta_get_json(layouts->options->meta, key_of_uuid(KEY_QUERY_TREE, table->id), &record, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    const struct scan_totals *totals = &workload.totals;
    *out = json_pack(
        "{sI sI sO* sO* sO* so sI sO*}", "recorded_filters", (json_int_t)workload.recorded.count,
        "declared_filters", (json_int_t)workload.declared.count, "estimator",
        json_object_get(record, "estimator"), "skipping_before",
        json_object_get(record, "skipping_before"), "predicted_skipping",
        json_object_get(record, "predicted_skipping"), "observed_skipping",
        skipping_text(totals->read_bytes - json_number_value(json_object_get(record, "read-bytes")),
                      totals->table_bytes -
                          json_number_value(json_object_get(record, "table-bytes"))),
        "observed_scans", (json_int_t)(totals->scans - json_get_integer(record, "scans")), "tree",
        json_object_get(record, "tree"));
    return OK;
}

struct layouts *layouts_new(const struct conversion_options *options, struct streams *streams,
                            struct compactor *compactor)
{
    struct layouts *layouts = mem_zeroed(sizeof *layouts);
    *layouts = (struct layouts){options, streams, compactor};
    pthread_mutex_init(&layouts->lock, NULL);
    return layouts;
}

void layouts_free(struct layouts *layouts)
{
    if (layouts == NULL)
        return;
    map_free_with(&layouts->hints, free);
    free(layouts);
}
