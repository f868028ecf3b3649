/* The rights that namespaces, renames and commits take. */
#include "access/iceberg/rest_access.h"

#include "access/auth/folders.h"
#include "access/auth/objects.h"
#include "access/http/guard.h"

static struct acl_question about_namespace(const char *space, enum right right, struct arena *arena)
{
    struct table_name name = {0};
    snprintf(name.space, sizeof name.space, "%s", space);
    return (struct acl_question){right, RESOURCE_TABLE, table_resource(&name, arena),
                                 REACH_SOME_BELOW};
}

bool rest_sees_namespace(struct http_request *request, const char *space)
{
    OWNED(arena_free) struct arena arena = {0};
    return caller_is_admin(request->caller) ||
           caller_may(request->caller, about_namespace(space, RIGHT_DESCRIBE, &arena)) ||
           caller_may(request->caller, about_namespace(space, RIGHT_CREATE, &arena));
}

enum status rest_require_namespace(struct http_request *request, const char *space,
                                   struct error *err)
{
    if (space[0] == 0 || rest_sees_namespace(request, space))
        return OK;
    struct acl_question question = about_namespace(space, RIGHT_DESCRIBE, &request->arena);
    return http_refuse_if(request, caller_require(request->caller, question, err));
}

enum status rest_require_new_namespace(struct http_request *request, const char *space,
                                       const json_t *properties, struct error *err)
{
    struct acl_question question = about_namespace(space, RIGHT_CREATE, &request->arena);
    if (json_object_size(properties) > 0)
        question.reach = REACH_NAME;
    return http_refuse_if(request, caller_require(request->caller, question, err));
}

enum status rest_require_move(struct http_request *request, const struct table_name *from,
                              const struct table_name *to, struct error *err)
{
    TRY(http_require_table(request, RIGHT_READ, from, err));
    TRY(http_require_table(request, RIGHT_WRITE, from, err));
    TRY(http_require_table(request, RIGHT_DELETE, from, err));
    return http_require_table(request, RIGHT_CREATE, to, err);
}

static bool changes_rows(const json_t *update)
{
    static const char *const actions[] = {
        "add-snapshot",      "set-snapshot-ref",         "set-statistics",
        "remove-statistics", "set-partition-statistics", "remove-partition-statistics"};
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        if (json_text_is(update, "action", actions[i]))
            return true;
    return false;
}

static bool asks_to_create(const struct table_request *change)
{
    bool creates = change->creation != NULL || change->registered_path != NULL;
    size_t i;
    const json_t *requirement;
    json_array_foreach(change->requirements, i, requirement)
        creates |= json_text_is(requirement, "type", "assert-create");
    return creates;
}

static enum status require_change(struct http_request *request, const struct table_request *change,
                                  struct error *err)
{
    bool creates = asks_to_create(change);
    bool writes = json_array_size(json_object_get(change->files, "add")) +
                      json_array_size(json_object_get(change->files, "remove")) >
                  0;
    bool alters = false;
    size_t i;
    const json_t *update;
    json_array_foreach(change->updates, i, update)
        *(changes_rows(update) ? &writes : &alters) = true;
    if (change->overwrite)
        TRY(http_require_table(request, RIGHT_DELETE, &change->name, err));
    if (creates || alters)
        TRY(http_require_table(request, creates ? RIGHT_CREATE : RIGHT_ALTER, &change->name, err));
    if (writes || (!creates && !alters))
        TRY(http_require_table(request, RIGHT_WRITE, &change->name, err));
    return OK;
}

struct commit_guard {
    struct edit_guard guard;
    struct http_request *request;
    int64_t began_us;
    struct table placed; /* the last whose new location was allowed */
};

static enum status admit_location(struct commit_guard *guard, struct table_edit *edit,
                                  struct error *err)
{
    const struct table *table = &edit->table;
    if ((!edit->creating && strcmp(table->prefix, edit->before.prefix) == 0) ||
        (view_equal(MAP_KEY(table->id), MAP_KEY(guard->placed.id)) &&
         strcmp(table->prefix, guard->placed.prefix) == 0))
        return OK;
    /* What the commit does counts, whatever its requirements seemed to say. */
    if (edit->creating && !http_allows_table(guard->request, RIGHT_CREATE, &table->name))
        return http_require_table(guard->request, RIGHT_CREATE, &table->name, err);
    TRY(object_require_location(guard->request->caller, table, edit->creating, err));
    guard->placed = *table;
    folders_stage_unclaim(edit->batch, &table->name, view_text(table->prefix));
    return OK;
}

/* These properties tell engines to write somewhere other than the location. */
static enum status admit_properties(const struct caller *caller, const struct table_edit *edit,
                                    struct error *err)
{
    static const char *const names[] = {"write.data.path",
                                        "write.metadata.path",
                                        "write.folder-storage.path",
                                        "write.object-storage.path",
                                        "write.location-provider.impl",
                                        "write.py-location-provider.impl"};
    if (caller_is_admin(caller) || !edit->changed)
        return OK;
    json_auto_t *before = NULL;
    if (!edit->creating)
        TRY(table_get_definition(edit->tables->meta, &edit->before, &before, err));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *was = table_property_text(before, names[i]);
        const char *is = table_property_text(edit->definition, names[i]);
        if (was && is ? strcmp(was, is) != 0 : was != is)
            return object_require_steering(caller, &edit->table.name, err);
    }
    return OK;
}

static enum status admit_path(struct commit_guard *guard, struct table_edit *edit, struct view path,
                              struct error *err)
{
    /* A new table has no location until its metadata file has been read, or its updates end. */
    if (edit->table.prefix[0] != 0)
        TRY(admit_location(guard, edit, err));
    if (path.data == NULL)
        return admit_properties(guard->request->caller, edit, err);
    return object_require_taking(guard->request->caller, path, &edit->table, guard->began_us, err);
}

static enum status admit(struct edit_guard *edit_guard, struct table_edit *edit, struct view path,
                         struct error *err)
{
    struct commit_guard *guard = CONTAINER_OF(edit_guard, struct commit_guard, guard);
    return http_refuse_if(guard->request, admit_path(guard, edit, path, err));
}

enum status rest_guard_commit(struct http_request *request, struct transaction *transaction,
                              struct error *err)
{
    if (request->caller == NULL)
        return OK;
    vec_each(change, transaction)
        TRY(require_change(request, change, err));
    struct commit_guard *guard = arena_alloc(&request->arena, sizeof *guard);
    *guard = (struct commit_guard){{admit}, request, steady_us()};
    transaction->guard = &guard->guard;
    return OK;
}
