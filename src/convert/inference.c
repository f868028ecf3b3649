/* Keeps a table's columns by their keys, and adds, names and removes them. */
#include "convert/inference_internal.h"
#include "convert/layout.h"
#include "format/schema_rules.h"

#include <ctype.h>
#include <unicase.h>

static void primary_free(void *value)
{
    struct primary *primary = value;
    if (primary != NULL)
        vec_free(&primary->siblings);
    free(primary);
}

bool lookup_set(struct lookup *lookup, int32_t parent, struct view key)
{
    if (key.size == 0 || key.size > KEY_MAX_NAME_BYTES || memchr(key.data, 0, key.size) != NULL)
        return false;
    lookup->size = key.size;
    lookup->bytes.parent = parent;
    *(char *)mempcpy(lookup->bytes.key, key.data, key.size) = 0;
    return true;
}

struct primary *primary_of(const struct inference *inference, const struct field *field,
                           struct lookup *lookup)
{
    bool named =
        lookup_set(lookup, field->parent->id, view_text(inference_key_of(inference, field)));
    return named ? map_get(&inference->primaries, lookup_view(lookup)) : NULL;
}

static struct view lower_case(struct lookup *lookup)
{
    for (size_t i = 0; i < lookup->size; i++)
        lookup->bytes.key[i] = (char)tolower((unsigned char)lookup->bytes.key[i]);
    return lookup_view(lookup);
}

struct primary *primary_find(const struct inference *inference, const struct lookup *lookup,
                             bool *by_alias)
{
    struct primary *primary = map_get(&inference->primaries, lookup_view(lookup));
    *by_alias = primary == NULL;
    if (primary == NULL && inference->aliases.count > 0)
        primary = map_get(&inference->aliases, lookup_view(lookup));
    if (primary == NULL && inference->declared.count > 0) {
        struct lookup lower = *lookup;
        primary = map_get(&inference->declared, lower_case(&lower));
    }
    *by_alias &= primary != NULL;
    return primary;
}

/* Engines know a field in a list or a map both with and without the word "element" or "value" in
 * its path. */
static void put_path(const struct field *field, bool with_elements, struct buf *out)
{
    if (field->parent == NULL)
        return;
    put_path(field->parent, with_elements, out);
    if (with_elements || field->parent->type == TYPE_STRUCT)
        buf_printf(out, "%s%s", out->size ? "." : "", field->name);
}

enum path_use {
    PATH_LOOK,
    PATH_CLAIM,
    PATH_RELEASE,
};

/* Returns whether the path was taken. */
static bool use_path(struct inference *inference, struct view path, enum path_use use)
{
    size_t size;
    OWNED(mem_release) uint8_t *lower = u8_tolower(path.data, path.size, NULL, NULL, NULL, &size);
    ASSERT(lower != NULL);
    struct view key = view_of(lower, size);
    if (use == PATH_CLAIM)
        return map_put(&inference->taken_paths, key, inference) != NULL;
    if (use == PATH_RELEASE)
        return map_remove(&inference->taken_paths, key) != NULL;
    return map_get(&inference->taken_paths, key) != NULL || layout_reserves(key);
}

static void use_paths(struct inference *inference, const struct field *field, enum path_use use)
{
    OWNED(buf_free) struct buf path = {0};
    for (int with_elements = field->parent->type != TYPE_STRUCT; with_elements < 2;
         with_elements++) {
        path.size = 0;
        put_path(field, with_elements, &path);
        use_path(inference, buf_view(&path), use);
    }
}

void inference_set_spec(struct inference *inference, const struct partition_spec *spec)
{
    inference->spec = spec;
    vec_each(field, spec)
        use_path(inference, view_text(field->name), PATH_CLAIM);
}

static const char *part_name(const struct field *holder, size_t position)
{
    return holder->type == TYPE_LIST ? "element" : position == 0 ? "key" : "value";
}

static bool parts_clash(struct inference *inference, const struct field *model, struct buf *path)
{
    size_t size = path->size;
    for (size_t i = 0; model->type != TYPE_STRUCT && i < model->children.count; i++) {
        path->size = size;
        buf_printf(path, ".%s", part_name(model, i));
        if (use_path(inference, buf_view(path), PATH_LOOK) ||
            parts_clash(inference, model->children.items[i], path))
            return true;
    }
    return false;
}

static bool clashes(struct inference *inference, const struct field *parent, const char *name,
                    const struct field *model)
{
    OWNED(buf_free) struct buf path = {0};
    for (int with_elements = 0; with_elements < 2; with_elements++) {
        path.size = 0;
        put_path(parent, with_elements, &path);
        buf_printf(&path, "%s%s", path.size ? "." : "", name);
        if (use_path(inference, buf_view(&path), PATH_LOOK))
            return true;
    }
    return parts_clash(inference, model, &path);
}

/* A name that we would have made from `key`. */
static bool is_named_for(const struct field *field, const char *key)
{
    size_t size = strlen(key);
    return strncmp(field->name, key, size) == 0 &&
           (field->name[size] == 0 || strncmp(field->name + size, "__", 2) == 0);
}

/* Users reorder, drop and add columns: the one named as the key is its primary, else the oldest. */
static bool outranks(const struct field *a, const struct field *b, const char *key)
{
    bool a_is_named = strcmp(a->name, key) == 0;
    return a_is_named != (strcmp(b->name, key) == 0) ? a_is_named : a->id < b->id;
}

static void adopt_member(struct inference *inference, struct field *field)
{
    struct lookup lookup = {0};
    struct primary *primary = primary_of(inference, field, &lookup);
    if (lookup.size == 0)
        return;
    if (primary == NULL) {
        primary = mem_zeroed(sizeof *primary);
        primary->field = field;
        map_put(&inference->primaries, lookup_view(&lookup), primary);
    } else if (field->id < inference->first_new_id &&
               outranks(field, primary->field, lookup.bytes.key)) {
        vec_push(&primary->siblings, primary->field);
        primary->field = field;
    } else {
        vec_push(&primary->siblings, field);
    }
}

/* A map counts as one column. */
static bool counts_as_column(const struct field *field)
{
    return !type_is_nested(field->type) &&
           (field->parent->type != TYPE_MAP || field != field->parent->children.items[0]);
}

static void adopt(struct inference *inference, struct field *field)
{
    use_paths(inference, field, PATH_CLAIM);
    vec_each(child, &field->children)
        adopt(inference, *child);
    if (layout_owns(field->id))
        return;
    int64_t form = note_get(inference, NOTE_FORM, field);
    if (form >= 0 && form <= FORM_JSON)
        field->form = (enum json_form)form;
    if (counts_as_column(field) && inference->columns_left > 0)
        inference->columns_left--;
    if (field->parent->type == TYPE_STRUCT)
        adopt_member(inference, field);
}

static void find_aliases(struct inference *inference)
{
    for (struct map_walk walk = {0}; map_next(&inference->primaries, &walk);) {
        const struct field *field = ((const struct primary *)walk.value)->field;
        struct lookup lookup;
        if (!is_named_for(field, inference_key_of(inference, field)) &&
            lookup_set(&lookup, field->parent->id, view_text(field->name)))
            map_put(&inference->aliases, lookup_view(&lookup), walk.value);
        if (inference_is_declared(inference, field) && primary_of(inference, field, &lookup))
            map_put(&inference->declared, lower_case(&lookup), walk.value);
    }
}

enum status inference_init(struct inference *inference, const json_t *schema, const json_t *sources,
                           int32_t last_column_id, size_t columns_max, struct error *err)
{
    *inference = (struct inference){.sources = sources ? json_deep_copy(sources) : json_object(),
                                    .first_new_id = last_column_id + 1,
                                    .columns_max = columns_max,
                                    .columns_left = columns_max};
    TRY(schema_from_json(schema, &inference->schema, err));
    inference->schema.last_id = last_column_id;
    vec_each(child, &inference->schema.root->children)
        adopt(inference, *child);
    find_aliases(inference);
    return OK;
}

void inference_free(struct inference *inference)
{
    schema_free(&inference->schema);
    json_decref(inference->sources);
    json_decref(inference->definition);
    arena_free(&inference->arena);
    vec_free(&inference->placements);
    vec_free(&inference->outgrown);
    map_free_with(&inference->primaries, primary_free);
    map_free(&inference->aliases);
    map_free(&inference->declared);
    map_free(&inference->taken_paths);
    buf_free(&inference->scratch);
}

struct field *inference_column(struct inference *inference, const struct field *parent,
                               const char *key, size_t nth)
{
    struct lookup lookup;
    const struct primary *primary = lookup_set(&lookup, parent->id, view_text(key))
                                        ? primary_find(inference, &lookup, &(bool){0})
                                        : NULL;
    if (primary == NULL || nth > primary->siblings.count)
        return NULL;
    return nth == 0 ? primary->field : primary->siblings.items[nth - 1];
}

static void take_type(struct inference *inference, struct field *field, const struct field *model)
{
    field->type = model->type;
    field->precision = model->precision;
    field->scale = model->scale;
    field->form = model->form;
    if (model->form != FORM_USUAL)
        note_set(inference, NOTE_FORM, field, model->form);
    for (size_t i = 0; model->type != TYPE_STRUCT && i < model->children.count; i++) {
        struct field *part =
            schema_add(field, i, ++inference->schema.last_id, part_name(model, i), 0);
        part->required = model->type == TYPE_MAP && i == 0;
        take_type(inference, part, model->children.items[i]);
    }
}

static struct field *add_field(struct inference *inference, struct field *parent, size_t position,
                               const char *name, const char *key, const struct field *model)
{
    struct field *field = schema_add(parent, position, ++inference->schema.last_id, name, 0);
    take_type(inference, field, model);
    source_set(inference, field, key);
    adopt(inference, field);
    inference->changed = true;
    return field;
}

struct field *inference_add(struct inference *inference, struct field *parent, const char *key,
                            const struct field *model)
{
    const struct field *primary = inference_column(inference, parent, key, 0);
    key = primary ? inference_key_of(inference, primary) : key;
    OWNED(buf_free) struct buf name = {0};
    buf_printf(&name, "%s%s%s", key, primary ? "__" : "", primary ? type_name(model->type) : "");
    size_t stem = name.size;
    for (int suffix = 2; clashes(inference, parent, buf_text(&name), model); suffix++) {
        name.size = stem;
        buf_printf(&name, "__%d", suffix);
    }
    /* The values' fields come before ours. */
    size_t position = parent->children.count;
    while (position > 0 && layout_owns(parent->children.items[position - 1]->id))
        position--;
    return add_field(inference, parent, position, buf_text(&name), key, model);
}

static bool is_partition_source(const struct inference *inference, const struct field *field)
{
    size_t i, k;
    const json_t *spec, *part;
    json_array_foreach(json_object_get(inference->definition, "partition-specs"), i, spec)
        json_array_foreach(json_object_get(spec, "fields"), k, part)
            if (json_get_integer(part, "source-id") == field->id)
                return true;
    if (inference->spec != NULL)
        vec_each(own, inference->spec)
            if (own->source_id == field->id)
                return true;
    return false;
}

bool inference_may_retype(const struct inference *inference, const struct field *field)
{
    return !inference_is_declared(inference, field) && !is_partition_source(inference, field);
}

bool inference_promote(struct inference *inference, struct field *field, const struct field *model)
{
    if (type_is_nested(field->type) || !type_promotes(field, model) ||
        !inference_may_retype(inference, field))
        return false;
    bool differs = field->type != model->type || field->precision != model->precision;
    field->type = model->type;
    field->precision = model->precision;
    inference->changed |= differs;
    inference->promoted |= differs;
    return true;
}

static void unlist(struct map *map, const struct primary *primary)
{
    for (struct map_walk walk = {0}; map_next(map, &walk);)
        if (walk.value == primary)
            map_remove(map, walk.key);
}

static void disown(struct inference *inference, const struct field *field)
{
    vec_each(child, &field->children)
        disown(inference, *child);
    struct lookup lookup;
    struct primary *primary = primary_of(inference, field, &lookup);
    for (size_t i = 0; primary != NULL && i < primary->siblings.count; i++)
        if (primary->siblings.items[i] == field)
            vec_remove(&primary->siblings, i, 1);
    if (primary != NULL && primary->field == field) {
        unlist(&inference->aliases, primary);
        unlist(&inference->declared, primary);
        primary_free(map_remove(&inference->primaries, lookup_view(&lookup)));
    }
    use_paths(inference, field, PATH_RELEASE);
    notes_forget(inference, field);
    inference->columns_left += counts_as_column(field);
}

static size_t position_of(const struct field *field)
{
    size_t position = 0;
    while (field->parent->children.items[position] != field)
        position++;
    return position;
}

void inference_remove(struct inference *inference, struct field *field)
{
    disown(inference, field);
    vec_remove(&field->parent->children, position_of(field), 1);
    schema_free(&(struct schema){field});
    inference->changed = true;
}

struct field *inference_replace(struct inference *inference, struct field *field,
                                const struct field *model)
{
    struct field *parent = field->parent;
    size_t position = position_of(field);
    OWNED(mem_release) char *name = mem_text(field->name);
    OWNED(mem_release) char *key = mem_text(inference_key_of(inference, field));
    inference_remove(inference, field);
    return add_field(inference, parent, position, name, key, model);
}

bool inference_turn_into_map(struct inference *inference, struct field *field,
                             const struct field *map)
{
    OWNED(buf_free) struct buf path = {0};
    put_path(field, true, &path);
    if (!inference_column(inference, field, "key", 0) &&
        !inference_column(inference, field, "value", 0) && parts_clash(inference, map, &path))
        return false;
    while (field->children.count > 0)
        inference_remove(inference, *vec_last(&field->children));
    take_type(inference, field, map);
    vec_each(part, &field->children)
        adopt(inference, *part);
    return true;
}
