/* Ties a cluster's S3 prefixes to its metadata. A node that was given another prefix would
 * acknowledge records that no other node can read, and sweep away what is not its own.
 *
 * The first node to use a tier puts a label there, and only then notes that in metadata. */
#include "disk/members.h"
#include "store/pool.h"

static enum status find_label(struct member *member, const char *name, struct error *err)
{
    OWNED(disk_close) struct disk_file *file = NULL;
    TRY(disk_open(&member->disk, name, DISK_READ, &file, err));
    return disk_read(file, 0, &(struct iovec){&(uint8_t){0}, 1}, 1, err);
}

static enum status check_tier(struct pool *pool, enum tier tier, struct uuid cluster_id,
                              struct error *err)
{
    struct member *member = members_find(pool->members, FIRST_MEMBER_ID + tier);
    struct cursor id = cursor_of(MAP_KEY(cluster_id));
    struct disk_name name =
        disk_name(tier == TIER_HOT ? "label.hot" : "label.cold", cursor_u64(&id));
    OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
    OWNED(buf_free) struct buf value = {0};
    struct key key = key_of_u64(KEY_CLUSTER, tier);
    enum status noted = batch_get(&batch, key, &value, err);
    if (noted != OK && noted != ERR_NOT_FOUND)
        return noted;
    if (noted == OK && (member == NULL || find_label(member, name.text, err) != OK))
        return member != NULL && err->code != ERR_NOT_FOUND
                   ? err->code
                   : error_set(
                         err, ERR_INVALID,
                         "pool.%s.disks is not the prefix that this cluster's other nodes use",
                         tier_name(tier));
    if (noted == OK || member == NULL)
        return OK;
    TRY(disk_store(&member->disk, name.text, view_text(uuid_format(cluster_id).text), err));
    batch_put(&batch, key, view_text(""));
    return batch_commit(&batch, err);
}

enum status pool_check_labels(struct pool *pool, struct uuid cluster_id, struct error *err)
{
    for (enum tier tier = 0; pool_is_shared(pool) && tier < TIERS; tier++)
        TRY(check_tier(pool, tier, cluster_id, err));
    return OK;
}
