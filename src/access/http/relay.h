/* In a cluster, passes a request on to the node that looks after what it names. That node has the
 * table's turns and its conversion, or the group's members, in memory. */
#pragma once

#include "access/http/http.h"

/* Brings this node up to date, before a route looks at anything. */
MUST_USE enum status relay_prepare(struct http_request *request, struct error *err);
/* If `*answered` is left false, the request is this node's to handle after all. */
MUST_USE enum status relay_pass_on(struct http_request *request, bool *answered, struct error *err);
