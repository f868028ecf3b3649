/* All the groups, behind one lock, which is taken before the stream service's.
 *
 * 1. No member hears of an assignment before there has been an attempt to save it.
 * 2. A group that only has offsets is not here; its offsets say that it exists.
 */
#include "cluster/cluster.h"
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
    struct meta *meta;
    struct group_store *store;
    pthread_mutex_t lock;
    struct roster *roster; /* in a cluster */
    struct map groups;     /* by name */
    struct map active;     /* those with members */
    size_t bytes;
    int64_t next_sweep_ms;
};

static bool is_ours_in(const struct coordinator *coordinator, const struct roster *roster,
                       struct view name)
{
    struct cluster *cluster = cluster_of(coordinator->meta);
    const struct node *owner = roster ? roster_name_owner(roster, name) : NULL;
    return cluster == NULL || (owner != NULL && owner->life == cluster_life(cluster));
}

/* Needs the lock. Unlike the above, it also wants this node's lease to be in force. */
static bool is_ours(const struct coordinator *coordinator, struct view name)
{
    struct cluster *cluster = cluster_of(coordinator->meta);
    return cluster == NULL ||
           (coordinator->roster != NULL &&
            cluster_is_self(cluster, roster_name_owner(coordinator->roster, name)));
}

bool coordinator_has(struct coordinator *coordinator, struct view name)
{
    LOCKED(&coordinator->lock);
    return is_ours(coordinator, name);
}

static void unload(struct coordinator *coordinator, struct group *group)
{
    struct view name = buf_view(&group->name);
    coordinator->bytes -= group->charged_bytes;
    map_remove(&coordinator->active, name);
    group_free(map_remove(&coordinator->groups, name));
}

static void forget(struct coordinator *coordinator, struct group *group)
{
    if (group->generation > 0)
        group_store_save(coordinator->store, buf_view(&group->name), (struct view){0});
    unload(coordinator, group);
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

static void hand_over(struct coordinator *coordinator, struct group *group)
{
    vec_each(member, &group->members)
        group_dismiss_waiters(group, *member, GROUP_ELSEWHERE);
    for (struct task *task; (task = task_list_pop(&group->answered)) != NULL;)
        group_store_then(coordinator->store, task);
    unload(coordinator, group);
}

enum status coordinator_adopt(struct coordinator *coordinator, struct roster *roster,
                              struct error *err)
{
    OWNED(saved_groups_free) struct map saved = {0};
    TRY(group_store_load(coordinator->meta, &saved, err));
    LOCKED(&coordinator->lock);
    for (struct map_walk walk = {0}; map_next(&coordinator->groups, &walk);)
        if (!is_ours_in(coordinator, roster, walk.key))
            hand_over(coordinator, walk.value);
    for (struct map_walk walk = {0}; map_next(&saved, &walk);) {
        bool had = coordinator->roster && is_ours_in(coordinator, coordinator->roster, walk.key);
        if (had || !is_ours_in(coordinator, roster, walk.key))
            continue;
        map_put(&coordinator->groups, walk.key, walk.value);
        follow_up(coordinator, map_remove(&saved, walk.key));
    }
    roster_release(&coordinator->roster);
    coordinator->roster = roster_retain(roster);
    return OK;
}

enum status coordinator_open(struct streams *streams, struct meta *meta, struct coordinator **out,
                             struct error *err)
{
    struct coordinator *coordinator = mem_zeroed(sizeof *coordinator);
    coordinator->streams = streams;
    coordinator->meta = meta;
    coordinator->store = group_store_start(meta);
    pthread_mutex_init(&coordinator->lock, NULL);
    if (cluster_of(meta) != NULL || coordinator_adopt(coordinator, NULL, err) == OK) {
        *out = coordinator;
        return OK;
    }
    coordinator_close(coordinator);
    return err->code;
}

void coordinator_close(struct coordinator *coordinator)
{
    if (coordinator == NULL)
        return;
    group_store_stop(coordinator->store);
    roster_release(&coordinator->roster);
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
    LOCKED(&coordinator->lock);
    enum group_result result =
        is_ours(coordinator, join->who.group) ? check_join(join) : GROUP_ELSEWHERE;
    if (result != GROUP_OK) {
        refuse(coordinator, waiter, result);
        return;
    }
    struct group *group = map_get(&coordinator->groups, join->who.group);
    if (group == NULL) {
        group = group_new(join->who.group);
        map_put(&coordinator->groups, join->who.group, group);
    }
    group_join(group, join, room_for(coordinator, group), waiter, now_ms);
    follow_up(coordinator, group);
}

static enum group_result find_group(struct coordinator *coordinator, struct view name,
                                    struct group **out)
{
    *out = map_get(&coordinator->groups, name);
    if (!is_ours(coordinator, name))
        return GROUP_ELSEWHERE;
    return *out ? GROUP_OK : name.size == 0 ? GROUP_BAD_NAME : GROUP_UNKNOWN_MEMBER;
}

void coordinator_sync(struct coordinator *coordinator, const struct sync *sync,
                      struct group_waiter *waiter, int64_t now_ms)
{
    LOCKED(&coordinator->lock);
    struct group *group;
    enum group_result result = find_group(coordinator, sync->who.group, &group);
    if (result != GROUP_OK) {
        refuse(coordinator, waiter, result);
        return;
    }
    group_sync(group, sync, room_for(coordinator, group), waiter, now_ms);
    follow_up(coordinator, group);
}

enum group_result coordinator_heartbeat(struct coordinator *coordinator,
                                        const struct member_ref *who, int64_t now_ms)
{
    LOCKED(&coordinator->lock);
    struct group *group;
    enum group_result result = find_group(coordinator, who->group, &group);
    if (result != GROUP_OK)
        return result;
    result = group_check_member(group, who, now_ms);
    return result == GROUP_OK && group->state == GROUP_JOINING ? GROUP_REBALANCING : result;
}

enum group_result coordinator_leave(struct coordinator *coordinator, const struct member_ref *who,
                                    int64_t now_ms)
{
    LOCKED(&coordinator->lock);
    struct group *group;
    enum group_result result = find_group(coordinator, who->group, &group);
    if (result != GROUP_OK)
        return result;
    result = group_leave(group, who, now_ms);
    follow_up(coordinator, group);
    return result;
}

static enum group_result may_commit(struct coordinator *coordinator, const struct member_ref *who,
                                    bool in_transaction, int64_t now_ms)
{
    if (who->group.size > GROUP_NAME_MAX_BYTES)
        return GROUP_BAD_NAME;
    LOCKED(&coordinator->lock);
    struct group *group;
    if (find_group(coordinator, who->group, &group) == GROUP_ELSEWHERE)
        return GROUP_ELSEWHERE;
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
    OWNED(saved_groups_free) struct map saved = {0};
    if (!coordinator_has(coordinator, name) && name.size <= GROUP_NAME_MAX_BYTES)
        group_store_load_one(coordinator->meta, name, &saved);
    LOCKED(&coordinator->lock);
    const struct group *group = map_get(saved.count ? &saved : &coordinator->groups, name);
    if (group != NULL)
        return group_summarise(group, true, arena);
    bool exists = group_offsets_exist(coordinator->streams, name);
    return (struct group_summary){arena_copy(arena, name), exists ? GROUP_EMPTY : GROUP_DEAD};
}

struct listing {
    const struct coordinator *coordinator;
    const struct map *saved; /* with it, other nodes' groups are listed too */
    struct arena *arena;
    VEC(struct group_summary) groups;
};

static void list_if_only_offsets(void *context, struct view name)
{
    struct listing *listing = context;
    const struct coordinator *coordinator = listing->coordinator;
    const struct map *known = is_ours(coordinator, name) ? &coordinator->groups : listing->saved;
    if (known != NULL && map_get(known, name) == NULL)
        vec_push(&listing->groups, (struct group_summary){arena_copy(listing->arena, name)});
}

static int compare_names(const void *a, const void *b)
{
    return view_compare(((const struct group_summary *)a)->name,
                        ((const struct group_summary *)b)->name);
}

static struct group_summaries list_groups(struct coordinator *coordinator, const struct map *saved,
                                          struct arena *arena)
{
    struct listing listing = {coordinator, saved, arena};
    {
        LOCKED(&coordinator->lock);
        for (struct map_walk walk = {0}; map_next(&coordinator->groups, &walk);)
            if (is_ours(coordinator, walk.key))
                vec_push(&listing.groups, group_summarise(walk.value, false, arena));
        for (struct map_walk walk = {0}; saved != NULL && map_next(saved, &walk);)
            if (!is_ours(coordinator, walk.key))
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

struct group_summaries coordinator_list(struct coordinator *coordinator, struct arena *arena)
{
    return list_groups(coordinator, NULL, arena);
}

struct group_summaries coordinator_list_all(struct coordinator *coordinator, struct arena *arena)
{
    OWNED(saved_groups_free) struct map saved = {0};
    /* Without them, their offsets still show that they exist. */
    if (cluster_of(coordinator->meta) != NULL)
        (void)!group_store_load(coordinator->meta, &saved, &(struct error){0});
    return list_groups(coordinator, &saved, arena);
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
    if (find_group(coordinator, name, out) == GROUP_ELSEWHERE)
        return GROUP_ELSEWHERE;
    return *out || group_offsets_exist(coordinator->streams, name) ? GROUP_OK : GROUP_NOT_FOUND;
}

enum group_result coordinator_delete_group(struct coordinator *coordinator, struct view name)
{
    struct awaited_write offsets;
    struct awaited_write membership;
    {
        LOCKED(&coordinator->lock);
        struct group *group;
        enum group_result result = find_existing(coordinator, name, &group);
        if (result != GROUP_OK)
            return result;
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
        enum group_result result = find_existing(coordinator, name, &group);
        if (result != GROUP_OK)
            return result;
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
        struct group *group;
        if (find_group(coordinator, name, &group) == GROUP_ELSEWHERE)
            return error_set(err, ERR_UNAVAILABLE, "the group is moving to another node");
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
