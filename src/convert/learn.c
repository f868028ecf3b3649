/* Makes a pattern from a parsed record and the placement of its parts. */
#include "convert/layout.h"
#include "convert/pattern.h"
#include "format/json_token.h"

#define EXTRA_GROWTH_MAX_BYTES (16 * MIB)

enum {
    RECORD_VALUES_MAX = 1000000,
    RECORD_LEVELS_MAX = 4000000,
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

/* HOLE_NONE for nested types, and for those that only users add and that get only nulls. */
static enum hole_kind hole_kind_of(const struct field *field)
{
    static const enum hole_kind kinds[TYPE_MAP + 1] = {
        [TYPE_BOOLEAN] = HOLE_BOOLEAN,  [TYPE_LONG] = HOLE_LONG,     [TYPE_DOUBLE] = HOLE_DOUBLE,
        [TYPE_TIMESTAMPTZ] = HOLE_TIME, [TYPE_STRING] = HOLE_STRING,
    };
    return kinds[field->type];
}

static bool is_hole(const struct json_node *node, const struct field *field)
{
    return hole_kind_of(field) != HOLE_NONE && (node->kind != NODE_NULL || field->repetition == 0);
}

static void add_hole(struct learning *learning, const struct json_node *node,
                     const struct placement *placement)
{
    enum hole_kind kind = hole_kind_of(placement->field);
    if (kind == HOLE_STRING && node->kind == NODE_NUMBER)
        kind = HOLE_NUMBER_TEXT;
    struct time_style style = {.zone_minutes = ZONE_Z};
    if (kind == HOLE_TIME && node->kind == NODE_STRING)
        (void)!timestamp_parse(view_of(node->text.data + 1, node->text.size - 2), &(int64_t){0},
                               &style, &(bool){0});
    struct view literal =
        view_of(learning->literal_start, (size_t)(node->text.data - learning->literal_start));
    shape_text_add(&learning->patterns->text, literal, kind, placement->field->id, style);
    learning->literal_start = node->text.data + node->text.size;
    vec_push(&learning->primaries, placement->primary);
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
    if (is_hole(node, placement->field))
        add_hole(learning, node, placement);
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

static void add_levels(struct learning *learning, const struct json_node *node, int16_t repetition)
{
    const struct field *field = placement_of(learning, node)->field;
    if (learning->levels.count > RECORD_LEVELS_MAX)
        return;
    if (node->kind == NODE_OBJECT) {
        add_struct_levels(learning, node, field, repetition);
    } else if (node->nodes > 1) {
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
    if (patterns->extra.size > 0) {
        buf_put_u8(&patterns->extra, '}');
        pattern->extra = arena_copy(arena, buf_view(&patterns->extra));
    }
    pattern->needs_learning = learning->needs_learning;
    map_put(&patterns->by_text, pattern->text, pattern);
    return OK;
}

enum status patterns_learn(struct patterns *patterns, struct view value, struct pattern **out,
                           struct error *err)
{
    *out = NULL;
    TRY(json_tree_parse(value, RECORD_VALUES_MAX, &patterns->tree, err));
    inference_place(patterns->inference, &patterns->tree);
    if (patterns->inference->changed)
        return OK;
    OWNED(learning_free) struct learning learning = {patterns, value.data};
    patterns->text.size = patterns->extra.size = 0;
    trace(&learning, patterns->tree.items);
    if (learning.path_bytes_in_extra > EXTRA_GROWTH_MAX_BYTES)
        return error_set(err, ERR_TOO_LARGE, "the names in _extra would take more than 16 MiB");
    shape_text_add(&patterns->text, view_from(value, (size_t)(learning.literal_start - value.data)),
                   HOLE_NONE, 0, (struct time_style){0});
    *out = map_get(&patterns->by_text, buf_view(&patterns->text));
    return *out ? OK : make_pattern(&learning, out, err);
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
