/* Each leaf of the target follows one leaf of the source: its own, or, for a new field, any below
 * the deepest field that both have, whose levels say where that field is null, empty or repeated.
 */
#include "format/projection.h"

enum {
    NOT_ALLOWED = -1 /* a null where the target needs a value */
};

struct route {
    enum {
        ROUTE_VALUES,
        ROUTE_LEVELS,
        ROUTE_NULLS,
        ROUTE_LEFT_OUT,
    } kind;
    size_t source;
    int16_t max_repetition; /* deeper repeats belong to fields that the target lacks */
    int16_t *definitions;   /* the target's for each of the source's */
    size_t level;
    size_t value;
};

struct planning {
    struct projection *projection;
    const struct schema *from;
    struct error *err;
};

/* A field of the target and its counterpart, and so on up to the roots. */
struct pair {
    const struct field *from;
    const struct field *to;
    const struct pair *above;
};

static bool is_timestamp(enum field_type type)
{
    return type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ;
}

static bool can_become(const struct field *from, const struct field *to)
{
    if (from->type == TYPE_DECIMAL && to->type == TYPE_DECIMAL)
        return from->scale == to->scale && from->precision <= to->precision;
    if (from->type == TYPE_FIXED)
        return to->type == TYPE_UUID ? from->precision == 16
                                     : to->type == TYPE_FIXED && from->precision == to->precision;
    return from->type == to->type || (from->type == TYPE_INT && to->type == TYPE_LONG) ||
           (from->type == TYPE_FLOAT && to->type == TYPE_DOUBLE) ||
           (is_timestamp(from->type) && is_timestamp(to->type)) ||
           (type_is_bytes(from->type) && type_is_bytes(to->type));
}

static int16_t map_definition(const struct pair *pair, int16_t definition)
{
    if (pair->above == NULL || definition >= pair->from->definition)
        return pair->to->definition;
    if (!pair->from->required && definition == pair->from->definition - 1)
        return (int16_t)(pair->to->required ? NOT_ALLOWED : pair->to->definition - 1);
    return map_definition(pair->above, definition);
}

static void plan_leaf(struct planning *planning, const struct field *leaf, const struct pair *pair)
{
    struct projection *projection = planning->projection;
    struct route *route = &projection->routes.items[leaf->leaf];
    route->kind = pair->to == leaf ? ROUTE_VALUES : pair->above ? ROUTE_LEVELS : ROUTE_NULLS;
    if (route->kind == ROUTE_NULLS)
        return;
    route->source = pair->from->leaf;
    route->max_repetition = pair->from->repetition;
    projection->wanted[route->source] = true;
    int16_t deepest = planning->from->leaves.items[route->source]->definition;
    route->definitions = arena_alloc(&projection->arena, (size_t)(deepest + 1) * sizeof(int16_t));
    for (int16_t definition = 0; definition <= deepest; definition++)
        route->definitions[definition] = map_definition(pair, definition);
}

static enum status refuse(struct planning *planning, const struct field *field, const char *why)
{
    return error_set(planning->err, ERR_UNSUPPORTED, "the field %s %s", field->name, why);
}

/* `shared` is the deepest pair above `field`. */
static enum status plan_field(struct planning *planning, const struct field *field,
                              const struct pair *shared)
{
    struct pair pair = {NULL, field, shared};
    if (shared->to == field->parent) {
        vec_each(child, &shared->from->children)
            pair.from = (*child)->id == field->id ? *child : pair.from;
        if (pair.from == NULL && (field->required || field->parent->type != TYPE_STRUCT))
            return refuse(planning, field, "is missing");
    }
    if (pair.from != NULL && !can_become(pair.from, field))
        return refuse(planning, field, "has another type in the file");
    if (type_is_nested(field->type) &&
        (field->children.count == 0 || (pair.from != NULL && pair.from->children.count == 0)))
        return refuse(planning, field, "has no fields of its own");
    if (!type_is_nested(field->type))
        plan_leaf(planning, field, pair.from ? &pair : shared);
    vec_each(child, &field->children)
        TRY(plan_field(planning, *child, pair.from ? &pair : shared));
    return OK;
}

enum status projection_init(struct projection *projection, const struct schema *from,
                            const struct schema *to, struct error *err)
{
    projection_free(projection);
    arena_array(&projection->arena, &projection->routes, to->leaves.count);
    projection->wanted = arena_alloc(&projection->arena, from->leaves.count + 1);
    struct planning planning = {projection, from, err};
    vec_each(child, &to->root->children)
        TRY(plan_field(&planning, *child, &(struct pair){from->root, to->root}));
    return OK;
}

void projection_free(struct projection *projection)
{
    arena_free(&projection->arena);
    *projection = (struct projection){0};
}

void projection_leave_out(struct projection *projection, size_t leaf)
{
    projection->routes.items[leaf].kind = ROUTE_LEFT_OUT;
}

void projection_rewind(struct projection *projection)
{
    projection->row = 0;
    vec_each(route, &projection->routes)
        route->level = route->value = 0;
}

static inline void copy_values(const struct column *from, size_t first, size_t count,
                               struct column *to)
{
    vec_reserve(&to->values, count);
    for (size_t i = first; i < first + count; i++) {
        uint8_t wide[WIDE_DECIMAL_BYTES];
        if (from->holds_bytes) {
            column_put_bytes(to, column_bytes(from, i), true);
        } else if (to->holds_bytes) {
            decimal_widen(from->values.items[i], wide);
            column_put_bytes(to, view_of(wide, sizeof wide), false);
        } else {
            to->values.items[to->values.count++] = from->values.items[i];
        }
    }
}

static void put_level(struct column *to, size_t row, int16_t repetition, int16_t definition)
{
    if (to->max_repetition > 0)
        column_put_level(to, repetition, definition);
    else if (definition != to->max_definition)
        column_put_null(to, row, definition);
}

/* Returns false for a null that the target does not allow. */
static bool follow(struct route *route, const struct column *from, size_t rows, struct column *to,
                   size_t to_row)
{
    size_t first_value = route->value;
    bool repeats = from->max_repetition > 0;
    for (size_t begun = 0; !repeats || route->level < from->repetitions.count; route->level++) {
        int16_t repetition = (int16_t)(repeats ? from->repetitions.items[route->level] : 0);
        if (repetition == 0 && begun++ == rows)
            break;
        int16_t definition = from->max_definition;
        if (route->level < from->definitions.count)
            definition = from->definitions.items[route->level];
        route->value += definition == from->max_definition;
        if (to == NULL || repetition > route->max_repetition)
            continue;
        if (route->definitions[definition] == NOT_ALLOWED)
            return false;
        put_level(to, to_row + begun - 1, repetition, route->definitions[definition]);
    }
    if (to != NULL && route->kind == ROUTE_VALUES)
        copy_values(from, first_value, route->value - first_value, to);
    return true;
}

static enum status copy_leaf(struct route *route, const struct columns *from, size_t rows,
                             struct column *to, size_t to_rows, struct error *err)
{
    for (size_t row = 0; route->kind == ROUTE_NULLS && to != NULL && row < rows; row++)
        put_level(to, to_rows + row, 0, 0);
    if (route->kind <= ROUTE_LEVELS &&
        !follow(route, &from->items[route->source], rows, to, to_rows))
        return error_set(err, ERR_UNSUPPORTED, "a file has NULL in a required field");
    return OK;
}

enum status projection_copy(struct projection *projection, const struct columns *from, size_t rows,
                            struct columns *to, size_t to_rows, struct error *err)
{
    for (size_t i = 0; i < projection->routes.count; i++)
        TRY(copy_leaf(&projection->routes.items[i], from, rows, to ? &to->items[i] : NULL, to_rows,
                      err));
    projection->row += rows;
    return OK;
}

/* The usual column has a value in every row, and so no levels to copy. */
static bool scatter_dense(struct route *route, const struct columns *from, size_t leaf, size_t rows,
                          struct projection_target *const *targets)
{
    const struct column *source = route->kind == ROUTE_VALUES ? &from->items[route->source] : NULL;
    if (source == NULL || source->max_repetition > 0 || source->definitions.count > route->level)
        return false;
    for (size_t row = 0; row < rows; row++)
        if (targets[row] != NULL)
            copy_values(source, route->value + row, 1, &targets[row]->columns->items[leaf]);
    route->level += rows;
    route->value += rows;
    return true;
}

enum status projection_scatter(struct projection *projection, const struct columns *from,
                               size_t rows, struct projection_target *const *targets,
                               struct error *err)
{
    OWNED(mem_release) size_t *places = mem_zeroed((rows + 1) * sizeof *places);
    for (size_t row = 0; row < rows; row++)
        places[row] = targets[row] ? targets[row]->rows++ : 0;
    for (size_t i = 0; i < projection->routes.count; i++) {
        struct route *route = &projection->routes.items[i];
        if (scatter_dense(route, from, i, rows, targets))
            continue;
        for (size_t row = 0; row < rows; row++)
            TRY(copy_leaf(route, from, 1, targets[row] ? &targets[row]->columns->items[i] : NULL,
                          places[row], err));
    }
    projection->row += rows;
    return OK;
}
