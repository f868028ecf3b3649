/* The calls about users: their ACLs, passwords and quotas. There are no users, so these answer as a
 * Kafka with no authorizer does. Tools ask while they describe a cluster, and fail without them. */
#include "access/kafka/handlers.h"

#define NO_ACLS "this server has no authentication, and so no ACLs"

void handle_describe_acls(struct request *request)
{
    struct kafka_describe_acls_response *response = request->response;
    response->error = KAFKA_SECURITY_DISABLED;
    response->message = view_text(NO_ACLS);
}

void handle_create_acls(struct request *request)
{
    const struct kafka_create_acls_request *body = request->body;
    struct kafka_create_acls_response *response = request->response;
    arena_array(&request->arena, &response->results, body->acls.count);
    vec_each(result, &response->results)
        *result = (struct kafka_created_acl){KAFKA_SECURITY_DISABLED, view_text(NO_ACLS)};
}

void handle_delete_acls(struct request *request)
{
    const struct kafka_delete_acls_request *body = request->body;
    struct kafka_delete_acls_response *response = request->response;
    arena_array(&request->arena, &response->results, body->filters.count);
    vec_each(result, &response->results)
        *result = (struct kafka_deleted_acls){KAFKA_SECURITY_DISABLED, view_text(NO_ACLS)};
}

/* None can be set, which the empty response says. */
void handle_describe_client_quotas(struct request *request)
{
    (void)request;
}

void handle_alter_client_quotas(struct request *request)
{
    const struct kafka_alter_client_quotas_request *body = request->body;
    struct kafka_alter_client_quotas_response *response = request->response;
    arena_array(&request->arena, &response->entries, body->entries.count);
    struct kafka_altered_quota *out = response->entries.items;
    vec_each(entry, &body->entries)
        *out++ = (struct kafka_altered_quota){
            KAFKA_INVALID_REQUEST,
            view_text("quotas belong to topics here: set quota.records.per.second on one"),
            entry->entity};
}

void handle_describe_user_scram_credentials(struct request *request)
{
    const struct kafka_describe_user_scram_credentials_request *body = request->body;
    struct kafka_describe_user_scram_credentials_response *response = request->response;
    arena_array(&request->arena, &response->users, body->users.count);
    struct kafka_described_user *out = response->users.items;
    vec_each(user, &body->users)
        *out++ = (struct kafka_described_user){user->name, KAFKA_RESOURCE_NOT_FOUND,
                                               view_text("there is no such user")};
}
