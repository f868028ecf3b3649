#include "meta/data_version.h"

#include "base/version.h"

/* A batch gives every value the first version. */
static void set_version(struct map *changes, const struct key *key, uint8_t version)
{
    struct meta_change *change = map_get(changes, key_view(key));
    if (change->value.data != NULL)
        *(uint8_t *)change->value.data = version;
}

enum status meta_adopt(struct meta *meta, struct uuid *cluster_id, struct error *err)
{
    struct key key = key_of(KEY_CLUSTER);
    OWNED(buf_free) struct buf stored = {0};
    enum status status = meta->ops->get(meta, key_view(&key), &stored, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    struct cursor in = cursor_of(buf_view(&stored));
    uint8_t version = cursor_u8(&in);
    cursor_copy(&in, cluster_id, sizeof *cluster_id);
    if (version > STREAMLAKE_DATA_VERSION)
        return error_set(err, ERR_UNSUPPORTED,
                         "metadata was written by a newer version of StreamLake");
    if (status == OK && !cursor_done(&in))
        return meta_damaged(err, "the cluster's id");
    if (version == STREAMLAKE_DATA_VERSION)
        return OK;
    if (status == ERR_NOT_FOUND)
        *cluster_id = uuid_random();
    OWNED(batch_free) struct meta_batch batch = {.meta = meta};
    batch_require(&batch, key, status == OK ? MAP_KEY(*cluster_id) : (struct view){0});
    set_version(&batch.conditions, &key, version);
    batch_put(&batch, key, MAP_KEY(*cluster_id));
    set_version(&batch.writes, &key, STREAMLAKE_DATA_VERSION);
    return batch_commit(&batch, err);
}
