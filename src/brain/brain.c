#include "brain/brain.h"

#include "brain/budget.h"
#include "brain/decisions.h"
#include "brain/layout.h"
#include "brain/orders.h"
#include "cluster/cluster.h"
#include "convert/compaction_turn.h"
#include "table/query_log.h"

#define SAVE_QUERIES_MS MINUTE_MS

enum {
    LAYOUT_EVERY_ROUNDS = 12,
    LAYOUT_WAIT_ROUNDS = 60, /* for the budget, while engines' loads are not heeded */
};

struct tended {
    struct survey survey;
    int64_t layout_round;  /* the last in which layout had its turn */
    int64_t rewrite_round; /* the first with a rewrite since engines were last given way to, or 0 */
};

struct brain {
    struct brain_options options;
    const struct conversion_options *conversion;
    struct compactor *compactor;
    struct layouts *layouts;

    pthread_mutex_t turn; /* held for a table's round; whoever has it may read all that follows */
    size_t next_table;    /* where the budget last ran out; for the chore alone */
    int64_t saved_ms;     /* of the tables' queries; likewise */
    pthread_mutex_t lock; /* held to change what follows, but never during a rewrite */
    struct budget budget;
    struct map tables; /* of struct tended, by id */
};

struct round {
    struct brain *brain;
    json_t *decisions;
    int64_t *charged_cpu_ms; /* the thread's processor time, as far as the budget has paid for it */
    bool was_asked_for;

    struct table table;
    struct tended *tended;
    bool has_rewritten;
    bool is_cut_short;
};

static int64_t now_ms(const struct brain *brain)
{
    return clock_now_ms(brain->conversion->clock);
}

/* Charges the thread's processor time since `*since_ms` too, and moves that on. */
static struct budget spend_on(struct brain *brain, bool can_wait, int64_t *since_ms, int64_t bytes)
{
    int64_t cpu_ms = thread_cpu_ms();
    LOCKED(&brain->lock);
    budget_accrue(&brain->budget, now_ms(brain));
    (can_wait ? budget_spend_spare : budget_spend)(&brain->budget, cpu_ms - *since_ms, bytes);
    *since_ms = cpu_ms;
    return brain->budget;
}

static struct budget spend(struct brain *brain, int64_t *since_ms)
{
    return spend_on(brain, false, since_ms, 0);
}

static json_t *add_decision(const struct brain *brain, json_t *decisions, const char *action,
                            const struct compaction_report *report)
{
    json_t *decision = json_pack("{sI ss}", "time_ms", (json_int_t)now_ms(brain), "action", action);
    compaction_report_put(report, decision);
    json_set_integer(decision, "bytes_moved", report->bytes_moved);
    json_array_append_new(decisions, decision);
    return decision;
}

/* Its tree and its other reasons can quote values, and are left out. */
static void add_layout_decision(const struct brain *brain, json_t *decisions, const char *by,
                                const json_t *report)
{
    if (!json_text_is(report, "action", "relayout"))
        return;
    json_t *decision = add_decision(brain, decisions, "relayout", &(struct compaction_report){0});
    json_object_update_existing(decision, (json_t *)report);
    json_set_text(decision, "by", by);
    json_object_set(decision, "reason", json_object_get(report, "reason"));
}

static enum status carry_out(struct round *round, struct order *order, int64_t *bytes,
                             struct error *err)
{
    struct brain *brain = round->brain;
    struct compaction_report report;
    enum status status =
        compact_partition(brain->compactor, &round->table, &order->packing, &report, err);
    *bytes = report.bytes_moved;
    round->has_rewritten |= report.files_removed > 0;
    if (report.files_removed > 0 || status == ERR_CONFLICT)
        order_describe(order,
                       add_decision(brain, round->decisions,
                                    status == ERR_CONFLICT ? "conflict" : "compact", &report));
    LOCKED(&brain->lock);
    order->partition->files_expected += report.files_added - report.files_removed;
    order->partition->is_settled[order->by] = status == OK && report.files_removed == 0;
    partition_note_outcome(order->partition, status == ERR_CONFLICT);
    return status == ERR_CONFLICT ? OK : status;
}

/* One partition's failure does not stop the others. */
static enum status compact(struct round *round, struct error *err)
{
    OWNED(orders_free) struct orders orders = {0};
    orders_make(&round->tended->survey, &orders);
    struct budget budget = spend(round->brain, round->charged_cpu_ms);
    enum status status = OK;
    vec_each(order, &orders.list) {
        round->is_cut_short = order->by != BY_AGENT && budget_is_spent(&budget);
        if (round->is_cut_short || (order->by == BY_AGENT && !budget_is_ample(&budget)))
            break;
        order->packing.allowance_bytes = budget_bytes_left(&budget);
        struct error failure;
        int64_t bytes;
        status = error_keep_first(status, carry_out(round, order, &bytes, &failure), &failure, err);
        budget = spend_on(round->brain, order->by == BY_AGENT, round->charged_cpu_ms, bytes);
    }
    return status;
}

static bool is_layout_due(const struct tended *tended)
{
    return tended->survey.activity.rounds - tended->layout_round >= LAYOUT_EVERY_ROUNDS;
}

static enum status lay_out(struct round *round, struct error *err)
{
    struct brain *brain = round->brain;
    struct tended *tended = round->tended;
    if (!round->was_asked_for && !is_layout_due(tended))
        return OK;
    tended->layout_round = tended->survey.activity.rounds;
    json_auto_t *report = NULL;
    TRY(table_read(brain->conversion->meta, round->table.id, &round->table, err));
    enum status status = layout_table(brain->layouts, &round->table,
                                      &(struct layout_request){.background = true}, &report, err);
    spend_on(brain, true, round->charged_cpu_ms, json_get_integer(report, "bytes_moved"));
    add_layout_decision(brain, round->decisions, "layout", report);
    round->has_rewritten |= json_get_integer(report, "files_removed") > 0;
    return status == ERR_CONFLICT ? OK : status;
}

static enum status look(struct round *round, struct error *err)
{
    struct brain *brain = round->brain;
    LOCKED(&brain->lock);
    round->tended = map_get(&brain->tables, MAP_KEY(round->table.id));
    if (round->tended == NULL)
        map_put(&brain->tables, MAP_KEY(round->table.id),
                round->tended = mem_zeroed(sizeof *round->tended));
    return survey_round(&round->tended->survey, brain->conversion->tables, &round->table, err);
}

/* A table that engines keep loading is released once an hour. Both halves get their turn then. */
static bool has_had_its_turn(const struct round *round)
{
    struct tended *tended = round->tended;
    int64_t now = tended->survey.activity.rounds;
    if (round->has_rewritten && tended->rewrite_round == 0)
        tended->rewrite_round = now;
    return tended->rewrite_round > 0 && !round->is_cut_short &&
           (!is_layout_due(tended) || now - tended->rewrite_round >= LAYOUT_WAIT_ROUNDS);
}

static enum status run_round(struct round *round, struct uuid id, struct error *err)
{
    struct brain *brain = round->brain;
    struct meta *meta = brain->conversion->meta;
    struct engine_watch *engines = compactor_engines(brain->compactor);
    LOCKED(&brain->turn);
    TRY(table_read(meta, id, &round->table, err));
    if (round->table.dropped_ms != 0 || round->table.format_version < 2)
        return OK;
    TRY(look(round, err));
    if (!round->tended->survey.properties.enable ||
        engine_watch_holds_back(engines, id, now_ms(brain)))
        return OK;
    struct error failure;
    /* Layout goes by the budget as it is now, or compaction could take its share every time. */
    struct budget budget = spend(brain, round->charged_cpu_ms);
    enum status status = compact(round, err);
    if (budget_is_ample(&budget) && !round->is_cut_short)
        status = error_keep_first(status, lay_out(round, &failure), &failure, err);
    if (has_had_its_turn(round)) {
        engine_watch_renew(engines, id, now_ms(brain));
        round->tended->rewrite_round = 0;
    }
    return error_keep_first(status, decisions_add(meta, id, round->decisions, &failure), &failure,
                            err);
}

enum status brain_run_table(struct brain *brain, struct uuid table, json_t *decisions,
                            struct error *err)
{
    int64_t cpu_ms = thread_cpu_ms();
    enum status status = run_round(&(struct round){brain, decisions, &cpu_ms, true}, table, err);
    spend(brain, &cpu_ms);
    return status;
}

static void tended_free(void *value)
{
    struct tended *tended = value;
    survey_free(&tended->survey);
    free(tended);
}

static void forget_others(struct brain *brain, const struct map *ids)
{
    LOCKED(&brain->turn);
    LOCKED(&brain->lock);
    for (struct map_walk walk = {0}; map_next(&brain->tables, &walk);)
        if (map_get(ids, walk.key) == NULL)
            tended_free(map_remove(&brain->tables, walk.key));
}

static enum status forget_purged(struct brain *brain, const struct table_list *tables,
                                 struct error *err)
{
    OWNED(map_free) struct map ids = {0};
    vec_each(table, tables)
        map_put(&ids, MAP_KEY(table->id), table);
    forget_others(brain, &ids);
    return decisions_trim(brain->conversion->meta, &ids, err);
}

/* Whatever the budget and the switches say, as `table optimize` goes by them too. */
static enum status save_queries(struct brain *brain, const struct table_list *tables,
                                struct error *err)
{
    int64_t since_ms = now_ms(brain) - brain->saved_ms;
    if (since_ms >= 0 && since_ms < SAVE_QUERIES_MS)
        return OK;
    brain->saved_ms += since_ms;
    struct query_log *log = brain->conversion->tables->queries;
    vec_each(table, tables) {
        if (query_log_table_scans(log, table->id) == 0)
            continue;
        OWNED(workload_free) struct workload workload = {0};
        enum status status = query_log_save(log, table->id, &workload, err);
        if (status != OK && status != ERR_NOT_FOUND && status != ERR_CONFLICT)
            return status;
    }
    return OK;
}

enum status brain_run(struct brain *brain, struct error *err)
{
    int64_t cpu_ms = thread_cpu_ms();
    OWNED(vec_free) struct table_list tables = {0};
    TRY(catalog_all_tables(brain->conversion->meta, &tables, err));
    engine_watch_trim(compactor_engines(brain->compactor), now_ms(brain));
    struct error failure;
    enum status status = forget_purged(brain, &tables, err);
    status = error_keep_first(status, save_queries(brain, &tables, &failure), &failure, err);
    for (size_t done = 0; done < tables.count && !brain->options.only_on_request; done++) {
        struct budget budget = spend(brain, &cpu_ms);
        if (budget_is_spent(&budget))
            break;
        const struct table *table = &tables.items[brain->next_table++ % tables.count];
        if (!cluster_owns_table(cluster_of(brain->conversion->meta), &table->name))
            continue;
        json_auto_t *decisions = json_array();
        enum status outcome =
            run_round(&(struct round){brain, decisions, &cpu_ms}, table->id, &failure);
        if (compactor_is_stopping(brain->compactor))
            return OK;
        if (outcome != OK && outcome != ERR_NOT_FOUND)
            status = error_keep_first(status,
                                      error_prefix(&failure, "%s", name_dotted(&table->name).text),
                                      &failure, err);
    }
    spend(brain, &cpu_ms);
    return status;
}

/* Bin-pack comes first, as it folds in deletes and gives layout few, large files. */
static enum status optimize(struct brain *brain, struct uuid id, struct optimization *job,
                            struct error *err)
{
    struct table table;
    TRY(compact_table(brain->compactor, id, job->dry_run, &job->compaction, err));
    TRY(table_read(brain->conversion->meta, id, &table, err));
    return layout_table(brain->layouts, &table,
                        &(struct layout_request){job->workload, job->dry_run}, &job->layout, err);
}

enum status brain_optimize(struct brain *brain, const struct table *table, struct optimization *job,
                           struct error *err)
{
    enum status status = optimize(brain, table->id, job, err);
    if (job->dry_run)
        return status;
    json_auto_t *decisions = json_array();
    if (job->compaction.files_removed > 0)
        json_object_update_new(add_decision(brain, decisions, "compact", &job->compaction),
                               json_pack("{ss ss}", "by", "user", "reason", "table optimize"));
    add_layout_decision(brain, decisions, "user", job->layout);
    struct error failure;
    return error_keep_first(status,
                            decisions_add(brain->conversion->meta, table->id, decisions, &failure),
                            &failure, err);
}

static const char *state_of(struct brain *brain, const struct table *table,
                            const struct survey *survey)
{
    if (table->format_version < 2)
        return "off: the table is of format version 1";
    if (survey != NULL && !survey->properties.enable)
        return "off by the table's properties";
    if (brain->options.only_on_request)
        return "off by the server's setting brain.enable";
    if (engine_watch_holds_back(compactor_engines(brain->compactor), table->id, now_ms(brain)))
        return "waiting for a Java engine that has loaded the table";
    if (!budget_is_ample(&brain->budget))
        return budget_is_spent(&brain->budget) ? "resting: the budget is spent"
                                               : "only the guard acts: half of the budget is spent";
    return "on";
}

enum status brain_explain(struct brain *brain, const struct table *table, json_t *out,
                          struct error *err)
{
    json_t *decisions = NULL;
    TRY(decisions_get(brain->conversion->meta, table->id, &decisions, err));
    json_object_set_new(out, "decisions", decisions);
    json_t *layout = NULL;
    TRY(layout_explain(brain->layouts, table, &layout, err));
    json_object_set_new(out, "layout", layout);
    LOCKED(&brain->lock);
    budget_accrue(&brain->budget, now_ms(brain));
    const struct tended *tended = map_get(&brain->tables, MAP_KEY(table->id));
    const struct survey *survey = tended ? &tended->survey : NULL;
    json_set_text(out, "background", state_of(brain, table, survey));
    json_set_integer(out, "files", table->files);
    if (survey != NULL && survey->properties.enable)
        json_set_integer(out, "block_utilisation_percent",
                         (int64_t)(space_utilisation(survey->space) * 100));
    json_object_set_new(out, "partitions", survey ? orders_outlook(survey) : json_array());
    return OK;
}

struct brain *brain_new(const struct brain_options *options,
                        const struct conversion_options *conversion, struct streams *streams,
                        struct compactor *compactor)
{
    struct brain *brain = mem_zeroed(sizeof *brain);
    *brain = (struct brain){*options, conversion, compactor,
                            layouts_new(conversion, streams, compactor)};
    pthread_mutex_init(&brain->turn, NULL);
    pthread_mutex_init(&brain->lock, NULL);
    brain->budget = budget_of(options->cpu_percent, options->io_bytes_per_second, now_ms(brain));
    return brain;
}

void brain_free(struct brain *brain)
{
    if (brain == NULL)
        return;
    map_free_with(&brain->tables, tended_free);
    layouts_free(brain->layouts);
    free(brain);
}
