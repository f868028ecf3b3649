/* Who is asking, and what they may do. No call here reads metadata, so an event loop may make them.
 *
 * A NULL caller stands for anyone while authentication is off, and may do everything.
 */
#pragma once

#include "access/auth/auth.h"

struct caller {
    struct auth *auth;
    struct directory *directory; /* held, so that a request is judged by one state */
    const struct user *user;     /* NULL until it has logged in */
    char host[64];
    const char *call; /* what it is asking for, for the audit log */
    bool gave_secret; /* rather than a token */
    /* Credentials that the catalog vended reach only one table's folder and files. */
    struct view folder;
    struct uuid table;
};

/* NULL if authentication is off. It lives in the arena, and must be released. */
struct caller *caller_new(struct auth *auth, const char *host, const char *call,
                          struct arena *arena);
void caller_set_host(struct caller *caller, const char *host);
void caller_release(struct caller *caller); /* Accepts NULL. */

bool caller_is_admin(const struct caller *caller);
bool caller_may(const struct caller *caller, struct acl_question question);
/* The same, but a refusal is audited, as is a right to change things that is used. */
MUST_USE enum status caller_require(const struct caller *caller, struct acl_question question,
                                    struct error *err);
MUST_USE enum status caller_require_table(const struct caller *caller, enum right right,
                                          const struct table_name *name, struct error *err);
/* The right on the cluster will do for any topic. */
MUST_USE enum status caller_require_topic_or_cluster(const struct caller *caller, enum right right,
                                                     struct view name, struct error *err);
/* Audits a refusal, and sets the error "USER may not ...", whose code is ERR_INVALID. */
PRINTF_LIKE(3)
enum status caller_refuse(const struct caller *caller, struct error *err, const char *format, ...);
void caller_audit_allowed(const struct caller *caller, const char *what);
/* The name is left out unless it is a user's, since people type secrets in its place. */
void caller_audit_failed_login(const struct caller *caller, struct view name, const char *why);
/* Adds who it is to an event. A NULL caller is the server. */
json_t *caller_sign_event(const struct caller *caller, json_t *event);
