#include "table/names.h"

#include <stdio.h>

#define PROPERTIES_MAX_BYTES (4 * MIB)

struct dotted_name name_dotted(const struct table_name *name)
{
    struct dotted_name out;
    snprintf(out.text, sizeof out.text, "%s%s%s", name->space,
             name->space[0] && name->name[0] ? "." : "", name->name);
    for (char *at = out.text; (at = strchr(at, LEVEL_SEPARATOR)) != NULL;)
        *at = '.';
    return out;
}

enum status name_error(struct error *err, enum status code, const char *what,
                       const struct table_name *name)
{
    return error_set(err, code, "%s: %s", what, name_dotted(name).text);
}

static struct table_name whole_namespace(const char *space)
{
    struct table_name name = {0};
    snprintf(name.space, sizeof name.space, "%s", space);
    return name;
}

static enum status namespace_error(struct error *err, enum status code, const char *what,
                                   const char *space)
{
    struct table_name name = whole_namespace(space);
    return name_error(err, code, what, &name);
}

static struct key namespace_key(const char *space)
{
    return key_of_bytes(KEY_NAMESPACE, view_text(space));
}

static struct key children_prefix(const char *parent)
{
    struct key key = namespace_key(parent);
    key_add(&key, view_of(&(char){LEVEL_SEPARATOR}, parent[0] != 0));
    return key;
}

struct listing {
    struct name_page *page;
    size_t prefix_size;
    size_t name_start;
};

static bool collect_name(void *context, struct view key, struct view value)
{
    (void)value;
    struct listing *listing = context;
    struct name_page *page = listing->page;
    struct view name = view_from(key, listing->name_start);
    struct view own = view_from(key, listing->prefix_size);
    if (view_equal(name, page->after) ||
        (key.data[0] == KEY_NAMESPACE && memchr(own.data, LEVEL_SEPARATOR, own.size) != NULL))
        return true;
    page->has_more = page->size > 0 && json_array_size(page->names) == page->size;
    if (!page->has_more)
        json_array_append_new(page->names, json_lossy_string(name));
    return !page->has_more;
}

static enum status list_page(struct meta *meta, struct key prefix, size_t name_start,
                             struct name_page *page, struct error *err)
{
    struct key from = prefix;
    from.size = name_start;
    key_add(&from, view_of(page->after.data, MIN(page->after.size, TABLE_NAME_MAX_BYTES)));
    if (view_compare(key_view(&from), key_view(&prefix)) < 0)
        from = prefix;
    return meta_scan_from(meta, prefix, from, collect_name,
                          &(struct listing){page, prefix.size, name_start}, err);
}

enum status namespace_get(struct meta_batch *batch, const char *space, json_t **properties,
                          struct error *err)
{
    json_auto_t *found = NULL;
    enum status status = batch_get_json(batch, namespace_key(space), &found, err);
    if (properties != NULL)
        *properties = json_incref(found);
    return status == ERR_NOT_FOUND ? namespace_error(err, status, NO_SUCH_NAMESPACE, space)
                                   : status;
}

enum status namespaces_list(struct meta *meta, const char *parent, struct name_page *page,
                            struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = meta};
    if (parent[0] != 0)
        TRY(namespace_get(&reading, parent, NULL, err));
    return list_page(meta, children_prefix(parent), 1, page, err);
}

enum status names_list(struct meta *meta, char kind, const char *space, struct name_page *page,
                       struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = meta};
    TRY(namespace_get(&reading, space, NULL, err));
    struct table_name name = whole_namespace(space);
    struct key prefix = name_key(kind, &name);
    return list_page(meta, prefix, prefix.size, page, err);
}

enum status namespace_stage(struct meta_batch *batch, const char *space, struct error *err)
{
    for (size_t end = 1; end <= strlen(space); end++) {
        struct key key = key_of_bytes(KEY_NAMESPACE, view_of(space, end));
        bool found = true;
        if (space[end] == 0 || space[end] == LEVEL_SEPARATOR)
            TRY(batch_find(batch, key, NULL, &found, err));
        if (!found)
            batch_put(batch, key, view_text("{}"));
    }
    return OK;
}

enum status namespace_create(struct tables *tables, const char *space, const json_t *properties,
                             struct error *err)
{
    json_auto_t *checked = json_object();
    TRY(properties_set(checked, properties, err));
    OWNED(table_turn_end) struct table_turn *turn = table_turn_take(tables, CATALOG_TURN, WRITER_USER);
    OWNED(batch_free) struct meta_batch batch = {.meta = tables->meta};
    bool found;
    TRY(batch_find(&batch, namespace_key(space), NULL, &found, err));
    if (found)
        return namespace_error(err, ERR_EXISTS, "Namespace already exists", space);
    TRY(namespace_stage(&batch, space, err));
    batch_put_json(&batch, namespace_key(space), checked);
    return batch_commit(&batch, err);
}

enum status namespace_update(struct tables *tables, const char *space, const json_t *updates,
                             const json_t *removals, json_t *removed, json_t *missing,
                             struct error *err)
{
    OWNED(table_turn_end) struct table_turn *turn = table_turn_take(tables, CATALOG_TURN, WRITER_USER);
    OWNED(batch_free) struct meta_batch batch = {.meta = tables->meta};
    json_auto_t *properties = NULL;
    TRY(namespace_get(&batch, space, &properties, err));
    size_t i;
    json_t *name;
    json_array_foreach(removals, i, name)
        json_array_append(json_object_get(properties, json_string_value(name)) ? removed : missing,
                          name);
    TRY(properties_remove(properties, removals, err));
    TRY(properties_set(properties, updates, err));
    batch_put_json(&batch, namespace_key(space), properties);
    return batch_commit(&batch, err);
}

enum status namespace_drop(struct tables *tables, const char *space, struct error *err)
{
    OWNED(table_turn_end) struct table_turn *turn = table_turn_take(tables, CATALOG_TURN, WRITER_USER);
    OWNED(batch_free) struct meta_batch batch = {.meta = tables->meta};
    TRY(namespace_get(&batch, space, NULL, err));
    struct table_name name = whole_namespace(space);
    const struct key contents[] = {name_key(KEY_TABLE_NAME, &name), name_key(KEY_VIEW, &name),
                                   children_prefix(space)};
    for (size_t i = 0; i < COUNT_OF(contents); i++) {
        bool found;
        TRY(meta_has_prefix(tables->meta, contents[i], &found, err));
        if (found)
            return name_error(err, ERR_EXISTS, NAMESPACE_NOT_EMPTY, &name);
    }
    batch_delete(&batch, namespace_key(space));
    return batch_commit(&batch, err);
}

enum status name_require_free(struct meta_batch *batch, char kind, const struct table_name *name,
                              struct error *err)
{
    TRY(namespace_get(batch, name->space, NULL, err));
    bool is_table;
    bool is_view;
    TRY(batch_find(batch, name_key(KEY_TABLE_NAME, name), NULL, &is_table, err));
    TRY(batch_find(batch, name_key(KEY_VIEW, name), NULL, &is_view, err));
    if (!is_table && !is_view)
        return OK;
    return error_set(err, ERR_EXISTS, "%s %salready exists: %s", is_view ? "View" : "Table",
                     is_view == (kind == KEY_VIEW) ? "" : "with same name ",
                     name_dotted(name).text);
}

enum status name_stage_move(struct meta_batch *batch, char kind, const struct table_name *from,
                            const struct table_name *to, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    bool found;
    TRY(batch_find(batch, name_key(kind, from), &value, &found, err));
    if (!found)
        return name_error(err, ERR_NOT_FOUND, kind == KEY_VIEW ? NO_SUCH_VIEW : NO_SUCH_TABLE,
                          from);
    batch_delete(batch, name_key(kind, from));
    enum status status = name_require_free(batch, kind, to, err);
    if (status == ERR_EXISTS)
        return error_set(err, status, "Cannot rename %s to %s. %s already exists",
                         name_dotted(from).text, name_dotted(to).text,
                         err->message[0] == 'V' ? "View" : "Table");
    batch_put(batch, name_key(kind, to), buf_view(&value));
    return status;
}

enum status properties_set(json_t *properties, const json_t *updates, struct error *err)
{
    if (updates != NULL && !json_is_null(updates) && !json_is_object(updates))
        return error_set(err, ERR_INVALID, "properties must be an object of strings");
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)updates, name, value) {
        if (!json_is_string(value))
            return error_set(err, ERR_INVALID, "property %s must be a string", name);
        json_object_set(properties, name, value);
    }
    if (json_dumpb(properties, NULL, 0, JSON_COMPACT) > PROPERTIES_MAX_BYTES)
        return error_set(err, ERR_INVALID, "properties are limited to 4 MiB in all");
    return OK;
}

enum status properties_remove(json_t *properties, const json_t *names, struct error *err)
{
    size_t i;
    const json_t *name;
    json_array_foreach(names, i, name) {
        if (!json_is_string(name))
            return error_set(err, ERR_INVALID, "the properties to remove must be strings");
        json_object_del(properties, json_string_value(name));
    }
    return OK;
}
