/* Takes a group through Kafka's classic protocol: members join, their leader assigns, and all sync.
 * A cooperative rebalance is two such rounds, which the members ask for by themselves.
 *
 * 1. A group that is syncing or stable has a leader, and all its members support its protocol.
 * 2. A static member keeps its place, and its assignment, until its session runs out.
 */
#include "format/consumer_protocol.h"
#include "stream/group.h"

#include "base/random.h"

enum {
    GROUP_MEMBERS_MAX = 10000,
    MEMBER_ID_PREFIX_MAX_BYTES = 200,
};

static void answer(struct group *group, const struct member *member, struct group_waiter **slot,
                   enum group_result result)
{
    struct group_waiter *waiter = *slot;
    if (waiter == NULL)
        return;
    bool is_join = member != NULL && slot == &member->joining;
    *slot = NULL;
    waiter->result = result;
    if (member != NULL)
        waiter->member_id = arena_copy(waiter->arena, buf_view(&member->id));
    if (member != NULL && result == GROUP_OK) {
        waiter->group = group_summarise(group, is_join && member == group->leader, waiter->arena);
        if (!is_join)
            waiter->assignment = arena_copy(waiter->arena, buf_view(&member->assignment));
    }
    task_list_push(&group->answered, &waiter->done);
}

void group_dismiss_waiters(struct group *group, struct member *member, enum group_result reason)
{
    answer(group, NULL, &member->joining, reason);
    answer(group, NULL, &member->syncing, reason);
}

/* A member's session does not run while it waits for us. */
static void release(struct group *group, struct member *member, struct group_waiter **slot,
                    enum group_result result, int64_t now_ms)
{
    if (*slot != NULL)
        member->expires_ms = now_ms + member->session_timeout_ms;
    answer(group, member, slot, result);
}

static void set_bytes(struct buf *buf, struct view bytes)
{
    buf->size = 0;
    buf_put_view(buf, bytes);
}

static enum group_result find_member(const struct group *group, const struct member_ref *who,
                                     struct member **out)
{
    *out = map_get(&group->by_id, who->member_id);
    struct member *instance = group_find_instance(group, who->instance_id);
    if (instance != NULL && instance != *out)
        return GROUP_FENCED_INSTANCE;
    bool unknown_instance = instance == NULL && who->instance_id.data != NULL;
    return *out && !unknown_instance ? GROUP_OK : GROUP_UNKNOWN_MEMBER;
}

enum group_result group_check_member(struct group *group, const struct member_ref *who,
                                     int64_t now_ms)
{
    struct member *member;
    enum group_result result = find_member(group, who, &member);
    if (result != GROUP_OK || member->pending)
        return result == GROUP_OK ? GROUP_UNKNOWN_MEMBER : result;
    if (who->generation != group->generation)
        return GROUP_OLD_GENERATION;
    member->expires_ms = now_ms + member->session_timeout_ms;
    return GROUP_OK;
}

static void begin_rebalance(struct group *group, int64_t now_ms)
{
    if (group->state == GROUP_JOINING)
        return;
    group->state = GROUP_JOINING;
    group->deadline_ms = now_ms;
    vec_each(member, &group->members) {
        release(group, *member, &(*member)->syncing, GROUP_REBALANCING, now_ms);
        group->deadline_ms = MAX(group->deadline_ms, now_ms + (*member)->rebalance_timeout_ms);
    }
}

static void remove_member(struct group *group, struct member *member, int64_t now_ms)
{
    bool counted = !member->pending;
    group_dismiss_waiters(group, member, GROUP_UNKNOWN_MEMBER);
    group_drop_member(group, member);
    if (counted)
        begin_rebalance(group, now_ms);
}

static bool all_support(const struct group *group, struct view protocol, const struct member *but)
{
    vec_each(member, &group->members)
        if (*member != but && !(*member)->pending &&
            !named_bytes_find(&(*member)->protocols, protocol))
            return false;
    return true;
}

/* Each member votes for its favourite among the protocols that all support. */
static struct view elect_protocol(const struct group *group)
{
    const struct named_bytes_list *candidates = &group->leader->protocols;
    bool common[GROUP_PROTOCOLS_MAX] = {0};
    size_t votes[GROUP_PROTOCOLS_MAX] = {0};
    for (size_t i = 0; i < candidates->count; i++)
        common[i] = all_support(group, candidates->items[i].name, NULL);
    size_t winner = 0;
    vec_each(member, &group->members) {
        vec_each(protocol, &(*member)->protocols) {
            const struct named_bytes *candidate = named_bytes_find(candidates, protocol->name);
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

/* Returns whether the wait for members is over. Those that are late go, unless they are static. */
static bool close_joining(struct group *group, int64_t now_ms)
{
    for (size_t i = group->members.count; i-- > 0;) {
        struct member *member = group->members.items[i];
        if (member->joining != NULL || member->pending)
            continue;
        if (now_ms < group->deadline_ms)
            return false;
        if (member->instance_id.data == NULL)
            remove_member(group, member, now_ms);
    }
    if (group->leader != NULL && group->leader->joining == NULL)
        group->leader = NULL;
    vec_each(member, &group->members)
        if (group->leader == NULL && (*member)->joining != NULL)
            group->leader = *member;
    return group->leader != NULL || group->by_instance.count == 0;
}

static void finish_join_if_due(struct group *group, int64_t now_ms)
{
    if (group->state != GROUP_JOINING || now_ms < group->not_before_ms ||
        !close_joining(group, now_ms))
        return;
    group->generation = group->generation == INT32_MAX ? 1 : group->generation + 1;
    if (group->leader == NULL) {
        group->state = GROUP_EMPTY;
        group->protocol.size = 0;
        group->deadline_ms = now_ms;
        group->unsaved = true;
        return;
    }
    group->state = GROUP_SYNCING;
    group->deadline_ms =
        now_ms + MAX(group->leader->rebalance_timeout_ms, group->leader->session_timeout_ms);
    set_bytes(&group->protocol, elect_protocol(group));
    vec_each(member, &group->members)
        release(group, *member, &(*member)->joining, GROUP_OK, now_ms);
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

static size_t join_bytes(const struct join *join)
{
    size_t bytes = join->who.instance_id.size + join->client_id.size + join->protocol_type.size;
    vec_each(protocol, &join->protocols)
        bytes += protocol->name.size + protocol->bytes.size;
    return bytes;
}

/* Finds the member that is joining again, or the one whose place a static member takes. */
static enum group_result admit(const struct group *group, const struct join *join,
                               size_t room_bytes, struct member **out)
{
    *out = group_find_instance(group, join->who.instance_id);
    enum group_result result =
        join->who.member_id.size > 0 ? find_member(group, &join->who, out) : GROUP_OK;
    if (result != GROUP_OK)
        return result;
    if (!is_consistent(group, join, *out))
        return GROUP_INCONSISTENT_PROTOCOL;
    if (*out != NULL)
        return join_bytes(join) > room_bytes + (*out)->joined.used_bytes ? GROUP_FULL : GROUP_OK;
    bool full = group->members.count >= GROUP_MEMBERS_MAX ||
                GROUP_OVERHEAD_BYTES + join_bytes(join) > room_bytes;
    return full ? GROUP_FULL : GROUP_OK;
}

static struct view new_member_id(const struct join *join, struct arena *arena)
{
    struct view prefix = join->who.instance_id.data ? join->who.instance_id : join->client_id;
    prefix.size = MIN(prefix.size, MEMBER_ID_PREFIX_MAX_BYTES);
    return view_text(
        arena_printf(arena, "%.*s-%s", VIEW_ARGS(prefix), uuid_format(uuid_random()).text));
}

static bool has_same_protocols(const struct member *member, const struct join *join)
{
    bool same = member->protocols.count == join->protocols.count;
    for (size_t i = 0; same && i < join->protocols.count; i++)
        same = view_equal(member->protocols.items[i].name, join->protocols.items[i].name) &&
               view_equal(member->protocols.items[i].bytes, join->protocols.items[i].bytes);
    return same;
}

/* The rest of a restarted member's metadata differs as a rule, for it owns no partitions yet. */
static bool wants_same_topics(const struct group *group, const struct member *member,
                              const struct join *join)
{
    const struct named_bytes *sent = named_bytes_find(&join->protocols, buf_view(&group->protocol));
    if (sent == NULL || !view_equal(buf_view(&group->protocol_type), join->protocol_type))
        return false;
    OWNED(map_free) struct map before = {0};
    OWNED(map_free) struct map now = {0};
    if (!view_is(join->protocol_type, CONSUMER_PROTOCOL_TYPE) ||
        !subscription_add_topics(member_metadata(group, member), &before) ||
        !subscription_add_topics(sent->bytes, &now))
        return true;
    bool same = before.count == now.count;
    for (struct map_walk walk = {0}; same && map_next(&now, &walk);)
        same = map_get(&before, walk.key) != NULL;
    return same;
}

/* A static member has restarted. Returns whether it could carry on with no rebalance. */
static bool take_over(struct group *group, struct member *member, const struct join *join,
                      struct group_waiter *waiter, int64_t now_ms)
{
    struct view old_id = arena_copy(waiter->arena, buf_view(&member->id));
    bool undisturbed = group->state == GROUP_STABLE && wants_same_topics(group, member, join);
    group_dismiss_waiters(group, member, GROUP_FENCED_INSTANCE);
    group_rename_member(group, member, new_member_id(join, waiter->arena));
    group_update_member(group, member, join);
    if (!undisturbed || !view_equal(elect_protocol(group), buf_view(&group->protocol)))
        return false;
    group->unsaved = true;
    member->joining = waiter;
    release(group, member, &member->joining, GROUP_OK, now_ms);
    waiter->keep_assignment = member == group->leader && join->may_keep_assignment;
    /* An older client would assign anew, so it is not told that it leads. */
    if (member == group->leader && !join->may_keep_assignment) {
        waiter->group.leader = old_id;
        waiter->group.members.count = 0;
    }
    return true;
}

static void await_others(struct group *group, struct member *member, const struct join *join,
                         struct group_waiter *waiter, int64_t now_ms)
{
    bool gathering = group->state == GROUP_EMPTY || now_ms < group->not_before_ms;
    group_update_member(group, member, join);
    set_bytes(&group->protocol_type, join->protocol_type);
    answer(group, member, &member->joining, GROUP_REBALANCING);
    member->joining = waiter;
    begin_rebalance(group, now_ms);
    if (gathering)
        group->not_before_ms = MIN(now_ms + join->initial_delay_ms, group->deadline_ms);
    finish_join_if_due(group, now_ms);
}

void group_join(struct group *group, const struct join *join, size_t room_bytes,
                struct group_waiter *waiter, int64_t now_ms)
{
    struct member *member;
    enum group_result result = admit(group, join, room_bytes, &member);
    if (result != GROUP_OK) {
        answer(group, NULL, &waiter, result);
        return;
    }
    if (member == NULL) {
        member = group_add_member(group, new_member_id(join, waiter->arena));
        member->expires_ms = now_ms + join->session_timeout_ms;
        if (join->id_first && join->who.instance_id.data == NULL) {
            answer(group, member, &waiter, GROUP_MEMBER_ID_REQUIRED);
            return;
        }
    } else if (join->who.member_id.size == 0) {
        if (take_over(group, member, join, waiter, now_ms))
            return;
    } else if (has_same_protocols(member, join) &&
               (group->state == GROUP_SYNCING ||
                (group->state == GROUP_STABLE && member != group->leader))) {
        /* It only missed its answer. A leader, though, is asking for a new assignment. */
        member->joining = waiter;
        release(group, member, &member->joining, GROUP_OK, now_ms);
        return;
    }
    await_others(group, member, join, waiter, now_ms);
}

static bool differs(struct view sent, const struct buf *known)
{
    return sent.data != NULL && !view_equal(sent, buf_view(known));
}

static enum group_result check_sync(struct group *group, const struct sync *sync, size_t room_bytes,
                                    int64_t now_ms)
{
    enum group_result result = group_check_member(group, &sync->who, now_ms);
    if (result != GROUP_OK)
        return result;
    if (differs(sync->protocol_type, &group->protocol_type) ||
        differs(sync->protocol, &group->protocol))
        return GROUP_INCONSISTENT_PROTOCOL;
    if (group->state == GROUP_JOINING)
        return GROUP_REBALANCING;
    size_t bytes = 0;
    vec_each(assigned, &sync->assignments)
        bytes += assigned->bytes.size;
    if (bytes > room_bytes)
        vec_each(member, &group->members)
            room_bytes += (*member)->assignment.size;
    return bytes > room_bytes ? GROUP_FULL : GROUP_OK;
}

static void settle(struct group *group, const struct named_bytes_list *assignments, int64_t now_ms)
{
    group->state = GROUP_STABLE;
    group->unsaved = true;
    vec_each(member, &group->members)
        group_assign(group, *member, view_text(""));
    vec_each(assigned, assignments) {
        struct member *member = map_get(&group->by_id, assigned->name);
        if (member != NULL)
            group_assign(group, member, assigned->bytes);
    }
    vec_each(member, &group->members)
        release(group, *member, &(*member)->syncing, GROUP_OK, now_ms);
}

void group_sync(struct group *group, const struct sync *sync, size_t room_bytes,
                struct group_waiter *waiter, int64_t now_ms)
{
    enum group_result result = check_sync(group, sync, room_bytes, now_ms);
    struct member *member = map_get(&group->by_id, sync->who.member_id);
    if (result != GROUP_OK || group->state == GROUP_STABLE) {
        answer(group, member, &waiter, result);
        return;
    }
    answer(group, member, &member->syncing, GROUP_REBALANCING);
    member->syncing = waiter;
    if (member == group->leader)
        settle(group, &sync->assignments, now_ms);
}

enum group_result group_leave(struct group *group, const struct member_ref *who, int64_t now_ms)
{
    /* An administrator removes a static member by its instance id alone. */
    struct member *member =
        who->member_id.size == 0 ? group_find_instance(group, who->instance_id) : NULL;
    enum group_result result = member ? GROUP_OK : find_member(group, who, &member);
    if (result == GROUP_OK) {
        remove_member(group, member, now_ms);
        finish_join_if_due(group, now_ms);
    }
    return result;
}

void group_tick(struct group *group, int64_t now_ms)
{
    for (size_t i = group->members.count; i-- > 0;) {
        struct member *member = group->members.items[i];
        bool silent = !member->joining && !member->syncing && now_ms >= member->expires_ms;
        bool never_assigned = member == group->leader && group->state == GROUP_SYNCING &&
                              now_ms >= group->deadline_ms;
        if (silent || never_assigned)
            remove_member(group, member, now_ms);
    }
    finish_join_if_due(group, now_ms);
}
