/* Group membership. Runs on the loop, which owns the coordinator. What a response takes from a
 * group is copied, because the group may change before the response is sent. */
#include "access/kafka/handlers.h"
#include "stream/group_offsets.h"

enum {
    ID_FIRST_FROM = 4,
    MEMBER_LIST_FROM = 3,
};

struct waiting {
    struct group_waiter waiter;
    struct request *request;
};

static struct view keep(struct request *request, const struct buf *bytes)
{
    return arena_copy(&request->arena, buf_view(bytes));
}

static struct group_waiter *wait_with(struct request *request, struct group_waiter waiter)
{
    struct waiting *waiting = arena_alloc(&request->arena, sizeof *waiting);
    *waiting = (struct waiting){waiter, request};
    return &waiting->waiter;
}

static struct named_bytes_list named_list(struct request *request,
                                          const struct kafka_named_bytes_array *sent)
{
    struct named_bytes_list list;
    arena_array(&request->arena, &list, sent->count);
    for (size_t i = 0; i < sent->count; i++)
        list.items[i] = (struct named_bytes){sent->items[i].name, sent->items[i].bytes};
    return list;
}

static void describe_members(struct request *request, const struct group *group,
                             struct kafka_described_member_array *out)
{
    struct arena *arena = &request->arena;
    out->items = arena_alloc(arena, group->members.count * sizeof *out->items);
    vec_each(slot, &group->members) {
        const struct member *member = *slot;
        if (!member->pending)
            out->items[out->count++] = (struct kafka_described_member){
                .member_id = keep(request, &member->id),
                .instance_id = arena_copy(arena, member->instance_id),
                .client_id = arena_copy(arena, member->client_id),
                .client_host = arena_copy(arena, member->client_host),
                .metadata = arena_copy(arena, member_metadata(group, member)),
                .assignment = keep(request, &member->assignment),
            };
    }
}

static void on_joined(struct group_waiter *waiter, enum group_result result,
                      const struct group *group, const struct member *member)
{
    struct request *request = CONTAINER_OF(waiter, struct waiting, waiter)->request;
    const struct kafka_join_group_request *body = request->body;
    struct kafka_join_group_response *response = request->response;
    response->error = kafka_group_error_of(result);
    response->generation = -1;
    response->member_id = member ? keep(request, &member->id) : body->member_id;
    if (result == GROUP_OK) {
        response->generation = group->generation;
        response->protocol_type = keep(request, &group->protocol_type);
        response->protocol = keep(request, &group->protocol);
        response->leader = keep(request, &group->leader->id);
    }
    if (result == GROUP_OK && member == group->leader) {
        struct kafka_described_member_array members = {0};
        describe_members(request, group, &members);
        arena_array(&request->arena, &response->members, members.count);
        for (size_t i = 0; i < members.count; i++)
            response->members.items[i] = (struct kafka_joined_member){members.items[i].member_id,
                                                                      members.items[i].instance_id,
                                                                      members.items[i].metadata};
    }
    request_finish(request);
}

void handle_join_group(struct request *request)
{
    const struct kafka_join_group_request *body = request->body;
    struct join join = {
        .who = {body->group, body->member_id, body->instance_id},
        .client_id = request->client_id,
        .client_host = view_text(request->client_host),
        .protocol_type = body->protocol_type,
        .protocols = named_list(request, &body->protocols),
        .session_timeout_ms = body->session_timeout_ms,
        .rebalance_timeout_ms = body->rebalance_timeout_ms,
        .id_first = request->format.version >= ID_FIRST_FROM,
    };
    coordinator_join(request->coordinator, &join,
                     wait_with(request, (struct group_waiter){on_joined}), steady_ms());
}

static void on_synced(struct group_waiter *waiter, enum group_result result,
                      const struct group *group, const struct member *member)
{
    struct request *request = CONTAINER_OF(waiter, struct waiting, waiter)->request;
    struct kafka_sync_group_response *response = request->response;
    response->error = kafka_group_error_of(result);
    if (result == GROUP_OK) {
        response->protocol_type = keep(request, &group->protocol_type);
        response->protocol = keep(request, &group->protocol);
        response->assignment = keep(request, &member->assignment);
    }
    request_finish(request);
}

void handle_sync_group(struct request *request)
{
    const struct kafka_sync_group_request *body = request->body;
    struct member_ref who = {body->group, body->member_id, body->instance_id, body->generation};
    struct named_bytes_list assignments = named_list(request, &body->assignments);
    coordinator_sync(request->coordinator, &who, &assignments,
                     wait_with(request, (struct group_waiter){on_synced}), steady_ms());
}

void handle_heartbeat(struct request *request)
{
    const struct kafka_heartbeat_request *body = request->body;
    struct kafka_heartbeat_response *response = request->response;
    struct member_ref who = {body->group, body->member_id, body->instance_id, body->generation};
    response->error =
        kafka_group_error_of(coordinator_heartbeat(request->coordinator, &who, steady_ms()));
}

static int16_t leave(struct request *request, struct member_ref who)
{
    return kafka_group_error_of(coordinator_leave(request->coordinator, &who, steady_ms()));
}

void handle_leave_group(struct request *request)
{
    const struct kafka_leave_group_request *body = request->body;
    struct kafka_leave_group_response *response = request->response;
    if (request->format.version < MEMBER_LIST_FROM)
        response->error = leave(request, (struct member_ref){body->group, body->member_id});
    arena_array(&request->arena, &response->members, body->members.count);
    struct kafka_left_member *left = response->members.items;
    vec_each(member, &body->members)
        *left++ = (struct kafka_left_member){
            member->member_id, member->instance_id,
            leave(request,
                  (struct member_ref){body->group, member->member_id, member->instance_id})};
}

static struct view state_name(const struct group *group)
{
    static const char *const names[] = {"Empty", "PreparingRebalance", "CompletingRebalance",
                                        "Stable"};
    return view_text(names[group ? group->state : GROUP_EMPTY]);
}

/* Of a group with no members only its offsets are known, and those are a consumer's. */
static struct view protocol_type(struct request *request, const struct group *group)
{
    return group ? keep(request, &group->protocol_type) : view_text("consumer");
}

void handle_describe_groups(struct request *request)
{
    const struct kafka_describe_groups_request *body = request->body;
    struct kafka_describe_groups_response *response = request->response;
    arena_array(&request->arena, &response->groups, body->groups.count);
    for (size_t i = 0; i < body->groups.count && !request_is_bloated(request); i++) {
        struct kafka_described_group *out = &response->groups.items[i];
        out->group = body->groups.items[i];
        out->operations = kafka_operations_if(body->include_operations, KAFKA_GROUP_OPERATIONS);
        const struct group *group = map_get(&request->coordinator->groups, out->group);
        bool exists = group != NULL || group_offsets_exist(request->options->streams, out->group);
        out->state = exists ? state_name(group) : view_text("Dead");
        if (exists)
            out->protocol_type = protocol_type(request, group);
        if (group != NULL) {
            out->protocol = keep(request, &group->protocol);
            describe_members(request, group, &out->members);
        }
    }
}

struct listing {
    struct request *request;
    bool wanted[GROUP_STABLE + 1];
    VEC(struct kafka_listed_group) groups;
};

static bool asks_for(const struct kafka_list_groups_request *body, struct view state)
{
    vec_each(asked, &body->states)
        if (asked->size == state.size && state.data != NULL &&
            strncasecmp((const char *)asked->data, (const char *)state.data, state.size) == 0)
            return true;
    return body->states.count == 0;
}

static void list_group(struct listing *listing, struct view name, const struct group *group)
{
    struct request *request = listing->request;
    struct view state = state_name(group);
    if (listing->wanted[group ? group->state : GROUP_EMPTY])
        vec_push(&listing->groups,
                 (struct kafka_listed_group){arena_copy(&request->arena, name),
                                             protocol_type(request, group), state});
}

static void list_if_memberless(void *context, struct view name)
{
    struct listing *listing = context;
    if (map_get(&listing->request->coordinator->groups, name) == NULL)
        list_group(listing, name, NULL);
}

void handle_list_groups(struct request *request)
{
    struct kafka_list_groups_response *response = request->response;
    struct listing listing = {.request = request};
    for (enum group_state state = GROUP_EMPTY; state <= GROUP_STABLE; state++)
        listing.wanted[state] = asks_for(request->body, state_name(&(struct group){state}));
    for (struct map_walk walk = {0}; map_next(&request->coordinator->groups, &walk);)
        list_group(&listing, walk.key, walk.value);
    group_offsets_each_group(request->options->streams, list_if_memberless, &listing);
    arena_array(&request->arena, &response->groups, listing.groups.count);
    for (size_t i = 0; i < listing.groups.count; i++)
        response->groups.items[i] = listing.groups.items[i];
    vec_free(&listing.groups);
}
