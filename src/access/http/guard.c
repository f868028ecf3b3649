#include "access/http/guard.h"

#include "access/auth/caller.h"

bool http_allows(struct http_request *request, enum right right, enum resource resource,
                 struct view name)
{
    return caller_may(request->caller, (struct acl_question){right, resource, name});
}

bool http_allows_table(struct http_request *request, enum right right,
                       const struct table_name *name)
{
    return http_allows(request, right, RESOURCE_TABLE, table_resource(name, &request->arena));
}

enum status http_require(struct http_request *request, enum right right, enum resource resource,
                         struct view name, struct error *err)
{
    if (http_allows(request, right, resource, name))
        return OK;
    request->status = 403;
    return error_set(err, ERR_INVALID, "%s may not %s the %s %.*s", request->caller->user,
                     right_name(right), resource_name(resource), VIEW_ARGS(name));
}

enum status http_require_table(struct http_request *request, enum right right,
                               const struct table_name *name, struct error *err)
{
    return http_require(request, right, RESOURCE_TABLE, table_resource(name, &request->arena), err);
}

enum status http_require_admin(struct http_request *request, struct error *err)
{
    if (caller_is_admin(request->caller))
        return OK;
    request->status = 403;
    return error_set(err, ERR_INVALID, "%s is not an administrator", request->caller->user);
}
