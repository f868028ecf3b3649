#include "access/auth/acl.h"

#include "format/text.h"
#include "table/names.h"

enum {
    HOST_MAX_BYTES = 64
};

static const char *const right_names[RIGHTS_END] = {
    [RIGHT_ALL] = "all",
    [RIGHT_READ] = "read",
    [RIGHT_WRITE] = "write",
    [RIGHT_CREATE] = "create",
    [RIGHT_DELETE] = "delete",
    [RIGHT_ALTER] = "alter",
    [RIGHT_DESCRIBE] = "describe",
    [RIGHT_CLUSTER_ACTION] = "cluster-action",
    [RIGHT_DESCRIBE_CONFIGS] = "describe-configs",
    [RIGHT_ALTER_CONFIGS] = "alter-configs",
    [RIGHT_IDEMPOTENT_WRITE] = "idempotent-write",
    [RIGHT_CREATE_TOKENS] = "create-tokens",
    [RIGHT_DESCRIBE_TOKENS] = "describe-tokens",
    [RIGHT_TWO_PHASE_COMMIT] = "two-phase-commit",
};

static const char *const resource_names[RESOURCES_END] = {
    [RESOURCE_TOPIC] = "topic",
    [RESOURCE_GROUP] = "group",
    [RESOURCE_CLUSTER] = "cluster",
    [RESOURCE_TRANSACTIONAL_ID] = "transactional-id",
    [RESOURCE_DELEGATION_TOKEN] = "delegation-token",
    [RESOURCE_USER] = "user",
    [RESOURCE_TABLE] = "table",
    [RESOURCE_OBJECT] = "object",
    [RESOURCE_SUBJECT] = "subject",
    [RESOURCE_VOLUME] = "volume",
};

const char *right_name(enum right right)
{
    return (unsigned)right < RIGHTS_END ? right_names[right] : NULL;
}

const char *resource_name(enum resource resource)
{
    return (unsigned)resource < RESOURCES_END ? resource_names[resource] : NULL;
}

static void put_part(struct buf *out, const char *part, char separator)
{
    for (; *part != 0; part++) {
        buf_put(out, "\\", *part == '.' || *part == '\\');
        buf_put_u8(out, (uint8_t)(*part == separator ? '.' : *part));
    }
}

struct view table_resource(const struct table_name *name, struct arena *arena)
{
    OWNED(buf_free) struct buf text = {0};
    put_part(&text, name->space, LEVEL_SEPARATOR);
    buf_put(&text, ".", text.size > 0);
    put_part(&text, name->name, 0);
    return arena_copy(arena, buf_view(&text));
}

static bool is_text(struct view text, size_t max_bytes)
{
    return text.size > 0 && text.size <= max_bytes && utf8_is_valid(text) &&
           memchr(text.data, 0, text.size) == NULL;
}

enum status acl_check(const struct acl *acl, struct error *err)
{
    if (right_name(acl->right) == NULL)
        return error_set(err, ERR_INVALID,
                         "a right is all, read, write, create, delete, alter, describe, "
                         "describe-configs, alter-configs, or another of Kafka's operations");
    if (resource_name(acl->resource) == NULL)
        return error_set(err, ERR_INVALID,
                         "a resource is a topic, group, transactional-id, table, object, subject, "
                         "volume, or the cluster");
    if (!is_text(acl->user, USER_NAME_MAX_BYTES) || !is_text(acl->host, HOST_MAX_BYTES) ||
        !is_text(acl->name, ACL_NAME_MAX_BYTES))
        return error_set(err, ERR_INVALID,
                         "an ACL needs a user, a host and a name, of up to %d, %d and %d bytes",
                         USER_NAME_MAX_BYTES, HOST_MAX_BYTES, ACL_NAME_MAX_BYTES);
    if (acl->resource == RESOURCE_CLUSTER && !view_is(acl->name, CLUSTER_NAME))
        return error_set(err, ERR_INVALID, "the cluster's only name is " CLUSTER_NAME);
    return OK;
}

json_t *acl_to_json(const struct acl *acl)
{
    return json_pack("{so ss ss ss so sb so}", "user", json_lossy_string(acl->user), "permission",
                     acl->denies ? "deny" : "allow", "right", right_name(acl->right), "resource",
                     resource_name(acl->resource), "name", json_lossy_string(acl->name), "prefix",
                     acl->is_prefix, "host", json_lossy_string(acl->host));
}

static int number_of(const json_t *json, const char *key, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        if (names[i] != NULL && json_text_is(json, key, names[i]))
            return i;
    return 0;
}

static struct view text_or(const json_t *json, const char *key, const char *fallback)
{
    const json_t *given = json_object_get(json, key);
    return given ? json_view(given) : view_text(fallback);
}

enum status acl_from_json(const json_t *json, struct acl *out, struct error *err)
{
    enum resource resource = number_of(json, "resource", resource_names, RESOURCES_END);
    const json_t *prefix = json_object_get(json, "prefix");
    struct view permission = text_or(json, "permission", "allow");
    *out = (struct acl){
        .user = text_or(json, "user", NULL),
        .host = text_or(json, "host", ACL_ANY),
        .resource = resource,
        .name = text_or(json, "name", resource == RESOURCE_CLUSTER ? CLUSTER_NAME : NULL),
        .is_prefix = json_is_true(prefix),
        .right = number_of(json, "right", right_names, RIGHTS_END),
        .denies = view_is(permission, "deny"),
    };
    if ((!out->denies && !view_is(permission, "allow")) || (prefix && !json_is_boolean(prefix)))
        return error_set(err, ERR_INVALID, "permission is allow or deny, and prefix true or false");
    return acl_check(out, err);
}

static bool is_wildcard(const struct acl *acl)
{
    return !acl->is_prefix && view_is(acl->name, ACL_ANY);
}

bool acl_covers(const struct acl *acl, struct view name)
{
    return acl->is_prefix ? view_starts_with(name, acl->name)
                          : is_wildcard(acl) || view_equal(name, acl->name);
}

static bool covers_all_below(const struct acl *acl, struct view name)
{
    return (acl->is_prefix || is_wildcard(acl)) && acl_covers(acl, name);
}

struct link {
    const struct acl *acl;
    const struct link *next;
};

struct index_key {
    uint8_t bytes[2 + USER_NAME_MAX_BYTES + ACL_NAME_MAX_BYTES];
};

static struct view key_for(struct index_key *key, struct view user, enum resource resource,
                           struct view name)
{
    ASSERT(user.size <= USER_NAME_MAX_BYTES && name.size <= ACL_NAME_MAX_BYTES);
    key->bytes[0] = (uint8_t)resource;
    key->bytes[1] = (uint8_t)user.size;
    memcpy(key->bytes + 2, user.data, user.size);
    if (name.size > 0)
        memcpy(key->bytes + 2 + user.size, name.data, name.size);
    return view_of(key->bytes, 2 + user.size + name.size);
}

static void chain(struct acl_index *index, struct map *map, const struct acl *acl, struct view name)
{
    struct index_key key;
    struct link *link = arena_alloc(&index->arena, sizeof *link);
    link->acl = acl;
    link->next = map_put(map, key_for(&key, acl->user, acl->resource, name), link);
}

void acl_index_add(struct acl_index *index, const struct acl *acl)
{
    chain(index, &index->by_name, acl, acl->name);
    chain(index, &index->by_user, acl, (struct view){0});
    index->has_prefix_of_size[acl->name.size] |= acl->is_prefix;
}

bool acl_index_has(const struct acl_index *index, const struct acl *acl)
{
    struct index_key key;
    const struct link *link =
        map_get(&index->by_name, key_for(&key, acl->user, acl->resource, acl->name));
    for (; link != NULL; link = link->next)
        if (link->acl->right == acl->right && link->acl->is_prefix == acl->is_prefix &&
            link->acl->denies == acl->denies && view_equal(link->acl->host, acl->host))
            return true;
    return false;
}

bool acl_index_mentions(const struct acl_index *index, struct view user, enum resource resource)
{
    struct index_key key;
    return map_get(&index->by_user, key_for(&key, user, resource, (struct view){0})) != NULL;
}

void acl_index_free(struct acl_index *index)
{
    map_free(&index->by_name);
    map_free(&index->by_user);
    arena_free(&index->arena);
}

struct inquiry {
    const struct acl_index *index;
    struct view users[2];
    struct view host;
    struct acl_question question;
    bool allowed;
    bool denied;
};

/* As in Kafka, only a right that is allowed brings others with it. */
static bool applies(const struct inquiry *inquiry, const struct acl *acl)
{
    enum right wanted = inquiry->question.right;
    bool implied = wanted == RIGHT_DESCRIBE
                       ? acl->right == RIGHT_READ || acl->right == RIGHT_WRITE ||
                             acl->right == RIGHT_DELETE || acl->right == RIGHT_ALTER
                       : wanted == RIGHT_DESCRIBE_CONFIGS && acl->right == RIGHT_ALTER_CONFIGS;
    return (acl->right == wanted || acl->right == RIGHT_ALL || (implied && !acl->denies)) &&
           (view_is(acl->host, ACL_ANY) || view_equal(acl->host, inquiry->host));
}

static void weigh_chain(struct inquiry *inquiry, const struct map *map, struct view name,
                        void (*weigh)(struct inquiry *, const struct acl *))
{
    struct index_key key;
    for (size_t i = 0; i < COUNT_OF(inquiry->users); i++) {
        const struct link *link =
            map_get(map, key_for(&key, inquiry->users[i], inquiry->question.resource, name));
        for (; link != NULL; link = link->next)
            if (applies(inquiry, link->acl))
                weigh(inquiry, link->acl);
    }
}

static void weigh_name(struct inquiry *inquiry, const struct acl *acl)
{
    if (acl_covers(acl, inquiry->question.name))
        *(acl->denies ? &inquiry->denied : &inquiry->allowed) = true;
}

static void weigh_cover(struct inquiry *inquiry, const struct acl *acl)
{
    if (covers_all_below(acl, inquiry->question.name))
        *(acl->denies ? &inquiry->denied : &inquiry->allowed) = true;
}

/* Weighs the ACLs that could stand for the question's name. */
static void weigh_above(struct inquiry *inquiry,
                        void (*weigh)(struct inquiry *, const struct acl *))
{
    const struct acl_index *index = inquiry->index;
    struct view name = inquiry->question.name;
    weigh_chain(inquiry, &index->by_name, view_text(ACL_ANY), weigh);
    for (size_t size = 1; size <= MIN(name.size, ACL_NAME_MAX_BYTES); size++)
        if (size == name.size || index->has_prefix_of_size[size])
            weigh_chain(inquiry, &index->by_name, view_of(name.data, size), weigh);
}

static void weigh_exception(struct inquiry *inquiry, const struct acl *acl)
{
    inquiry->denied |= acl->denies && view_starts_with(acl->name, inquiry->question.name);
}

static void weigh_example(struct inquiry *inquiry, const struct acl *acl)
{
    if (inquiry->allowed || acl->denies || !view_starts_with(acl->name, inquiry->question.name))
        return;
    struct inquiry example = *inquiry;
    example.question.name = acl->name;
    weigh_above(&example, acl->is_prefix ? weigh_cover : weigh_name);
    inquiry->allowed = !example.denied;
}

bool acl_index_allows(const struct acl_index *index, struct view user, struct view host,
                      struct acl_question question)
{
    if (question.resource == RESOURCE_CLUSTER)
        question.name = view_text(CLUSTER_NAME);
    struct inquiry inquiry = {index, {user, view_text(ACL_ANY)}, host, question};
    weigh_above(&inquiry, question.reach == REACH_NAME ? weigh_name : weigh_cover);
    if (question.reach != REACH_NAME && !inquiry.denied)
        weigh_chain(&inquiry, &index->by_user, (struct view){0},
                    question.reach == REACH_ALL_BELOW ? weigh_exception : weigh_example);
    return inquiry.allowed && !inquiry.denied;
}
