#include "access/auth/caller.h"

#include "base/metrics.h"

#include <stdarg.h>
#include <stdio.h>

#define MAPPED_IPV4 "::ffff:"

struct caller *caller_new(struct auth *auth, const char *host, const char *call,
                          struct arena *arena)
{
    if (auth == NULL || !auth->options.enabled)
        return NULL;
    struct caller *caller = arena_alloc(arena, sizeof *caller);
    *caller = (struct caller){auth, auth_directory(auth), .call = call};
    caller_set_host(caller, host);
    return caller;
}

void caller_set_host(struct caller *caller, const char *host)
{
    if (view_starts_with(view_text(host), view_text(MAPPED_IPV4)) && strchr(host, '.') != NULL)
        host += strlen(MAPPED_IPV4);
    snprintf(caller->host, sizeof caller->host, "%s", host);
}

void caller_release(struct caller *caller)
{
    if (caller != NULL)
        directory_release(&caller->directory);
}

bool caller_is_admin(const struct caller *caller)
{
    return caller == NULL || (caller->user != NULL && caller->user->is_admin);
}

bool caller_may(const struct caller *caller, struct acl_question question)
{
    return caller_is_admin(caller) ||
           (caller->user != NULL &&
            acl_index_allows(&caller->directory->index, view_text(caller->user->name),
                             view_text(caller->host), question));
}

json_t *caller_sign_event(const struct caller *caller, json_t *event)
{
    if (caller == NULL)
        return event;
    if (caller->user != NULL)
        json_set_text(event, "user", caller->user->name);
    json_set_text(event, "host", caller->host);
    json_set_text(event, "call", caller->call);
    return event;
}

static json_t *event_of(const struct caller *caller, const char *kind, const char *what)
{
    return caller_sign_event(
        caller, json_pack("{ss so}", "event", kind, "what", json_lossy_string(view_text(what))));
}

enum status caller_refuse(const struct caller *caller, struct error *err, const char *format, ...)
{
    char what[sizeof err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    metric_count(METRIC_DENIALS, 1);
    audit_add(caller->auth->audit, event_of(caller, "denied", what), true);
    return error_set(err, ERR_INVALID, "%s may not %s",
                     caller->user ? caller->user->name : "a stranger", what);
}

void caller_audit_allowed(const struct caller *caller, const char *what)
{
    if (caller != NULL)
        audit_add(caller->auth->audit, event_of(caller, "allowed", what), false);
}

void caller_audit_failed_login(const struct caller *caller, struct view name, const char *why)
{
    metric_count(METRIC_FAILED_LOGINS, 1);
    json_t *event = event_of(caller, "login-failed", why);
    if (directory_user(caller->directory, name) != NULL)
        json_object_set_new(event, "user", json_lossy_string(name));
    audit_add(caller->auth->audit, event, true);
}

static bool is_administrative(enum right right)
{
    return right == RIGHT_CREATE || right == RIGHT_DELETE || right == RIGHT_ALTER ||
           right == RIGHT_ALTER_CONFIGS || right == RIGHT_CLUSTER_ACTION;
}

enum status caller_require(const struct caller *caller, struct acl_question question,
                           struct error *err)
{
    bool allowed = caller_may(caller, question);
    if (allowed && (caller == NULL || !is_administrative(question.right)))
        return OK;
    struct view name = question.resource == RESOURCE_CLUSTER ? (struct view){0} : question.name;
    char what[sizeof err->message];
    snprintf(what, sizeof what, "%s %s%s%.*s", right_name(question.right),
             resource_name(question.resource), name.size ? " " : "", VIEW_ARGS(name));
    if (!allowed)
        return caller_refuse(caller, err, "%s", what);
    caller_audit_allowed(caller, what);
    return OK;
}

enum status caller_require_topic_or_cluster(const struct caller *caller, enum right right,
                                            struct view name, struct error *err)
{
    struct acl_question question = {right, RESOURCE_TOPIC, name};
    if (caller_may(caller, question) ||
        !caller_may(caller, (struct acl_question){right, RESOURCE_CLUSTER}))
        return caller_require(caller, question, err);
    char what[sizeof err->message];
    snprintf(what, sizeof what, "%s topic %.*s", right_name(right), VIEW_ARGS(name));
    caller_audit_allowed(caller, what);
    return OK;
}

enum status caller_require_table(const struct caller *caller, enum right right,
                                 const struct table_name *name, struct error *err)
{
    OWNED(arena_free) struct arena arena = {0};
    return caller_require(
        caller, (struct acl_question){right, RESOURCE_TABLE, table_resource(name, &arena)}, err);
}
