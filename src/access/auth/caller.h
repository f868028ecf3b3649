/* Who is asking, and what they may do. No call here reads metadata, so an event loop may make them.
 *
 * A NULL caller stands for anyone while authentication is off, and may do everything.
 */
#pragma once

#include "access/auth/acl.h"

struct caller {
    const struct acl_index *acls; /* NULL until it has logged in */
    char user[USER_NAME_MAX_BYTES + 1];
    char host[64];
    bool is_admin;
};

static inline bool caller_is_admin(const struct caller *caller)
{
    return caller == NULL || caller->is_admin;
}

static inline bool caller_may(const struct caller *caller, struct acl_question question)
{
    return caller_is_admin(caller) ||
           (caller->acls != NULL && acl_index_allows(caller->acls, view_text(caller->user),
                                                     view_text(caller->host), question));
}
