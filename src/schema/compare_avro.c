/* Avro's rules of schema resolution. Logical types play no part in them. */
#include "schema/compatibility.h"

struct pair {
    struct comparison *comparison;
    const struct wire_type *reader;
    const struct wire_type *writer;
};

static const struct promotion {
    const char *from;
    const char *to;
} promotions[] = {
    {"int", "long"},    {"int", "float"},    {"int", "double"},   {"long", "float"},
    {"long", "double"}, {"float", "double"}, {"string", "bytes"}, {"bytes", "string"},
};

static bool compare(void *context);

static bool can_read(struct comparison *comparison, const char *name,
                     const struct wire_type *reader, const struct wire_type *writer)
{
    return comparison_descend(comparison, name, reader, writer, compare,
                              &(struct pair){comparison, reader, writer});
}

static bool has_alias(const json_t *definition, const char *name)
{
    size_t i;
    const json_t *alias;
    json_array_foreach(json_object_get(definition, "aliases"), i, alias)
        if (json_is_string(alias) &&
            strcmp(wire_short_name(json_string_value(alias)), wire_short_name(name)) == 0)
            return true;
    return false;
}

static const struct wire_field *find_written(const struct map *written,
                                             const struct wire_field *field)
{
    const struct wire_field *found = map_get(written, view_text(field->name));
    size_t i;
    const json_t *alias;
    json_array_foreach(json_object_get(field->definition, "aliases"), i, alias)
        found = found ? found : map_get(written, json_view(alias));
    return found;
}

static bool compare_records(const struct pair *pair)
{
    OWNED(map_free) struct map written = {0};
    vec_each(field, &pair->writer->fields)
        map_put(&written, view_text(field->name), field);
    bool sound = true;
    vec_each(field, &pair->reader->fields) {
        const struct wire_field *source = find_written(&written, field);
        if (source != NULL)
            sound &= can_read(pair->comparison, field->name, field->type, source->type);
        else if (json_object_get(field->definition, "default") == NULL)
            sound = comparison_fail(pair->comparison,
                                    "the reader's field %s has no default, and the writer lacks it",
                                    field->name);
    }
    return sound;
}

static bool compare_enums(const struct pair *pair)
{
    if (json_get_text(pair->reader->definition, "default") != NULL)
        return true;
    OWNED(map_free) struct map known = {0};
    vec_each(symbol, &pair->reader->scalar.symbols)
        map_put(&known, symbol->name, symbol);
    vec_each(symbol, &pair->writer->scalar.symbols)
        if (map_get(&known, symbol->name) == NULL)
            return comparison_fail(pair->comparison,
                                   "the reader's enum lacks the symbol %.*s, and has no default",
                                   VIEW_ARGS(symbol->name));
    return true;
}

static bool names_match(const struct wire_type *reader, const struct wire_type *writer)
{
    return reader->name == NULL || writer->name == NULL ||
           strcmp(wire_short_name(reader->name), wire_short_name(writer->name)) == 0 ||
           has_alias(reader->definition, writer->name);
}

static bool compare_with_branches(const struct pair *pair)
{
    const struct wire_type *writer = pair->writer;
    const struct wire_type *closest = NULL;
    bool found = false;
    pair->comparison->quiet++;
    vec_each(branch, &pair->reader->fields) {
        if (found || !names_match(branch->type, writer))
            continue;
        found = can_read(pair->comparison, NULL, branch->type, writer);
        closest = strcmp(branch->type->base, writer->base) == 0 ? branch->type : closest;
    }
    pair->comparison->quiet--;
    if (!found && closest != NULL)
        can_read(pair->comparison, NULL, closest, writer); /* for its reasons */
    return found || comparison_fail(pair->comparison, "no branch of the reader's union can read %s",
                                    writer->name ? writer->name : writer->base);
}

static bool compare(void *context)
{
    const struct pair *pair = context;
    const struct wire_type *reader = pair->reader;
    const struct wire_type *writer = pair->writer;
    if (writer->kind == WIRE_UNION) {
        bool sound = true;
        vec_each(branch, &writer->fields)
            sound &= can_read(pair->comparison, NULL, reader, branch->type);
        return sound;
    }
    if (reader->kind == WIRE_UNION)
        return compare_with_branches(pair);
    for (size_t i = 0; i < COUNT_OF(promotions); i++)
        if (strcmp(promotions[i].from, writer->base) == 0 &&
            strcmp(promotions[i].to, reader->base) == 0)
            return true;
    if (strcmp(reader->base, writer->base) != 0)
        return comparison_fail(pair->comparison, "%s cannot be read as %s", writer->base,
                               reader->base);
    if (!names_match(reader, writer))
        return comparison_fail(pair->comparison, "%s is neither the name nor an alias of %s",
                               writer->name, reader->name);
    if (reader->kind == WIRE_RECORD)
        return compare_records(pair);
    if (reader->kind == WIRE_ARRAY || reader->kind == WIRE_MAP)
        return can_read(pair->comparison, NULL, vec_last(&reader->fields)->type,
                        vec_last(&writer->fields)->type);
    if (reader->scalar.meaning == MEANS_SYMBOL)
        return compare_enums(pair);
    return reader->scalar.size == writer->scalar.size ||
           comparison_fail(pair->comparison, "the size of %s has changed", reader->name);
}

void compare_avro(struct comparison *comparison, const struct wire_schema *reader,
                  const struct wire_schema *writer)
{
    can_read(comparison, NULL, reader->root, writer->root);
}
