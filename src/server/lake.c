#include "server/lake.h"

#include "convert/replay.h"
#include "meta/data_version.h"
#include "meta/embedded.h"
#include "store/restore.h"
#include "stream/owners.h"

static enum status look_for_restore(struct meta *meta, bool *found, struct error *err)
{
    struct restore_mark mark;
    TRY(restore_look(meta, &mark, err));
    *found = mark.state != RESTORE_NONE && mark.state != RESTORE_DONE;
    return OK;
}

enum status lake_check(struct lake *lake, struct error *err)
{
    bool is_restoring;
    TRY(cluster_check(lake->cluster, err));
    if (look_for_restore(lake->meta, &is_restoring, err) != OK ||
        is_restoring == lake->is_restoring)
        return OK;
    return error_set(err, ERR_UNAVAILABLE, "a restore has %s", is_restoring ? "begun" : "ended");
}

static enum status open_alone(struct lake *lake, const struct lake_options *options,
                              struct error *err)
{
    TRY(members_open(&options->disks, &lake->members, err));
    struct embedded_options embedded = {options->index_path, options->journal_mark_path,
                                        options->journal_checkpoint_bytes};
    TRY(embedded_open(lake->members, &embedded, &lake->meta, err));
    lake->embedded = lake->meta;
    return look_for_restore(lake->meta, &lake->is_restoring, err);
}

static enum status open_as_node(struct lake *lake, const struct lake_options *options,
                                struct error *err)
{
    TRY(members_open_shared(&options->disks, &lake->members, err));
    lake->meta = options->shared_meta;
    lake->lease_ms = options->node.lease_ms;
    TRY(look_for_restore(lake->meta, &lake->is_restoring, err));
    if (lake->is_restoring)
        return OK;
    TRY(cluster_join(lake->meta, &options->node, &lake->cluster, err));
    lake->meta = cluster_meta(lake->cluster);
    /* A restore ends the leases that there are when it begins, which this one may have missed. */
    bool has_begun;
    TRY(look_for_restore(lake->meta, &has_begun, err));
    return has_begun ? error_set(err, ERR_UNAVAILABLE, "a restore has begun") : OK;
}

/* Nodes that start together would each make the same things. */
static enum status prepare_metadata(struct lake *lake, struct error *err)
{
    TRY(cluster_lock(lake->cluster, LOCK_STREAMS, err));
    enum status status = meta_adopt(lake->meta, &lake->cluster_id, err);
    if (status == OK)
        status = pool_check_labels(&lake->pool, lake->cluster_id, err);
    if (status == OK && !lake->is_restoring)
        status = tables_prepare(lake->tables, err);
    cluster_unlock(lake->cluster, LOCK_STREAMS);
    return status;
}

enum status lake_open(struct lake *lake, const struct lake_options *options, struct error *err)
{
    *lake = (struct lake){0};
    TRY(options->shared_meta ? open_as_node(lake, options, err) : open_alone(lake, options, err));
    lake->pool = (struct pool){lake->members, lake->meta, options->clock, options->plog_size_bytes};
    TRY(pool_open(&lake->pool, err));
    lake->keeper = keeper_new(&lake->pool, &options->keeper);
    if (lake->is_restoring)
        return prepare_metadata(lake, err);
    lake->blobs = blobs_new(&lake->pool);
    lake->volumes = volumes_new(&lake->pool, lake->blobs);
    lake->replay = replay_new(lake->blobs, options->replay_cache_bytes);
    lake->tables = tables_new(lake->meta, lake->blobs, options->clock);
    TRY(prepare_metadata(lake, err));
    lake->conversion = (struct conversion_options){lake->meta, lake->blobs, options->clock,
                                                   options->file_input_bytes, lake->tables};
    struct streams_options streams = {
        .pool = &lake->pool,
        .clock = options->clock,
        .held_reader = lake->replay,
        .topic_defaults = options->topic_defaults,
        .workers = options->workers,
        .cache_bytes = options->cache_bytes,
        .group_interval_ms = options->group_interval_ms,
    };
    TRY(streams_open(&streams, &lake->streams, err));
    lake->compactor = compactor_new(&lake->conversion, lake->streams);
    lake->brain = brain_new(&options->brain, &lake->conversion, lake->streams, lake->compactor);
    return OK;
}

enum status lake_serve(struct lake *lake, struct error *err)
{
    return lake->cluster ? cluster_serve(lake->cluster, err) : OK;
}

/* Two keepers would take each other's new pieces for leftovers. */
enum status lake_tend_pool(struct lake *lake, struct error *err)
{
    bool should = lake->is_restoring ? lake->embedded != NULL : cluster_is_steward(lake->cluster);
    if (should && !lake->keeps_pool)
        TRY(cluster_lock(lake->cluster, LOCK_KEEPER, err));
    if (!should && lake->keeps_pool)
        cluster_unlock(lake->cluster, LOCK_KEEPER);
    lake->keeps_pool = should;
    if (should)
        keeper_run(lake->keeper);
    return OK;
}

/* A store that has gone silent takes most of a minute to fail a write. */
static bool is_fit(struct lake *lake)
{
    return member_is_sound(members_find(lake->members, FIRST_MEMBER_ID)) &&
           streams_write_overdue_ms(lake->streams) < lake->lease_ms;
}

enum status lake_maintain(struct lake *lake, struct error *err)
{
    replay_trim(lake->replay);
    if (lake->cluster != NULL) {
        cluster_set_fit(lake->cluster, is_fit(lake));
        return streams_maintain(lake->streams, err);
    }
    struct error failure;
    enum status status = streams_maintain(lake->streams, err);
    status = error_keep_first(status, blobs_reclaim(lake->blobs, &failure), &failure, err);
    return error_keep_first(status, meta_maintain(lake->meta, &failure), &failure, err);
}

void lake_close(struct lake *lake)
{
    brain_free(lake->brain);
    compactor_free(lake->compactor);
    streams_close(lake->streams);
    tables_free(lake->tables);
    replay_free(lake->replay);
    volumes_free(lake->volumes);
    blobs_free(lake->blobs);
    keeper_free(lake->keeper);
    pool_close(&lake->pool);
    cluster_leave(lake->cluster);
    meta_close(lake->embedded);
    members_close(lake->members);
    *lake = (struct lake){0};
}
