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
    OWNED(arena_free) struct arena arena = {0};
    return caller_is_admin(request->caller) ||
           http_allows(request, right, RESOURCE_TABLE, table_resource(name, &arena));
}

enum status http_refuse_if(struct http_request *request, enum status verdict)
{
    if (verdict == ERR_INVALID)
        request->status = 403;
    return verdict;
}

enum status http_require(struct http_request *request, enum right right, enum resource resource,
                         struct view name, struct error *err)
{
    return http_refuse_if(
        request,
        caller_require(request->caller, (struct acl_question){right, resource, name}, err));
}

enum status http_require_table(struct http_request *request, enum right right,
                               const struct table_name *name, struct error *err)
{
    return http_refuse_if(request, caller_require_table(request->caller, right, name, err));
}

enum status http_require_admin(struct http_request *request, struct error *err)
{
    if (!caller_is_admin(request->caller))
        return http_refuse_if(request,
                              caller_refuse(request->caller, err, "act as an administrator"));
    if (strcmp(request->method, "GET") != 0)
        caller_audit_allowed(request->caller, "act as an administrator");
    return OK;
}
