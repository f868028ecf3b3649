/* Names in requests, namespaces, listings and renames. */
#include "access/auth/caller.h"
#include "access/http/guard.h"
#include "access/iceberg/rest_access.h"
#include "base/hex.h"
#include "table/lifecycle.h"
#include "table/views.h"

static enum status name_in_path(const struct http_request *request, const char *missing,
                                struct table_name *out, struct error *err)
{
    if (table_name_of(request->parts[0], request->parts[1], out))
        return OK;
    return error_set(err, ERR_NOT_FOUND, "%s: none can have that name", missing);
}

enum status rest_table_name(const struct http_request *request, struct table_name *out,
                            struct error *err)
{
    return name_in_path(request, NO_SUCH_TABLE, out, err);
}

enum status rest_view_name(const struct http_request *request, struct table_name *out,
                           struct error *err)
{
    return name_in_path(request, NO_SUCH_VIEW, out, err);
}

static enum status namespace_in_path(struct http_request *request, struct table_name *out,
                                     struct error *err)
{
    TRY(name_in_path(request, NO_SUCH_NAMESPACE, out, err));
    TRY(rest_require_namespace(request, out->space, err));
    converter_create_tables(rest_converter(request));
    return OK;
}

static enum status refuse_name(struct error *err)
{
    return error_set(err, ERR_INVALID,
                     "a namespace has 1 to %d bytes, with no empty level, and a name 1 to %d",
                     NAMESPACE_MAX_BYTES, TABLE_NAME_MAX_BYTES);
}

static enum status name_of_levels(const json_t *levels, struct view name, struct table_name *out,
                                  struct error *err)
{
    OWNED(buf_free) struct buf space = {0};
    size_t i;
    const json_t *level;
    json_array_foreach(levels, i, level) {
        struct view text = json_view(level);
        if (text.size == 0 || memchr(text.data, LEVEL_SEPARATOR, text.size) != NULL)
            return refuse_name(err);
        buf_put(&space, &(char){LEVEL_SEPARATOR}, i > 0);
        buf_put_view(&space, text);
    }
    return table_name_of(buf_view(&space), name, out) && space.size > 0 ? OK : refuse_name(err);
}

enum status rest_identifier(const json_t *json, struct table_name *out, struct error *err)
{
    struct view name = json_view(json_object_get(json, "name"));
    TRY(name_of_levels(json_object_get(json, "namespace"), name, out, err));
    return name.size > 0 ? OK : refuse_name(err);
}

enum status rest_named_body(struct http_request *request, json_t **body, struct table_name *name,
                            struct error *err)
{
    TRY(http_json_body(request, body, err));
    TRY(namespace_in_path(request, name, err));
    struct view given = json_view(json_object_get(*body, "name"));
    return given.size > 0 && table_name_of(request->parts[0], given, name) ? OK : refuse_name(err);
}

static json_t *levels_of(struct view space)
{
    json_t *levels = json_array();
    while (space.data != NULL)
        json_array_append_new(levels, json_lossy_string(view_split(&space, LEVEL_SEPARATOR)));
    return levels;
}

static void keep_visible(struct http_request *request, char kind, const char *space,
                         struct name_page *page)
{
    json_auto_t *all = json_copy(page->names);
    json_array_clear(page->names);
    size_t i;
    json_t *item;
    json_array_foreach(all, i, item) {
        struct table_name name;
        if (kind == KEY_NAMESPACE ? !rest_sees_namespace(request, json_string_value(item))
                                  : !table_name_of(view_text(space), json_view(item), &name) ||
                                        !http_allows_table(request, RIGHT_DESCRIBE, &name))
            continue;
        page->has_more = page->size > 0 && json_array_size(page->names) == page->size;
        if (page->has_more)
            return;
        json_array_append(page->names, item);
    }
}

/* A page's token is its last name. */
static enum status list_page(struct http_request *request, char kind, const char *space,
                             struct error *err)
{
    OWNED(buf_free) struct buf token = {0};
    struct view size_text = http_query(request, "pageSize");
    int64_t size = 0;
    if (!hex_decode(http_query(request, "pageToken"), &token) ||
        (size_text.size > 0 && (!view_to_integer(size_text, &size) || size < 1)))
        return error_set(err, ERR_INVALID, "pageToken must be from a reply, and pageSize positive");
    json_auto_t *names = json_array();
    /* A page is cut after what is hidden has been left out, or its token would name that. */
    bool sees_all = caller_is_admin(request->caller);
    struct name_page page = {buf_view(&token), sees_all ? (size_t)size : 0, names};
    struct meta *meta = rest_tables(request)->meta;
    TRY(kind == KEY_NAMESPACE ? namespaces_list(meta, space, &page, err)
                              : names_list(meta, kind, space, &page, err));
    page.size = (size_t)size;
    if (!sees_all)
        keep_visible(request, kind, space, &page);
    json_t *items = json_array();
    size_t i;
    json_t *name;
    json_array_foreach(names, i, name)
        json_array_append_new(items, kind == KEY_NAMESPACE
                                         ? levels_of(json_view(name))
                                         : json_pack("{so sO}", "namespace",
                                                     levels_of(view_text(space)), "name", name));
    token.size = 0;
    hex_encode(json_view(json_array_get(names, json_array_size(names) - 1)), &token);
    return http_reply_json(
        request, json_pack("{so ss?}", kind == KEY_NAMESPACE ? "namespaces" : "identifiers", items,
                           "next-page-token", page.has_more ? buf_text(&token) : NULL));
}

enum status rest_list_namespaces(struct http_request *request, struct error *err)
{
    struct table_name parent;
    request->parts[0] = http_query(request, "parent");
    TRY(namespace_in_path(request, &parent, err));
    return list_page(request, KEY_NAMESPACE, parent.space, err);
}

enum status rest_list_tables(struct http_request *request, struct error *err)
{
    struct table_name name;
    TRY(namespace_in_path(request, &name, err));
    return list_page(request, KEY_TABLE_NAME, name.space, err);
}

enum status rest_list_views(struct http_request *request, struct error *err)
{
    struct table_name name;
    TRY(namespace_in_path(request, &name, err));
    return list_page(request, KEY_VIEW, name.space, err);
}

static enum status reply_namespace(struct http_request *request, const char *space,
                                   struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = rest_tables(request)->meta};
    json_auto_t *properties = NULL;
    TRY(namespace_get(&reading, space, &properties, err));
    if (strcmp(request->method, "HEAD") == 0)
        return rest_no_content(request, err);
    return http_reply_json(request, json_pack("{so sO}", "namespace", levels_of(view_text(space)),
                                              "properties", properties));
}

enum status rest_create_namespace(struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    struct table_name name;
    TRY(http_json_body(request, &body, err));
    TRY(name_of_levels(json_object_get(body, "namespace"), view_text(""), &name, err));
    TRY(rest_require_new_namespace(request, name.space, json_object_get(body, "properties"), err));
    TRY(namespace_create(rest_tables(request), name.space, json_object_get(body, "properties"),
                         err));
    return reply_namespace(request, name.space, err);
}

enum status rest_get_namespace(struct http_request *request, struct error *err)
{
    struct table_name name;
    TRY(namespace_in_path(request, &name, err));
    return reply_namespace(request, name.space, err);
}

enum status rest_update_namespace(struct http_request *request, struct error *err)
{
    struct table_name name;
    json_auto_t *body = NULL;
    TRY(namespace_in_path(request, &name, err));
    TRY(http_json_body(request, &body, err));
    json_t *updates = json_object_get(body, "updates");
    const json_t *removals = json_object_get(body, "removals");
    for (size_t i = 0; i < json_array_size(removals); i++) {
        if (json_object_get(updates, json_string_value(json_array_get(removals, i))) != NULL) {
            request->status = 422;
            return error_set(err, ERR_INVALID, "a property is both removed and updated");
        }
    }
    json_auto_t *reply = json_pack("{s[] s[] s[]}", "updated", "removed", "missing");
    TRY(namespace_update(rest_tables(request), name.space, updates, removals,
                         json_object_get(reply, "removed"), json_object_get(reply, "missing"),
                         err));
    const char *key;
    json_t *value;
    json_object_foreach(updates, key, value)
        json_array_append_new(json_object_get(reply, "updated"), json_string(key));
    return http_reply_json(request, json_incref(reply));
}

enum status rest_drop_namespace(struct http_request *request, struct error *err)
{
    struct table_name name;
    TRY(namespace_in_path(request, &name, err));
    TRY(namespace_drop(rest_tables(request), name.space, err));
    return rest_no_content(request, err);
}

static enum status rename_one(struct http_request *request, bool is_view, struct error *err)
{
    json_auto_t *body = NULL;
    struct table_name from;
    struct table_name to;
    TRY(http_json_body(request, &body, err));
    TRY(rest_identifier(json_object_get(body, "source"), &from, err));
    TRY(rest_identifier(json_object_get(body, "destination"), &to, err));
    TRY(rest_require_move(request, &from, &to, err));
    converter_create_tables(rest_converter(request));
    TRY((is_view ? view_rename : table_rename)(rest_tables(request), &from, &to, err));
    return rest_no_content(request, err);
}

enum status rest_rename_table(struct http_request *request, struct error *err)
{
    return rename_one(request, false, err);
}

enum status rest_rename_view(struct http_request *request, struct error *err)
{
    return rename_one(request, true, err);
}
