/* ACLs as Kafka has them, for every kind of resource, and an index that answers questions about
 * them.
 *
 * Nothing is allowed unless an ACL allows it, and an ACL that denies wins.
 */
#pragma once

#include "access/auth/rights.h"
#include "base/arena.h"
#include "base/json.h"
#include "base/map.h"
#include "base/memory.h"
#include "format/table_name.h"

#define ACL_ANY "*" /* as a user, a host, or a name that is not a prefix */
#define CLUSTER_NAME "kafka-cluster"

enum {
    ACL_NAME_MAX_BYTES = 1100, /* a bucket and a key */
    USER_NAME_MAX_BYTES = 128,
};

struct acl {
    struct view user;
    struct view host;
    enum resource resource;
    struct view name;
    bool is_prefix;
    enum right right;
    bool denies;
};

struct acl_list {
    struct acl *items;
    size_t count;
    size_t capacity;
};

/* NULL for a number that stands for none. */
const char *right_name(enum right right);
const char *resource_name(enum resource resource);
/* The name that ACLs know a table by, or its namespace if it has no name of its own. A dot or a
 * backslash within a part gets a backslash before it, so that no two tables share one. */
struct view table_resource(const struct table_name *name, struct arena *arena);

MUST_USE enum status acl_check(const struct acl *acl, struct error *err);
json_t *acl_to_json(const struct acl *acl);
/* `out` borrows from `json`. */
MUST_USE enum status acl_from_json(const json_t *json, struct acl *out, struct error *err);
/* Whether its name, be it a prefix or a wildcard, stands for `name`. */
bool acl_covers(const struct acl *acl, struct view name);

/* A zeroed one is empty. It borrows the ACLs. Once it is filled, any thread may ask it. */
struct acl_index {
    struct map by_name;
    struct map by_user;
    bool has_prefix_of_size[ACL_NAME_MAX_BYTES + 1];
    struct arena arena;
};

enum reach {
    REACH_NAME,
    REACH_SOME_BELOW, /* any one name that starts with it */
    REACH_ALL_BELOW,  /* every name that starts with it */
};

struct acl_question {
    enum right right;
    enum resource resource;
    struct view name;
    enum reach reach;
};

void acl_index_add(struct acl_index *index, const struct acl *acl);
bool acl_index_has(const struct acl_index *index, const struct acl *acl);
bool acl_index_mentions(const struct acl_index *index, struct view user, enum resource resource);
bool acl_index_allows(const struct acl_index *index, struct view user, struct view host,
                      struct acl_question question);
void acl_index_free(struct acl_index *index);
