#include "server/lake.h"

#include "convert/replay.h"
#include "meta/embedded.h"

static enum status load_cluster_id(struct lake *lake, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = lake->meta};
    OWNED(buf_free) struct buf value = {0};
    enum status status = batch_get(&batch, key_of(KEY_CLUSTER), &value, err);
    if (status == ERR_NOT_FOUND) {
        lake->cluster_id = uuid_random();
        batch_put(&batch, key_of(KEY_CLUSTER), MAP_KEY(lake->cluster_id));
        return batch_commit(&batch, err);
    }
    struct cursor in = cursor_of(buf_view(&value));
    cursor_copy(&in, &lake->cluster_id, sizeof lake->cluster_id);
    return status;
}

enum status lake_open(struct lake *lake, const struct lake_options *options, struct error *err)
{
    *lake = (struct lake){0};
    TRY(members_open(&options->disks, &lake->members, err));
    struct embedded_options embedded = {options->index_path, options->journal_mark_path,
                                        options->journal_checkpoint_bytes};
    TRY(embedded_open(lake->members, &embedded, &lake->meta, err));
    lake->pool = (struct pool){lake->members, lake->meta, options->clock, options->plog_size_bytes};
    TRY(pool_open(&lake->pool, err));
    lake->keeper = keeper_new(&lake->pool, &options->keeper);
    TRY(load_cluster_id(lake, err));
    lake->blobs = blobs_new(&lake->pool);
    lake->replay = replay_new(lake->blobs, options->replay_cache_bytes);
    lake->tables = tables_new(lake->meta, lake->blobs, options->clock);
    TRY(tables_prepare(lake->tables, err));
    lake->conversion = (struct conversion_options){lake->meta, lake->blobs, options->clock,
                                                   options->file_input_bytes, lake->tables};
    struct streams_options streams = {
        .pool = &lake->pool,
        .clock = options->clock,
        .held_reader = lake->replay,
        .topic_defaults = options->topic_defaults,
        .workers = options->workers,
        .cache_bytes = options->cache_bytes,
    };
    TRY(streams_open(&streams, &lake->streams, err));
    lake->compactor = compactor_new(&lake->conversion, lake->streams);
    lake->brain = brain_new(&options->brain, &lake->conversion, lake->streams, lake->compactor);
    return OK;
}

enum status lake_maintain(struct lake *lake, struct error *err)
{
    replay_trim(lake->replay);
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
    blobs_free(lake->blobs);
    keeper_free(lake->keeper);
    pool_close(&lake->pool);
    meta_close(lake->meta);
    members_close(lake->members);
    *lake = (struct lake){0};
}
