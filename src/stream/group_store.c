#include "stream/group_store.h"

#include "base/log.h"
#include "cluster/cluster.h"
#include "stream/group.h"

struct group_store {
    struct executor *executor;
    struct task flush;
    struct meta_batch writing; /* the thread's own */
    bool failing;              /* likewise */

    pthread_mutex_t lock;
    struct map waiting; /* of struct saved, by name */
};

struct saved {
    bool removed;
    size_t size;
    uint8_t value[];
};

struct loading {
    struct map *groups;
    bool damaged;
};

static bool load_group(void *context, struct view key, struct view value)
{
    struct loading *loading = context;
    struct group *group = group_decode(view_from(key, 1), value, steady_ms());
    loading->damaged = group == NULL;
    if (group != NULL)
        map_put(loading->groups, view_from(key, 1), group);
    return group != NULL;
}

enum status group_store_load(struct meta *meta, struct map *out, struct error *err)
{
    struct loading loading = {out};
    TRY(meta_scan(meta, key_of(KEY_GROUP), load_group, &loading, err));
    return loading.damaged ? meta_damaged(err, "a consumer group") : OK;
}

void group_store_load_one(struct meta *meta, struct view name, struct map *out)
{
    OWNED(buf_free) struct buf value = {0};
    struct key key = key_of_bytes(KEY_GROUP, name);
    if (meta_get(meta, key, &value, &(struct error){0}) == OK)
        load_group(&(struct loading){out}, key_view(&key), buf_view(&value));
}

void saved_groups_free(struct map *groups)
{
    map_free_with(groups, group_free);
}

static struct map take_waiting(struct group_store *store)
{
    LOCKED(&store->lock);
    struct map waiting = store->waiting;
    store->waiting = (struct map){0};
    return waiting;
}

static void flush(struct task *task)
{
    struct group_store *store = CONTAINER_OF(task, struct group_store, flush);
    struct map waiting = take_waiting(store);
    for (struct map_walk walk = {0}; map_next(&waiting, &walk);) {
        const struct saved *saved = walk.value;
        struct key key = key_of_bytes(KEY_GROUP, walk.key);
        if (saved->removed)
            batch_delete(&store->writing, key);
        else
            batch_put(&store->writing, key, view_of(saved->value, saved->size));
    }
    map_free_with(&waiting, free);
    struct error err;
    bool failed = batch_commit(&store->writing, &err) != OK;
    /* In a cluster the group may be another node's by the next attempt. */
    if (!failed || cluster_of(store->writing.meta) != NULL)
        batch_free(&store->writing);
    if (failed && !store->failing)
        log_warn("cannot save consumer groups, so a restart will rebalance them: %s", err.message);
    store->failing = failed;
}

struct group_store *group_store_start(struct meta *meta)
{
    struct group_store *store = mem_zeroed(sizeof *store);
    store->executor = executor_start("groups", 1);
    store->flush.run = flush;
    store->writing.meta = meta;
    pthread_mutex_init(&store->lock, NULL);
    return store;
}

void group_store_stop(struct group_store *store)
{
    executor_stop(store->executor);
    batch_free(&store->writing);
    free(store);
}

void group_store_save(struct group_store *store, struct view name, struct view value)
{
    struct saved *saved = mem_zeroed(sizeof *saved + value.size);
    saved->removed = value.data == NULL;
    saved->size = value.size;
    if (value.data != NULL)
        memcpy(saved->value, value.data, value.size);
    LOCKED(&store->lock);
    if (store->waiting.count == 0)
        executor_submit(store->executor, &store->flush);
    free(map_put(&store->waiting, name, saved));
}

void group_store_then(struct group_store *store, struct task *task)
{
    executor_submit(store->executor, task);
}
