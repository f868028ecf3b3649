#include "table/views.h"

#include "base/hex.h"
#include "table/updates.h"

#include <inttypes.h>

#define VIEW_MAX_BYTES (16 * MIB)

enum {
    VERSIONS_KEPT = 10
};

struct view_edit {
    struct table_turn *turn;
    struct object_batch objects;
    json_t *stored; /* NULL for a new view */
    json_t *metadata;
    int64_t last_schema_id; /* that was added, like the next */
    int64_t last_version_id;
};

static void view_edit_start(struct view_edit *edit, struct tables *tables)
{
    *edit = (struct view_edit){table_turn_take(tables, CATALOG_TURN, WRITER_USER),
                               {tables, {tables->meta}},
                               .last_schema_id = -1,
                               .last_version_id = -1};
}

static void view_edit_free(struct view_edit *edit)
{
    json_decref(edit->stored);
    json_decref(edit->metadata);
    object_batch_free(&edit->objects);
    table_turn_end(&edit->turn);
}

static enum status get_view(struct meta_batch *batch, const struct table_name *name, json_t **out,
                            struct error *err)
{
    enum status status = batch_get_json(batch, name_key(KEY_VIEW, name), out, err);
    return status == ERR_NOT_FOUND ? name_error(err, status, NO_SUCH_VIEW, name) : status;
}

enum status view_load(struct meta *meta, const struct table_name *name, json_t **out,
                      struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = meta};
    return get_view(&reading, name, out, err);
}

/* Returns the id of the item that equals this one but for its id and time, or else adds it. */
static int64_t keep_item(json_t *list, json_t *item, const char *key, int64_t first_id)
{
    int64_t id = first_id;
    size_t i;
    json_t *older;
    json_array_foreach(list, i, older) {
        json_auto_t *probe = json_copy(item);
        json_object_set(probe, key, json_object_get(older, key));
        json_object_set(probe, "timestamp-ms", json_object_get(older, "timestamp-ms"));
        if (json_equal(probe, older))
            return json_get_integer(older, key);
        id = MAX(id, (int32_t)json_get_integer(older, key) + (int64_t)1);
    }
    json_set_integer(item, key, id);
    json_array_append(list, item);
    return id;
}

static enum status add_view_schema(struct view_edit *edit, const json_t *given, struct error *err)
{
    OWNED(schema_free) struct schema schema = {0};
    TRY(schema_from_json(given, &schema, err));
    json_auto_t *json = schema_to_json(&schema, 0);
    edit->last_schema_id =
        keep_item(json_object_get(edit->metadata, "schemas"), json, "schema-id", 0);
    return OK;
}

static enum status check_version(const json_t *metadata, const json_t *version, struct error *err)
{
    const json_t *schemas = json_object_get(metadata, "schemas");
    const json_t *texts = json_object_get(version, "representations");
    json_auto_t *dialects = json_object();
    TRY(properties_set(dialects, json_object_get(version, "summary"), err));
    json_object_clear(dialects);
    if (!json_is_array(texts) || !json_is_array(json_object_get(version, "default-namespace")) ||
        !json_is_object(json_object_get(version, "summary")) ||
        !json_is_integer(json_object_get(version, "timestamp-ms")) ||
        find_by_id(schemas, "schema-id", json_get_integer(version, "schema-id")) ==
            json_array_size(schemas))
        return error_set(err, ERR_INVALID,
                         "a view's version needs representations, a default-namespace, a summary, "
                         "a timestamp-ms and a known schema");
    for (size_t i = 0; i < json_array_size(texts); i++) {
        const json_t *text = json_array_get(texts, i);
        const char *dialect = json_get_text(text, "dialect");
        if (json_text_is(text, "type", "sql") ? !dialect || !json_get_text(text, "sql")
                                              : !json_get_text(text, "type"))
            return error_set(err, ERR_INVALID, "a representation lacks its type, sql or dialect");
        for (size_t other = 0; dialect != NULL && other < i; other++) {
            const char *earlier = json_get_text(json_array_get(texts, other), "dialect");
            if (earlier != NULL && strcasecmp(earlier, dialect) == 0)
                return error_set(
                    err, ERR_INVALID,
                    INVALID_VIEW_VERSION ": Cannot add multiple queries for dialect %s", dialect);
        }
    }
    return OK;
}

static enum status add_version(struct view_edit *edit, const json_t *given, bool of_last_schema,
                               struct error *err)
{
    json_auto_t *version = json_deep_copy(given);
    if (of_last_schema || json_get_integer(version, "schema-id") == -1)
        json_set_integer(version, "schema-id", edit->last_schema_id);
    TRY(check_version(edit->metadata, version, err));
    edit->last_version_id =
        keep_item(json_object_get(edit->metadata, "versions"), version, "version-id", 1);
    return OK;
}

static enum status set_version(struct view_edit *edit, int64_t id, struct error *err)
{
    const json_t *versions = json_object_get(edit->metadata, "versions");
    id = id == -1 ? edit->last_version_id : id;
    size_t at = find_by_id(versions, "version-id", id);
    if (at == json_array_size(versions))
        return error_set(err, ERR_INVALID, "the view has no version %" PRId64, id);
    if (id == json_get_integer(edit->metadata, "current-version-id"))
        return OK;
    bool is_new = id == edit->last_version_id && at + 1 == json_array_size(versions);
    int64_t time_ms = is_new ? json_get_integer(json_array_get(versions, at), "timestamp-ms")
                             : clock_now_ms(edit->objects.tables->clock);
    json_set_integer(edit->metadata, "current-version-id", id);
    json_array_append_new(
        json_object_get(edit->metadata, "version-log"),
        json_pack("{sI sI}", "timestamp-ms", (json_int_t)time_ms, "version-id", (json_int_t)id));
    return OK;
}

static enum status apply(struct view_edit *edit, const json_t *update, struct error *err)
{
    json_t *properties = json_object_get(edit->metadata, "properties");
    struct view action = view_text(json_get_text(update, "action"));
    if (view_is(action, "add-schema"))
        return add_view_schema(edit, json_object_get(update, "schema"), err);
    if (view_is(action, "add-view-version"))
        return add_version(edit, json_object_get(update, "view-version"), false, err);
    if (view_is(action, "set-current-view-version"))
        return set_version(edit, json_get_integer(update, "view-version-id"), err);
    if (view_is(action, "set-properties"))
        return properties_set(properties, json_object_get(update, "updates"), err);
    if (view_is(action, "remove-properties"))
        return properties_remove(properties, json_object_get(update, "removals"), err);
    if (view_is(action, "set-location") && json_get_text(update, "location") != NULL) {
        json_set_text(edit->metadata, "location", json_get_text(update, "location"));
        return OK;
    }
    if ((view_is(action, "upgrade-format-version") &&
         json_get_integer(update, "format-version") == 1) ||
        (view_is(action, "assign-uuid") &&
         json_equal(json_object_get(update, "uuid"), json_object_get(edit->metadata, "view-uuid"))))
        return OK;
    return error_set(err, ERR_INVALID, "a view cannot take this update: '%.*s'", VIEW_ARGS(action));
}

/* The log goes up to a version that is forgotten, so that it has no gap. */
static void forget_old_versions(json_t *metadata)
{
    json_t *versions = json_object_get(metadata, "versions");
    json_t *log = json_object_get(metadata, "version-log");
    int64_t kept = MAX(table_property(metadata, "version.history.num-entries", VERSIONS_KEPT), 1);
    for (size_t at = 0;
         (int64_t)json_array_size(versions) > kept && at < json_array_size(versions);) {
        int64_t id = json_get_integer(json_array_get(versions, at), "version-id");
        if (id == json_get_integer(metadata, "current-version-id")) {
            at++;
            continue;
        }
        json_array_remove(versions, at);
        while (find_by_id(log, "version-id", id) < json_array_size(log))
            json_array_remove(log, 0);
    }
}

static enum status commit(struct view_edit *edit, const struct table_name *name, const char *path,
                          json_t **out, struct error *err)
{
    json_auto_t *view = json_pack("{ss sO}", "metadata-location", path, "metadata", edit->metadata);
    batch_put_json(&edit->objects.batch, name_key(KEY_VIEW, name), view);
    json_auto_t *stored = NULL;
    if (batch_get_json(&edit->objects.batch, name_key(KEY_VIEW, name), &stored, err) != OK)
        return error_set(err, ERR_INVALID, "the view is nested too deeply to be read again");
    TRY(batch_commit(&edit->objects.batch, err));
    *out = json_incref(stored);
    return OK;
}

/* The file is in the view's own folder whatever its location, and replaces the one before. */
static enum status save(struct view_edit *edit, const struct table_name *name, json_t **out,
                        struct error *err)
{
    forget_old_versions(edit->metadata);
    OWNED(buf_free) struct buf text = {0};
    json_to_buf(edit->metadata, &text);
    struct uuid uuid;
    if (text.size > VIEW_MAX_BYTES ||
        !uuid_parse(view_text(json_get_text(edit->metadata, "view-uuid")), &uuid))
        return error_set(err, ERR_INVALID, "a view needs a UUID, and is limited to 16 MiB");
    OWNED(buf_free) struct buf path = {0};
    buf_put_text(&path, "s3://");
    default_prefix(name, uuid, &path);
    struct view previous = view_text(json_get_text(edit->stored, "metadata-location"));
    if (view_starts_with(previous, buf_view(&path)))
        TRY(object_stage_delete(&edit->objects.batch, previous, err));
    buf_printf(&path, "/metadata/%05" PRId64 "-%s.metadata.json",
               json_get_integer(edit->metadata, "current-version-id") - 1,
               uuid_format(uuid_random()).text);
    TRY(object_stage(&edit->objects, buf_view(&path), buf_view(&text), err));
    return commit(edit, name, buf_text(&path), out, err);
}

enum status view_create(struct tables *tables, const struct table_name *name, const json_t *request,
                        json_t **out, struct error *err)
{
    OWNED(view_edit_free) struct view_edit edit;
    view_edit_start(&edit, tables);
    TRY(name_require_free(&edit.objects.batch, KEY_VIEW, name, err));
    struct uuid uuid = uuid_random();
    OWNED(buf_free) struct buf folder = {0};
    buf_put_text(&folder, "s3://");
    default_prefix(name, uuid, &folder);
    const char *location = json_get_text(request, "location");
    edit.metadata =
        json_pack("{ss si ss s{} s[] s[] s[]}", "view-uuid", uuid_format(uuid).text,
                  "format-version", 1, "location", location ? location : buf_text(&folder),
                  "properties", "schemas", "versions", "version-log");
    TRY(properties_set(json_object_get(edit.metadata, "properties"),
                       json_object_get(request, "properties"), err));
    TRY(add_view_schema(&edit, json_object_get(request, "schema"), err));
    TRY(add_version(&edit, json_object_get(request, "view-version"), true, err));
    TRY(set_version(&edit, -1, err));
    return save(&edit, name, out, err);
}

enum status view_replace(struct tables *tables, const struct table_name *name,
                         const json_t *request, json_t **out, struct error *err)
{
    OWNED(view_edit_free) struct view_edit edit;
    view_edit_start(&edit, tables);
    TRY(get_view(&edit.objects.batch, name, &edit.stored, err));
    edit.metadata = json_incref(json_object_get(edit.stored, "metadata"));
    size_t i;
    const json_t *item;
    json_array_foreach(json_object_get(request, "requirements"), i, item) {
        const char *uuid = json_get_text(item, "uuid");
        if (!json_text_is(item, "type", "assert-view-uuid") || uuid == NULL)
            return error_set(err, ERR_INVALID, "a view's only requirement is assert-view-uuid");
        if (strcasecmp(uuid, json_get_text(edit.metadata, "view-uuid")) != 0)
            return error_set(err, ERR_CONFLICT, "Requirement failed: view UUID does not match");
    }
    json_array_foreach(json_object_get(request, "updates"), i, item)
        TRY(apply(&edit, item, err));
    return save(&edit, name, out, err);
}

enum status view_register(struct tables *tables, const struct table_name *name, const char *path,
                          json_t **out, struct error *err)
{
    OWNED(view_edit_free) struct view_edit edit;
    view_edit_start(&edit, tables);
    TRY(name_require_free(&edit.objects.batch, KEY_VIEW, name, err));
    OWNED(buf_free) struct buf text = {0};
    TRY(object_load(tables, view_text(path), &text, err));
    edit.metadata = text.size <= VIEW_MAX_BYTES ? json_from_view(buf_view(&text)) : NULL;
    const json_t *versions = json_object_get(edit.metadata, "versions");
    if (json_get_text(edit.metadata, "view-uuid") == NULL ||
        json_get_integer(edit.metadata, "format-version") != 1 ||
        !json_is_array(json_object_get(edit.metadata, "version-log")))
        return error_set(err, ERR_INVALID, "%s is not a view's metadata file", path);
    int64_t current = json_get_integer(edit.metadata, "current-version-id");
    TRY(check_version(edit.metadata,
                      json_array_get(versions, find_by_id(versions, "version-id", current)), err));
    if (!json_is_object(json_object_get(edit.metadata, "properties")))
        json_object_set_new(edit.metadata, "properties", json_object());
    return commit(&edit, name, path, out, err);
}

enum status view_rename(struct tables *tables, const struct table_name *from,
                        const struct table_name *to, struct error *err)
{
    OWNED(view_edit_free) struct view_edit edit;
    view_edit_start(&edit, tables);
    TRY(name_stage_move(&edit.objects.batch, KEY_VIEW, from, to, err));
    return batch_commit(&edit.objects.batch, err);
}

enum status view_drop(struct tables *tables, const struct table_name *name, struct error *err)
{
    OWNED(view_edit_free) struct view_edit edit;
    view_edit_start(&edit, tables);
    TRY(get_view(&edit.objects.batch, name, &edit.stored, err));
    batch_delete(&edit.objects.batch, name_key(KEY_VIEW, name));
    return batch_commit(&edit.objects.batch, err);
}
