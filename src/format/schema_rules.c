#include "format/schema_rules.h"

#include "base/map.h"

#include <stdio.h>

enum {
    LAST_ORDINARY_FIELD_ID = 2147482999 /* ours for hidden columns, then Iceberg's, follow */
};

struct seen {
    struct map ids;
    struct map paths;
};

static void seen_free(struct seen *seen)
{
    map_free(&seen->ids);
    map_free(&seen->paths);
}

static enum status check_below(const struct field *parent, struct seen *seen, struct error *err)
{
    vec_each(child, &parent->children) {
        struct field *field = *child;
        OWNED(buf_free) struct buf path = {0};
        field_path(field, &path);
        if (field->id > LAST_ORDINARY_FIELD_ID || map_put(&seen->ids, MAP_KEY(field->id), field))
            return error_set(err, ERR_INVALID, "field %s has id %d, which is taken or reserved",
                             buf_text(&path), field->id);
        if (field->name[0] == 0 || map_put(&seen->paths, buf_view(&path), field))
            return error_set(err, ERR_INVALID, "the field name '%s' is empty or used twice",
                             buf_text(&path));
        TRY(check_below(field, seen, err));
    }
    return OK;
}

static void find_default(void *found, const json_t *object)
{
    const char *const keys[] = {"initial-default", "write-default"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const json_t *value = json_object_get(object, keys[i]);
        *(bool *)found |= value != NULL && !json_is_null(value);
    }
}

enum status schema_check(const json_t *json, const struct schema *schema, struct error *err)
{
    bool has_default = false;
    json_each_object(json, find_default, &has_default);
    if (has_default)
        return error_set(err, ERR_UNSUPPORTED,
                         "default values need format version 3, which is not supported");
    size_t i;
    const json_t *id;
    json_array_foreach(json_object_get(json, "identifier-field-ids"), i, id) {
        const struct field *field = schema_field(schema, (int32_t)json_integer_value(id));
        if (!json_is_integer(id) || field == NULL || type_is_nested(field->type) ||
            field->definition > 0 || field->type == TYPE_FLOAT || field->type == TYPE_DOUBLE)
            return error_set(err, ERR_INVALID,
                             "an identifier field must be a required primitive, and not a real");
    }
    OWNED(seen_free) struct seen seen = {0};
    return check_below(schema->root, &seen, err);
}

bool type_promotes(const struct field *from, const struct field *to)
{
    if (from->type != to->type)
        return (from->type == TYPE_INT && to->type == TYPE_LONG) ||
               (from->type == TYPE_FLOAT && to->type == TYPE_DOUBLE);
    return from->scale == to->scale &&
           (from->precision == to->precision ||
            (from->type == TYPE_DECIMAL && from->precision < to->precision));
}

static void index_by_id(const struct field *parent, struct map *out)
{
    vec_each(child, &parent->children) {
        map_put(out, MAP_KEY((*child)->id), *child);
        index_by_id(*child, out);
    }
}

static enum status check_step(const struct map *before, const struct field *parent,
                              struct field_list *newly_required, struct error *err)
{
    vec_each(child, &parent->children) {
        const struct field *field = *child;
        const struct field *old = map_get(before, MAP_KEY(field->id));
        if (old ? !type_promotes(old, field) || old->parent->id != parent->id
                : parent->type != TYPE_STRUCT)
            return error_set(err, ERR_INVALID,
                             "field %s cannot move or change its type, but for int to long, float "
                             "to double, and a decimal to more digits",
                             field->name);
        if (field->required && (old == NULL || !old->required))
            vec_push(newly_required, field);
        if (old != NULL)
            TRY(check_step(before, field, newly_required, err));
    }
    return OK;
}

enum status schema_check_evolution(const struct schema *before, const struct schema *after,
                                   struct field_list *newly_required, struct error *err)
{
    OWNED(map_free) struct map by_id = {0};
    index_by_id(before->root, &by_id);
    return check_step(&by_id, after->root, newly_required, err);
}

/* A struct's own fields come before any that they hold. */
static void renumber_below(struct schema *schema, struct field *parent, json_t *ids)
{
    vec_each(child, &parent->children) {
        char old[16];
        snprintf(old, sizeof old, "%d", (*child)->id);
        (*child)->id = ++schema->last_id;
        json_set_integer(ids, old, (*child)->id);
    }
    vec_each(child, &parent->children)
        renumber_below(schema, *child, ids);
}

json_t *schema_renumber(struct schema *schema)
{
    json_t *ids = json_object();
    schema->last_id = 0;
    renumber_below(schema, schema->root, ids);
    return ids;
}

static const json_t *mapping_for(const json_t *mapping, const char *name)
{
    size_t i;
    size_t n;
    const json_t *entry;
    const json_t *known;
    json_array_foreach(mapping, i, entry)
        json_array_foreach(json_object_get(entry, "names"), n, known)
            if (view_is(json_view(known), name))
                return entry;
    return NULL;
}

static const struct field *child_named(const struct field *parent, const char *name)
{
    if (parent != NULL)
        vec_each(child, &parent->children)
            if (strcmp((*child)->name, name) == 0)
                return *child;
    return NULL;
}

static void map_below(struct field *parent, const json_t *mapping, const struct field *table)
{
    for (size_t i = 0; i < parent->children.count;) {
        struct field *field = parent->children.items[i];
        const json_t *entry = mapping_for(mapping, field->name);
        const struct field *same = child_named(table, field->name);
        if (field->id == 0)
            field->id = entry ? (int32_t)json_get_integer(entry, "field-id") : same ? same->id : 0;
        map_below(field, json_object_get(entry, "fields"), same);
        if (field->id > 0 || parent->type != TYPE_STRUCT) {
            i++;
            continue;
        }
        vec_remove(&parent->children, i, 1);
        schema_free(&(struct schema){field});
    }
}

void schema_map_names(struct schema *file, const json_t *mapping, const struct schema *table)
{
    map_below(file->root, mapping, mapping ? NULL : table->root);
    schema_index(file);
}
