#include "stream/coordinator.h"

#include "stream/group_offsets.h"

enum {
    SESSION_TIMEOUT_MIN_MS = 1000,
    SESSION_TIMEOUT_MAX_MS = 30 * 60 * 1000,
    GROUP_MEMBERS_MAX = 10000,
    MEMBERS_MAX = 100000,
    PROTOCOLS_MAX = 32,
    CLIENT_ID_IN_MEMBER_ID_BYTES = 200,
};

static void answer(struct group_waiter **slot, enum group_result result, const struct group *group,
                   const struct member *member)
{
    struct group_waiter *waiter = *slot;
    *slot = NULL;
    if (waiter != NULL)
        waiter->answer(waiter, result, group, member);
}

static void set_bytes(struct buf *buf, struct view bytes)
{
    buf->size = 0;
    buf_put_view(buf, bytes);
}

static const struct named_bytes *find_named(const struct named_bytes_list *list, struct view name)
{
    vec_each(item, list)
        if (view_equal(item->name, name))
            return item;
    return NULL;
}

struct view member_metadata(const struct group *group, const struct member *member)
{
    const struct named_bytes *found = find_named(&member->protocols, buf_view(&group->protocol));
    return found ? found->bytes : view_text("");
}

static struct member *find_instance(const struct group *group, struct view instance_id)
{
    vec_each(member, &group->members)
        if (instance_id.data && (*member)->instance_id.data &&
            view_equal((*member)->instance_id, instance_id))
            return *member;
    return NULL;
}

static enum group_result find_member(const struct group *group, const struct member_ref *who,
                                     struct member **out)
{
    *out = NULL;
    if (group == NULL)
        return GROUP_UNKNOWN_MEMBER;
    vec_each(member, &group->members)
        if (view_equal(buf_view(&(*member)->id), who->member_id))
            *out = *member;
    struct member *instance = find_instance(group, who->instance_id);
    if (instance != NULL && instance != *out)
        return GROUP_FENCED_INSTANCE;
    return *out ? GROUP_OK : GROUP_UNKNOWN_MEMBER;
}

/* Finds a member of the current generation, and takes the call as a sign of life. */
static enum group_result find_current(const struct group *group, const struct member_ref *who,
                                      int64_t now_ms, struct member **out)
{
    enum group_result result = find_member(group, who, out);
    if (result != GROUP_OK || (*out)->pending)
        return result == GROUP_OK ? GROUP_UNKNOWN_MEMBER : result;
    if (who->generation != group->generation)
        return GROUP_OLD_GENERATION;
    (*out)->expires_ms = now_ms + (*out)->session_timeout_ms;
    return GROUP_OK;
}

static void begin_rebalance(struct group *group, int64_t now_ms)
{
    if (group->state == GROUP_JOINING)
        return;
    group->state = GROUP_JOINING;
    group->deadline_ms = now_ms;
    vec_each(slot, &group->members) {
        struct member *member = *slot;
        if (member->syncing != NULL)
            member->expires_ms = now_ms + member->session_timeout_ms;
        answer(&member->syncing, GROUP_REBALANCING, group, member);
        group->deadline_ms = MAX(group->deadline_ms, now_ms + member->rebalance_timeout_ms);
    }
}

static void remove_member(struct coordinator *coordinator, struct group *group,
                          struct member *member, enum group_result reason, int64_t now_ms)
{
    answer(&member->joining, reason, NULL, NULL);
    answer(&member->syncing, reason, NULL, NULL);
    for (size_t i = 0; i < group->members.count; i++)
        if (group->members.items[i] == member)
            vec_remove(&group->members, i, 1);
    if (group->leader == member)
        group->leader = NULL;
    if (!member->pending)
        begin_rebalance(group, now_ms);
    coordinator->members--;
    arena_free(&member->joined);
    buf_free(&member->id);
    buf_free(&member->assignment);
    free(member);
}

static bool all_support(const struct group *group, struct view protocol, const struct member *but)
{
    vec_each(member, &group->members)
        if (*member != but && !(*member)->pending && !find_named(&(*member)->protocols, protocol))
            return false;
    return true;
}

/* Each member votes for its favourite among the protocols that all support. */
static struct view elect_protocol(const struct group *group)
{
    const struct named_bytes_list *candidates = &group->leader->protocols;
    bool common[PROTOCOLS_MAX] = {0};
    size_t votes[PROTOCOLS_MAX] = {0};
    for (size_t i = 0; i < candidates->count; i++)
        common[i] = all_support(group, candidates->items[i].name, NULL);
    size_t winner = 0;
    vec_each(member, &group->members) {
        vec_each(protocol, &(*member)->protocols) {
            const struct named_bytes *candidate = find_named(candidates, protocol->name);
            size_t at = candidate ? (size_t)(candidate - candidates->items) : 0;
            if (candidate == NULL || !common[at])
                continue;
            if (++votes[at] > votes[winner])
                winner = at;
            break;
        }
    }
    return candidates->items[winner].name;
}

static void finish_join_if_due(struct coordinator *coordinator, struct group *group, int64_t now_ms)
{
    if (group->state != GROUP_JOINING || now_ms < group->not_before_ms)
        return;
    for (size_t i = group->members.count; i-- > 0;) {
        struct member *member = group->members.items[i];
        if (member->joining != NULL || member->pending)
            continue;
        if (now_ms < group->deadline_ms)
            return;
        remove_member(coordinator, group, member, GROUP_UNKNOWN_MEMBER, now_ms);
    }
    vec_each(member, &group->members)
        if (group->leader == NULL && !(*member)->pending)
            group->leader = *member;
    group->generation++;
    group->state = group->leader ? GROUP_SYNCING : GROUP_EMPTY;
    if (group->leader == NULL)
        return;
    group->deadline_ms =
        now_ms + MAX(group->leader->rebalance_timeout_ms, group->leader->session_timeout_ms);
    set_bytes(&group->protocol, elect_protocol(group));
    vec_each(slot, &group->members) {
        struct member *member = *slot;
        if (!member->pending)
            member->expires_ms = now_ms + member->session_timeout_ms;
        answer(&member->joining, GROUP_OK, group, member);
    }
}

static bool is_consistent(const struct group *group, const struct join *join,
                          const struct member *member)
{
    bool alone = true;
    vec_each(other, &group->members)
        alone &= *other == member || (*other)->pending;
    if (!alone && !view_equal(buf_view(&group->protocol_type), join->protocol_type))
        return false;
    vec_each(protocol, &join->protocols)
        if (all_support(group, protocol->name, member))
            return true;
    return false;
}

static enum group_result check_join(const struct join *join)
{
    if (join->who.group.size == 0 || join->who.group.size > GROUP_NAME_MAX_BYTES)
        return GROUP_BAD_NAME;
    if (join->session_timeout_ms < SESSION_TIMEOUT_MIN_MS ||
        join->session_timeout_ms > SESSION_TIMEOUT_MAX_MS)
        return GROUP_BAD_SESSION_TIMEOUT;
    if (join->protocol_type.size == 0 || join->protocols.count == 0 ||
        join->protocols.count > PROTOCOLS_MAX)
        return GROUP_INCONSISTENT_PROTOCOL;
    return GROUP_OK;
}

static struct member *add_member(struct coordinator *coordinator, struct group *group,
                                 const struct join *join, int64_t now_ms)
{
    struct member *member = mem_zeroed(sizeof *member);
    buf_put(&member->id, join->client_id.data,
            MIN(join->client_id.size, CLIENT_ID_IN_MEMBER_ID_BYTES));
    buf_printf(&member->id, "-%s", uuid_format(uuid_random()).text);
    member->pending = true;
    member->expires_ms = now_ms + join->session_timeout_ms;
    vec_push(&group->members, member);
    coordinator->members++;
    return member;
}

static bool has_same_protocols(const struct member *member, const struct join *join)
{
    bool same = member->protocols.count == join->protocols.count;
    for (size_t i = 0; same && i < join->protocols.count; i++)
        same = view_equal(member->protocols.items[i].name, join->protocols.items[i].name) &&
               view_equal(member->protocols.items[i].bytes, join->protocols.items[i].bytes);
    return same;
}

static void update_member(struct member *member, const struct join *join)
{
    struct arena *arena = &member->joined;
    arena_free(arena);
    member->pending = false;
    member->instance_id = arena_copy(arena, join->who.instance_id);
    member->client_id = arena_copy(arena, join->client_id);
    member->client_host = arena_copy(arena, join->client_host);
    member->session_timeout_ms = join->session_timeout_ms;
    member->rebalance_timeout_ms =
        join->rebalance_timeout_ms < 0 ? join->session_timeout_ms : join->rebalance_timeout_ms;
    arena_array(arena, &member->protocols, join->protocols.count);
    for (size_t i = 0; i < join->protocols.count; i++)
        member->protocols.items[i] =
            (struct named_bytes){arena_copy(arena, join->protocols.items[i].name),
                                 arena_copy(arena, join->protocols.items[i].bytes)};
}

static enum group_result admit(struct coordinator *coordinator, struct group *group,
                               const struct join *join, int64_t now_ms, struct member **out)
{
    if (join->who.member_id.size > 0) {
        enum group_result result = find_member(group, &join->who, out);
        if (result != GROUP_OK)
            return result;
        return is_consistent(group, join, *out) ? GROUP_OK : GROUP_INCONSISTENT_PROTOCOL;
    }
    struct member *replaced = find_instance(group, join->who.instance_id);
    if (!is_consistent(group, join, replaced))
        return GROUP_INCONSISTENT_PROTOCOL;
    if (replaced != NULL)
        remove_member(coordinator, group, replaced, GROUP_FENCED_INSTANCE, now_ms);
    if (group->members.count >= GROUP_MEMBERS_MAX || coordinator->members >= MEMBERS_MAX)
        return GROUP_FULL;
    *out = add_member(coordinator, group, join, now_ms);
    return join->id_first && !join->who.instance_id.data ? GROUP_MEMBER_ID_REQUIRED : GROUP_OK;
}

void coordinator_join(struct coordinator *coordinator, const struct join *join,
                      struct group_waiter *waiter, int64_t now_ms)
{
    enum group_result result = check_join(join);
    struct group *group = map_get(&coordinator->groups, join->who.group);
    if (result == GROUP_OK && group == NULL) {
        group = mem_zeroed(sizeof *group);
        map_put(&coordinator->groups, join->who.group, group);
    }
    struct member *member = NULL;
    if (result == GROUP_OK)
        result = admit(coordinator, group, join, now_ms, &member);
    if (result != GROUP_OK) {
        waiter->answer(waiter, result, NULL, result == GROUP_MEMBER_ID_REQUIRED ? member : NULL);
        return;
    }
    /* A member that only missed its answer gets it again. The leader asks for a new assignment. */
    if (has_same_protocols(member, join) &&
        (group->state == GROUP_SYNCING ||
         (group->state == GROUP_STABLE && member != group->leader))) {
        member->expires_ms = now_ms + member->session_timeout_ms;
        waiter->answer(waiter, GROUP_OK, group, member);
        return;
    }
    if (group->state == GROUP_EMPTY)
        group->not_before_ms = now_ms + coordinator->initial_delay_ms;
    update_member(member, join);
    set_bytes(&group->protocol_type, join->protocol_type);
    answer(&member->joining, GROUP_REBALANCING, NULL, member);
    member->joining = waiter;
    begin_rebalance(group, now_ms);
    finish_join_if_due(coordinator, group, now_ms);
}

void coordinator_sync(struct coordinator *coordinator, const struct member_ref *who,
                      const struct named_bytes_list *assignments, struct group_waiter *waiter,
                      int64_t now_ms)
{
    struct group *group = map_get(&coordinator->groups, who->group);
    struct member *member;
    enum group_result result = find_current(group, who, now_ms, &member);
    if (result == GROUP_OK && group->state == GROUP_JOINING)
        result = GROUP_REBALANCING;
    if (result != GROUP_OK || group->state == GROUP_STABLE) {
        waiter->answer(waiter, result, group, member);
        return;
    }
    answer(&member->syncing, GROUP_REBALANCING, group, member);
    member->syncing = waiter;
    if (member != group->leader)
        return;
    group->state = GROUP_STABLE;
    vec_each(slot, &group->members) {
        member = *slot;
        const struct named_bytes *assigned = find_named(assignments, buf_view(&member->id));
        set_bytes(&member->assignment, assigned ? assigned->bytes : view_text(""));
        if (member->syncing != NULL)
            member->expires_ms = now_ms + member->session_timeout_ms;
        answer(&member->syncing, GROUP_OK, group, member);
    }
}

enum group_result coordinator_heartbeat(struct coordinator *coordinator,
                                        const struct member_ref *who, int64_t now_ms)
{
    struct group *group = map_get(&coordinator->groups, who->group);
    struct member *member;
    enum group_result result = find_current(group, who, now_ms, &member);
    return result == GROUP_OK && group->state == GROUP_JOINING ? GROUP_REBALANCING : result;
}

enum group_result coordinator_leave(struct coordinator *coordinator, const struct member_ref *who,
                                    int64_t now_ms)
{
    struct group *group = map_get(&coordinator->groups, who->group);
    /* An administrator removes a static member by its instance id alone. */
    struct member *member =
        group && who->member_id.size == 0 ? find_instance(group, who->instance_id) : NULL;
    enum group_result result = member ? GROUP_OK : find_member(group, who, &member);
    if (result == GROUP_OK) {
        remove_member(coordinator, group, member, GROUP_UNKNOWN_MEMBER, now_ms);
        finish_join_if_due(coordinator, group, now_ms);
    }
    return result;
}

enum group_result coordinator_may_commit(struct coordinator *coordinator,
                                         const struct member_ref *who, int64_t now_ms)
{
    if (who->group.size > GROUP_NAME_MAX_BYTES)
        return GROUP_BAD_NAME;
    struct group *group = map_get(&coordinator->groups, who->group);
    if (who->generation < 0 && (group == NULL || group->state == GROUP_EMPTY))
        return GROUP_OK;
    struct member *member;
    enum group_result result = find_current(group, who, now_ms, &member);
    return result == GROUP_OK && group->state == GROUP_SYNCING ? GROUP_REBALANCING : result;
}

static void group_free(struct group *group)
{
    buf_free(&group->protocol_type);
    buf_free(&group->protocol);
    vec_free(&group->members);
    free(group);
}

void coordinator_tick(struct coordinator *coordinator, int64_t now_ms)
{
    for (struct map_walk walk = {0}; map_next(&coordinator->groups, &walk);) {
        struct group *group = walk.value;
        for (size_t i = group->members.count; i-- > 0;) {
            struct member *member = group->members.items[i];
            bool silent = !member->joining && !member->syncing && now_ms >= member->expires_ms;
            bool never_assigned = member == group->leader && group->state == GROUP_SYNCING &&
                                  now_ms >= group->deadline_ms;
            if (silent || never_assigned)
                remove_member(coordinator, group, member, GROUP_UNKNOWN_MEMBER, now_ms);
        }
        finish_join_if_due(coordinator, group, now_ms);
        if (group->members.count == 0)
            group_free(map_remove(&coordinator->groups, walk.key));
    }
}

void coordinator_clear(struct coordinator *coordinator)
{
    for (struct map_walk walk = {0}; map_next(&coordinator->groups, &walk);) {
        struct group *group = walk.value;
        while (group->members.count > 0)
            remove_member(coordinator, group, *vec_last(&group->members), GROUP_UNKNOWN_MEMBER, 0);
        group_free(group);
    }
    map_free(&coordinator->groups);
}
