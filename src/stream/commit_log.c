/* The group commit that all streams share, on a thread of its own: one group fills while the one
 * before it is written and synced.
 *
 * 1. A frame changes the durable state only through commit_log_apply, here and in recovery alike.
 * 2. If a group fails, so does the one filling, whose offsets built on it.
 * 3. After a failure nothing is written until the PLog is sealed short of the failed group, so
 *    recovery never meets two frames for one offset.
 */
#include "base/log.h"
#include "base/metrics.h"
#include "stream/internal.h"

#include <unistd.h>

#define GROUP_FULL_BYTES (16 * MIB)

static struct log_write *write_of(struct task *task)
{
    return CONTAINER_OF(task, struct log_write, done);
}

enum status commit_log_apply(void *context, struct extent entry, struct view payload,
                             struct error *err)
{
    struct streams *streams = context;
    struct frame frame;
    TRY(frame_parse(payload, &frame, err));
    if (frame.type == FRAME_GROUP_OFFSETS)
        return group_offsets_apply(streams, &frame, err);
    if (frame.type != FRAME_BATCH && frame.type != FRAME_SPARSE_BATCH)
        return transactions_apply(streams, &frame, err);
    struct stream *stream = map_get(&streams->by_id, MAP_KEY(frame.stream));
    return stream ? stream_apply(stream, &frame, entry, err) : OK;
}

enum status commit_log_replay(struct streams *streams, struct error *err)
{
    struct log_position *applied = &streams->log.applied;
    *applied = streams->checkpointed;
    OWNED(vec_free) struct plog_infos plogs = {0};
    TRY(pool_list_all(streams->options.pool, PLOG_LOG, &plogs, err));
    vec_each(info, &plogs) {
        if (info->id < applied->plog)
            continue;
        uint64_t from = info->id == applied->plog ? applied->position : 0;
        if (from > info->size)
            return error_set(err, ERR_CORRUPT, "%s is damaged before its checkpoint",
                             disk_name(PLOG_FILES, info->id).text);
        TRY(plog_scan(streams->options.pool, info, from, commit_log_apply, streams, err));
        *applied = (struct log_position){info->id, info->size};
    }
    return OK;
}

void commit_log_cache(struct streams *streams, const struct log_group *group, struct extent place)
{
    int64_t now_ms = steady_ms();
    LOCKED(&streams->lock);
    for (struct task *task = group->writes.first; task != NULL; task = task->next) {
        const struct log_write *write = write_of(task);
        struct extent entry = {place.plog, place.position + write->entry.position,
                               write->entry.size};
        if (entry.size > 0 && write->stream != NULL && now_ms < write->stream->cached_until_ms)
            tail_cache_add(streams->cache, entry,
                           plog_group_payload(&group->entries, write->entry));
    }
}

static enum status write_own_log(struct streams *streams, struct log_group *group,
                                 struct plog_writer *plog, struct error *err)
{
    uint32_t position;
    if (group->entries.size == 0)
        return OK;
    TRY(plog_append(streams->options.pool, PLOG_LOG, plog, &group->entries, &position, err));
    commit_log_cache(streams, group, (struct extent){plog->info.id, position});
    LOCKED(&streams->lock);
    for (struct task *task = group->writes.first; task != NULL; task = task->next) {
        struct log_write *write = write_of(task);
        if (write->entry.size == 0)
            continue;
        struct view payload = plog_group_payload(&group->entries, write->entry);
        struct extent entry = {plog->info.id, position + write->entry.position, write->entry.size};
        enum status status = commit_log_apply(streams, entry, payload, &write->result);
        ASSERT(status == OK);
    }
    streams->log.applied = (struct log_position){plog->info.id, plog->info.size};
    return OK;
}

static void fail_writes(struct task *task, enum status code, const struct error *err)
{
    for (; task != NULL; task = task->next) {
        struct log_write *write = write_of(task);
        error_set(&write->result, code, "cannot write the log: %s", err->message);
        if (write->stream != NULL)
            stream_forget_accepted(write->stream, write->producer_id);
    }
}

/* Needs `lock`. */
static void fail_groups(struct streams *streams, struct log_group *group, const struct error *err)
{
    struct commit_log *log = &streams->log;
    if (err->code != ERR_FENCED && log->last_failure.code == OK)
        log_warn("appends are failing: %s", err->message);
    if (err->code != ERR_FENCED)
        log->last_failure = *err;
    bool may_count = streams->shared.cluster != NULL && err->code == ERR_UNKNOWN_OUTCOME;
    fail_writes(group->writes.first, may_count ? ERR_UNKNOWN_OUTCOME : ERR_UNAVAILABLE, err);
    fail_writes(log->filling.writes.first, ERR_UNAVAILABLE, err);
    for (struct task *task; (task = task_list_pop(&log->filling.writes)) != NULL;)
        task_list_push(&group->writes, task);
    log->filling.entries.size = 0;
    pthread_cond_broadcast(&log->has_room);
}

static void finish_group(struct streams *streams, struct log_group *group, enum status status,
                         const struct error *err)
{
    struct commit_log *log = &streams->log;
    LOCKED(&streams->lock);
    if (status != OK)
        fail_groups(streams, group, err);
    else if (group->entries.size > 0)
        log->last_failure.code = OK;
    if (status == OK)
        measure_appended(group);
    log->writing = NULL;
    log->groups_finished++;
    log->spoilt &= log->filling.writes.first != NULL;
    /* After any other failure they wait for the next maintenance. */
    if (status == ERR_FENCED)
        markers_pay_all(streams);
}

static bool writes_to(const struct log_group *group, const struct topic *topic)
{
    for (struct task *task = group ? group->writes.first : NULL; task != NULL; task = task->next) {
        const struct stream *stream = write_of(task)->stream;
        if (topic == NULL || (stream != NULL && stream->topic == topic))
            return true;
    }
    return false;
}

void commit_log_spoil(struct streams *streams, const struct topic *topic)
{
    struct commit_log *log = &streams->log;
    if (streams->shared.cluster != NULL)
        log->spoilt |= writes_to(log->writing, topic) || writes_to(&log->filling, topic);
}

/* Swaps the filling group for the empty one. Returns false when it is time to stop. */
static bool take_group(struct streams *streams, struct log_group *group, bool *roll)
{
    struct commit_log *log = &streams->log;
    LOCKED(&streams->lock);
    while (log->filling.writes.first == NULL && !log->roll_wanted && !log->stopping)
        pthread_cond_wait(&log->has_work, &streams->lock);
    struct log_group empty = *group;
    *group = log->filling;
    log->filling = empty;
    log->writing = group;
    *roll = log->roll_wanted;
    log->roll_wanted = false;
    pthread_cond_broadcast(&log->has_room);
    return group->writes.first != NULL || !log->stopping;
}

static void *run_log(void *argument)
{
    struct streams *streams = argument;
    struct plog_writer plog = {0};
    struct log_group group = {0};
    struct error err;
    for (bool roll; take_group(streams, &group, &roll); group.entries.size = 0) {
        if (roll && plog_seal(&plog, &err) != OK)
            log_warn("cannot seal the log: %s", err.message);
        int64_t began_us = steady_us();
        enum status status = streams->shared.cluster ? shared_log_write(streams, &group, &err)
                                                     : write_own_log(streams, &group, &plog, &err);
        if (group.entries.size > 0)
            metric_time(METRIC_LOG_WRITE_TIME, NO_LABELS, began_us);
        finish_group(streams, &group, status, &err);
        for (struct task *task; (task = task_list_pop(&group.writes)) != NULL;)
            task->run(task);
        int64_t rest_ms = streams->log.next_write_ms - steady_ms();
        if (rest_ms > 0 && group.entries.size < GROUP_FULL_BYTES)
            usleep((useconds_t)rest_ms * 1000);
    }
    finish_group(streams, &group, OK, &err);
    if (plog_seal(&plog, &err) != OK)
        plog_abandon(&plog);
    plog_group_free(&group.entries);
    return NULL;
}

void commit_log_start(struct streams *streams)
{
    struct commit_log *log = &streams->log;
    pthread_cond_init(&log->has_work, NULL);
    pthread_cond_init(&log->has_room, NULL);
    LOCKED(&streams->lock);
    log->thread = thread_start("log", run_log, streams);
    log->running = true;
}

void commit_log_stop(struct streams *streams)
{
    struct commit_log *log = &streams->log;
    if (!log->running)
        return;
    {
        LOCKED(&streams->lock);
        log->stopping = true;
        log->running = false;
        pthread_cond_signal(&log->has_work);
    }
    pthread_join(log->thread, NULL);
    plog_group_free(&log->filling.entries);
}

void commit_log_await_room(struct streams *streams)
{
    while (streams->log.filling.entries.size >= GROUP_FULL_BYTES)
        pthread_cond_wait(&streams->log.has_room, &streams->lock);
}

void commit_log_add(struct streams *streams, struct log_write *write, const struct frame *frame)
{
    struct commit_log *log = &streams->log;
    write->result.code = OK;
    write->entry = frame ? frame_add(&log->filling.entries, frame) : (struct extent){0};
    task_list_push(&log->filling.writes, &write->done);
    pthread_cond_signal(&log->has_work);
}

void commit_log_roll(struct streams *streams)
{
    LOCKED(&streams->lock);
    streams->log.roll_wanted = true;
    pthread_cond_signal(&streams->log.has_work);
}
