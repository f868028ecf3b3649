/* A lock is a key that names its holder's life. One whose holder has no lease is free, as that
 * node can commit nothing more. */
#include "base/clock.h"
#include "cluster/internal.h"

#include <unistd.h>

enum {
    POLL_US = 5000
};

static enum status get_holder(struct meta_batch *batch, enum cluster_lock lock, uint64_t *out,
                              struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status = batch_get(batch, key_of_u64(KEY_LOCK, lock), &value, err);
    struct cursor in = cursor_of(buf_view(&value));
    *out = cursor_u64(&in);
    return status == ERR_NOT_FOUND ? OK : status;
}

static enum status try_lock(struct cluster *cluster, enum cluster_lock lock, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = &cluster->fenced};
    OWNED(buf_free) struct buf value = {0};
    uint64_t holder;
    TRY(get_holder(&batch, lock, &holder, err));
    if (holder != 0 && holder != cluster->self.life) {
        enum status status = batch_get(&batch, key_of_u64(KEY_LEASE, holder), &value, err);
        if (status != ERR_NOT_FOUND)
            return status == OK ? ERR_CONFLICT : status;
    }
    buf_put_u64(&value, cluster->self.life);
    batch_put(&batch, key_of_u64(KEY_LOCK, lock), buf_view(&value));
    return batch_commit(&batch, err);
}

enum status cluster_lock(struct cluster *cluster, enum cluster_lock lock, struct error *err)
{
    if (cluster == NULL)
        return OK;
    struct held_lock *held = &cluster->locks[lock];
    int64_t deadline_ms = steady_ms() + 2 * (int64_t)cluster->self.lease_ms + 5 * SECOND_MS;
    LOCKED(&held->lock);
    held->stale = true;
    for (enum status status; (status = try_lock(cluster, lock, err)) != OK; usleep(POLL_US)) {
        if (status != ERR_CONFLICT)
            return err->code = ERR_UNAVAILABLE;
        if (steady_ms() >= deadline_ms)
            return error_set(err, ERR_UNAVAILABLE, "another node is busy with the same work");
    }
    TRY(feed_sync(cluster, err));
    held->stale = false;
    return OK;
}

static enum status release(struct cluster *cluster, enum cluster_lock lock, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = &cluster->fenced};
    uint64_t holder;
    TRY(get_holder(&batch, lock, &holder, err));
    if (holder == cluster->self.life)
        batch_delete(&batch, key_of_u64(KEY_LOCK, lock));
    return batch_commit(&batch, err);
}

void cluster_unlock(struct cluster *cluster, enum cluster_lock lock)
{
    if (cluster == NULL)
        return;
    LOCKED(&cluster->locks[lock].lock);
    cluster->locks[lock].stale = release(cluster, lock, &(struct error){0}) != OK;
}

void locks_release_stale(struct cluster *cluster)
{
    for (enum cluster_lock lock = 0; lock < CLUSTER_LOCKS; lock++) {
        struct held_lock *held = &cluster->locks[lock];
        /* A thread that waits for the lock may be waiting for this one to end a lease. */
        if (pthread_mutex_trylock(&held->lock) != 0)
            continue;
        held->stale = held->stale && release(cluster, lock, &(struct error){0}) != OK;
        pthread_mutex_unlock(&held->lock);
    }
}
