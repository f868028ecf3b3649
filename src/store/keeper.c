#include "store/keeper.h"

#include "base/log.h"
#include "store/agenda.h"
#include "store/inspect.h"
#include "store/pool_internal.h"
#include "store/scrub_run.h"

#include <inttypes.h>

/* The agenda is drawn up again after this long, as something more urgent may have come. */
#define PASS_MS (5 * SECOND_MS)
#define SCRUB_SLICE_MS SECOND_MS
#define REST_MS SECOND_MS
#define RETRY_MS MINUTE_MS
#define AUDIT_INTERVAL_MS HOUR_MS

struct keeper {
    struct pool *pool;
    struct keeper_options options;
    atomic_bool interrupted;

    pthread_mutex_t lock; /* guards these three */
    uint64_t asked;
    bool scrub_asked;
    struct keeper_report published;

    struct keeper_report report;
    uint64_t taken;       /* the last request that work has begun on */
    uint64_t taken_below; /* it covers the PLogs with a lower id */
    bool scrub_owed;      /* one was asked for, and has not begun */
    bool scrub_awaited;   /* the one under way was asked for */
    bool busy[JOBS];
    unsigned audited_changes;
    int64_t audit_due_ms;
    bool balances;
    bool rewrite_owed;
    int64_t rewrite_ms; /* not before */
    struct map failed;  /* the ids of PLogs whose move failed */
    int64_t retry_ms;
    struct scrub_run scrub;
    int64_t rest_until_ms;
};

/* One call to keeper_tend. */
struct pass {
    struct keeper *keeper;
    int64_t now_ms;
    int64_t deadline_ms;
    unsigned changes;
    struct agenda_rules rules;
    struct agenda agenda;
    bool is_new_request;
    bool worked;
    bool unsettled; /* the request in hand needs another pass */
};

const char *pool_job_name(enum pool_job job)
{
    static const char *const names[JOBS] = {"rebuild", "drain",   "encode",
                                            "tier",    "balance", "scrub"};
    return names[job];
}

struct keeper *keeper_new(struct pool *pool, const struct keeper_options *options)
{
    struct keeper *keeper = mem_zeroed(sizeof *keeper);
    keeper->pool = pool;
    keeper->options = *options;
    pthread_mutex_init(&keeper->lock, NULL);
    return keeper;
}

void keeper_free(struct keeper *keeper)
{
    if (keeper != NULL)
        map_free(&keeper->failed);
    free(keeper);
}

void keeper_interrupt(struct keeper *keeper)
{
    keeper->interrupted = true;
}

uint64_t keeper_ask(struct keeper *keeper, bool scrub)
{
    LOCKED(&keeper->lock);
    keeper->scrub_asked |= scrub;
    return ++keeper->asked;
}

struct keeper_report keeper_report(struct keeper *keeper)
{
    LOCKED(&keeper->lock);
    return keeper->published;
}

static void publish(struct keeper *keeper)
{
    keeper->report.jobs[JOB_SCRUB] = keeper->scrub.progress;
    keeper->report.scrubbed_ms = keeper->scrub.ended_ms;
    LOCKED(&keeper->lock);
    keeper->published = keeper->report;
}

static bool must_stop(const struct pass *pass)
{
    return pass->keeper->interrupted || steady_ms() >= pass->deadline_ms ||
           members_changes(pass->keeper->pool->members) != pass->changes;
}

static void forget_failures(struct keeper *keeper)
{
    map_free(&keeper->failed);
    keeper->report.failure.code = OK;
}

static enum status take_request(struct pass *pass, struct error *err)
{
    struct keeper *keeper = pass->keeper;
    uint64_t asked;
    {
        LOCKED(&keeper->lock);
        asked = keeper->asked;
        keeper->scrub_owed |= keeper->scrub_asked;
        keeper->scrub_asked = false;
    }
    if (asked != keeper->taken) {
        TRY(pool_seal_all(keeper->pool, &keeper->taken_below, err));
        keeper->taken = asked;
        keeper->audit_due_ms = 0;
        pass->is_new_request = true;
    }
    /* Somebody who asks does not want disks that are down to be waited for. */
    if (keeper->taken != keeper->report.answered)
        pass->rules.given_up_ms = INT64_MAX;
    pass->unsettled = pool_is_sealing(keeper->pool, keeper->taken_below);
    return keeper->scrub.loaded ? OK : scrub_run_load(&keeper->scrub, keeper->pool, err);
}

static enum status look_for_damage(struct pass *pass, struct error *err)
{
    struct keeper *keeper = pass->keeper;
    uint64_t *found = &keeper->report.pieces_found;
    if (pass->now_ms >= keeper->retry_ms)
        forget_failures(keeper);
    if (pass->now_ms >= keeper->audit_due_ms || keeper->audited_changes != pass->changes) {
        forget_failures(keeper);
        keeper->balances = true;
        keeper->audited_changes = pass->changes;
        keeper->audit_due_ms = pass->now_ms + RETRY_MS;
        TRY(audit_pool(keeper->pool, found, err));
        keeper->audit_due_ms = pass->now_ms + AUDIT_INTERVAL_MS;
    }
    /* Some time is left for the moves, however many suspects readers turn up. */
    int64_t deadline_ms = steady_ms() + SCRUB_SLICE_MS;
    for (uint64_t id; pool_take_suspect(keeper->pool, &id);) {
        pass->worked = pass->unsettled = true;
        TRY(scrub_plog(keeper->pool, id, found, err));
        if (steady_ms() >= deadline_ms)
            break;
    }
    return OK;
}

/* A disk that has been away may have lost its replicas, and a rewrite is the cheapest check. */
static enum status protect_metadata(struct pass *pass, struct error *err)
{
    struct keeper *keeper = pass->keeper;
    struct pool *pool = keeper->pool;
    struct meta_survey survey = {0};
    meta_survey(pool->meta, &survey);
    vec_free(&survey.disk_ids);
    bool changed = keeper->audited_changes != 0 && keeper->audited_changes != pass->changes;
    if (changed || pass->is_new_request) {
        keeper->rewrite_owed = members_redundancy(pool->members, TIER_HOT).spare > 0;
        keeper->rewrite_ms = 0;
    }
    if (!(survey.could_do_better || keeper->rewrite_owed) || pass->now_ms < keeper->rewrite_ms)
        return OK;
    keeper->rewrite_ms = pass->now_ms + RETRY_MS;
    TRY(meta_rewrite(pool->meta, err));
    keeper->rewrite_ms = 0;
    keeper->rewrite_owed = false;
    return OK;
}

static void count_pending(struct keeper *keeper, const struct agenda *agenda)
{
    uint64_t pending[JOBS] = {0};
    vec_each(item, &agenda->items)
        pending[item->job] += item->bytes;
    for (enum pool_job job = 0; job < JOB_SCRUB; job++) {
        struct job_progress *progress = &keeper->report.jobs[job];
        if (pending[job] > 0 && !keeper->busy[job])
            progress->done_bytes = 0;
        progress->pending_bytes = pending[job];
        keeper->busy[job] = pending[job] > 0;
    }
    keeper->balances &= pending[JOB_BALANCE] > 0;
    publish(keeper);
}

static void run_item(struct pass *pass, const struct agenda_item *item)
{
    struct keeper *keeper = pass->keeper;
    struct job_progress *progress = &keeper->report.jobs[item->job];
    struct error err;
    enum status status = agenda_run(keeper->pool, &pass->rules, item, &err);
    progress->pending_bytes -= item->bytes;
    progress->done_bytes += status == OK ? item->bytes : 0;
    struct plog_record record;
    if (status != OK &&
        plog_record_get(keeper->pool->meta, item->plog, &record, &(struct error){0}) == OK) {
        error_prefix(&err, "%s PLog %" PRIu64, pool_job_name(item->job), item->plog);
        if (keeper->failed.count == 0) {
            log_warn("%s", err.message);
            keeper->retry_ms = pass->now_ms + RETRY_MS;
            keeper->report.failure = err;
        }
        map_put(&keeper->failed, MAP_KEY(item->plog), keeper);
    }
    publish(keeper);
}

static bool is_needed_by_metadata(struct keeper *keeper, const struct member *member)
{
    struct meta_survey survey = {0};
    meta_survey(keeper->pool->meta, &survey);
    bool needed = false;
    vec_each(id, &survey.disk_ids)
        needed |= *id == member->id;
    vec_free(&survey.disk_ids);
    return needed;
}

static bool is_to_be_emptied(const struct member *member)
{
    return member->role == MEMBER_LEAVING ||
           (member->role == MEMBER_ACTIVE && member->health == MEMBER_MISSING && !member->vacated);
}

/* Looks once more, now that nothing new can come to it. */
static enum status let_go_if_empty(struct pass *pass, size_t place, struct member *member,
                                   struct error *err)
{
    struct pool *pool = pass->keeper->pool;
    member->closing = true;
    {
        /* A writer that has chosen it has listed its PLog by the time this is held. */
        LOCKED(&pool->listing_lock);
    }
    OWNED(agenda_free) struct agenda again = {0};
    enum status status = agenda_draw(pool, &pass->rules, &again, err);
    if (status == OK && !again.holds[place] && !is_needed_by_metadata(pass->keeper, member))
        status = members_note_emptied(pool->members, member, err);
    member->closing = false;
    return status;
}

static enum status move_pieces(struct pass *pass, struct error *err)
{
    struct keeper *keeper = pass->keeper;
    struct member_roll roll = members_roll(keeper->pool->members);
    pass->rules.balances = keeper->balances;
    TRY(agenda_draw(keeper->pool, &pass->rules, &pass->agenda, err));
    count_pending(keeper, &pass->agenda);
    vec_each(item, &pass->agenda.items) {
        pass->unsettled |= item->plog < keeper->taken_below || item->job <= JOB_DRAIN;
        if (!pass->worked || !must_stop(pass))
            run_item(pass, item);
        pass->worked = true;
    }
    for (size_t i = 0; i < roll.count && !must_stop(pass); i++)
        if (is_to_be_emptied(roll.items[i]) && !pass->agenda.holds[i] &&
            !is_needed_by_metadata(keeper, roll.items[i]))
            TRY(let_go_if_empty(pass, i, roll.items[i], err));
    pass->unsettled |= must_stop(pass);
    return OK;
}

static enum status scrub(struct pass *pass, struct error *err)
{
    struct keeper *keeper = pass->keeper;
    struct scrub_run *run = &keeper->scrub;
    int64_t interval_ms = keeper->options.scrub_interval_ms;
    bool due = run->end_id == 0 && interval_ms >= 0 && pass->now_ms - run->began_ms >= interval_ms;
    bool owed = keeper->scrub_owed && !pool_is_sealing(keeper->pool, keeper->taken_below);
    if (due || owed) {
        TRY(scrub_run_begin(run, keeper->pool, err));
        keeper->scrub_awaited |= owed;
        keeper->scrub_owed &= !owed;
    }
    keeper->scrub_awaited &= run->end_id != 0;
    pass->unsettled |= keeper->scrub_owed || keeper->scrub_awaited;
    if (run->end_id == 0 || keeper->interrupted || keeper->report.jobs[JOB_REBUILD].pending_bytes)
        return OK;
    pass->worked = true;
    return scrub_run_advance(run, keeper->pool, steady_ms() + SCRUB_SLICE_MS,
                             &keeper->report.pieces_found, err);
}

enum status keeper_tend(struct keeper *keeper, bool *more, struct error *err)
{
    IO_CLASS(IO_REPAIR);
    const struct keeper_options *options = &keeper->options;
    int64_t now_ms = clock_now_ms(keeper->pool->clock);
    struct pass pass = {keeper, now_ms, steady_ms() + PASS_MS,
                        members_changes(keeper->pool->members)};
    pass.rules = (struct agenda_rules){
        .given_up_ms = now_ms - options->rebuild_delay_ms,
        .cold_before_ms = options->cold_after_ms < 0 ? INT64_MIN : now_ms - options->cold_after_ms,
        .hot_fill_percent = options->hot_fill_percent,
        .skipped = &keeper->failed,
    };
    enum status (*const steps[])(struct pass *, struct error *) = {
        take_request, protect_metadata, look_for_damage, move_pieces, scrub};
    enum status status = OK;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct error failure;
        status = error_keep_first(status, steps[i](&pass, &failure), &failure, err);
    }
    agenda_free(&pass.agenda);
    /* A request is also seen through when it cannot be met; the status then says why. */
    if (status != OK) {
        keeper->report.failure = *err;
        keeper->retry_ms = now_ms + RETRY_MS;
    } else if (keeper->failed.count == 0) {
        keeper->report.failure.code = OK;
    }
    if (!pass.unsettled || status != OK)
        keeper->report.answered = keeper->taken;
    publish(keeper);
    *more = pass.worked && status == OK && !keeper->interrupted;
    return status;
}

void keeper_run(struct keeper *keeper)
{
    bool awaited;
    {
        LOCKED(&keeper->lock);
        awaited = keeper->asked != keeper->published.answered;
    }
    for (bool more = awaited || steady_ms() >= keeper->rest_until_ms; more;) {
        int64_t began_ms = thread_cpu_ms();
        struct error err;
        bool was_failing = keeper->report.failure.code != OK;
        if (keeper_tend(keeper, &more, &err) != OK && !was_failing)
            log_warn("pool upkeep: %s", err.message);
        /* However many PLogs there are, looking for work takes a twentieth of a core at most. */
        keeper->rest_until_ms = steady_ms() + MAX(REST_MS, (thread_cpu_ms() - began_ms) * 19);
    }
}
