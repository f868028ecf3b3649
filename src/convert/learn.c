/* Makes a pattern from a parsed record and the placement of its parts. */
#include "convert/layout.h"
#include "convert/pattern.h"
#include "format/json_token.h"

#define EXTRA_GROWTH_MAX_BYTES (16 * MIB)

enum {
    RECORD_VALUES_MAX = 1000000,
    RECORD_LEVELS_MAX = 4000000,
    WIRE_PREFIX_BYTES = 5, /* of the schema registry's format; they stay in the first literal */
};

struct learning {
    struct patterns *patterns;
    const uint8_t *literal_start;
    VEC(const struct field *) primaries;
    VEC(struct level) levels;
    struct buf path; /* of the node being visited, as JSON text */
    size_t path_bytes_in_extra;
    bool needs_learning;
};

static void learning_free(struct learning *learning)
{
    vec_free(&learning->primaries);
    vec_free(&learning->levels);
    buf_free(&learning->path);
}

static const struct placement *placement_of(const struct learning *learning,
                                            const struct json_node *node)
{
    const struct patterns *patterns = learning->patterns;
    return &patterns->inference->placements.items[node - patterns->tree.items];
}

/* Of a field that is not nested. With no `node`, the kind that the field's values usually need. */
static enum hole_kind hole_kind_of(const struct field *field, const struct json_node *node)
{
    static const enum hole_kind kinds[TYPE_MAP + 1] = {
        [TYPE_BOOLEAN] = HOLE_BOOLEAN,  [TYPE_LONG] = HOLE_LONG,     [TYPE_DOUBLE] = HOLE_DOUBLE,
        [TYPE_TIMESTAMPTZ] = HOLE_TIME, [TYPE_STRING] = HOLE_STRING,
    };
    if (field->form == FORM_JSON)
        return HOLE_JSON;
    /* A column of epochs takes RFC 3339 too. */
    if (field_is_typed(field))
        return field->type == TYPE_TIMESTAMPTZ && node &&
                       json_node_is_time(node, &(struct time_style){0})
                   ? HOLE_TIME
                   : HOLE_TYPED;
    return field->type == TYPE_STRING && node && node->kind == NODE_NUMBER ? HOLE_NUMBER_TEXT
                                                                           : kinds[field->type];
}

static bool is_hole(const struct json_node *node, const struct field *field)
{
    return !type_is_nested(field->type) && (node->kind != NODE_NULL || field->repetition == 0);
}

static struct view between(const uint8_t *start, const uint8_t *end)
{
    return view_of(start, (size_t)(end - start));
}

static const uint8_t *end_of(struct view text)
{
    return text.data + text.size;
}

/* With its quotes. */
static struct view key_text(const struct json_node *member)
{
    return view_of(member->key.data - 1, member->key.size + 2);
}

/* The literal before a hole that takes the place of `text`. */
static struct view take_literal(struct learning *learning, struct view text)
{
    struct view literal = between(learning->literal_start, text.data);
    learning->literal_start = end_of(text);
    return literal;
}

/* The sample, which may be NULL, gives the spelling that later values are expected to have. */
static void put_hole(struct patterns *patterns, struct view literal, const struct field *field,
                     const struct json_node *sample)
{
    enum hole_kind kind = hole_kind_of(field, sample);
    shape_text_add(&patterns->text, literal, kind, field->id);
    struct time_style style = {.zone_minutes = ZONE_Z};
    struct typed_value value = {0};
    OWNED(buf_free) struct buf room = {0};
    if (kind == HOLE_TIME && sample != NULL)
        json_node_is_time(sample, &style);
    if (kind == HOLE_TYPED && sample != NULL)
        (void)!typed_parse(field, sample->text, &room, &value);
    value.spelling.nanos = 0;
    if (kind == HOLE_TIME)
        shape_text_add_style(&patterns->text, style);
    if (kind == HOLE_TYPED)
        shape_text_add_type(&patterns->text, field, value.spelling);
}

static void add_hole(struct learning *learning, const struct json_node *node,
                     const struct placement *placement)
{
    put_hole(learning->patterns, take_literal(learning, node->text), placement->field, node);
    vec_push(&learning->primaries, placement->primary);
    learning->needs_learning |=
        placement->primary != NULL && hole_kind_of(placement->field, node) >= HOLE_JSON;
}

/* What an object does not show is guessed from the spacing of its own member. */
static struct map_marks find_marks(const struct json_node *object)
{
    bool spaced = object->text.data[-1] == ' ';
    struct map_marks marks = {view_text("{"), view_text(spaced ? ": " : ":"),
                              view_text(spaced ? ", " : ","), view_text("}")};
    const struct json_node *last = NULL;
    json_each_child(member, object) {
        if (last == NULL)
            marks.open = between(object->text.data, key_text(member).data);
        else
            marks.comma = between(end_of(last->text), key_text(member).data);
        marks.colon = between(end_of(key_text(member)), member->text.data);
        marks.close = between(end_of(member->text), end_of(object->text));
        last = member;
    }
    return marks;
}

static const struct json_node *first_value(const struct json_node *object)
{
    json_each_child(member, object)
        if (member->kind != NODE_NULL)
            return member;
    return NULL;
}

/* Whether one hole can take the whole object. Otherwise each key and value gets its own. */
static bool is_map_hole(const struct learning *learning, const struct json_node *node,
                        const struct field *field)
{
    if (field->type != TYPE_MAP || field->repetition > 0)
        return false;
    const struct field *value = field->children.items[1];
    if (type_is_nested(value->type) || field->children.items[0]->type != TYPE_STRING)
        return false;
    if (node->nodes == 1)
        return node->kind == NODE_NULL || view_is(node->text, "{}");
    struct map_marks marks = find_marks(node);
    enum hole_kind kind = hole_kind_of(value, first_value(node));
    const uint8_t *at = node->text.data;
    json_each_child(member, node) {
        if (placement_of(learning, member)->field == NULL ||
            (member->kind != NODE_NULL && hole_kind_of(value, member) != kind) ||
            !view_equal(between(at, key_text(member).data),
                        member == node + 1 ? marks.open : marks.comma) ||
            !view_equal(between(end_of(key_text(member)), member->text.data), marks.colon))
            return false;
        at = end_of(member->text);
    }
    return true;
}

static void add_map_hole(struct learning *learning, const struct json_node *node,
                         const struct field *map)
{
    struct patterns *patterns = learning->patterns;
    struct map_marks marks = find_marks(node);
    shape_text_add(&patterns->text, take_literal(learning, node->text), HOLE_MAP,
                   map->children.items[0]->id);
    shape_text_add_marks(&patterns->text, &marks);
    put_hole(patterns, view_text(""), map->children.items[1], first_value(node));
    vec_push(&learning->primaries, NULL);
}

/* Matching does not look for a key that comes twice among such holes. */
static void add_key_hole(struct learning *learning, const struct json_node *member,
                         const struct field *map)
{
    put_hole(learning->patterns, take_literal(learning, key_text(member)), map->children.items[0],
             NULL);
    vec_push(&learning->primaries, NULL);
    learning->needs_learning = true;
}

static void add_extra(struct learning *learning, const struct json_node *node)
{
    struct buf *extra = &learning->patterns->extra;
    /* Each field repeats its parents' keys, so a small record could ask for gigabytes. */
    learning->path_bytes_in_extra += learning->path.size;
    if (learning->path_bytes_in_extra > EXTRA_GROWTH_MAX_BYTES)
        return;
    buf_put_text(extra, extra->size ? ",\"" : "{\"");
    buf_put_view(extra, view_from(buf_view(&learning->path), 1));
    buf_put_text(extra, "\":");
    buf_put_view(extra, node->text);
}

/* Builds the shape's text and `_extra`, in which a nested field is named by its dotted path. */
static void trace(struct learning *learning, const struct json_node *node)
{
    const struct placement *placement = placement_of(learning, node);
    if (placement->extra)
        add_extra(learning, node);
    if (placement->field == NULL)
        return;
    if (is_map_hole(learning, node, placement->field)) {
        add_map_hole(learning, node, placement->field);
        return;
    }
    if (is_hole(node, placement->field)) {
        add_hole(learning, node, placement);
        return;
    }
    learning->needs_learning |= placement->primary != NULL && node->kind == NODE_ARRAY;
    size_t path_size = learning->path.size;
    int64_t index = 0;
    json_each_child(child, node) {
        buf_put_u8(&learning->path, '.');
        if (node->kind == NODE_OBJECT) {
            buf_put_view(&learning->path, child->key);
        } else {
            uint8_t digits[32];
            buf_put(&learning->path, digits, (size_t)(json_long_print(digits, index++) - digits));
        }
        if (placement->field->type == TYPE_MAP && placement_of(learning, child)->field != NULL)
            add_key_hole(learning, child, placement->field);
        trace(learning, child);
        learning->path.size = path_size;
    }
}

static void add_absent(struct learning *learning, const struct field *field, int16_t repetition,
                       int16_t definition)
{
    /* Outside lists, a value needs no level. */
    if (!type_is_nested(field->type) && (field->repetition > 0 || definition < field->definition))
        vec_push(&learning->levels, (struct level){(uint32_t)field->leaf, repetition, definition});
    vec_each(child, &field->children)
        add_absent(learning, *child, repetition, definition);
}

static void add_levels(struct learning *learning, const struct json_node *node, int16_t repetition);

static void add_struct_levels(struct learning *learning, const struct json_node *node,
                              const struct field *field, int16_t repetition)
{
    /* Children are told apart by their first leaf. */
    size_t span = (*vec_last(&field->children))->leaf - field->leaf + 1;
    OWNED(mem_release) bool *present = mem_zeroed(span);
    json_each_child(member, node) {
        const struct field *child = placement_of(learning, member)->field;
        if (child == NULL)
            continue;
        present[child->leaf - field->leaf] = true;
        add_levels(learning, member, repetition);
    }
    vec_each(child, &field->children)
        if (!present[(*child)->leaf - field->leaf] && !layout_owns((*child)->id))
            add_absent(learning, *child, repetition, field->definition);
}

static void add_map_levels(struct learning *learning, const struct json_node *node,
                           const struct field *map, int16_t repetition)
{
    const struct field *key = map->children.items[0];
    json_each_child(member, node) {
        if (placement_of(learning, member)->field == NULL)
            continue;
        add_absent(learning, key, repetition, key->definition);
        add_levels(learning, member, repetition);
        repetition = key->repetition;
    }
    if (repetition != key->repetition)
        add_absent(learning, map, repetition, map->definition);
}

static void add_levels(struct learning *learning, const struct json_node *node, int16_t repetition)
{
    const struct field *field = placement_of(learning, node)->field;
    if (learning->levels.count > RECORD_LEVELS_MAX || is_map_hole(learning, node, field))
        return;
    if (node->kind == NODE_OBJECT && type_is_nested(field->type)) {
        (field->type == TYPE_MAP ? add_map_levels : add_struct_levels)(learning, node, field,
                                                                       repetition);
    } else if (node->nodes > 1 && field->type == TYPE_LIST) {
        json_each_child(element, node) {
            add_levels(learning, element, repetition);
            repetition = (int16_t)(field->repetition + 1);
        }
    } else {
        bool null = node->kind == NODE_NULL && !is_hole(node, field);
        add_absent(learning, field, repetition, (int16_t)(field->definition - null));
    }
}

static void *keep(struct arena *arena, const void *items, size_t size)
{
    return size ? (void *)arena_copy(arena, view_of(items, size)).data : NULL;
}

static enum status make_pattern(struct learning *learning, struct pattern **out, struct error *err)
{
    struct patterns *patterns = learning->patterns;
    add_levels(learning, patterns->tree.items, 0);
    if (learning->levels.count > RECORD_LEVELS_MAX)
        return error_set(err, ERR_TOO_LARGE, "the value would fill more than %d cells",
                         RECORD_LEVELS_MAX);
    struct arena *arena = &patterns->arena;
    struct pattern *pattern = *out = arena_alloc(arena, sizeof *pattern);
    pattern->text = arena_copy(arena, buf_view(&patterns->text));
    if (patterns->column_index.count == 0)
        shape_index_columns(patterns->columns, &patterns->column_index);
    bool parsed = shape_parse(pattern->text, patterns->columns, &patterns->column_index, arena,
                              &pattern->shape);
    ASSERT(parsed);
    pattern->primaries = (const struct field **)keep(arena, (const void *)learning->primaries.items,
                                                     learning->primaries.count * sizeof(void *));
    pattern->levels.count = learning->levels.count;
    pattern->levels.items =
        keep(arena, learning->levels.items, learning->levels.count * sizeof(struct level));
    pattern->needs_learning = learning->needs_learning;
    map_put(&patterns->by_text, pattern->text, pattern);
    return OK;
}

enum status patterns_learn(struct patterns *patterns, struct view value, struct pattern **out,
                           struct error *err)
{
    *out = NULL;
    size_t prefix = value.size > WIRE_PREFIX_BYTES && value.data[0] == 0 ? WIRE_PREFIX_BYTES : 0;
    TRY(json_tree_parse(view_from(value, prefix), RECORD_VALUES_MAX, &patterns->tree, err));
    inference_place(patterns->inference, &patterns->tree);
    if (patterns->inference->changed)
        return OK;
    OWNED(learning_free) struct learning learning = {patterns, value.data};
    patterns->text.size = patterns->extra.size = 0;
    trace(&learning, patterns->tree.items);
    if (learning.path_bytes_in_extra > EXTRA_GROWTH_MAX_BYTES)
        return error_set(err, ERR_TOO_LARGE, "the names in _extra would take more than 16 MiB");
    shape_text_add(&patterns->text, view_from(value, (size_t)(learning.literal_start - value.data)),
                   HOLE_NONE, 0);
    *out = map_get(&patterns->by_text, buf_view(&patterns->text));
    if (*out == NULL)
        TRY(make_pattern(&learning, out, err));
    /* Its names may come from a map's keys, which are not in the pattern's text. */
    buf_put_text(&patterns->extra, patterns->extra.size ? "}" : "");
    if (!view_equal((*out)->extra, buf_view(&patterns->extra)))
        (*out)->extra = arena_copy(&patterns->arena, buf_view(&patterns->extra));
    return OK;
}

void patterns_reset(struct patterns *patterns)
{
    arena_free(&patterns->arena);
    map_free(&patterns->by_text);
    map_free(&patterns->column_index);
}

void patterns_free(struct patterns *patterns)
{
    patterns_reset(patterns);
    vec_free(&patterns->tree);
    buf_free(&patterns->text);
    buf_free(&patterns->extra);
}
