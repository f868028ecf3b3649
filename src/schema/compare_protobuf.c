/* Messages are matched by name, and fields by number. A type may change only to one that lies the
 * same on the wire. */
#include "schema/compatibility.h"

struct pair {
    struct comparison *comparison;
    const struct wire_type *reader;
    const struct wire_type *writer;
};

static bool compare_messages(void *context);

static bool can_read(struct comparison *comparison, const struct wire_type *reader,
                     const struct wire_type *writer)
{
    return comparison_descend(comparison, wire_short_name(writer->name), reader, writer,
                              compare_messages, &(struct pair){comparison, reader, writer});
}

static const struct wire_type *element_of(const struct wire_type *type)
{
    return type->kind == WIRE_ARRAY ? type->fields.items[0].type : type;
}

static bool is_real(const struct wire_type *type)
{
    return type->scalar.meaning == MEANS_FLOAT || type->scalar.meaning == MEANS_DOUBLE;
}

static bool compare_types(struct comparison *comparison, const struct wire_field *reader,
                          const struct wire_field *writer)
{
    const struct wire_type *to = element_of(reader->type);
    const struct wire_type *from = element_of(writer->type);
    bool same = to->kind == from->kind && to->scalar.coding == from->scalar.coding &&
                is_real(to) == is_real(from) && reader->is_group == writer->is_group &&
                (to->kind != WIRE_RECORD || strcmp(to->name, from->name) == 0);
    if (!same)
        return comparison_fail(comparison, "field %u is %s for the writer, and %s for the reader",
                               writer->number, from->name ? from->name : from->base,
                               to->name ? to->name : to->base);
    if (reader->type->kind != writer->type->kind && to->scalar.coding != CODING_DELIMITED)
        return comparison_fail(comparison, "field %u is numeric, and repeated in only one of them",
                               writer->number);
    /* This reaches the messages of other files too. */
    return to->kind == WIRE_SCALAR || can_read(comparison, to, from);
}

/* Fields that could be set together must not come to exclude each other. */
static bool compare_oneofs(const struct pair *pair)
{
    OWNED(mem_release) const struct wire_field **first = (const struct wire_field **)mem_zeroed(
        (pair->reader->oneofs + 1) * sizeof(const struct wire_field *));
    OWNED(map_free) struct map names = {0};
    bool sound = true;
    vec_each(field, &pair->reader->fields) {
        const struct wire_field *written = wire_field_numbered(pair->writer, field->number);
        if (field->oneof != 0)
            map_put(&names, view_text(field->oneof_name), field);
        if (field->oneof == 0 || written == NULL)
            continue;
        const struct wire_field *other = first[field->oneof];
        if (other == NULL)
            first[field->oneof] = written;
        else if (written->oneof == 0 || written->oneof != other->oneof)
            sound = comparison_fail(pair->comparison, "fields %u and %u have come into oneof %s",
                                    other->number, field->number, field->oneof_name);
    }
    vec_each(field, &pair->writer->fields) {
        if (field->oneof == 0 || map_get(&names, view_text(field->oneof_name)) == NULL)
            continue;
        const struct wire_field *read = wire_field_numbered(pair->reader, field->number);
        if (read == NULL || read->oneof == 0)
            sound = comparison_fail(pair->comparison, "the reader's oneof %s lacks field %u",
                                    field->oneof_name, field->number);
    }
    return sound;
}

static bool compare_nested(const struct pair *pair)
{
    OWNED(map_free) struct map known = {0};
    vec_each(message, &pair->reader->nested)
        map_put(&known, view_text((*message)->name), (void *)*message);
    bool sound = true;
    vec_each(message, &pair->writer->nested) {
        const struct wire_type *reader = map_get(&known, view_text((*message)->name));
        if ((*message)->kind == WIRE_MAP)
            continue;
        sound &= reader ? can_read(pair->comparison, reader, *message)
                        : comparison_fail(pair->comparison, "the reader lacks the message %s",
                                          (*message)->name);
    }
    return sound;
}

static bool compare_messages(void *context)
{
    const struct pair *pair = context;
    bool sound = compare_oneofs(pair);
    vec_each(field, &pair->reader->fields) {
        const struct wire_field *written = wire_field_numbered(pair->writer, field->number);
        if (written != NULL)
            sound &= compare_types(pair->comparison, field, written);
        else if (field->required)
            sound = comparison_fail(pair->comparison, "the writer lacks the required field %s",
                                    field->name);
    }
    vec_each(field, &pair->writer->fields)
        if (field->required && wire_field_numbered(pair->reader, field->number) == NULL)
            sound = comparison_fail(pair->comparison, "the reader lacks the required field %s",
                                    field->name);
    return compare_nested(pair) && sound;
}

void compare_protobuf(struct comparison *comparison, const struct wire_schema *reader,
                      const struct wire_schema *writer)
{
    if (strcmp(reader->root->name, writer->root->name) == 0)
        compare_nested(&(struct pair){comparison, reader->root, writer->root});
    else
        comparison_fail(comparison, "the package is '%s' for the writer, and '%s' for the reader",
                        writer->root->name, reader->root->name);
}
