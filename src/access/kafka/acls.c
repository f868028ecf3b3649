/* Kafka's calls about ACLs. They see only those on Kafka's own kinds of resource. With
 * authentication off, they answer as a Kafka with no authorizer does. */
#include "access/auth/caller.h"
#include "access/auth/users.h"
#include "access/kafka/handlers.h"
#include "access/kafka/rights.h"

#define PRINCIPAL_PREFIX "User:"

enum {
    ANY = 1, /* in each of a filter's numbers */
    PATTERN_MATCH = 2,
    PATTERN_LITERAL = 3,
    PATTERN_PREFIXED = 4,
    PERMISSION_DENY = 2,
    PERMISSION_ALLOW = 3,
    COMPARISONS_MAX = 100000000, /* of filters with ACLs, in one request */
};

struct outcome {
    int16_t error;
    struct view message;
};

static struct outcome check_access(const struct request *request, enum right right)
{
    if (request->caller == NULL)
        return (struct outcome){KAFKA_SECURITY_DISABLED,
                                view_text("authentication is off, and so are ACLs")};
    return (struct outcome){request_check_cluster(request, right)};
}

static struct outcome outcome_of(struct request *request, enum status status,
                                 const struct error *err)
{
    return (struct outcome){kafka_directory_error_of(status),
                            request_message(request, status, err)};
}

static int8_t pattern_of(const struct acl *acl)
{
    return acl->is_prefix ? PATTERN_PREFIXED : PATTERN_LITERAL;
}

static int8_t permission_of(const struct acl *acl)
{
    return acl->denies ? PERMISSION_DENY : PERMISSION_ALLOW;
}

/* Null for another kind of principal. */
static struct view user_of(struct view principal)
{
    return view_starts_with(principal, view_text(PRINCIPAL_PREFIX))
               ? view_from(principal, strlen(PRINCIPAL_PREFIX))
               : (struct view){0};
}

static struct view principal_of(struct request *request, const struct acl *acl)
{
    return view_text(arena_printf(&request->arena, PRINCIPAL_PREFIX "%.*s", VIEW_ARGS(acl->user)));
}

static bool passes(int8_t wanted, int found)
{
    return wanted == ANY || wanted == found;
}

static bool matches(const struct kafka_describe_acls_request *filter, const struct acl *acl)
{
    bool has_name =
        filter->resource.data == NULL ||
        (filter->pattern_type == PATTERN_MATCH ? acl_covers(acl, filter->resource)
                                               : view_equal(filter->resource, acl->name));
    return acl->resource < RESOURCE_TABLE && passes(filter->resource_type, (int)acl->resource) &&
           has_name &&
           (filter->pattern_type == PATTERN_MATCH ||
            passes(filter->pattern_type, pattern_of(acl))) &&
           (filter->principal.data == NULL || view_equal(user_of(filter->principal), acl->user)) &&
           (filter->host.data == NULL || view_equal(filter->host, acl->host)) &&
           passes(filter->operation, (int)acl->right) &&
           passes(filter->permission, permission_of(acl));
}

static size_t count_matches(const struct kafka_describe_acls_request *filter,
                            const struct directory *directory)
{
    size_t count = 0;
    vec_each(acl, &directory->acls)
        count += matches(filter, acl);
    return count;
}

void handle_describe_acls(struct request *request)
{
    struct kafka_describe_acls_response *response = request->response;
    struct outcome access = check_access(request, RIGHT_DESCRIBE);
    *response = (struct kafka_describe_acls_response){0, access.error, access.message};
    if (access.error != KAFKA_NONE)
        return;
    const struct directory *directory = request->caller->directory;
    size_t count = count_matches(request->body, directory);
    struct kafka_guarded_resource_array *out = &response->resources;
    struct kafka_acl_entry *next = arena_alloc(&request->arena, count * sizeof *next);
    out->items = arena_alloc(&request->arena, count * sizeof *out->items);
    vec_each(acl, &directory->acls) { /* which are sorted by resource */
        if (!matches(request->body, acl))
            continue;
        if (out->count == 0 || vec_last(out)->type != (int8_t)acl->resource ||
            vec_last(out)->pattern_type != pattern_of(acl) ||
            !view_equal(vec_last(out)->name, acl->name))
            out->items[out->count++] = (struct kafka_guarded_resource){
                (int8_t)acl->resource, acl->name, pattern_of(acl), {next}};
        *next++ = (struct kafka_acl_entry){principal_of(request, acl), acl->host,
                                           (int8_t)acl->right, permission_of(acl)};
        vec_last(out)->acls.count++;
    }
}

static enum status add_one(struct auth_change *change,
                           const struct kafka_describe_acls_request *sent, struct error *err)
{
    struct acl acl = {user_of(sent->principal),
                      sent->host,
                      (enum resource)sent->resource_type,
                      sent->resource,
                      sent->pattern_type == PATTERN_PREFIXED,
                      (enum right)sent->operation,
                      sent->permission == PERMISSION_DENY};
    if (acl.user.data == NULL)
        return error_set(err, ERR_INVALID, "a principal must start with " PRINCIPAL_PREFIX);
    if (sent->resource_type >= RESOURCE_TABLE || sent->pattern_type != pattern_of(&acl) ||
        sent->permission != permission_of(&acl))
        return error_set(err, ERR_INVALID,
                         "an ACL needs a resource type, LITERAL or PREFIXED, and ALLOW or DENY");
    return change_add_acl(change, &acl, err);
}

static enum status add_all(void *context, struct auth_change *change, struct error *err)
{
    struct request *request = context;
    const struct kafka_create_acls_request *body = request->body;
    struct kafka_created_acl *out =
        ((struct kafka_create_acls_response *)request->response)->results.items;
    vec_each(sent, &body->acls) {
        struct outcome outcome = outcome_of(request, add_one(change, sent, err), err);
        *out++ = (struct kafka_created_acl){outcome.error, outcome.message};
    }
    return OK;
}

static struct outcome change_acls(struct request *request, auth_editor *edit)
{
    struct outcome access = check_access(request, RIGHT_ALTER);
    struct error err;
    if (access.error != KAFKA_NONE)
        return access;
    return outcome_of(
        request, auth_change(request->options->auth, request->caller, edit, request, &err), &err);
}

void handle_create_acls(struct request *request)
{
    const struct kafka_create_acls_request *body = request->body;
    struct kafka_create_acls_response *response = request->response;
    arena_array(&request->arena, &response->results, body->acls.count);
    struct outcome outcome = change_acls(request, add_all);
    if (outcome.error != KAFKA_NONE)
        vec_each(result, &response->results)
            *result = (struct kafka_created_acl){outcome.error, outcome.message};
}

/* The names are copied, since the change replaces the directory that they are in. */
static void delete_matches(struct request *request, struct auth_change *change,
                           const struct kafka_describe_acls_request *filter,
                           struct kafka_deleted_acl_array *out)
{
    struct arena *arena = &request->arena;
    size_t count = count_matches(filter, change->directory);
    *out = (struct kafka_deleted_acl_array){arena_alloc(arena, count * sizeof *out->items)};
    vec_each(acl, &change->directory->acls)
        if (matches(filter, acl) && change_delete_acl(change, acl))
            out->items[out->count++] = (struct kafka_deleted_acl){
                .resource_type = (int8_t)acl->resource,
                .resource = arena_copy(arena, acl->name),
                .pattern_type = pattern_of(acl),
                .principal = principal_of(request, acl),
                .host = arena_copy(arena, acl->host),
                .operation = (int8_t)acl->right,
                .permission = permission_of(acl),
            };
}

static enum status delete_all(void *context, struct auth_change *change, struct error *err)
{
    struct request *request = context;
    const struct kafka_delete_acls_request *body = request->body;
    struct kafka_deleted_acls *out =
        ((struct kafka_delete_acls_response *)request->response)->results.items;
    vec_each(filter, &body->filters) {
        if (body->filters.count * change->directory->acls.count > COMPARISONS_MAX ||
            request_is_bloated(request))
            return error_set(err, ERR_TOO_LARGE, "there are too many filters for one request");
        delete_matches(request, change, filter, &out++->acls);
    }
    return OK;
}

void handle_delete_acls(struct request *request)
{
    const struct kafka_delete_acls_request *body = request->body;
    struct kafka_delete_acls_response *response = request->response;
    arena_array(&request->arena, &response->results, body->filters.count);
    struct outcome outcome = change_acls(request, delete_all);
    if (outcome.error != KAFKA_NONE)
        vec_each(result, &response->results)
            *result = (struct kafka_deleted_acls){outcome.error, outcome.message};
}
