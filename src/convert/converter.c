/* A job converts one step and then queues again, so topics take turns. */
#include "convert/converter.h"

#include "base/log.h"
#include "convert/binding.h"
#include "convert/declarations.h"
#include "convert/retype.h"
#include "stream/owners.h"
#include "stream/stream.h"
#include "stream/topic_lock.h"
#include "stream/topic_tables.h"

#include <inttypes.h>

#define SYNC_WAIT_MS (5 * SECOND_MS)
#define RETRY_MS SECOND_MS

enum {
    TICK_MS = 100,
    TICKS_PER_SWEEP = 10,
    CONFLICT_PAUSE_MS = 20,
    BIND_ATTEMPTS = 4,
};

struct job {
    struct task task;
    struct converter *converter;
    struct topic *topic;
    bool queued;
    int64_t waiting_since_ms; /* 0 while nothing waits */
    int64_t not_before_ms;
    struct error failure;
    bool has_settings; /* which its table has been given */
    struct topic_options settings;
};

struct converter {
    struct streams *streams;
    struct conversion_options options;
    struct executor *executor;
    struct ticker *ticker;

    pthread_mutex_t lock; /* guards the jobs, and is taken before the streams' own */
    pthread_cond_t progress;
    struct map jobs; /* by topic id */
    uint64_t ticks;
    _Atomic bool stopping;
};

static int64_t waiting_records(struct topic *topic)
{
    int64_t total = 0;
    for (int32_t i = 0; i < topic_partitions(topic); i++)
        total += stream_unconverted(stream_bounds(topic_stream(topic, i)));
    return total;
}

static bool is_converting(struct topic *topic)
{
    return topic_options(topic).table_enable && !stream_bounds(topic_stream(topic, 0)).deleted;
}

static void run_job(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    struct converter *converter = job->converter;
    int64_t began_ms = steady_ms();
    struct error err = {0};
    bool more = false;
    enum status status = OK;
    if (is_converting(job->topic) && !converter->stopping)
        status = convert_step(&converter->options, job->topic, &more, &err);
    bool failed = status != OK && status != ERR_CONFLICT && is_converting(job->topic);

    LOCKED(&converter->lock);
    if (failed && job->failure.code == OK)
        log_warn("cannot convert topic %s: %s", topic_name(job->topic), err.message);
    job->failure = failed ? err : (struct error){0};
    job->not_before_ms = failed                   ? steady_ms() + RETRY_MS
                         : status == ERR_CONFLICT ? steady_ms() + CONFLICT_PAUSE_MS
                                                  : 0;
    job->queued = status == OK && more && !converter->stopping;
    if (job->queued)
        executor_submit(converter->executor, task);
    else if (status == OK)
        job->waiting_since_ms = waiting_records(job->topic) > 0 ? began_ms : 0;
    pthread_cond_broadcast(&converter->progress);
}

/* These need the lock. */

static struct job *job_for(struct converter *converter, struct topic *topic)
{
    struct uuid id = topic_id(topic);
    struct job *job = map_get(&converter->jobs, MAP_KEY(id));
    if (job == NULL) {
        job = mem_zeroed(sizeof *job);
        *job = (struct job){{run_job}, converter, topic_retain(topic)};
        map_put(&converter->jobs, MAP_KEY(id), job);
    }
    return job;
}

static void job_free(void *value)
{
    struct job *job = value;
    topic_release(&job->topic);
    free(job);
}

static void queue(struct job *job)
{
    if (job->queued || job->converter->stopping || steady_ms() < job->not_before_ms)
        return;
    job->queued = true;
    executor_submit(job->converter->executor, &job->task);
}

static void queue_if_due(struct job *job, const struct topic_options *options)
{
    int64_t waiting = waiting_records(job->topic);
    if (waiting > 0 && job->waiting_since_ms == 0)
        job->waiting_since_ms = steady_ms();
    /* A little early, for the tick that noticed the records and for the work itself. */
    int64_t due_ms = options->table_freshness_ms - 3 * (int64_t)TICK_MS;
    if (waiting >= options->table_freshness_records ||
        (waiting > 0 && steady_ms() - job->waiting_since_ms >= due_ms))
        queue(job);
}

/* The rest take the lock themselves. */

static void note_bound(struct converter *converter, struct topic *topic,
                       const struct topic_options *options, uint64_t version)
{
    LOCKED(&converter->lock);
    if (topic_settings_version(topic) != version)
        return;
    struct job *job = job_for(converter, topic);
    job->has_settings = true;
    job->settings = *options;
    topic_reach_stage(topic, TABLE_BOUND, version);
}

static enum status bind_now(struct converter *converter, struct topic *topic, struct error *err)
{
    uint64_t version = topic_settings_version(topic);
    struct topic_options options = topic_options(topic);
    enum status status = ERR_CONFLICT;
    for (int i = 0; i < BIND_ATTEMPTS && status == ERR_CONFLICT; i++)
        status = binding_ensure(converter->options.tables, topic, err);
    if (status == OK)
        note_bound(converter, topic, &options, version);
    return status;
}

/* A quiet topic's table must learn of a new retention too. */
static void pass_on_settings(struct converter *converter, struct topic *topic)
{
    uint64_t version = topic_settings_version(topic);
    struct topic_options options = topic_options(topic);
    if (!options.table_enable || !topic_is_tended_here(topic))
        return;
    {
        LOCKED(&converter->lock);
        struct job *job = job_for(converter, topic);
        if (!binding_settings_differ(job->has_settings ? &job->settings : NULL, &options)) {
            topic_reach_stage(topic, TABLE_SETTINGS_SEEN, version);
            return;
        }
    }
    (void)!bind_now(converter, topic, &(struct error){0});
}

static void tick(void *context)
{
    struct converter *converter = context;
    OWNED(topics_release) struct topics topics = {0};
    topics_with_table_work(converter->streams, TABLE_SETTINGS_SEEN, &topics);
    vec_each(topic, &topics)
        pass_on_settings(converter, *topic);
    LOCKED(&converter->lock);
    vec_each(topic, &topics) {
        struct topic_options options = topic_options(*topic);
        if (options.table_enable && topic_is_tended_here(*topic))
            queue_if_due(job_for(converter, *topic), &options);
    }
    if (++converter->ticks % TICKS_PER_SWEEP != 0)
        return;
    for (struct map_walk walk = {0}; map_next(&converter->jobs, &walk);) {
        struct job *job = walk.value;
        if (!job->queued && !is_converting(job->topic))
            job_free(map_remove(&converter->jobs, walk.key));
    }
}

/* Nobody knows how long the records of an earlier run have waited. */
static void queue_backlogs(struct converter *converter)
{
    OWNED(topics_release) struct topics topics = {0};
    topics_list(converter->streams, &topics);
    LOCKED(&converter->lock);
    vec_each(topic, &topics)
        if (is_converting(*topic) && waiting_records(*topic) > 0 && topic_is_tended_here(*topic))
            queue(job_for(converter, *topic));
}

struct converter *converter_start(struct streams *streams, const struct conversion_options *options,
                                  size_t threads)
{
    struct converter *converter = mem_zeroed(sizeof *converter);
    converter->streams = streams;
    converter->options = *options;
    converter->options.streams = streams;
    converter->options.stopping = &converter->stopping;
    pthread_mutex_init(&converter->lock, NULL);
    pthread_cond_init(&converter->progress, NULL);
    converter->executor = executor_start("convert", threads);
    queue_backlogs(converter);
    converter->ticker = ticker_start("convert-timer", TICK_MS, tick, converter);
    return converter;
}

void converter_stop(struct converter *converter)
{
    if (converter == NULL)
        return;
    {
        LOCKED(&converter->lock);
        converter->stopping = true;
    }
    ticker_stop(converter->ticker);
    executor_stop(converter->executor);
    map_free_with(&converter->jobs, job_free);
    free(converter);
}

static enum status find_topic(struct converter *converter, const struct table *table,
                              struct topic **out, struct error *err)
{
    OWNED(topics_release) struct topics topics = {0};
    *out = NULL;
    TRY(topics_bound_to(converter->streams, table->id, &topics, err));
    vec_each(topic, &topics)
        if (*out == NULL && topic_options(*topic).table_enable)
            *out = topic_retain(*topic);
    return OK;
}

struct topic *converter_topic_of(struct converter *converter, const struct table *table)
{
    struct topic *topic;
    return find_topic(converter, table, &topic, &(struct error){0}) == OK ? topic : NULL;
}

enum status converter_review(void *converter, struct table_edit *edit, struct error *err)
{
    OWNED(topic_release) struct topic *topic = NULL;
    TRY(find_topic(converter, &edit->table, &topic, err));
    return topic ? binding_review(edit, err) : OK;
}

static int64_t waiting_before(struct topic *topic, const int64_t *ends, size_t count)
{
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        struct stream_bounds bounds = stream_bounds(topic_stream(topic, (int32_t)i));
        total += MAX(ends[i] - stream_next_to_convert(bounds), 0);
    }
    return total;
}

/* Returns how many of the records acknowledged before the call were not converted in time. Those
 * in or behind an open transaction count only with `to_the_end`. */
static int64_t catch_up(struct converter *converter, struct topic *topic, bool to_the_end)
{
    OWNED(vec_free) VEC(int64_t) ends = {0};
    int64_t deadline_ms = steady_ms() + SYNC_WAIT_MS;
    topic_await_markers(topic, deadline_ms);
    for (int32_t i = 0; i < topic_partitions(topic); i++) {
        struct stream_bounds bounds = stream_bounds(topic_stream(topic, i));
        vec_push(&ends, to_the_end ? bounds.end : bounds.stable);
    }
    LOCKED(&converter->lock);
    while (is_converting(topic)) {
        int64_t lag = waiting_before(topic, ends.items, ends.count);
        if (lag == 0 || steady_ms() >= deadline_ms)
            return lag;
        if (waiting_records(topic) > 0)
            queue(job_for(converter, topic));
        cond_wait_until(&converter->progress, &converter->lock,
                        MIN(deadline_ms, steady_ms() + TICK_MS));
    }
    return 0;
}

static void explain_lag(struct converter *converter, struct topic *topic, int64_t lag,
                        struct buf *out)
{
    struct error cause;
    bool failing = converter_health(converter, topic, &cause) != OK;
    buf_printf(out, "the table lacks %" PRId64 " record%s of topic %s (%s)", lag,
               lag == 1 ? "" : "s", topic_name(topic),
               failing                      ? cause.message
               : waiting_records(topic) > 0 ? "conversion is under way"
                                            : "a transaction is open");
}

static enum status delete_if_converted(struct converter *converter, struct topic *topic,
                                       struct error *err)
{
    int64_t lag = catch_up(converter, topic, true);
    if (lag == 0)
        return topic_delete(topic, err);
    OWNED(buf_free) struct buf why = {0};
    explain_lag(converter, topic, lag, &why);
    return error_set(err, ERR_UNAVAILABLE,
                     "nothing was deleted; try again, or set table.enable=false to discard what "
                     "is not converted: %s",
                     buf_text(&why));
}

enum status converter_delete_topic(struct converter *converter, struct topic *topic,
                                   struct error *err)
{
    /* The commit asks again. This spares a locked topic's producers the pause. */
    OWNED(batch_free) struct meta_batch reading = {.meta = converter->options.meta};
    TRY(topic_require_unlocked(&reading, topic, "it cannot be deleted", err));
    topic_pause_appends(topic);
    enum status status = delete_if_converted(converter, topic, err);
    topic_resume_appends(topic);
    return status;
}

enum status converter_load_table(struct converter *converter, const struct table_name *name,
                                 const void *client, struct table *out, json_t *warnings,
                                 struct error *err)
{
    struct meta *meta = converter->options.meta;
    OWNED(topic_release) struct topic *asking = topic_asking_for(converter->streams, name);
    /* Another's table or view may have the name, as the topic's health then says. */
    if (asking != NULL && bind_now(converter, asking, err) != OK && err->code != ERR_INVALID &&
        err->code != ERR_EXISTS)
        return err->code;
    TRY(table_find(meta, name, out, err));
    OWNED(topic_release) struct topic *topic = NULL;
    TRY(find_topic(converter, out, &topic, err));
    enum sync_on_read sync = topic ? topic_options(topic).table_sync_on_read : SYNC_OFF;
    if (sync == SYNC_OFF)
        return OK;
    OWNED(table_pass_end) struct table_pass *pass = table_pass_take(converter->options.tables, out->id, client);
    int64_t lag = catch_up(converter, topic, false);
    if (lag > 0 && sync == SYNC_STRICT)
        return error_set(err, ERR_UNAVAILABLE, "table %s.%s is more than 5 s behind its topic",
                         name->space, name->name);
    if (lag > 0 && warnings != NULL) {
        OWNED(buf_free) struct buf why = {0};
        explain_lag(converter, topic, lag, &why);
        json_array_append_new(warnings, json_lossy_string(buf_view(&why)));
    }
    return table_find(meta, name, out, err);
}

void converter_create_tables(struct converter *converter)
{
    OWNED(topics_release) struct topics topics = {0};
    topics_with_table_work(converter->streams, TABLE_BOUND, &topics);
    /* A failure shows in the topic's health, once its own job meets it too. */
    vec_each(topic, &topics)
        (void)!bind_now(converter, *topic, &(struct error){0});
}

enum status converter_table_of(struct converter *converter, struct topic *topic, struct table *out,
                               struct error *err)
{
    if (topic_options(topic).table_enable)
        TRY(bind_now(converter, topic, err));
    OWNED(batch_free) struct meta_batch reading = {.meta = converter->options.meta};
    return binding_get(&reading, topic, out, err);
}

struct dotted_name converter_table_name(struct converter *converter, struct topic *topic)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = converter->options.meta};
    struct table table;
    if (binding_get(&reading, topic, &table, &(struct error){0}) != OK)
        table.name = topic_options(topic).table_name;
    return name_dotted(&table.name);
}

enum status converter_health(struct converter *converter, const struct topic *topic,
                             struct error *err)
{
    struct uuid id = topic_id(topic);
    LOCKED(&converter->lock);
    const struct job *job = map_get(&converter->jobs, MAP_KEY(id));
    *err = job && job->failure.code != OK && is_converting(job->topic) ? job->failure
                                                                       : (struct error){0};
    return err->code;
}

enum status converter_warnings(struct converter *converter, const struct table *table,
                               json_t *warnings, struct error *err)
{
    struct meta *meta = converter->options.meta;
    OWNED(topic_release) struct topic *topic = NULL;
    TRY(find_topic(converter, table, &topic, err));
    bool was_inferred;
    TRY(meta_has_prefix(meta, key_of_uuid(KEY_SOURCES, table->id), &was_inferred, err));
    if (topic == NULL && !was_inferred)
        return OK;
    size_t columns_max = topic ? (size_t)topic_options(topic).table_columns_max : SIZE_MAX;
    OWNED(inference_free) struct inference inference = {0};
    TRY(binding_load_inference(meta, table, columns_max, &inference, err));
    inference_warn(&inference, warnings);
    if (topic == NULL)
        return OK;
    OWNED(batch_free) struct meta_batch reading = {.meta = meta};
    if (binding_check(&reading, table, err) == OK)
        return declarations_warn(topic, &inference, warnings, err);
    json_array_append_new(warnings, json_lossy_string(view_text(err->message)));
    return OK;
}

enum status converter_retype(struct converter *converter, const struct table *table,
                             const char *column, const char *type, json_t *report,
                             struct error *err)
{
    OWNED(topic_release) struct topic *topic = NULL;
    TRY(find_topic(converter, table, &topic, err));
    return retype_as_asked(&converter->options, table, topic, column, type, report, err);
}
