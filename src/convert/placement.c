/* Chooses the column for each part of a JSON record. */
#include "convert/inference_internal.h"
#include "convert/keyed_objects.h"
#include "format/json_token.h"
#include "format/json_typed.h"

enum {
    COLUMN_DEPTH_MAX = 32,
    COLUMN_LISTS_MAX = 12, /* DuckDB takes twice as long to read each further level */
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

static struct reach reach_of(const struct json_node *node, struct reach parent)
{
    return (struct reach){parent.depth + 1, parent.lists + (node->key.data == NULL),
                          parent.path_bytes + node->key.size};
}

static bool lookup_member(struct inference *inference, int32_t parent,
                          const struct json_node *member, struct lookup *out)
{
    inference->scratch.size = 0;
    return json_unescape(member->key, &inference->scratch, &(unsigned){0}) &&
           lookup_set(out, parent, buf_view(&inference->scratch));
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
        need.type =
            json_node_is_time(node, &(struct time_style){0}) ? TYPE_TIMESTAMPTZ : TYPE_STRING;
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

/* For the types that are never inferred, and so go by the value and not by its need. */
static bool holds(struct inference *inference, const struct field *field,
                  const struct json_node *node)
{
    if (node->kind == NODE_NULL || field->form == FORM_JSON)
        return true;
    if (field->type == TYPE_MAP)
        return node->kind == NODE_OBJECT && field->children.items[0]->type == TYPE_STRING;
    if (field->type == TYPE_LIST) {
        json_each_child(element, node)
            if (!holds(inference, field->children.items[0], element))
                return false;
        return node->kind == NODE_ARRAY;
    }
    inference->scratch.size = 0;
    return typed_parse(field, node->text, &inference->scratch, &(struct typed_value){0}) ||
           (field->type == TYPE_TIMESTAMPTZ && json_node_is_time(node, &(struct time_style){0}));
}

static bool fits(struct inference *inference, struct field *field, const struct json_node *node,
                 bool may_widen)
{
    struct field *leaf = field;
    unsigned lists = 0;
    for (; leaf->type == TYPE_LIST; lists++)
        leaf = leaf->children.items[0];
    if (leaf->type == TYPE_MAP || leaf->form == FORM_JSON || field_is_typed(leaf))
        return holds(inference, field, node);
    struct need need = need_of(inference, node);
    if (need.kind != NEEDS_TYPE)
        return need.kind == NEEDS_NOTHING && need.lists <= lists;
    if (need.lists != lists)
        return false;
    if (may_widen && leaf->id >= inference->first_new_id && leaf->type != need.type &&
        accepts(need.type, (struct need){.type = leaf->type})) {
        leaf->type = need.type;
        inference->changed = true;
    }
    return accepts(leaf->type, need);
}

/* A map goes before a struct, so that which of them an object gets never depends on its keys. */
static struct field *find_sibling(struct inference *inference, const struct primary *primary,
                                  const struct json_node *member, struct need need)
{
    struct field *found = NULL;
    vec_each(slot, &primary->siblings) {
        struct field *sibling = *slot;
        if ((sibling->type == TYPE_MAP ||
             (found == NULL && (sibling->type == TYPE_LIST || sibling->type == need.type))) &&
            fits(inference, sibling, member, false))
            found = sibling;
    }
    return found;
}

static struct field *add_column(struct inference *inference, struct field *parent, const char *key,
                                const struct json_node *member, struct need need)
{
    struct map_model map;
    if (object_looks_keyed(inference, key, member, &map))
        return inference_add(inference, parent, key, &map.map);
    struct field levels[COLUMN_LISTS_MAX + 1];
    struct field *inner[COLUMN_LISTS_MAX + 1];
    for (unsigned i = 0; i <= need.lists; i++) {
        inner[i] = &levels[i + 1];
        levels[i] = (struct field){.type = i < need.lists ? TYPE_LIST : need.type,
                                   .children = {&inner[i], i < need.lists}};
    }
    struct field *field = inference_add(inference, parent, key, levels);
    if (field->type == TYPE_STRUCT)
        note_set(inference, NOTE_WIDEST, field, 0);
    return field;
}

static void note_outgrown(struct inference *inference, const struct field *primary,
                          const struct field *sibling)
{
    if (primary->id < inference->first_new_id)
        vec_push(&inference->outgrown, (struct outgrown){primary, sibling});
}

/* Once a struct's keys prove to be data, it becomes a map, or gets one beside it if files have it.
 */
static struct field *find_map_for_struct(struct inference *inference, const struct primary *primary)
{
    struct field *field = primary->field;
    vec_each(sibling, &primary->siblings)
        if ((*sibling)->type == TYPE_MAP && (*sibling)->children.items[0]->type == TYPE_STRING)
            return *sibling;
    struct map_model map;
    if (!struct_proves_keyed(inference, field, &map))
        return NULL;
    if (field->id >= inference->first_new_id && inference_turn_into_map(inference, field, &map.map))
        return field;
    if (inference->columns_left == 0)
        return NULL;
    struct field *sibling =
        inference_add(inference, field->parent, inference_key_of(inference, field), &map.map);
    note_outgrown(inference, field, sibling);
    return sibling;
}

static bool is_outgrown_by(const struct field *primary, const struct field *sibling)
{
    while (primary->type == TYPE_LIST && sibling->type == TYPE_LIST) {
        primary = primary->children.items[0];
        sibling = sibling->children.items[0];
    }
    return primary->type == TYPE_LONG && sibling->type == TYPE_DOUBLE;
}

static struct placement choose_column(struct inference *inference, struct field *parent,
                                      const struct json_node *member, const struct lookup *lookup,
                                      const struct primary *primary, struct reach reach)
{
    struct field *field = NULL;
    if (primary != NULL && primary->field->type == TYPE_STRUCT && member->kind == NODE_OBJECT)
        field = find_map_for_struct(inference, primary);
    if (field == NULL && primary != NULL && fits(inference, primary->field, member, true))
        return (struct placement){.field = primary->field};
    struct need need = need_of(inference, member);
    if (field == NULL && primary != NULL && need.kind == NEEDS_TYPE)
        field = find_sibling(inference, primary, member, need);
    if (field == NULL && inference->columns_left > 0 && makes_a_leaf(inference, member, reach)) {
        field = add_column(inference, parent, lookup->bytes.key, member, need);
        if (primary != NULL && is_outgrown_by(primary->field, field))
            note_outgrown(inference, primary->field, field);
    }
    if (field != NULL)
        return (struct placement){field,
                                  primary && primary->field != field ? primary->field : NULL};
    if (primary != NULL)
        note_set(inference, NOTE_IN_EXTRA, primary->field, 0);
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
    bool by_alias;
    struct primary *primary = primary_find(inference, &lookup, &by_alias);
    /* A record with a column's old key and its new one has two values for it. */
    if (primary != NULL && primary->object == object && primary->by_alias != by_alias) {
        note_set(inference, NOTE_IN_EXTRA, primary->field, 0);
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

static void place_entries(struct placing *placing, struct field *map,
                          const struct json_node *object, struct reach reach)
{
    struct inference *inference = placing->inference;
    struct field *value = map->children.items[1];
    OWNED(map_free) struct map seen = {0};
    json_each_child(member, object) {
        struct placement *placement = &inference->placements.items[member - placing->nodes];
        inference->scratch.size = 0;
        bool has_key = json_unescape(member->key, &inference->scratch, &(unsigned){0});
        struct placement *earlier =
            has_key ? map_put(&seen, buf_view(&inference->scratch), placement) : NULL;
        if (earlier != NULL)
            *earlier = (struct placement){0};
        if (has_key && fits(inference, value, member, true)) {
            placement->field = value;
            place_below(
                placing, member,
                reach_of(member, (struct reach){reach.depth, reach.lists + 1, reach.path_bytes}));
        } else {
            placement->extra = true;
            note_set(inference, NOTE_IN_EXTRA, value, 0);
        }
    }
}

static void place_below(struct placing *placing, const struct json_node *node, struct reach reach)
{
    struct inference *inference = placing->inference;
    struct field *field = inference->placements.items[node - placing->nodes].field;
    if (field->type == TYPE_MAP) {
        place_entries(placing, field, node, reach);
    } else if (field->type == TYPE_LIST) {
        json_each_child(element, node) {
            inference->placements.items[element - placing->nodes].field = field->children.items[0];
            place_below(placing, element, reach_of(element, reach));
        }
    } else if (field->type == TYPE_STRUCT) {
        uint64_t object = ++inference->objects_seen;
        size_t columns = field->children.count;
        json_each_child(member, node)
            place_member(placing, field, object, member, reach_of(member, reach));
        if (field->children.count > columns)
            struct_grew_for(inference, field, node);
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

bool inference_sends_to_sibling(struct inference *inference, const struct field *primary,
                                const struct json_node *scalar, enum field_type sibling)
{
    struct need need = scalar_need(inference, scalar);
    return need.type == sibling && !(field_is_typed(primary) ? holds(inference, primary, scalar)
                                                             : accepts(primary->type, need));
}
