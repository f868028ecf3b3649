/* Shows Avro and Protobuf values as JSON. Single values are as Iceberg writes them, a union is just
 * its branch's value, and Protobuf's Struct is the JSON that it stands for. */
#include "format/column.h"
#include "format/value.h"
#include "format/wire_reader.h"

#include <math.h>

/* Counted as values, since one byte of a record can stand for a long name. */
enum {
    NAME_BYTES_PER_VALUE = 32
};

static bool enter(struct wire_reader *reader)
{
    if (++reader->depth > WIRE_DEPTH_MAX)
        wire_fail(reader, WIRE_TOO_DEEP);
    return wire_count(reader, 1);
}

static json_t *leave(struct wire_reader *reader, json_t *json)
{
    reader->depth--;
    return json ? json : json_null();
}

static void set_member(struct wire_reader *reader, json_t *object, const char *name, json_t *value)
{
    wire_count(reader, strlen(name) / NAME_BYTES_PER_VALUE);
    json_object_set_new(object, name, value);
}

/* Takes both references. */
static void set_entry(json_t *object, json_t *key, json_t *value)
{
    OWNED(buf_free) struct buf text = {0};
    if (json_is_string(key))
        buf_put_view(&text, json_view(key));
    else
        json_to_buf(key, &text);
    json_object_setn_new(object, (const char *)buf_view(&text).data, text.size, value);
    json_decref(key);
}

static json_t *scalar_to_json(struct wire_reader *reader, const struct wire_type *type,
                              struct wire_value value)
{
    struct field form = {.type = type->column, .precision = type->precision, .scale = type->scale};
    if (!wire_convert(reader, type, true, &value)) {
        if (value.bytes.data == NULL)
            return json_integer((json_int_t)value.number);
        form.type = type->column == TYPE_DECIMAL ? TYPE_BINARY : TYPE_STRING;
    }
    if (type->scalar.meaning == MEANS_SYMBOL)
        wire_count(reader, value.bytes.size / NAME_BYTES_PER_VALUE);
    uint64_t bits = htole64(value.number);
    json_t *json =
        value_to_json(&form, value.bytes.data ? value.bytes : view_of(&bits, sizeof bits));
    return json ? json : json_null();
}

static json_t *avro_items_to_json(struct wire_reader *reader, struct cursor *in,
                                  const struct wire_type *type)
{
    bool is_map = type->kind == WIRE_MAP;
    json_t *json = is_map ? json_object() : json_array();
    for (uint64_t left; (left = avro_read_block(reader, in)) > 0;) {
        for (; left > 0 && reader->fault == NULL && !in->failed; left--) {
            json_t *first = avro_to_json(reader, in, type->fields.items[0].type);
            if (is_map)
                set_entry(json, first, avro_to_json(reader, in, type->fields.items[1].type));
            else
                json_array_append_new(json, first);
        }
    }
    return json;
}

json_t *avro_to_json(struct wire_reader *reader, struct cursor *in, const struct wire_type *type)
{
    size_t branch;
    if (type->kind == WIRE_SCALAR)
        return scalar_to_json(reader, type, wire_read(in, &type->scalar));
    if (!enter(reader) || type->kind == WIRE_NULL)
        return leave(reader, NULL);
    if (type->kind == WIRE_UNION)
        return leave(reader, avro_read_branch(reader, in, type, &branch)
                                 ? avro_to_json(reader, in, type->fields.items[branch].type)
                                 : NULL);
    if (type->kind != WIRE_RECORD)
        return leave(reader, avro_items_to_json(reader, in, type));
    json_t *json = json_object();
    for (size_t i = 0; i < type->fields.count && wire_count(reader, 1); i++)
        set_member(reader, json, type->fields.items[i].name,
                   avro_to_json(reader, in, type->fields.items[i].type));
    return leave(reader, json);
}

static json_t *member_to_json(struct wire_reader *reader, const struct wire_field *field,
                              size_t item)
{
    if (reader->items.items[item].last != 0 || field->type->kind == WIRE_ARRAY ||
        field->type->kind == WIRE_MAP)
        return proto_field_to_json(reader, field->type, item);
    wire_count(reader, field->implied.bytes.size / NAME_BYTES_PER_VALUE);
    return field->has_implied ? scalar_to_json(reader, field->type, field->implied) : json_null();
}

/* A Struct or a ListValue is its one field, and a Value is whichever of its fields is set. */
static json_t *dynamic_to_json(struct wire_reader *reader, const struct wire_type *type,
                               size_t base)
{
    if (type->fields.count == 1)
        return member_to_json(reader, &type->fields.items[0], base);
    for (size_t i = 1; i < type->fields.count; i++) {
        if (reader->items.items[base + i].last == 0)
            continue;
        json_auto_t *json = member_to_json(reader, &type->fields.items[i], base + i);
        double real = json_real_value(json);
        bool is_whole = json_is_real(json) && real == trunc(real) && fabs(real) <= 0x1p53;
        return is_whole ? json_integer((json_int_t)real) : json_incref(json);
    }
    return json_null();
}

static json_t *message_to_json(struct wire_reader *reader, const struct wire_type *type,
                               struct view body)
{
    if (!enter(reader))
        return leave(reader, NULL);
    size_t base = proto_scan(reader, type, body);
    json_t *json;
    if (type->scalar.meaning == MEANS_JSON || type->is_wrapper) {
        json = dynamic_to_json(reader, type, base);
    } else {
        json = json_object();
        for (size_t i = 0; i < type->fields.count && wire_count(reader, 1); i++)
            set_member(reader, json, type->fields.items[i].name,
                       member_to_json(reader, &type->fields.items[i], base + i));
    }
    reader->items.count = base;
    return leave(reader, json);
}

json_t *proto_value_to_json(struct wire_reader *reader, const struct wire_type *type,
                            struct wire_value value)
{
    enum wire_meaning meaning = type->scalar.meaning;
    struct wire_value converted = value;
    bool is_single = meaning != MEANS_NOTHING && meaning != MEANS_JSON &&
                     (type->kind == WIRE_SCALAR || wire_convert(reader, type, true, &converted));
    return is_single ? scalar_to_json(reader, type, value)
                     : message_to_json(reader, type, value.bytes);
}

static void add_entry(struct wire_reader *reader, const struct wire_type *type, struct view body,
                      json_t *object)
{
    size_t base = proto_scan(reader, type, body);
    json_t *key = member_to_json(reader, &type->fields.items[0], base);
    set_entry(object, key, member_to_json(reader, &type->fields.items[1], base + 1));
    reader->items.count = base;
}

json_t *proto_field_to_json(struct wire_reader *reader, const struct wire_type *type, size_t item)
{
    if (type->kind != WIRE_ARRAY && type->kind != WIRE_MAP)
        return proto_value_to_json(reader, type, proto_single(reader, item));
    json_t *json = type->kind == WIRE_MAP ? json_object() : json_array();
    for (bool more = reader->items.items[item].last != 0; more && reader->fault == NULL;) {
        struct proto_item found = reader->items.items[item];
        if (type->kind == WIRE_MAP)
            add_entry(reader, type, found.value.bytes, json);
        else
            json_array_append_new(
                json, proto_value_to_json(reader, type->fields.items[0].type, found.value));
        item = found.next;
        more = item != 0;
    }
    return json;
}
