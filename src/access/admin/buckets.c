#include "access/admin/buckets.h"

#include "access/admin/admin.h"
#include "access/auth/objects.h"
#include "access/http/guard.h"
#include "object/bucket_tree.h"
#include "object/uploads.h"
#include "table/usage.h"

enum {
    ATTEMPTS_MAX = 100
};

static json_t *describe(const struct bucket *bucket)
{
    static const char *const kinds[] = {"bucket", "snapshot", "clone"};
    static const char *const states[] = {"off", "enabled", "suspended"};
    return json_pack("{ss ss ss? sI ss sb}", "name", bucket->name, "kind", kinds[bucket->kind],
                     "source", bucket->source[0] ? bucket->source : NULL, "created_ms",
                     (json_int_t)bucket->created_ms, "versioning", states[bucket->versioning],
                     "object_lock", bucket->has_lock);
}

struct bucket_listing {
    const struct caller *caller;
    json_t *buckets;
};

static void list_bucket(void *context, const struct bucket *bucket)
{
    struct bucket_listing *listing = context;
    if (!bucket_is_visible(listing->caller, view_text(bucket->name)))
        return;
    json_t *described = describe(bucket);
    if (!bucket_is_visible(listing->caller, view_text(bucket->source)))
        json_object_set_new(described, "source", json_null());
    json_array_append_new(listing->buckets, described);
}

static enum status list_buckets(struct http_request *request, struct error *err)
{
    json_auto_t *buckets = json_array();
    TRY(buckets_scan(request->service, list_bucket,
                     &(struct bucket_listing){request->caller, buckets}, err));
    return http_reply_json(request, json_pack("{sO}", "buckets", buckets));
}

/* Rights on a bucket go by its name and a slash. */
static struct view root_of(struct http_request *request, struct view bucket)
{
    return view_text(arena_printf(&request->arena, "%.*s/", VIEW_ARGS(bucket)));
}

/* A table can outlive its bucket. It trusts the names that it has there, and its purge would take
 * whatever is in its folder, so a bucket that starts with objects must not take that place. */
static enum status check_no_table_in(struct http_request *request, const char *bucket,
                                     struct error *err)
{
    struct view root = root_of(request, view_text(bucket));
    OWNED(vec_free) struct table_list tables = {0};
    bool is_used;
    TRY(usage_holds_any(request->service, root, &is_used, err));
    TRY(catalog_all_tables(request->service, &tables, err));
    vec_each(table, &tables)
        is_used |= view_starts_with(root_of(request, view_text(table->prefix)), root);
    if (!is_used)
        return OK;
    return error_set(err, ERR_EXISTS,
                     "a table still has its folder or files in a former bucket %s; purge the "
                     "table, or choose another name",
                     bucket);
}

static enum status branch_once(struct http_request *request, enum bucket_kind kind,
                               struct view name, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = request->service};
    struct bucket source;
    struct bucket made;
    enum status found = bucket_read(&batch, request->parts[0], &source, err);
    /* After the record is read: the first table that takes a file here changes it. */
    TRY(http_refuse_if(request, object_require_all(request->caller, RIGHT_READ,
                                                   root_of(request, request->parts[0]), err)));
    TRY(found);
    TRY(bucket_branch(&batch, &source, kind, name, clock_now_ms(&system_clock), &made, err));
    TRY(check_no_table_in(request, made.name, err));
    TRY(batch_commit(&batch, err));
    return http_reply_json(request, describe(&made));
}

static enum status branch(struct http_request *request, enum bucket_kind kind, struct error *err)
{
    json_auto_t *body = NULL;
    /* What is made keeps its source's space, and keeps the source from being deleted. */
    TRY(http_require(request, RIGHT_ALTER, RESOURCE_OBJECT, root_of(request, request->parts[0]),
                     err));
    TRY(http_json_body(request, &body, err));
    struct view name = json_view(json_object_get(body, "name"));
    if (name.data == NULL)
        return error_set(err, ERR_INVALID, "name must be a string");
    TRY(http_require(request, RIGHT_CREATE, RESOURCE_OBJECT, root_of(request, name), err));
    enum status status = ERR_CONFLICT;
    for (int left = ATTEMPTS_MAX; left > 0 && status == ERR_CONFLICT; left--)
        status = branch_once(request, kind, name, err);
    return status;
}

static enum status make_snapshot(struct http_request *request, struct error *err)
{
    return branch(request, BUCKET_SNAPSHOT, err);
}

static enum status make_clone(struct http_request *request, struct error *err)
{
    return branch(request, BUCKET_CLONE, err);
}

static enum status delete_bucket(struct http_request *request, struct error *err)
{
    struct view name = request->parts[0];
    struct view root = root_of(request, name);
    TRY(http_require(request, RIGHT_DELETE, RESOURCE_OBJECT, root, err));
    TRY(http_refuse_if(request, object_require_all(request->caller, RIGHT_DELETE, root, err)));
    enum status status = ERR_CONFLICT;
    for (int left = ATTEMPTS_MAX; left > 0 && status == ERR_CONFLICT; left--)
        status = bucket_discard(request->service, name, err);
    TRY(status);
    TRY(uploads_end_idle(request->service, root, INT64_MAX, err));
    return http_reply_json(request, json_pack("{so}", "deleted", json_lossy_string(name)));
}

struct http_routes bucket_routes(struct meta *meta)
{
    static const struct http_route routes[] = {
        {"GET", "/admin/v1/buckets", list_buckets, NEEDS_LOGIN},
        {"POST", "/admin/v1/buckets/*/snapshot", make_snapshot, NEEDS_LOGIN},
        {"POST", "/admin/v1/buckets/*/clone", make_clone, NEEDS_LOGIN},
        {"DELETE", "/admin/v1/buckets/*", delete_bucket, NEEDS_LOGIN},
    };
    return (struct http_routes){routes, COUNT_OF(routes), meta, admin_explain};
}
