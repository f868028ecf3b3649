/* Rights for handlers whose resource is not in the path, or that need more than one. With
 * authentication off, everything is allowed. A refusal sets the status 403 and is audited. */
#pragma once

#include "access/http/http.h"
#include "format/table_name.h"

/* For the cluster, `name` is null. */
MUST_USE enum status http_require(struct http_request *request, enum right right,
                                  enum resource resource, struct view name, struct error *err);
MUST_USE enum status http_require_table(struct http_request *request, enum right right,
                                        const struct table_name *name, struct error *err);
MUST_USE enum status http_require_admin(struct http_request *request, struct error *err);
/* Passes on the verdict of a check in access/auth, and sets the status if it is a refusal. */
MUST_USE enum status http_refuse_if(struct http_request *request, enum status verdict);
/* These only ask, for leaving out of a list what the caller may not see. */
bool http_allows(struct http_request *request, enum right right, enum resource resource,
                 struct view name);
bool http_allows_table(struct http_request *request, enum right right,
                       const struct table_name *name);
