/* Group membership. Runs on the loop; joins and syncs are answered from the coordinator's thread.
 */
#include "access/kafka/handlers.h"
#include "access/kafka/rights.h"

enum {
    ID_FIRST_FROM = 4,
    KEEP_ASSIGNMENT_FROM = 9,
    MEMBER_LIST_FROM = 3,
};

struct waiting {
    struct group_waiter waiter;
    struct request *request;
};

static struct group_waiter *wait_with(struct request *request, void (*done)(struct task *task))
{
    struct waiting *waiting = arena_alloc(&request->arena, sizeof *waiting);
    *waiting = (struct waiting){{{done}, &request->arena}, request};
    return &waiting->waiter;
}

/* Returns whether the client may be in the group, and sets `error` if not. */
static bool may_be_in(struct request *request, struct view group, int16_t *error)
{
    *error = request_check(request, RIGHT_READ, RESOURCE_GROUP, group);
    return *error == KAFKA_NONE;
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

static void on_joined(struct task *task)
{
    struct waiting *waiting = CONTAINER_OF(task, struct waiting, waiter.done);
    const struct group_waiter *waiter = &waiting->waiter;
    struct request *request = waiting->request;
    const struct kafka_join_group_request *body = request->body;
    struct kafka_join_group_response *response = request->response;
    *response = (struct kafka_join_group_response){
        .error = kafka_group_error_of(waiter->result),
        .generation = waiter->result == GROUP_OK ? waiter->group.generation : -1,
        .protocol_type = waiter->group.protocol_type,
        .protocol = waiter->group.protocol,
        .leader = waiter->group.leader,
        .skip_assignment = waiter->keep_assignment,
        .member_id = waiter->member_id.data ? waiter->member_id : body->member_id,
    };
    if (response->protocol.data == NULL &&
        request->format.version < 7) /* not nullable until then */
        response->protocol = view_text("");
    arena_array(&request->arena, &response->members, waiter->group.members.count);
    struct kafka_joined_member *out = response->members.items;
    vec_each(member, &waiter->group.members)
        *out++ = (struct kafka_joined_member){member->id, member->instance_id, member->metadata};
    request_finish(request);
}

void handle_join_group(struct request *request)
{
    const struct kafka_join_group_request *body = request->body;
    struct kafka_join_group_response *response = request->response;
    if (!may_be_in(request, body->group, &response->error)) {
        response->generation = -1;
        response->protocol = view_text("");
        request_finish(request);
        return;
    }
    struct join join = {
        .who = {body->group, body->member_id, body->instance_id},
        .client_id = request->client_id,
        .client_host = view_text(request->client_host),
        .protocol_type = body->protocol_type,
        .protocols = named_list(request, &body->protocols),
        .session_timeout_ms = body->session_timeout_ms,
        .rebalance_timeout_ms = body->rebalance_timeout_ms,
        .initial_delay_ms = request->options->initial_rebalance_delay_ms,
        .id_first = request->format.version >= ID_FIRST_FROM,
        .may_keep_assignment = request->format.version >= KEEP_ASSIGNMENT_FROM,
    };
    coordinator_join(request->coordinator, &join, wait_with(request, on_joined), steady_ms());
}

static void on_synced(struct task *task)
{
    struct waiting *waiting = CONTAINER_OF(task, struct waiting, waiter.done);
    const struct group_waiter *waiter = &waiting->waiter;
    *(struct kafka_sync_group_response *)waiting->request->response =
        (struct kafka_sync_group_response){
            .error = kafka_group_error_of(waiter->result),
            .protocol_type = waiter->group.protocol_type,
            .protocol = waiter->group.protocol,
            .assignment = waiter->assignment,
        };
    request_finish(waiting->request);
}

void handle_sync_group(struct request *request)
{
    const struct kafka_sync_group_request *body = request->body;
    struct kafka_sync_group_response *response = request->response;
    if (!may_be_in(request, body->group, &response->error)) {
        request_finish(request);
        return;
    }
    struct sync sync = {
        .who = {body->group, body->member_id, body->instance_id, body->generation},
        .protocol_type = body->protocol_type,
        .protocol = body->protocol,
        .assignments = named_list(request, &body->assignments),
    };
    coordinator_sync(request->coordinator, &sync, wait_with(request, on_synced), steady_ms());
}

void handle_heartbeat(struct request *request)
{
    const struct kafka_heartbeat_request *body = request->body;
    struct kafka_heartbeat_response *response = request->response;
    struct member_ref who = {body->group, body->member_id, body->instance_id, body->generation};
    if (may_be_in(request, body->group, &response->error))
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
    if (!may_be_in(request, body->group, &response->error))
        return;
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
