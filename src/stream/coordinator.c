/* All the groups, behind one lock, which is taken before the stream service's.
 *
 * 1. No member hears of an assignment before there has been an attempt to save it.
 * 2. A group that only has offsets is not here; its offsets say that it exists.
 */
#include "stream/group.h"
#include "stream/group_store.h"

#define GROUP_MAX_BYTES (64 * MIB)
#define ALL_GROUPS_MAX_BYTES (256 * MIB)
#define SESSION_TIMEOUT_MIN_MS SECOND_MS
#define SESSION_TIMEOUT_MAX_MS (30 * MINUTE_MS)
/* How long a group with neither members nor offsets is remembered, at least. */
#define UNUSED_MAX_MS (10 * MINUTE_MS)

struct coordinator {
    struct streams *streams;
    struct group_store *store;
    pthread_mutex_t lock;
    struct map groups; /* by name */
    struct map active; /* those with members */
    size_t bytes;
    int64_t next_sweep_ms;
};

static void forget(struct coordinator *coordinator, struct group *group)
{
    struct view name = buf_view(&group->name);
    if (group->generation > 0)
        group_store_save(coordinator->store, name, (struct view){0});
    coordinator->bytes -= group->charged_bytes;
    map_remove(&coordinator->active, name);
    group_free(map_remove(&coordinator->groups, name));
}

/* Acts on what a change has left in the group. It may free the group. */
static void follow_up(struct coordinator *coordinator, struct group *group)
{
    struct view name = buf_view(&group->name);
    coordinator->bytes += group->bytes - group->charged_bytes;
    group->charged_bytes = group->bytes;
    if (group->unsaved) {
        OWNED(buf_free) struct buf value = {0};
        group_encode(group, &value);
        group_store_save(coordinator->store, name, buf_view(&value));
        group->unsaved = false;
    }
    for (struct task *task; (task = task_list_pop(&group->answered)) != NULL;)
        group_store_then(coordinator->store, task);
    if (group->members.count > 0 || group->state != GROUP_EMPTY)
        map_put(&coordinator->active, name, group);
    else if (group->generation > 0)
        map_remove(&coordinator->active, name);
    else
        forget(coordinator, group);
}

struct loading {
    struct coordinator *coordinator;
    bool damaged;
};

static bool load_group(void *context, struct view key, struct view value)
{
    struct loading *loading = context;
    struct group *group = group_decode(view_from(key, 1), value, steady_ms());
    loading->damaged = group == NULL;
    if (group != NULL) {
        map_put(&loading->coordinator->groups, buf_view(&group->name), group);
        follow_up(loading->coordinator, group);
    }
    return group != NULL;
}

enum status coordinator_open(struct streams *streams, struct meta *meta, struct coordinator **out,
                             struct error *err)
{
    struct loading loading = {mem_zeroed(sizeof(struct coordinator))};
    struct coordinator *coordinator = loading.coordinator;
    coordinator->streams = streams;
    coordinator->store = group_store_start(meta);
    pthread_mutex_init(&coordinator->lock, NULL);
    if (meta_scan(meta, key_of(KEY_GROUP), load_group, &loading, err) == OK && !loading.damaged) {
        *out = coordinator;
        return OK;
    }
    coordinator_close(coordinator);
    return loading.damaged ? meta_damaged(err, "a consumer group") : err->code;
}

void coordinator_close(struct coordinator *coordinator)
{
    if (coordinator == NULL)
        return;
    group_store_stop(coordinator->store);
    map_free(&coordinator->active);
    map_free_with(&coordinator->groups, group_free);
    free(coordinator);
}

static size_t room_for(const struct coordinator *coordinator, const struct group *group)
{
    return MIN(GROUP_MAX_BYTES - MIN(group->bytes, GROUP_MAX_BYTES),
               ALL_GROUPS_MAX_BYTES - MIN(coordinator->bytes, ALL_GROUPS_MAX_BYTES));
}

static void refuse(struct coordinator *coordinator, struct group_waiter *waiter,
                   enum group_result result)
{
    waiter->result = result;
    group_store_then(coordinator->store, &waiter->done);
}

static enum group_result check_join(const struct join *join)
{
    if (join->who.group.size == 0 || join->who.group.size > GROUP_NAME_MAX_BYTES)
        return GROUP_BAD_NAME;
    if (join->session_timeout_ms < SESSION_TIMEOUT_MIN_MS ||
        join->session_timeout_ms > SESSION_TIMEOUT_MAX_MS)
        return GROUP_BAD_SESSION_TIMEOUT;
    if (join->protocol_type.size == 0 || join->protocols.count == 0 ||
        join->protocols.count > GROUP_PROTOCOLS_MAX)
        return GROUP_INCONSISTENT_PROTOCOL;
    return GROUP_OK;
}

void coordinator_join(struct coordinator *coordinator, const struct join *join,
                      struct group_waiter *waiter, int64_t now_ms)
{
    enum group_result result = check_join(join);
    if (result != GROUP_OK) {
        refuse(coordinator, waiter, result);
        return;
    }
    LOCKED(&coordinator->lock);
    struct group *group = map_get(&coordinator->groups, join->who.group);
    if (group == NULL) {
        group = group_new(join->who.group);
        map_put(&coordinator->groups, join->who.group, group);
    }
    group_join(group, join, room_for(coordinator, group), waiter, now_ms);
    follow_up(coordinator, group);
}

static enum group_result missing(struct view name)
{
    return name.size == 0 ? GROUP_BAD_NAME : GROUP_UNKNOWN_MEMBER;
}

void coordinator_sync(struct coordinator *coordinator, const struct sync *sync,
                      struct group_waiter *waiter, int64_t now_ms)
{
    LOCKED(&coordinator->lock);
    struct group *group = map_get(&coordinator->groups, sync->who.group);
    if (group == NULL) {
        refuse(coordinator, waiter, missing(sync->who.group));
        return;
    }
    group_sync(group, sync, room_for(coordinator, group), waiter, now_ms);
    follow_up(coordinator, group);
}

enum group_result coordinator_heartbeat(struct coordinator *coordinator,
                                        const struct member_ref *who, int64_t now_ms)
{
    LOCKED(&coordinator->lock);
    struct group *group = map_get(&coordinator->groups, who->group);
    if (group == NULL)
        return missing(who->group);
    enum group_result result = group_check_member(group, who, now_ms);
    return result == GROUP_OK && group->state == GROUP_JOINING ? GROUP_REBALANCING : result;
}

enum group_result coordinator_leave(struct coordinator *coordinator, const struct member_ref *who,
                                    int64_t now_ms)
{
    LOCKED(&coordinator->lock);
    struct group *group = map_get(&coordinator->groups, who->group);
    if (group == NULL)
        return missing(who->group);
    enum group_result result = group_leave(group, who, now_ms);
    follow_up(coordinator, group);
    return result;
}

static enum group_result may_commit(struct coordinator *coordinator, const struct member_ref *who,
                                    bool in_transaction, int64_t now_ms)
{
    if (who->group.size > GROUP_NAME_MAX_BYTES)
        return GROUP_BAD_NAME;
    LOCKED(&coordinator->lock);
    struct group *group = map_get(&coordinator->groups, who->group);
    bool nameless = in_transaction && who->member_id.size == 0 && who->instance_id.data == NULL;
    if (who->generation < 0 && (group == NULL || group->state == GROUP_EMPTY || nameless))
        return GROUP_OK;
    if (group == NULL)
        return group_offsets_exist(coordinator->streams, who->group) ? GROUP_UNKNOWN_MEMBER
                                                                     : GROUP_OLD_GENERATION;
    enum group_result result = group_check_member(group, who, now_ms);
    bool must_wait = group->state == GROUP_SYNCING && !in_transaction;
    return result == GROUP_OK && must_wait ? GROUP_REBALANCING : result;
}

enum group_result coordinator_may_commit(struct coordinator *coordinator,
                                         const struct member_ref *who, int64_t now_ms)
{
    return may_commit(coordinator, who, false, now_ms);
}

enum group_result coordinator_may_commit_in_transaction(struct coordinator *coordinator,
                                                        const struct member_ref *who,
                                                        int64_t now_ms)
{
    return may_commit(coordinator, who, true, now_ms);
}

void coordinator_tick(struct coordinator *coordinator, int64_t now_ms)
{
    LOCKED(&coordinator->lock);
    for (struct map_walk walk = {0}; map_next(&coordinator->active, &walk);) {
        group_tick(walk.value, now_ms);
        follow_up(coordinator, walk.value);
    }
    if (now_ms < coordinator->next_sweep_ms)
        return;
    coordinator->next_sweep_ms = now_ms + MINUTE_MS;
    for (struct map_walk walk = {0}; map_next(&coordinator->groups, &walk);) {
        struct group *group = walk.value;
        if (map_get(&coordinator->active, walk.key) == NULL &&
            now_ms - group->deadline_ms >= UNUSED_MAX_MS &&
            !group_offsets_exist(coordinator->streams, walk.key))
            forget(coordinator, group);
    }
}

void coordinator_dismiss_waiters(struct coordinator *coordinator)
{
    LOCKED(&coordinator->lock);
    for (struct map_walk walk = {0}; map_next(&coordinator->active, &walk);) {
        struct group *group = walk.value;
        vec_each(member, &group->members)
            group_dismiss_waiters(group, *member, GROUP_UNAVAILABLE);
        follow_up(coordinator, group);
    }
}

const char *group_state_name(enum group_state state)
{
    static const char *const names[] = {"Empty", "PreparingRebalance", "CompletingRebalance",
                                        "Stable", "Dead"};
    return names[state];
}

struct group_summary coordinator_describe(struct coordinator *coordinator, struct view name,
                                          struct arena *arena)
{
    LOCKED(&coordinator->lock);
    const struct group *group = map_get(&coordinator->groups, name);
    if (group != NULL)
        return group_summarise(group, true, arena);
    bool exists = group_offsets_exist(coordinator->streams, name);
    return (struct group_summary){arena_copy(arena, name), exists ? GROUP_EMPTY : GROUP_DEAD};
}

struct listing {
    const struct coordinator *coordinator;
    struct arena *arena;
    VEC(struct group_summary) groups;
};

static void list_if_only_offsets(void *context, struct view name)
{
    struct listing *listing = context;
    if (map_get(&listing->coordinator->groups, name) == NULL)
        vec_push(&listing->groups, (struct group_summary){arena_copy(listing->arena, name)});
}

static int compare_names(const void *a, const void *b)
{
    return view_compare(((const struct group_summary *)a)->name,
                        ((const struct group_summary *)b)->name);
}

struct group_summaries coordinator_list(struct coordinator *coordinator, struct arena *arena)
{
    struct listing listing = {coordinator, arena};
    {
        LOCKED(&coordinator->lock);
        for (struct map_walk walk = {0}; map_next(&coordinator->groups, &walk);)
            vec_push(&listing.groups, group_summarise(walk.value, false, arena));
        group_offsets_each_group(coordinator->streams, list_if_only_offsets, &listing);
    }
    struct group_summaries all;
    arena_array(arena, &all, listing.groups.count);
    for (size_t i = 0; i < all.count; i++)
        all.items[i] = listing.groups.items[i];
    vec_free(&listing.groups);
    qsort(all.items, all.count, sizeof *all.items, compare_names);
    return all;
}

/* A change to offsets enters the log under the lock, so no member can join in between. */
static struct log_write *prepare_write(struct awaited_write *awaited)
{
    awaited_write_start(awaited);
    return &awaited->write;
}

static enum group_result await_write(struct awaited_write *awaited)
{
    return awaited_write_finish(awaited, &(struct error){0}) == OK ? GROUP_OK : GROUP_UNAVAILABLE;
}

static enum group_result find_existing(struct coordinator *coordinator, struct view name,
                                       struct group **out)
{
    *out = map_get(&coordinator->groups, name);
    return *out || group_offsets_exist(coordinator->streams, name) ? GROUP_OK : GROUP_NOT_FOUND;
}

enum group_result coordinator_delete_group(struct coordinator *coordinator, struct view name)
{
    struct awaited_write offsets;
    struct awaited_write membership;
    {
        LOCKED(&coordinator->lock);
        struct group *group;
        if (find_existing(coordinator, name, &group) != GROUP_OK)
            return GROUP_NOT_FOUND;
        if (group != NULL && group->state != GROUP_EMPTY)
            return GROUP_NOT_EMPTY;
        if (group != NULL)
            forget(coordinator, group);
        group_store_then(coordinator->store, &prepare_write(&membership)->done);
        group_offsets_delete(coordinator->streams, name, NULL, prepare_write(&offsets));
    }
    await_write(&membership);
    return await_write(&offsets);
}

enum group_result coordinator_delete_offsets(struct coordinator *coordinator, struct view name,
                                             const struct group_offset_list *offsets,
                                             struct map *in_use)
{
    struct awaited_write awaited;
    {
        LOCKED(&coordinator->lock);
        struct group *group;
        if (find_existing(coordinator, name, &group) != GROUP_OK)
            return GROUP_NOT_FOUND;
        if (group != NULL && group->state != GROUP_EMPTY && !group_add_topics(group, in_use))
            return GROUP_NOT_EMPTY;
        OWNED(vec_free) struct group_offset_list unused = {0};
        vec_each(offset, offsets)
            if (map_get(in_use, offset->topic) == NULL)
                vec_push(&unused, *offset);
        group_offsets_delete(coordinator->streams, name, &unused, prepare_write(&awaited));
    }
    return await_write(&awaited);
}

enum status coordinator_set_offsets(struct coordinator *coordinator, struct view name,
                                    const struct group_offset_list *offsets, struct error *err)
{
    if (name.size > GROUP_NAME_MAX_BYTES)
        return error_set(err, ERR_INVALID, "a group's name has %d bytes at most",
                         GROUP_NAME_MAX_BYTES);
    struct awaited_write awaited;
    {
        LOCKED(&coordinator->lock);
        const struct group *group = map_get(&coordinator->groups, name);
        if (group != NULL && group->state != GROUP_EMPTY)
            return error_set(err, ERR_CONFLICT, "group %.*s has members; stop them first",
                             VIEW_ARGS(name));
        TRY(group_offsets_commit(coordinator->streams, name, offsets, prepare_write(&awaited),
                                 err));
    }
    await_write(&awaited);
    *err = awaited.write.result;
    return err->code;
}
