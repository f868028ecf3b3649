/* A group's members: finding them, counting their bytes, copying them out and storing them. */
#include "stream/group.h"

#include "base/cursor.h"
#include "format/consumer_protocol.h"

struct group *group_new(struct view name)
{
    struct group *group = mem_zeroed(sizeof *group);
    buf_put_view(&group->name, name);
    group->bytes = GROUP_OVERHEAD_BYTES;
    return group;
}

static void member_free(struct member *member)
{
    arena_free(&member->joined);
    buf_free(&member->id);
    buf_free(&member->assignment);
    free(member);
}

void group_free(void *value)
{
    struct group *group = value;
    vec_each(member, &group->members)
        member_free(*member);
    vec_free(&group->members);
    map_free(&group->by_id);
    map_free(&group->by_instance);
    buf_free(&group->name);
    buf_free(&group->protocol_type);
    buf_free(&group->protocol);
    free(group);
}

static void recount(struct group *group, struct member *member)
{
    group->bytes -= member->bytes;
    member->bytes = GROUP_OVERHEAD_BYTES + member->joined.used_bytes + member->assignment.size;
    group->bytes += member->bytes;
}

struct member *group_add_member(struct group *group, struct view id)
{
    struct member *member = mem_zeroed(sizeof *member);
    member->pending = true;
    vec_push(&group->members, member);
    group_rename_member(group, member, id);
    recount(group, member);
    return member;
}

void group_rename_member(struct group *group, struct member *member, struct view id)
{
    map_remove(&group->by_id, buf_view(&member->id));
    member->id.size = 0;
    buf_put_view(&member->id, id);
    map_put(&group->by_id, id, member);
}

static void forget_instance(struct group *group, const struct member *member)
{
    if (member->instance_id.data != NULL)
        map_remove(&group->by_instance, member->instance_id);
}

void group_update_member(struct group *group, struct member *member, const struct join *join)
{
    struct arena *arena = &member->joined;
    forget_instance(group, member);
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
    if (member->instance_id.data != NULL)
        map_put(&group->by_instance, member->instance_id, member);
    recount(group, member);
}

void group_assign(struct group *group, struct member *member, struct view assignment)
{
    buf_free(&member->assignment);
    buf_put_view(&member->assignment, assignment);
    recount(group, member);
}

void group_drop_member(struct group *group, struct member *member)
{
    for (size_t i = group->members.count; i-- > 0;) {
        if (group->members.items[i] == member) {
            vec_remove(&group->members, i, 1);
            break;
        }
    }
    if (group->leader == member)
        group->leader = NULL;
    map_remove(&group->by_id, buf_view(&member->id));
    forget_instance(group, member);
    group->bytes -= member->bytes;
    member_free(member);
}

struct member *group_find_instance(const struct group *group, struct view instance_id)
{
    return instance_id.data ? map_get(&group->by_instance, instance_id) : NULL;
}

const struct named_bytes *named_bytes_find(const struct named_bytes_list *list, struct view name)
{
    vec_each(item, list)
        if (view_equal(item->name, name))
            return item;
    return NULL;
}

struct view member_metadata(const struct group *group, const struct member *member)
{
    const struct named_bytes *found =
        named_bytes_find(&member->protocols, buf_view(&group->protocol));
    return found ? found->bytes : view_text("");
}

bool group_add_topics(const struct group *group, struct map *topics)
{
    bool sound = view_is(buf_view(&group->protocol_type), CONSUMER_PROTOCOL_TYPE);
    vec_each(member, &group->members)
        vec_each(protocol, &(*member)->protocols)
            sound = sound && subscription_add_topics(protocol->bytes, topics);
    return sound;
}

static struct member_summary summarise_member(const struct group *group,
                                              const struct member *member, struct arena *arena)
{
    return (struct member_summary){
        .id = arena_copy(arena, buf_view(&member->id)),
        .instance_id = arena_copy(arena, member->instance_id),
        .client_id = arena_copy(arena, member->client_id),
        .client_host = arena_copy(arena, member->client_host),
        .metadata = arena_copy(arena, member_metadata(group, member)),
        .assignment = arena_copy(arena, buf_view(&member->assignment)),
    };
}

struct group_summary group_summarise(const struct group *group, bool with_members,
                                     struct arena *arena)
{
    struct group_summary summary = {
        .name = arena_copy(arena, buf_view(&group->name)),
        .state = group->state,
        .generation = group->generation,
        .protocol_type = arena_copy(arena, buf_view(&group->protocol_type)),
        .protocol = arena_copy(arena, buf_view(&group->protocol)),
    };
    if (group->leader != NULL)
        summary.leader = arena_copy(arena, buf_view(&group->leader->id));
    if (!with_members)
        return summary;
    summary.members.items =
        arena_alloc(arena, group->members.count * sizeof *summary.members.items);
    vec_each(member, &group->members)
        if (!(*member)->pending)
            summary.members.items[summary.members.count++] =
                summarise_member(group, *member, arena);
    return summary;
}

static void encode_member(const struct group *group, const struct member *member, struct buf *out)
{
    buf_put_sized(out, buf_view(&member->id));
    buf_put_u8(out, member == group->leader);
    buf_put_sized(out, member->instance_id);
    buf_put_sized(out, member->client_id);
    buf_put_sized(out, member->client_host);
    buf_put_varint(out, member->session_timeout_ms);
    buf_put_varint(out, member->rebalance_timeout_ms);
    buf_put_sized(out, buf_view(&member->assignment));
    buf_put_uvarint(out, member->protocols.count);
    vec_each(protocol, &member->protocols) {
        buf_put_sized(out, protocol->name);
        buf_put_sized(out, protocol->bytes);
    }
}

void group_encode(const struct group *group, struct buf *out)
{
    buf_put_varint(out, group->generation);
    buf_put_sized(out, buf_view(&group->protocol_type));
    buf_put_sized(out, buf_view(&group->protocol));
    vec_each(member, &group->members)
        if (!(*member)->pending)
            encode_member(group, *member, out);
}

static void decode_member(struct group *group, struct cursor *in, int64_t now_ms)
{
    struct named_bytes protocols[GROUP_PROTOCOLS_MAX];
    struct join join = {.protocols.items = protocols};
    struct member *member = group_add_member(group, cursor_sized(in));
    if (cursor_u8(in))
        group->leader = member;
    join.who.instance_id = cursor_sized(in);
    join.client_id = cursor_sized(in);
    join.client_host = cursor_sized(in);
    join.session_timeout_ms = (int32_t)cursor_varint(in);
    join.rebalance_timeout_ms = (int32_t)cursor_varint(in);
    group_assign(group, member, cursor_sized(in));
    size_t count = cursor_count(in);
    if (count == 0 || count > GROUP_PROTOCOLS_MAX)
        cursor_fail(in);
    for (; !in->failed && join.protocols.count < count; join.protocols.count++) {
        protocols[join.protocols.count].name = cursor_sized(in);
        protocols[join.protocols.count].bytes = cursor_sized(in);
    }
    group_update_member(group, member, &join);
    member->expires_ms = now_ms + member->session_timeout_ms;
}

struct group *group_decode(struct view name, struct view value, int64_t now_ms)
{
    struct group *group = group_new(name);
    struct cursor in = cursor_of(value);
    group->generation = (int32_t)cursor_varint(&in);
    buf_put_view(&group->protocol_type, cursor_sized(&in));
    buf_put_view(&group->protocol, cursor_sized(&in));
    while (cursor_left(&in) > 0)
        decode_member(group, &in, now_ms);
    group->state = group->members.count > 0 ? GROUP_STABLE : GROUP_EMPTY;
    group->deadline_ms = now_ms;
    if (!in.failed && (group->leader != NULL || group->state == GROUP_EMPTY))
        return group;
    group_free(group);
    return NULL;
}
