/* All the groups, behind one lock, which is taken before the stream service's.
 *
 * 1. No member hears of an assignment before there has been an attempt to save it.
 * 2. A group that only has offsets is not here; its offsets say that it exists.
 */
#include "cluster/cluster.h"
#include "stream/coordinator_internal.h"

#define GROUP_MAX_BYTES (64 * MIB)
#define ALL_GROUPS_MAX_BYTES (256 * MIB)
#define SESSION_TIMEOUT_MIN_MS SECOND_MS
#define SESSION_TIMEOUT_MAX_MS (30 * MINUTE_MS)
/* How long a group with neither members nor offsets is remembered, at least. */
#define UNUSED_MAX_MS (10 * MINUTE_MS)

static bool is_ours_in(const struct coordinator *coordinator, const struct roster *roster,
                       struct view name)
{
    struct cluster *cluster = cluster_of(coordinator->meta);
    const struct node *owner = roster ? roster_name_owner(roster, name) : NULL;
    return cluster == NULL || (owner != NULL && owner->life == cluster_life(cluster));
}

bool coordinator_owns(const struct coordinator *coordinator, struct view name)
{
    struct cluster *cluster = cluster_of(coordinator->meta);
    return cluster == NULL ||
           (coordinator->roster != NULL &&
            cluster_is_self(cluster, roster_name_owner(coordinator->roster, name)));
}

bool coordinator_has(struct coordinator *coordinator, struct view name)
{
    LOCKED(&coordinator->lock);
    return coordinator_owns(coordinator, name);
}

static void unload(struct coordinator *coordinator, struct group *group)
{
    struct view name = buf_view(&group->name);
    coordinator->bytes -= group->charged_bytes;
    map_remove(&coordinator->active, name);
    group_free(map_remove(&coordinator->groups, name));
}

void coordinator_forget(struct coordinator *coordinator, struct group *group)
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
        coordinator_forget(coordinator, group);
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
        coordinator_owns(coordinator, join->who.group) ? check_join(join) : GROUP_ELSEWHERE;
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

enum group_result coordinator_find(struct coordinator *coordinator, struct view name,
                                   struct group **out)
{
    *out = map_get(&coordinator->groups, name);
    if (!coordinator_owns(coordinator, name))
        return GROUP_ELSEWHERE;
    return *out ? GROUP_OK : name.size == 0 ? GROUP_BAD_NAME : GROUP_UNKNOWN_MEMBER;
}

void coordinator_sync(struct coordinator *coordinator, const struct sync *sync,
                      struct group_waiter *waiter, int64_t now_ms)
{
    LOCKED(&coordinator->lock);
    struct group *group;
    enum group_result result = coordinator_find(coordinator, sync->who.group, &group);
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
    enum group_result result = coordinator_find(coordinator, who->group, &group);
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
    enum group_result result = coordinator_find(coordinator, who->group, &group);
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
    if (coordinator_find(coordinator, who->group, &group) == GROUP_ELSEWHERE)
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
            coordinator_forget(coordinator, group);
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
