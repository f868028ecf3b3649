/* A reader must accept every document that the writer does. That is judged keyword by keyword, and
 * what cannot be shown counts as incompatible. As in Confluent's registry, a required property may
 * be missing if the reader has a default for it. */
#include "format/json_schema.h"
#include "schema/compatibility.h"

#include <math.h>

struct pair {
    struct comparison *comparison;
    struct json_place reader;
    struct json_place writer;
};

/* A bound, and the direction in which it is looser. */
static const struct bound {
    const char *name;
    int looser;
} bounds[] = {
    {"maxLength", 1},        {"maxItems", 1},          {"maxProperties", 1},  {"maximum", 1},
    {"minLength", -1},       {"minItems", -1},         {"minProperties", -1}, {"minimum", -1},
    {"exclusiveMaximum", 1}, {"exclusiveMinimum", -1},
};

/* A reader that has one of these must have it just as the writer does. */
static const char *const fixed_keywords[] = {
    "pattern",
    "uniqueItems",
    "dependencies",
    "dependentRequired",
    "if",
    "then",
    "else",
    "contains",
    "dependentSchemas",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
};

static bool compare(void *context);

static bool accepts_at(struct comparison *comparison, const char *name, struct json_place reader,
                       struct json_place writer)
{
    return comparison_descend(comparison, name, reader.node, writer.node, compare,
                              &(struct pair){comparison, reader, writer});
}

static bool accepts(const struct pair *pair, const char *name, const json_t *reader,
                    const json_t *writer)
{
    return accepts_at(pair->comparison, name, json_schema_enter(pair->reader, reader),
                      json_schema_enter(pair->writer, writer));
}

static json_t *of_reader(const struct pair *pair, const char *keyword)
{
    return json_object_get(pair->reader.node, keyword);
}

static json_t *of_writer(const struct pair *pair, const char *keyword)
{
    return json_object_get(pair->writer.node, keyword);
}

static bool fail(const struct pair *pair, const char *keyword)
{
    return comparison_fail(pair->comparison, "the reader's '%s' is narrower than the writer's",
                           keyword);
}

static bool lists(const json_t *array, const json_t *value)
{
    size_t i;
    const json_t *item;
    json_array_foreach(array, i, item)
        if (json_equal(item, value))
            return true;
    return false;
}

static bool writer_may_send(const struct pair *pair, const char *type)
{
    return of_writer(pair, "type") == NULL || json_schema_names_type(pair->writer.node, type);
}

static bool compare_types(const struct pair *pair)
{
    static const char *const types[] = {"null",   "boolean", "integer", "number",
                                        "string", "array",   "object"};
    for (size_t i = 0; of_reader(pair, "type") != NULL && i < COUNT_OF(types); i++) {
        bool widened =
            strcmp(types[i], "integer") == 0 && json_schema_names_type(pair->reader.node, "number");
        if (writer_may_send(pair, types[i]) && !widened &&
            !json_schema_names_type(pair->reader.node, types[i]))
            return comparison_fail(pair->comparison, "the reader does not take the type %s",
                                   types[i]);
    }
    return true;
}

/* A new array of the only values that a node allows, or NULL. */
static json_t *values_of(const json_t *node)
{
    json_t *only = json_object_get(node, "const");
    return only ? json_pack("[O]", only) : json_incref(json_object_get(node, "enum"));
}

static bool compare_values(const struct pair *pair)
{
    json_auto_t *allowed = values_of(pair->reader.node);
    json_auto_t *sent = values_of(pair->writer.node);
    if (allowed == NULL || json_equal(allowed, sent))
        return true;
    pair->comparison->steps += json_array_size(allowed) * json_array_size(sent) / 100;
    bool sound = sent != NULL && pair->comparison->steps < COMPATIBILITY_STEPS_MAX;
    for (size_t i = 0; sound && i < json_array_size(sent); i++)
        sound = lists(allowed, json_array_get(sent, i));
    return sound || fail(pair, "enum");
}

static bool compare_limits(const struct pair *pair)
{
    bool sound = true;
    for (const struct bound *bound = bounds; bound < bounds + COUNT_OF(bounds); bound++) {
        const json_t *reader = of_reader(pair, bound->name);
        const json_t *writer = of_writer(pair, bound->name);
        bool is_looser =
            json_is_number(reader) && json_is_number(writer) &&
            (json_number_value(reader) - json_number_value(writer)) * bound->looser >= 0;
        if (reader != NULL && !json_is_false(reader) && !is_looser && !json_equal(reader, writer))
            sound = fail(pair, bound->name);
    }
    for (size_t i = 0; i < COUNT_OF(fixed_keywords); i++) {
        const json_t *reader = of_reader(pair, fixed_keywords[i]);
        bool is_off = json_is_false(reader) && strcmp(fixed_keywords[i], "uniqueItems") == 0;
        if (reader != NULL && !is_off && !json_equal(reader, of_writer(pair, fixed_keywords[i])))
            sound = fail(pair, fixed_keywords[i]);
    }
    double step = json_number_value(of_reader(pair, "multipleOf"));
    double times = step > 0 ? json_number_value(of_writer(pair, "multipleOf")) / step : 1;
    if (times < 0.5 || fabs(times - round(times)) > 1e-9)
        sound = fail(pair, "multipleOf");
    if (of_reader(pair, "not") == NULL)
        return sound;
    struct pair turned = {pair->comparison, pair->writer, pair->reader};
    return (of_writer(pair, "not")
                ? accepts(&turned, "not", of_writer(pair, "not"), of_reader(pair, "not"))
                : fail(pair, "not")) &&
           sound;
}

/* The schema that an object has for a property, named or not. */
static const json_t *schema_for(const json_t *node, const char *group, const char *key)
{
    const json_t *named = json_object_get(json_object_get(node, group), key);
    return named ? named : json_object_get(node, "additionalProperties");
}

static bool compare_group(const struct pair *pair, const char *group)
{
    bool sound = true;
    const char *key;
    json_t *property;
    json_object_foreach(of_reader(pair, group), key, property) {
        const json_t *written = schema_for(pair->writer.node, group, key);
        if (accepts(pair, key, property, written))
            continue;
        sound = false;
        if (written == NULL || json_is_true(written))
            comparison_fail(pair->comparison,
                            "the writer lets %s be anything, as its additionalProperties is open",
                            key);
    }
    json_object_foreach(of_writer(pair, group), key, property)
        if (json_object_get(of_reader(pair, group), key) == NULL)
            sound &= accepts(pair, key, of_reader(pair, "additionalProperties"), property);
    return sound;
}

static bool compare_objects(const struct pair *pair)
{
    bool sound = compare_group(pair, "properties");
    sound &= compare_group(pair, "patternProperties");
    sound &= accepts(pair, "additionalProperties", of_reader(pair, "additionalProperties"),
                     of_writer(pair, "additionalProperties"));
    OWNED(map_free) struct map promised = {0};
    size_t i;
    json_t *name;
    json_array_foreach(of_writer(pair, "required"), i, name)
        map_put(&promised, json_view(name), name);
    json_array_foreach(of_reader(pair, "required"), i, name) {
        const char *key = json_is_string(name) ? json_string_value(name) : "";
        const json_t *property = json_object_get(of_reader(pair, "properties"), key);
        if (map_get(&promised, json_view(name)) == NULL && !json_object_get(property, "default"))
            sound = comparison_fail(pair->comparison,
                                    "only the reader requires %s, which has no default", key);
    }
    return sound;
}

static const json_t *tuple_of(const json_t *node)
{
    const json_t *items = json_object_get(node, "items");
    return json_is_array(items) ? items : json_object_get(node, "prefixItems");
}

static const json_t *item_at(const json_t *node, size_t index)
{
    const json_t *items = json_object_get(node, "items");
    if (index < json_array_size(tuple_of(node)))
        return json_array_get(tuple_of(node), index);
    return json_is_array(items) ? json_object_get(node, "additionalItems") : items;
}

static bool compare_arrays(const struct pair *pair)
{
    size_t listed = MAX(json_array_size(tuple_of(pair->reader.node)),
                        json_array_size(tuple_of(pair->writer.node)));
    bool sound = true;
    for (size_t i = 0; i <= listed; i++)
        sound &=
            accepts(pair, "items", item_at(pair->reader.node, i), item_at(pair->writer.node, i));
    return sound;
}

static const json_t *choices_of(const json_t *node)
{
    const json_t *choices = json_object_get(node, "oneOf");
    return choices ? choices : json_object_get(node, "anyOf");
}

/* Whether `reader` accepts one of the writer's `list`, or else one of its own accepts `writer`. */
static bool any_accepts(const struct pair *pair, const json_t *list, const json_t *reader,
                        const json_t *writer)
{
    bool found = false;
    pair->comparison->quiet++;
    for (size_t i = 0; !found && i < json_array_size(list); i++)
        found = accepts(pair, NULL, reader ? reader : json_array_get(list, i),
                        writer ? writer : json_array_get(list, i));
    pair->comparison->quiet--;
    return found;
}

/* A writer with several types is like one with a choice for each. */
static bool choices_take_each_type(const struct pair *pair, const json_t *choices)
{
    size_t i;
    json_t *type;
    bool sound = json_array_size(of_writer(pair, "type")) > 0;
    json_array_foreach(of_writer(pair, "type"), i, type) {
        json_t *narrowed = json_copy((json_t *)pair->writer.node);
        json_object_set(narrowed, "type", type);
        json_array_append_new(pair->comparison->kept, narrowed);
        sound &= any_accepts(pair, choices, NULL, narrowed);
    }
    return sound;
}

static bool compare_combinations(const struct pair *pair)
{
    const json_t *choices = choices_of(pair->reader.node);
    const json_t *sent = choices_of(pair->writer.node);
    const json_t *writer = pair->writer.node ? pair->writer.node : json_true();
    bool sound = true;
    size_t i;
    const json_t *part;
    json_array_foreach(of_reader(pair, "allOf"), i, part)
        sound &= any_accepts(pair, of_writer(pair, "allOf"), part, NULL) ||
                 accepts(pair, "allOf", part, writer);
    if (choices == NULL)
        return sound;
    bool covered =
        sent || any_accepts(pair, choices, NULL, writer) || choices_take_each_type(pair, choices);
    json_array_foreach(sent, i, part)
        covered &= any_accepts(pair, choices, NULL, part);
    return (covered || comparison_fail(pair->comparison, "none of the reader's alternatives takes "
                                                         "all that the writer may send")) &&
           sound;
}

/* A writer's alternatives, or one of its parts, may be narrow enough by themselves. */
static bool takes_writer_by_parts(const struct pair *pair)
{
    const json_t *sent = choices_of(pair->writer.node);
    bool each = sent != NULL;
    pair->comparison->quiet++;
    for (size_t i = 0; each && i < json_array_size(sent); i++)
        each = accepts(pair, NULL, pair->reader.node, json_array_get(sent, i));
    pair->comparison->quiet--;
    return each || any_accepts(pair, of_writer(pair, "allOf"), pair->reader.node, NULL);
}

static bool compare(void *context)
{
    const struct pair *pair = context;
    if (pair->reader.node == NULL || json_is_true(pair->reader.node) ||
        json_is_false(pair->writer.node) || takes_writer_by_parts(pair))
        return true;
    if (json_is_false(pair->reader.node))
        return comparison_fail(pair->comparison, "the writer allows it, and the reader does not");
    if (!compare_types(pair))
        return false;
    bool sound = compare_values(pair);
    sound &= compare_limits(pair);
    sound &= compare_combinations(pair);
    if (writer_may_send(pair, "object"))
        sound &= compare_objects(pair);
    if (writer_may_send(pair, "array"))
        sound &= compare_arrays(pair);
    return sound;
}

void compare_json(struct comparison *comparison, const struct wire_schema *reader,
                  const struct wire_schema *writer)
{
    accepts_at(comparison, NULL, json_schema_root(reader), json_schema_root(writer));
}
