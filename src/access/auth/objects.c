#include "access/auth/objects.h"

#include "access/auth/folders.h"
#include "object/buckets.h"
#include "object/names.h"
#include "table/usage.h"

static bool is_unbounded(const struct caller *caller)
{
    return caller == NULL || (caller_is_admin(caller) && caller->folder.data == NULL);
}

static bool is_in_scope(const struct caller *caller, struct view name)
{
    return view_starts_with(name, caller->folder);
}

static bool is_in_warehouse(struct view name)
{
    return view_starts_with(name, view_text(WAREHOUSE_BUCKET "/"));
}

static bool may_on_table(const struct caller *caller, enum right right, struct view resource)
{
    return caller_may(caller, (struct acl_question){right, RESOURCE_TABLE, resource});
}

struct verdict {
    const struct caller *caller;
    enum right right;
    struct view name;
    bool allowed;
};

/* Placing a table takes no `alter` on the objects there, so it must not bring their locks, or the
 * bucket's settings, within reach. */
static bool may_alter_in_folder(const struct caller *caller, struct view name, struct view table)
{
    return may_on_table(caller, RIGHT_ALTER, table) &&
           caller_may(caller, (struct acl_question){RIGHT_ALTER, RESOURCE_OBJECT, name});
}

/* A writer has to read the manifests that it goes on from. */
static bool judge_by_table(void *context, struct view folder, const struct folder_owner *owner)
{
    struct verdict *verdict = context;
    const struct caller *caller = verdict->caller;
    if (caller->folder.data != NULL && !view_equal(folder, caller->folder))
        return false;
    bool writes = may_on_table(caller, RIGHT_WRITE, owner->resource);
    bool is_metadata =
        view_starts_with(view_from(verdict->name, folder.size), view_text("metadata/"));
    if (verdict->right == RIGHT_WRITE || verdict->right == RIGHT_DELETE)
        verdict->allowed = writes;
    else if (verdict->right == RIGHT_ALTER)
        verdict->allowed = may_alter_in_folder(caller, verdict->name, owner->resource);
    else
        verdict->allowed = may_on_table(caller, RIGHT_READ, owner->resource) ||
                           (writes && (is_metadata || verdict->right == RIGHT_DESCRIBE));
    return verdict->allowed;
}

static bool is_allowed_by_place(const struct caller *caller, struct acl_question question)
{
    struct verdict verdict = {caller, question.right, question.name};
    if (folders_visit_around(caller->auth->folders, question.name, judge_by_table, &verdict))
        return verdict.allowed;
    return caller->folder.data == NULL && !is_in_warehouse(question.name) &&
           caller_may(caller, question);
}

/* The folder may be a new table's, so only a list that is newer than the question can say no. */
static enum status judge_by_place(const struct caller *caller, struct acl_question question,
                                  bool *allowed, struct error *err)
{
    int64_t asked_us = steady_us();
    TRY(folders_update(caller->auth->folders, FOLDERS_RECENT, err));
    *allowed = is_allowed_by_place(caller, question);
    if (*allowed || !is_in_scope(caller, question.name))
        return OK;
    TRY(folders_update(caller->auth->folders, asked_us, err));
    *allowed = is_allowed_by_place(caller, question);
    return OK;
}

static enum status judge_by_holders(const struct caller *caller, struct view name, bool *allowed,
                                    struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = caller->auth->options.meta};
    OWNED(vec_free) struct table_list holders = {0};
    OWNED(arena_free) struct arena arena = {0};
    TRY(usage_list_tables(&reading, name, &holders, err));
    vec_each(table, &holders)
        *allowed |= (caller->folder.data == NULL ||
                     view_equal(MAP_KEY(table->id), MAP_KEY(caller->table))) &&
                    may_on_table(caller, RIGHT_READ, table_resource(&table->name, &arena));
    return OK;
}

enum status object_require_right(const struct caller *caller, enum right right, struct view name,
                                 struct error *err)
{
    if (is_unbounded(caller))
        return OK;
    struct acl_question question = {right, RESOURCE_OBJECT, name};
    TRY(folders_update(caller->auth->folders, FOLDERS_RECENT, err));
    bool allowed = is_allowed_by_place(caller, question);
    if (!allowed && (right == RIGHT_READ || right == RIGHT_DESCRIBE))
        TRY(judge_by_holders(caller, name, &allowed, err));
    if (!allowed)
        TRY(judge_by_place(caller, question, &allowed, err));
    return allowed
               ? OK
               : caller_refuse(caller, err, "%s object %.*s", right_name(right), VIEW_ARGS(name));
}

static bool judge_every_table(void *context, struct view folder, const struct folder_owner *owner)
{
    (void)folder;
    struct verdict *verdict = context;
    verdict->allowed &= may_on_table(verdict->caller, verdict->right, owner->resource);
    return !verdict->allowed;
}

enum status object_require_all(const struct caller *caller, enum right right, struct view root,
                               struct error *err)
{
    if (is_unbounded(caller))
        return OK;
    struct acl_question question = {right, RESOURCE_OBJECT, root, REACH_ALL_BELOW};
    struct verdict verdict = {caller, right == RIGHT_DELETE ? RIGHT_WRITE : right,
                              .allowed =
                                  caller->folder.data == NULL && caller_may(caller, question)};
    TRY(folders_update(caller->auth->folders, steady_us(), err));
    folders_visit_below(caller->auth->folders, root, judge_every_table, &verdict);
    return verdict.allowed ? OK
                           : caller_refuse(caller, err, "%s every object in %.*s",
                                           right_name(right), VIEW_ARGS(root));
}

enum status object_require_listing(const struct caller *caller, struct view prefix,
                                   struct error *err)
{
    if (is_unbounded(caller))
        return OK;
    /* Clients ask whether a folder exists by listing its name, with no slash. */
    OWNED(buf_free) struct buf
        folder = {0};
    buf_put_view(&folder, prefix);
    buf_put_u8(&folder, '/');
    struct acl_question question = {RIGHT_DESCRIBE, RESOURCE_OBJECT, prefix, REACH_SOME_BELOW};
    TRY(folders_update(caller->auth->folders, FOLDERS_RECENT, err));
    bool allowed = is_allowed_by_place(caller, question);
    question.name = buf_view(&folder);
    if (!allowed)
        TRY(judge_by_place(caller, question, &allowed, err));
    return allowed ? OK : caller_refuse(caller, err, "list %.*s", VIEW_ARGS(prefix));
}

bool object_is_visible(const struct caller *caller, struct view name)
{
    return is_unbounded(caller) ||
           is_allowed_by_place(caller,
                               (struct acl_question){RIGHT_DESCRIBE, RESOURCE_OBJECT, name});
}

bool bucket_is_visible(const struct caller *caller, struct view bucket)
{
    if (is_unbounded(caller))
        return true;
    OWNED(buf_free) struct buf root = {0};
    buf_put_view(&root, bucket);
    buf_put_u8(&root, '/');
    if (caller->folder.data != NULL)
        return view_starts_with(caller->folder, buf_view(&root));
    return is_in_warehouse(buf_view(&root)) ||
           caller_may(caller, (struct acl_question){RIGHT_DESCRIBE, RESOURCE_OBJECT,
                                                    buf_view(&root), REACH_SOME_BELOW});
}

struct placing {
    const struct caller *caller;
    struct view resource;
    struct view folder;
    bool is_claimed; /* for this very table */
    bool is_shared;  /* with one that the caller may both read and write */
    bool is_barred;
    bool has_neighbour;
};

static bool weigh_neighbour(void *context, struct view folder, const struct folder_owner *owner)
{
    struct placing *placing = context;
    if (view_equal(folder, placing->folder) && view_equal(owner->resource, placing->resource) &&
        view_equal(MAP_KEY(owner->table), MAP_KEY((struct uuid){0}))) {
        placing->is_claimed = true;
        return false;
    }
    placing->has_neighbour = true;
    if (may_on_table(placing->caller, RIGHT_READ, owner->resource) &&
        may_on_table(placing->caller, RIGHT_WRITE, owner->resource))
        placing->is_shared |= view_equal(folder, placing->folder);
    else
        placing->is_barred = true;
    return placing->is_barred;
}

static bool may_take_objects(const struct caller *caller, struct view name, enum reach reach)
{
    static const enum right rights[] = {RIGHT_READ, RIGHT_WRITE, RIGHT_DELETE};
    bool allowed = !is_in_warehouse(name);
    for (size_t i = 0; i < COUNT_OF(rights); i++)
        allowed &=
            caller_may(caller, (struct acl_question){rights[i], RESOURCE_OBJECT, name, reach});
    return allowed;
}

static bool note_name(void *found, struct view name, const struct named_blob *object)
{
    (void)name, (void)object;
    *(bool *)found = true;
    return false;
}

enum status object_require_steering(const struct caller *caller, const struct table_name *name,
                                    struct error *err)
{
    TRY(caller_require_table(caller, RIGHT_READ, name, err));
    return caller_require_table(caller, RIGHT_WRITE, name, err);
}

enum status object_require_location(const struct caller *caller, const struct table *table,
                                    bool is_new, struct error *err)
{
    if (caller_is_admin(caller))
        return OK;
    OWNED(arena_free) struct arena arena = {0};
    struct placing placing = {caller, table_resource(&table->name, &arena),
                              view_text(arena_printf(&arena, "%s/", table->prefix))};
    struct folders *folders = caller->auth->folders;
    TRY(folders_update(folders, steady_us(), err));
    folders_visit_around(folders, placing.folder, weigh_neighbour, &placing);
    folders_visit_below(folders, placing.folder, weigh_neighbour, &placing);

    /* A client may pick the UUID, so the usual folder too could be one that another table left. */
    OWNED(buf_free) struct buf usual = {0};
    default_prefix(&table->name, table->uuid, &usual);
    bool is_usual = view_is(buf_view(&usual), table->prefix);
    bool has_objects = false;
    if (is_usual)
        TRY(names_scan(caller->auth->options.meta, placing.folder, placing.folder, note_name,
                       &has_objects, err));
    bool is_own = placing.is_claimed || (is_usual && !has_objects && !placing.is_barred);
    if (!is_own &&
        (placing.is_barred ||
         !(placing.is_shared || may_take_objects(caller, placing.folder, REACH_ALL_BELOW))))
        return caller_refuse(caller, err, "place a table at s3://%s", table->prefix);
    if (is_new && is_own && is_usual && !placing.has_neighbour)
        return OK;
    return object_require_steering(caller, &table->name, err);
}

static bool judge_taking(void *context, struct view folder, const struct folder_owner *owner)
{
    (void)folder;
    struct verdict *verdict = context;
    return verdict->allowed = may_on_table(verdict->caller, RIGHT_READ, owner->resource) &&
                              may_on_table(verdict->caller, RIGHT_WRITE, owner->resource);
}

static bool note_folder_size(void *size, struct view folder, const struct folder_owner *owner)
{
    (void)owner;
    *(size_t *)size = folder.size;
    return true;
}

/* Whether it is in the table's folder, and in no other table's within that, or is held by it. */
static enum status find_in_table(const struct caller *caller, struct view name,
                                 const struct table *table, bool *found, struct error *err)
{
    size_t size = strlen(table->prefix);
    size_t innermost = 0;
    TRY(folders_update(caller->auth->folders, FOLDERS_RECENT, err));
    folders_visit_around(caller->auth->folders, name, note_folder_size, &innermost);
    *found = size > 0 && name.size > size && name.data[size] == '/' &&
             view_starts_with(name, view_text(table->prefix)) && innermost <= size + 1;
    if (*found)
        return OK;
    OWNED(batch_free) struct meta_batch reading = {.meta = caller->auth->options.meta};
    OWNED(vec_free) struct table_list holders = {0};
    TRY(usage_list_tables(&reading, name, &holders, err));
    vec_each(holder, &holders)
        *found |= view_equal(MAP_KEY(holder->id), MAP_KEY(table->id));
    return OK;
}

enum status object_require_taking(const struct caller *caller, struct view path,
                                  const struct table *table, int64_t since_us, struct error *err)
{
    struct view name = location_object(path);
    struct verdict verdict = {caller, .allowed = caller_is_admin(caller) || name.data == NULL};
    if (!verdict.allowed && table != NULL)
        TRY(find_in_table(caller, name, table, &verdict.allowed, err));
    if (verdict.allowed)
        return OK;
    TRY(folders_update(caller->auth->folders, since_us, err));
    if (!folders_visit_around(caller->auth->folders, name, judge_taking, &verdict))
        verdict.allowed = may_take_objects(caller, name, REACH_NAME);
    return verdict.allowed ? OK : caller_refuse(caller, err, "take in %.*s", VIEW_ARGS(path));
}
