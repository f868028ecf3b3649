#include "stream/coordinator.h"
#include "stream/internal.h"

enum {
    PRODUCER_ID_BLOCK = 1000
};

/* Damage to the log's last group looks like a torn write, unless a table already has its records.
 * Going on would give their offsets to new records, which would then never be converted. */
static enum status check_end(const struct stream *stream, struct error *err)
{
    if (stream->bounds.converted <= stream->bounds.end)
        return OK;
    return error_set(err, ERR_CORRUPT, "the log of %s-%d is damaged: it ends before its table does",
                     stream->topic->name, stream->partition);
}

/* It never falls, even if a cluster's data has moved to one machine: clients would ignore it. */
static enum status load_epoch(struct streams *streams, struct error *err)
{
    OWNED(batch_free) struct meta_batch unused = {.meta = streams->meta};
    uint64_t next;
    TRY(batch_take_ids(&unused, EPOCH_COUNTER, 0, &next, err));
    streams->epoch = (int32_t)(next - 1);
    return OK;
}

static enum status recover(struct streams *streams, struct error *err)
{
    bool alone = streams->shared.cluster == NULL;
    TRY(workers_start(streams->meta, streams->options.workers, &streams->workers, err));
    TRY(coordinator_open(streams, streams->meta, &streams->coordinator, err));
    OWNED(admin_end) struct streams *held = NULL;
    TRY(admin_begin(streams, &held, err));
    TRY(load_epoch(streams, err));
    TRY(dispatcher_load(streams, err));
    TRY(topic_tables_upgrade(streams, err));
    TRY(checkpoint_load(streams, err));
    for (struct map_walk walk = {0}; map_next(&streams->by_id, &walk);) {
        struct stream *stream = walk.value;
        if (stream->bounds.end > 0 && (alone || stream->retained.announced == 0))
            TRY(retention_load_bounds(stream, err));
    }
    TRY(follow_conversions(streams, err));
    TRY(commit_log_replay(streams, err));
    TRY(follow_start(streams, err));
    for (struct map_walk walk = {0}; alone && map_next(&streams->by_id, &walk);)
        TRY(check_end(walk.value, err));
    /* The last holder of the lock may have died before it told the others of its checkpoint. */
    streams->shared.owes_news = !alone;
    return OK;
}

enum status streams_open(const struct streams_options *options, struct streams **out,
                         struct error *err)
{
    struct streams *streams = mem_zeroed(sizeof *streams);
    streams->options = *options;
    streams->meta = options->pool->meta;
    streams->shared.cluster = cluster_of(streams->meta);
    streams->retention_round = 1;
    streams->cache = tail_cache_new(options->cache_bytes);
    streams->read_ahead = read_ahead_new();
    streams->cleaner = cleaner_new(streams);
    pthread_mutex_init(&streams->admin_lock, NULL);
    pthread_mutex_init(&streams->producer_ids_lock, NULL);
    pthread_mutex_init(&streams->lock, NULL);
    if (recover(streams, err) != OK) {
        streams_close(streams);
        return error_prefix(err, "recover the streams");
    }
    commit_log_start(streams);
    *out = streams;
    return OK;
}

void streams_close(struct streams *streams)
{
    if (streams == NULL)
        return;
    cleaner_free(streams->cleaner);
    workers_stop(streams->workers);
    commit_log_stop(streams);
    feed_unfollow(streams->shared.cluster);
    read_ahead_free(streams->read_ahead);
    coordinator_close(streams->coordinator);
    checkpoint_drop(streams);
    roster_release(&streams->shared.roster);
    vec_free(&streams->shared.uncovered);
    map_free_with(&streams->shared.owing, markers_free);
    dispatcher_free(streams);
    map_free_with(&streams->group_offsets, group_offsets_free);
    map_free_with(&streams->deleted_offsets, free);
    transactions_free(&streams->transactions);
    map_free_with(&streams->sparse_since, free);
    tail_cache_free(streams->cache);
    free(streams);
}

struct coordinator *streams_coordinator(struct streams *streams)
{
    return streams->coordinator;
}

struct tail_cache *streams_tail_cache(struct streams *streams)
{
    return streams->cache;
}

struct workers *streams_workers(struct streams *streams)
{
    return streams->workers;
}

static enum status reclaim_own_log(struct streams *streams, struct error *err)
{
    return streams->shared.cluster ? OK : reclaim_log(streams, err);
}

enum status streams_maintain(struct streams *streams, struct error *err)
{
    read_ahead_drop_unclaimed(streams->read_ahead);
    transactions_abort_overdue(streams);
    {
        LOCKED(&streams->lock);
        markers_pay_all(streams);
    }
    if (streams->shared.cluster != NULL)
        TRY(follow_conversions(streams, err));
    if (!cluster_is_steward(streams->shared.cluster)) {
        retention_forget_producers(streams);
        return OK;
    }
    OWNED(admin_end) struct streams *held = NULL;
    TRY(admin_begin(streams, &held, err));
    /* Each goes ahead even if the one before failed, as that may be for want of space. */
    enum status (*const steps[])(struct streams *, struct error *) = {
        checkpoint_write,         retention_advance, reclaim_own_log,
        transactions_forget_idle, cleaner_wake,      follow_trim};
    enum status status = OK;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct error failure;
        status = error_keep_first(status, steps[i](streams, &failure), &failure, err);
    }
    return status;
}

enum status streams_health(struct streams *streams, struct error *err)
{
    LOCKED(&streams->lock);
    *err = streams->log.last_failure;
    return err->code;
}

enum status streams_new_producer_id(struct streams *streams, int64_t *out, struct error *err)
{
    LOCKED(&streams->producer_ids_lock);
    if (streams->producer_ids_left == 0) {
        OWNED(batch_free) struct meta_batch batch = {.meta = streams->meta};
        TRY(batch_take_ids(&batch, "producer", PRODUCER_ID_BLOCK, &streams->next_producer_id, err));
        TRY(batch_commit(&batch, err));
        streams->producer_ids_left = PRODUCER_ID_BLOCK;
    }
    streams->producer_ids_left--;
    *out = (int64_t)streams->next_producer_id++;
    return OK;
}
