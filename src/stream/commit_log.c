/* The group commit that all streams share, on a thread of its own: one group fills while the one
 * before it is written and synced.
 *
 * 1. A frame changes the durable state only through apply_frame, here and in recovery alike.
 * 2. If a group fails, so does the one filling, whose offsets built on it.
 * 3. After a failure nothing is written until the PLog is sealed short of the failed group, so
 *    recovery never meets two frames for one offset.
 */
#include "base/log.h"
#include "stream/internal.h"

#define GROUP_FULL_BYTES (16 * MIB)

static struct log_write *write_of(struct task *task)
{
    return CONTAINER_OF(task, struct log_write, done);
}

static enum status apply_frame(void *context, struct extent entry, struct view payload,
                               struct error *err)
{
    struct streams *streams = context;
    struct frame frame;
    TRY(frame_parse(payload, &frame, err));
    if (frame.type == FRAME_GROUP_OFFSETS)
        return group_offsets_apply(streams, &frame, err);
    if (frame.type == FRAME_TRANSACTION)
        return transactions_apply(streams, frame.body, err);
    struct stream *stream = map_get(&streams->by_id, MAP_KEY(frame.stream));
    return stream ? stream_apply(stream, &frame, entry, err) : OK;
}

enum status commit_log_replay(struct streams *streams, struct error *err)
{
    struct log_position *applied = &streams->log.applied;
    *applied = streams->checkpointed;
    OWNED(vec_free) struct plog_infos plogs = {0};
    TRY(pool_list(streams->options.pool, PLOG_LOG, &plogs, err));
    vec_each(info, &plogs) {
        if (info->id < applied->plog)
            continue;
        uint64_t from = info->id == applied->plog ? applied->position : 0;
        if (from > info->size)
            return error_set(err, ERR_CORRUPT, "%s is damaged before its checkpoint",
                             disk_name(PLOG_FILES, info->id).text);
        TRY(plog_scan(streams->options.pool, info, from, apply_frame, streams, err));
        *applied = (struct log_position){info->id, info->size};
    }
    return OK;
}

static void apply_group(struct streams *streams, struct log_group *group,
                        const struct plog_writer *plog, uint32_t position)
{
    int64_t now_ms = steady_ms();
    LOCKED(&streams->lock);
    for (struct task *task = group->writes.first; task != NULL; task = task->next) {
        struct log_write *write = write_of(task);
        if (write->entry.size == 0)
            continue;
        struct view payload = plog_group_payload(&group->entries, write->entry);
        struct extent entry = {plog->info.id, position + write->entry.position, write->entry.size};
        if (write->stream != NULL && now_ms < write->stream->cached_until_ms)
            tail_cache_add(streams->cache, entry, payload);
        enum status status = apply_frame(streams, entry, payload, &write->result);
        ASSERT(status == OK);
    }
    streams->log.applied = (struct log_position){plog->info.id, plog->info.size};
    streams->log.last_failure.code = OK;
}

static void fail_groups(struct streams *streams, struct log_group *group, const struct error *err)
{
    struct commit_log *log = &streams->log;
    LOCKED(&streams->lock);
    if (log->last_failure.code == OK)
        log_warn("appends are failing: %s", err->message);
    log->last_failure = *err;
    for (struct task *task; (task = task_list_pop(&log->filling.writes)) != NULL;)
        task_list_push(&group->writes, task);
    log->filling.entries.size = 0;
    pthread_cond_broadcast(&log->has_room);
    for (struct task *task = group->writes.first; task != NULL; task = task->next) {
        struct log_write *write = write_of(task);
        error_set(&write->result, ERR_UNAVAILABLE, "cannot write the log: %s", err->message);
        if (write->stream != NULL)
            stream_forget_accepted(write->stream, write->producer_id);
    }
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
        uint32_t position;
        if (roll && plog_seal(&plog, &err) != OK)
            log_warn("cannot seal the log: %s", err.message);
        if (group.entries.size > 0) {
            if (plog_append(streams->options.pool, PLOG_LOG, &plog, &group.entries, &position,
                            &err) == OK)
                apply_group(streams, &group, &plog, position);
            else
                fail_groups(streams, &group, &err);
        }
        for (struct task *task; (task = task_list_pop(&group.writes)) != NULL;)
            task->run(task);
    }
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
