/* Decides which streams to compact, and how far, on a thread of its own.
 *
 * 1. Compaction takes only slices, and none in or after an open transaction.
 * 2. While conversion is on it takes only what is converted, so a table gets every record.
 */
#include "disk/scheduler.h"
#include "stream/log_compaction.h"

/* Kafka spares its active segment, so a consumer that keeps up sees every record. */
#define SPARED_MAX_MS (30 * SECOND_MS)
#define RETRY_MS (10 * SECOND_MS)

enum {
    KEYS_MAX = 3 << 19 /* a table of 48 MiB */
};

struct cleaner {
    struct task task;
    struct streams *streams;
    struct executor *executor; /* started when it is first needed */
    pthread_mutex_t round_lock;
    atomic_bool stopping;
    /* Under the service's lock. */
    bool awake;
    struct error failure;
    int64_t not_before_ms;
};

struct survey {
    const struct compaction_options *options;
    int64_t now_ms;
    int64_t cleaned_to;
    int64_t bound;
    uint64_t bytes_left;
    int64_t slices;
    uint64_t clean_bytes;
    uint64_t dirty_bytes;
    int64_t dirty_age_ms;
    int64_t end;
};

static bool count_slice(void *context, const struct slice *slice)
{
    struct survey *survey = context;
    survey->bytes_left += slice->bytes;
    survey->slices++;
    return true;
}

static bool survey_slice(void *context, const struct slice *slice)
{
    struct survey *survey = context;
    const struct compaction_options *options = survey->options;
    int64_t age_ms = MAX(survey->now_ms - slice->last_arrival_ms, 0);
    bool spared = survey->bytes_left <= (uint64_t)options->segment_bytes &&
                  age_ms < MIN(SPARED_MAX_MS, MIN(options->segment_ms, options->max_lag_ms));
    bool dirty = slice->last_offset >= survey->cleaned_to;
    if (slice->last_offset >= survey->bound || (dirty && (spared || age_ms < options->min_lag_ms)))
        return false;
    *(dirty ? &survey->dirty_bytes : &survey->clean_bytes) += slice->bytes;
    if (dirty)
        survey->dirty_age_ms = MAX(survey->dirty_age_ms, age_ms);
    survey->bytes_left -= MIN(survey->bytes_left, slice->bytes);
    survey->end = slice->last_offset + 1;
    return true;
}

static bool is_dirty_enough(const struct survey *survey)
{
    double dirty = (double)survey->dirty_bytes;
    return dirty > 0 &&
           (dirty >= survey->options->min_dirty_ratio * (dirty + (double)survey->clean_bytes) ||
            survey->dirty_age_ms >= survey->options->max_lag_ms);
}

static void plan_start(struct pass_plan *plan, const struct topic_options *options, int64_t now_ms)
{
    struct stream *stream = plan->stream;
    LOCKED(&stream->topic->owner->lock);
    plan->first_offset = stream->first_logged;
    plan->merge_span_ms =
        options->retention_ms < 0 ? HOUR_MS : MIN(HOUR_MS, options->retention_ms / 16 + 1);
    vec_each(mark, &stream->cleaning.marks) {
        if (now_ms - mark->cleaned_ms < options->compaction.delete_retention_ms)
            break;
        plan->tombstones_before = mark->offset;
    }
}

/* Held files cannot be compacted, and a tombstone must outlive its key's records there. */
static bool keep_tombstones(void *plan, const struct hold *hold)
{
    (void)hold;
    ((struct pass_plan *)plan)->tombstones_before = 0;
    return false;
}

/* Leaves `plan->end` at 0 if nothing is due. */
static enum status plan_pass(struct pass_plan *plan, const struct topic_options *options,
                             struct error *err)
{
    struct stream *stream = plan->stream;
    struct streams *streams = stream->topic->owner;
    struct cleaning *cleaning = &stream->cleaning;
    struct stream_bounds bounds = stream_bounds(stream);
    struct survey survey = {
        &options->compaction, streams_now_ms(streams), cleaning->cleaned_to,
        options->table_enable ? MIN(stream_next_to_convert(bounds), bounds.stable) : bounds.stable};
    plan_start(plan, options, survey.now_ms);
    if (plan->tombstones_before > 0)
        TRY(holds_scan(streams->meta, stream->id, 0, keep_tombstones, plan, err));
    if (survey.now_ms < cleaning->next_look_ms ||
        (MAX(survey.cleaned_to, plan->first_offset) >= survey.bound &&
         plan->tombstones_before == 0))
        return OK;
    TRY(slices_scan(streams->meta, stream->id, 0, count_slice, &survey, err));
    TRY(slices_scan(streams->meta, stream->id, 0, survey_slice, &survey, err));
    if (survey.end >= survey.cleaned_to && survey.end > plan->first_offset &&
        (is_dirty_enough(&survey) || plan->tombstones_before > 0))
        plan->end = survey.end;
    else /* a look walks every slice, so a long log is looked at less often */
        cleaning->next_look_ms = survey.now_ms + MIN(survey.slices, MINUTE_MS);
    return OK;
}

static enum status compact_stream(struct pass_plan plan, const struct topic_options *options,
                                  struct swaps *swaps, struct error *err)
{
    enum status status = plan_pass(&plan, options, err);
    if (status == OK && plan.end > 0)
        status = log_compaction_pass(&plan, swaps, err);
    /* The stream changed under the pass, and the next round will see how. */
    if (status == OK || status == ERR_NOT_FOUND || status == ERR_CONFLICT)
        return OK;
    return error_prefix(err, "compact %s-%d", plan.stream->topic->name, plan.stream->partition);
}

enum status streams_compact(struct streams *streams, size_t keys_max, struct error *err)
{
    struct cleaner *cleaner = streams->cleaner;
    OWNED(cleaner_let_go) struct streams *cleaning = NULL;
    TRY(cleaner_hold(streams, &cleaning, err));
    OWNED(topics_release) struct topics topics = {0};
    OWNED(swaps_free) struct swaps swaps = {streams};
    topics_list(streams, &topics);
    enum status status = OK;
    struct error failure;
    vec_each(topic, &topics) {
        struct topic_options options = topic_options(*topic);
        for (int32_t i = 0; options.compact && i < topic_partitions(*topic); i++) {
            struct pass_plan plan = {topic_stream(*topic, i), .keys_max = keys_max,
                                     .stopping = &cleaner->stopping};
            /* One stream that cannot be read must not hold up the others. */
            status = error_keep_first(status, compact_stream(plan, &options, &swaps, &failure),
                                      &failure, err);
            if (swaps.failed || cleaner->stopping)
                return status;
        }
    }
    return error_keep_first(status, swaps_commit(&swaps, &failure), &failure, err);
}

static void run_round(struct task *task)
{
    struct cleaner *cleaner = CONTAINER_OF(task, struct cleaner, task);
    IO_CLASS(IO_CONVERSION);
    struct error err;
    enum status status = streams_compact(cleaner->streams, KEYS_MAX, &err);
    LOCKED(&cleaner->streams->lock);
    cleaner->failure = status == OK ? (struct error){0} : err;
    cleaner->not_before_ms = status == OK ? 0 : steady_ms() + RETRY_MS;
    cleaner->awake = false;
}

enum status cleaner_wake(struct streams *streams, struct error *err)
{
    struct cleaner *cleaner = streams->cleaner;
    LOCKED(&streams->lock);
    bool needed = false;
    for (struct map_walk walk = {0}; !needed && map_next(&streams->topics, &walk);)
        needed = ((struct topic *)walk.value)->options.compact;
    if (!needed)
        return OK;
    if (cleaner->executor == NULL)
        cleaner->executor = executor_start("cleaner", 1);
    if (!cleaner->awake && steady_ms() >= cleaner->not_before_ms) {
        cleaner->awake = true;
        executor_submit(cleaner->executor, &cleaner->task);
    }
    *err = cleaner->failure;
    return err->code;
}

enum status cleaner_hold(struct streams *streams, struct streams **held, struct error *err)
{
    pthread_mutex_lock(&streams->cleaner->round_lock);
    if (cluster_lock(streams->shared.cluster, LOCK_CLEANER, err) != OK) {
        pthread_mutex_unlock(&streams->cleaner->round_lock);
        return err->code;
    }
    *held = streams;
    return OK;
}

void cleaner_let_go(struct streams **held)
{
    if (*held == NULL)
        return;
    cluster_unlock((*held)->shared.cluster, LOCK_CLEANER);
    pthread_mutex_unlock(&(*held)->cleaner->round_lock);
}

struct cleaner *cleaner_new(struct streams *streams)
{
    struct cleaner *cleaner = mem_zeroed(sizeof *cleaner);
    cleaner->task.run = run_round;
    cleaner->streams = streams;
    pthread_mutex_init(&cleaner->round_lock, NULL);
    return cleaner;
}

void cleaner_free(struct cleaner *cleaner)
{
    cleaner->stopping = true;
    executor_stop(cleaner->executor);
    free(cleaner);
}
