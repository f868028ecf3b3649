#include "convert/inference.h"

#include "convert/layout.h"
#include "format/json_token.h"
#include "format/timestamp.h"

#include <stdio.h>
#include <unicase.h>

#define IN_EXTRA "in_extra"

enum {
    COLUMN_DEPTH_MAX = 32,
    COLUMN_LISTS_MAX = 12, /* DuckDB takes twice as long to read each further level */
    KEY_MAX_NAME_BYTES = 1024,
    COLUMN_PATH_MAX_BYTES = 2048,
};

/* What kind of column a value needs: `lists` levels of list around `type`. */
struct need {
    enum {
        NEEDS_NOTHING, /* null, or lists with nothing in them */
        NEEDS_TYPE,
        NEEDS_EXTRA, /* no column can hold it */
    } kind;
    enum field_type type;
    unsigned lists;
    bool beyond_double;
};

struct primary {
    struct field *field;
    VEC(struct field *) siblings;
    uint64_t object; /* the last in which its key was met, and where */
    size_t node;
    bool by_alias;
};

/* How far below the root a node is. */
struct reach {
    unsigned depth;
    unsigned lists;
    size_t path_bytes;
};

struct placing {
    struct inference *inference;
    const struct json_node *nodes;
};

struct id_text {
    char text[12];
};

static void primary_free(void *value)
{
    struct primary *primary = value;
    if (primary != NULL)
        vec_free(&primary->siblings);
    free(primary);
}

static struct reach reach_of(const struct json_node *node, struct reach parent)
{
    return (struct reach){parent.depth + 1, parent.lists + (node->key.data == NULL),
                          parent.path_bytes + node->key.size};
}

static struct id_text id_text(int32_t id)
{
    struct id_text out;
    snprintf(out.text, sizeof out.text, "%d", id);
    return out;
}

static const char *source_of(const struct inference *inference, const struct field *field)
{
    const char *source = json_get_text(inference->sources, id_text(field->id).text);
    return source ? source : field->name;
}

/* A map key of a parent's id and a JSON key, with a NUL after it. */
struct lookup {
    size_t size;
    struct {
        int32_t parent;
        char key[KEY_MAX_NAME_BYTES + 1];
    } bytes;
};

static struct view lookup_view(const struct lookup *lookup)
{
    return view_of(&lookup->bytes, sizeof(int32_t) + lookup->size);
}

/* False for a key that cannot name a column. */
static bool lookup_set(struct lookup *lookup, int32_t parent, struct view key)
{
    if (key.size == 0 || key.size > KEY_MAX_NAME_BYTES || memchr(key.data, 0, key.size) != NULL)
        return false;
    lookup->size = key.size;
    lookup->bytes.parent = parent;
    *(char *)mempcpy(lookup->bytes.key, key.data, key.size) = 0;
    return true;
}

static bool lookup_member(struct inference *inference, int32_t parent,
                          const struct json_node *member, struct lookup *out)
{
    inference->scratch.size = 0;
    return json_unescape(member->key, &inference->scratch, &(unsigned){0}) &&
           lookup_set(out, parent, buf_view(&inference->scratch));
}

static struct primary *primary_of(const struct inference *inference, const struct field *field,
                                  struct lookup *lookup)
{
    bool named = lookup_set(lookup, field->parent->id, view_text(source_of(inference, field)));
    return named ? map_get(&inference->primaries, lookup_view(lookup)) : NULL;
}

/* Engines know a field in a list both with and without the word "element" in its path. */
static void put_path(const struct field *field, bool with_elements, struct buf *out)
{
    if (field->parent == NULL)
        return;
    put_path(field->parent, with_elements, out);
    if (with_elements || field->parent->type != TYPE_LIST)
        buf_printf(out, "%s%s", out->size ? "." : "", field->name);
}

/* With `claim`, notes the path as taken. Returns whether it was already. */
static bool is_taken(struct inference *inference, const struct buf *path, bool claim)
{
    size_t size;
    OWNED(mem_release) uint8_t *lower = u8_tolower(path->data, path->size, NULL, NULL, NULL, &size);
    ASSERT(lower != NULL);
    struct view key = view_of(lower, size);
    if (claim)
        return map_put(&inference->taken_paths, key, inference) != NULL;
    return map_get(&inference->taken_paths, key) != NULL || layout_reserves(key);
}

static bool clashes(struct inference *inference, const struct field *parent, const char *name,
                    unsigned lists)
{
    OWNED(buf_free) struct buf path = {0};
    for (int with_elements = 0; with_elements < 2; with_elements++) {
        path.size = 0;
        put_path(parent, with_elements, &path);
        buf_printf(&path, "%s%s", path.size ? "." : "", name);
        if (is_taken(inference, &path, false))
            return true;
    }
    for (; lists > 0; lists--) {
        buf_put_text(&path, ".element");
        if (is_taken(inference, &path, false))
            return true;
    }
    return false;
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

static void adopt(struct inference *inference, struct field *field)
{
    OWNED(buf_free) struct buf path = {0};
    for (int with_elements = 0; with_elements < 2; with_elements++) {
        path.size = 0;
        put_path(field, with_elements, &path);
        is_taken(inference, &path, true);
    }
    vec_each(child, &field->children)
        adopt(inference, *child);
    if (layout_owns(field->id))
        return;
    if (!type_is_nested(field->type) && inference->columns_left > 0)
        inference->columns_left--;
    if (field->parent->type == TYPE_STRUCT)
        adopt_member(inference, field);
}

static void find_aliases(struct inference *inference)
{
    for (struct map_walk walk = {0}; map_next(&inference->primaries, &walk);) {
        const struct field *field = ((const struct primary *)walk.value)->field;
        struct lookup lookup;
        if (!is_named_for(field, source_of(inference, field)) &&
            lookup_set(&lookup, field->parent->id, view_text(field->name)))
            map_put(&inference->aliases, lookup_view(&lookup), walk.value);
    }
}

enum status inference_init(struct inference *inference, const json_t *schema, const json_t *sources,
                           int32_t last_column_id, size_t columns_max, struct error *err)
{
    *inference = (struct inference){.sources = sources ? json_deep_copy(sources) : json_object(),
                                    .first_new_id = last_column_id + 1,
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
    vec_free(&inference->placements);
    map_free_with(&inference->primaries, primary_free);
    map_free(&inference->aliases);
    map_free(&inference->taken_paths);
    buf_free(&inference->scratch);
}

static struct need scalar_need(struct inference *inference, const struct json_node *node)
{
    struct need need = {.kind = NEEDS_TYPE, .type = TYPE_BOOLEAN};
    struct view text = node->text;
    if (node->kind == NODE_NUMBER) {
        static const enum field_type types[] = {TYPE_LONG, TYPE_DOUBLE, TYPE_STRING};
        struct json_number number;
        json_number_scan(text.data, text.data + text.size, &number);
        need.type = types[number.kind];
        need.beyond_double = need.type == TYPE_LONG && !long_fits_double(number.integer);
    } else if (node->kind == NODE_STRING) {
        text = view_of(text.data + 1, text.size - 2);
        bool is_time = timestamp_parse(text, &(int64_t){0}, &(struct time_style){0}, &(bool){0});
        need.type = is_time ? TYPE_TIMESTAMPTZ : TYPE_STRING;
        inference->scratch.size = 0;
        if (memchr(text.data, '\\', text.size) != NULL &&
            !json_unescape(text, &inference->scratch, &(unsigned){0}))
            need.kind = NEEDS_EXTRA;
    }
    return need;
}

static bool accepts(enum field_type type, struct need need)
{
    return type == need.type ||
           (type == TYPE_DOUBLE && need.type == TYPE_LONG && !need.beyond_double) ||
           (type == TYPE_STRING && need.type == TYPE_TIMESTAMPTZ);
}

static struct need merge_needs(struct need a, struct need b)
{
    struct need impossible = {.kind = NEEDS_EXTRA};
    if (a.kind == NEEDS_EXTRA || b.kind == NEEDS_EXTRA)
        return impossible;
    if (a.kind == NEEDS_NOTHING && (b.kind == NEEDS_TYPE || a.lists <= b.lists))
        return a.lists <= b.lists ? b : impossible;
    if (b.kind == NEEDS_NOTHING)
        return b.lists <= a.lists ? a : impossible;
    struct need wider = accepts(a.type, b) ? a : b;
    wider.beyond_double = a.beyond_double || b.beyond_double;
    return a.lists == b.lists && accepts(wider.type, a) && accepts(wider.type, b) ? wider
                                                                                  : impossible;
}

static struct need need_of(struct inference *inference, const struct json_node *node)
{
    struct need need = {.kind = NEEDS_NOTHING};
    if (node->kind == NODE_OBJECT)
        return (struct need){.kind = NEEDS_TYPE, .type = TYPE_STRUCT};
    if (node->kind != NODE_ARRAY)
        return node->kind == NODE_NULL ? need : scalar_need(inference, node);
    json_each_child(element, node)
        need = merge_needs(need, need_of(inference, element));
    need.lists++;
    return need;
}

/* Whether a new column for `node` would get a leaf, as Parquet has no empty groups. */
static bool makes_a_leaf(struct inference *inference, const struct json_node *node,
                         struct reach reach)
{
    struct need need = need_of(inference, node);
    if (need.kind != NEEDS_TYPE || reach.depth + need.lists > COLUMN_DEPTH_MAX ||
        reach.lists + need.lists > COLUMN_LISTS_MAX || reach.path_bytes > COLUMN_PATH_MAX_BYTES)
        return false;
    json_each_child(child, node)
        if ((node->kind == NODE_ARRAY || lookup_member(inference, 0, child, &(struct lookup){0})) &&
            makes_a_leaf(inference, child, reach_of(child, reach)))
            return true;
    return need.type != TYPE_STRUCT;
}

static bool holds_data(const struct json_node *node)
{
    for (const struct json_node *below = node; below < node + node->nodes; below++)
        if (below->kind != NODE_NULL && below->kind < NODE_ARRAY)
            return true;
    return false;
}

static bool fits(struct inference *inference, struct field *field, struct need need, bool may_widen)
{
    unsigned lists = 0;
    for (; field->type == TYPE_LIST; lists++)
        field = field->children.items[0];
    if (need.kind != NEEDS_TYPE)
        return need.kind == NEEDS_NOTHING && need.lists <= lists;
    if (need.lists != lists)
        return false;
    if (may_widen && field->id >= inference->first_new_id && field->type != need.type &&
        accepts(need.type, (struct need){.type = field->type})) {
        field->type = need.type;
        inference->changed = true;
    }
    return accepts(field->type, need);
}

static struct field *find_sibling(struct inference *inference, const struct primary *primary,
                                  struct need need)
{
    vec_each(sibling, &primary->siblings)
        if (((*sibling)->type == TYPE_LIST || (*sibling)->type == need.type) &&
            fits(inference, *sibling, need, false))
            return *sibling;
    return NULL;
}

static struct field *add_column(struct inference *inference, struct field *parent, const char *key,
                                struct need need, bool is_sibling)
{
    enum field_type type = need.lists > 0 ? TYPE_LIST : need.type;
    OWNED(buf_free) struct buf name = {0};
    buf_printf(&name, "%s%s%s", key, is_sibling ? "__" : "", is_sibling ? type_name(type) : "");
    size_t stem = name.size;
    for (int suffix = 2; clashes(inference, parent, buf_text(&name), need.lists); suffix++) {
        name.size = stem;
        buf_printf(&name, "__%d", suffix);
    }
    /* The values' fields come before ours. */
    size_t position = parent->children.count;
    while (position > 0 && layout_owns(parent->children.items[position - 1]->id))
        position--;
    int32_t *last_id = &inference->schema.last_id;
    struct field *field = schema_add(parent, position, ++*last_id, buf_text(&name), type);
    struct field *inner = field;
    for (unsigned left = need.lists; left > 0; left--)
        inner = schema_add(inner, 0, ++*last_id, "element", left > 1 ? TYPE_LIST : need.type);
    if (strcmp(field->name, key) != 0)
        json_set_text(inference->sources, id_text(field->id).text, key);
    adopt(inference, field);
    inference->changed = true;
    return field;
}

static bool has_values_in_extra(const struct inference *inference, const struct field *primary)
{
    return json_object_get(json_object_get(inference->sources, IN_EXTRA),
                           id_text(primary->id).text) != NULL;
}

static void note_value_in_extra(struct inference *inference, const struct field *primary)
{
    if (has_values_in_extra(inference, primary))
        return;
    if (json_object_get(inference->sources, IN_EXTRA) == NULL)
        json_object_set_new(inference->sources, IN_EXTRA, json_object());
    json_object_set_new(json_object_get(inference->sources, IN_EXTRA), id_text(primary->id).text,
                        json_true());
    inference->sources_changed = true;
}

static struct placement choose_column(struct inference *inference, struct field *parent,
                                      const struct json_node *member, const struct lookup *lookup,
                                      const struct primary *primary, struct reach reach)
{
    struct need need = need_of(inference, member);
    const char *key = primary ? source_of(inference, primary->field) : lookup->bytes.key;
    if (primary != NULL && fits(inference, primary->field, need, true))
        return (struct placement){.field = primary->field};
    struct field *field =
        primary && need.kind == NEEDS_TYPE ? find_sibling(inference, primary, need) : NULL;
    if (field == NULL && inference->columns_left > 0 && makes_a_leaf(inference, member, reach))
        field = add_column(inference, parent, key, need, primary != NULL);
    if (field != NULL)
        return (struct placement){field, primary ? primary->field : NULL};
    if (primary != NULL)
        note_value_in_extra(inference, primary->field);
    /* Beside a column of another type, even `{}` or `[]` would be taken for a null. */
    return (struct placement){.extra = primary != NULL || holds_data(member)};
}

static void place_below(struct placing *placing, const struct json_node *node, struct reach reach);

static void place_member(struct placing *placing, struct field *parent, uint64_t object,
                         const struct json_node *member, struct reach reach)
{
    struct inference *inference = placing->inference;
    size_t index = (size_t)(member - placing->nodes);
    struct placement *placements = inference->placements.items;
    struct lookup lookup;
    if (!lookup_member(inference, parent->id, member, &lookup)) {
        placements[index].extra = holds_data(member);
        return;
    }
    struct primary *primary = map_get(&inference->primaries, lookup_view(&lookup));
    bool by_alias = primary == NULL && inference->aliases.count > 0 &&
                    (primary = map_get(&inference->aliases, lookup_view(&lookup))) != NULL;
    /* A record with a column's old key and its new one has two values for it. */
    if (primary != NULL && primary->object == object && primary->by_alias != by_alias) {
        note_value_in_extra(inference, primary->field);
        placements[index].extra = true;
        return;
    }
    placements[index] = choose_column(inference, parent, member, &lookup, primary, reach);
    if (primary == NULL)
        primary = map_get(&inference->primaries, lookup_view(&lookup));
    if (primary != NULL) {
        /* Of duplicate keys the last counts, as in most parsers. */
        if (primary->object == object)
            placements[primary->node] = (struct placement){0};
        primary->object = object;
        primary->node = index;
        primary->by_alias = by_alias;
    }
    if (placements[index].field != NULL)
        place_below(placing, member, reach);
}

static void place_below(struct placing *placing, const struct json_node *node, struct reach reach)
{
    struct inference *inference = placing->inference;
    struct placement placement = inference->placements.items[node - placing->nodes];
    uint64_t object = ++inference->objects_seen;
    json_each_child(child, node) {
        if (node->kind == NODE_OBJECT) {
            place_member(placing, placement.field, object, child, reach_of(child, reach));
            continue;
        }
        inference->placements.items[child - placing->nodes].field =
            placement.field->children.items[0];
        place_below(placing, child, reach_of(child, reach));
    }
}

void inference_place(struct inference *inference, const struct json_tree *tree)
{
    inference->placements.count = 0;
    for (size_t i = 0; i < tree->count; i++)
        vec_push(&inference->placements,
                 (struct placement){i == 0 ? inference->schema.root : NULL});
    place_below(&(struct placing){inference, tree->items}, tree->items, (struct reach){0});
}

enum field_type inference_sibling_type(struct inference *inference, const struct field *primary,
                                       const struct json_node *scalar)
{
    struct need need = scalar_need(inference, scalar);
    return accepts(primary->type, need) ? primary->type : need.type;
}

void inference_note_crowded_spec(struct inference *inference, int32_t spec_id)
{
    json_set_integer(inference->sources, "crowded_spec", spec_id);
    inference->sources_changed = true;
}

/* With no `sibling`, they are in `_extra`. */
static void warn_of_misfits(const struct field *primary, const struct field *sibling,
                            json_t *warnings)
{
    OWNED(buf_free) struct buf text = {0};
    buf_put_text(&text, "some values of ");
    field_path(primary, &text);
    buf_printf(&text, " do not fit its type, %s, and are in ", type_name(primary->type));
    if (sibling != NULL)
        field_path(sibling, &text);
    else
        buf_put_text(&text, "_extra");
    json_array_append_new(warnings, json_lossy_string(buf_view(&text)));
}

static void warn_below(const struct inference *inference, const struct field *parent,
                       json_t *warnings)
{
    vec_each(slot, &parent->children) {
        const struct field *field = *slot;
        if (layout_owns(field->id))
            continue;
        const struct primary *primary = primary_of(inference, field, &(struct lookup){0});
        if (primary != NULL && primary->field != field)
            warn_of_misfits(primary->field, field, warnings);
        if (has_values_in_extra(inference, field))
            warn_of_misfits(field, NULL, warnings);
        warn_below(inference, field, warnings);
    }
}

void inference_warn(const struct inference *inference, json_t *warnings)
{
    warn_below(inference, inference->schema.root, warnings);
    if (inference->columns_left == 0)
        json_array_append_new(warnings, json_string("the table has reached table.columns.max, so "
                                                    "further fields go to _extra"));
}
