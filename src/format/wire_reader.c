#include "format/wire_reader.h"

#include "base/hex.h"
#include "format/column.h"
#include "format/text.h"
#include "format/timestamp.h"
#include "format/value.h"

#include <math.h>

#define JOINED_MAX_BYTES (256 * MIB)

void wire_reader_reset(struct wire_reader *reader)
{
    reader->fault = NULL;
    reader->values = reader->items.count = 0;
    reader->depth = 0;
    if (reader->arena.blocks != NULL)
        arena_free(&reader->arena);
}

void wire_reader_free(struct wire_reader *reader)
{
    vec_free(&reader->items);
    arena_free(&reader->arena);
}

uint64_t avro_read_block(struct wire_reader *reader, struct cursor *in)
{
    uint64_t count = wire_read_zigzag(in);
    if ((int64_t)count < 0) {
        count = 0 - count;
        wire_read_varint(in); /* the block's size */
    }
    return wire_count(reader, count) ? count : 0;
}

bool avro_read_branch(struct wire_reader *reader, struct cursor *in, const struct wire_type *type,
                      size_t *out)
{
    *out = wire_read_zigzag(in);
    if (*out >= type->fields.count)
        wire_fail(reader, "a union has no such branch");
    return *out < type->fields.count;
}

void avro_pass_over(struct wire_reader *reader, struct cursor *in, const struct wire_type *type)
{
    size_t branch;
    if (type->kind <= WIRE_SCALAR) {
        wire_read(in, &type->scalar);
        return;
    }
    if (++reader->depth > WIRE_DEPTH_MAX) {
        wire_fail(reader, WIRE_TOO_DEEP);
    } else if (type->kind == WIRE_UNION) {
        if (avro_read_branch(reader, in, type, &branch))
            avro_pass_over(reader, in, type->fields.items[branch].type);
    } else {
        bool is_record = type->kind == WIRE_RECORD;
        for (uint64_t left = is_record ? 1 : avro_read_block(reader, in); left > 0;) {
            for (size_t i = 0; i < type->fields.count && wire_count(reader, is_record); i++)
                avro_pass_over(reader, in, type->fields.items[i].type);
            if (--left == 0 && !is_record)
                left = avro_read_block(reader, in);
        }
    }
    reader->depth--;
}

/* Gives the bytes of what is delimited, or is a group. */
static struct wire_value read_by_tag(struct cursor *in, uint64_t tag, int depth)
{
    static const struct wire_scalar forms[8] = {
        [PROTO_VARINT] = {CODING_VARINT},
        [PROTO_FIXED64] = {CODING_FIXED64},
        [PROTO_DELIMITED] = {CODING_DELIMITED},
        [PROTO_FIXED32] = {CODING_FIXED32},
    };
    if (tag >> 3 != 0 && forms[tag & 7].coding != CODING_NONE)
        return wire_read(in, &forms[tag & 7]);
    const uint8_t *start = in->at;
    while (tag >> 3 != 0 && (tag & 7) == PROTO_GROUP_START && depth < WIRE_DEPTH_MAX &&
           !in->failed) {
        const uint8_t *end = in->at;
        uint64_t inner = wire_read_varint(in);
        if (inner == tag + 1)
            return (struct wire_value){.bytes = view_of(start, (size_t)(end - start))};
        read_by_tag(in, inner, depth + 1);
    }
    cursor_fail(in);
    return (struct wire_value){0};
}

static inline void add_item(struct wire_reader *reader, size_t first, struct wire_value value,
                            bool replaces)
{
    size_t at = first;
    if (reader->items.items[first].last != 0 && !replaces) {
        if (!wire_count(reader, 1))
            return;
        at = reader->items.count;
        vec_push(&reader->items, (struct proto_item){0});
        reader->items.items[reader->items.items[first].last - 1].next = (uint32_t)at;
    }
    reader->items.items[at].value = value;
    reader->items.items[first].last = (uint32_t)at + 1;
}

static void add_packed(struct wire_reader *reader, size_t first, const struct wire_type *type,
                       struct cursor *in)
{
    struct cursor packed = cursor_of(cursor_bytes(in, wire_read_varint(in)));
    while (cursor_left(&packed) > 0 && reader->fault == NULL)
        add_item(reader, first, wire_read(&packed, &type->scalar), false);
    if (packed.failed)
        cursor_fail(in);
}

/* After the fields' items, each oneof has one, whose `last` is that of the member that is set. */
static void choose_member(struct wire_reader *reader, size_t choice, size_t member)
{
    uint32_t *chosen = &reader->items.items[choice].last;
    if (*chosen != 0 && *chosen != member + 1)
        reader->items.items[*chosen - 1] = (struct proto_item){0};
    *chosen = (uint32_t)member + 1;
}

size_t proto_scan(struct wire_reader *reader, const struct wire_type *message, struct view body)
{
    size_t base = reader->items.count;
    size_t slots = message->fields.count + message->oneofs;
    vec_reserve(&reader->items, slots + 1);
    memset(reader->items.items + base, 0, slots * sizeof(struct proto_item));
    reader->items.count += slots;
    wire_count(reader, slots / 8);
    struct cursor in = cursor_of(body);
    while (cursor_left(&in) > 0 && reader->fault == NULL) {
        uint64_t tag = wire_read_varint(&in);
        const struct wire_field *field = wire_field_numbered(message, tag >> 3);
        if (field == NULL) {
            read_by_tag(&in, tag, 0);
            continue;
        }
        size_t first = base + (size_t)(field - message->fields.items);
        bool repeated = field->type->kind == WIRE_ARRAY;
        const struct wire_type *type = repeated ? field->type->fields.items[0].type : field->type;
        if ((tag & 7) ==
            (field->is_group ? PROTO_GROUP_START : proto_wire_type_of(type->scalar.coding))) {
            if (field->oneof != 0)
                choose_member(reader, base + message->fields.count + field->oneof - 1, first);
            add_item(reader, first,
                     field->is_group ? read_by_tag(&in, tag, 0) : wire_read(&in, &type->scalar),
                     field->type->kind == WIRE_SCALAR);
        } else if (repeated && (tag & 7) == PROTO_DELIMITED && !field->is_group) {
            add_packed(reader, first, type, &in);
        } else {
            read_by_tag(&in, tag, 0);
        }
    }
    if (in.failed)
        wire_fail(reader, "a message is cut short or malformed");
    return base;
}

struct wire_value proto_single(struct wire_reader *reader, size_t item)
{
    const struct proto_item *items = reader->items.items;
    if (items[item].next == 0)
        return items[item].value;
    OWNED(buf_free) struct buf joined = {0};
    do
        buf_put_view(&joined, items[item].value.bytes);
    while ((item = items[item].next) != 0);
    if (reader->arena.used_bytes + joined.size > JOINED_MAX_BYTES) {
        wire_fail(reader, "its messages come in too many parts");
        joined.size = 0;
    }
    return (struct wire_value){.bytes = arena_copy(&reader->arena, buf_view(&joined))};
}

static bool set_time(enum field_type column, __int128 micros, struct wire_value *value)
{
    int64_t least = column == TYPE_TIME ? 0 : TIMESTAMP_MIN_MICROS;
    int64_t greatest = column == TYPE_TIME ? DAY_MICROS - 1 : TIMESTAMP_MAX_MICROS;
    if (micros < least || micros > greatest)
        return false;
    int64_t number = column == TYPE_DATE ? (int64_t)micros / DAY_MICROS : (int64_t)micros;
    *value = (struct wire_value){(uint64_t)number};
    return true;
}

static bool convert_time_message(struct wire_reader *reader, const struct wire_type *type,
                                 struct wire_value *value)
{
    int64_t parts[5] = {0};
    struct cursor in = cursor_of(value->bytes);
    while (cursor_left(&in) > 0) {
        uint64_t tag = wire_read_varint(&in);
        uint64_t number = read_by_tag(&in, tag, 0).number;
        if ((tag & 7) == PROTO_VARINT && tag >> 3 < COUNT_OF(parts))
            parts[tag >> 3] = (int64_t)number;
    }
    if (in.failed) {
        wire_fail(reader, "a message is cut short or malformed");
        return false;
    }
    if (type->scalar.meaning == MEANS_TIMESTAMP_MESSAGE)
        return (uint64_t)parts[2] < 1000 * SECOND_MICROS &&
               set_time(type->column, (__int128)parts[1] * SECOND_MICROS + parts[2] / 1000, value);
    if (type->scalar.meaning == MEANS_TIME_MESSAGE)
        return (uint64_t)parts[1] < 24 && (uint64_t)parts[2] < 60 && (uint64_t)parts[3] < 60 &&
               (uint64_t)parts[4] < 1000 * SECOND_MICROS &&
               set_time(type->column,
                        (parts[1] * 3600 + parts[2] * 60 + parts[3]) * SECOND_MICROS +
                            parts[4] / 1000,
                        value);
    if (parts[1] < 1 || parts[1] > 9999 || parts[2] < 1 || parts[2] > 12 || parts[3] < 1 ||
        parts[3] > 31)
        return false;
    int64_t days = days_from_date((struct date){(int)parts[1], (int)parts[2], (int)parts[3]});
    return date_from_days(days).day == parts[3] &&
           set_time(type->column, (__int128)days * 24 * 3600 * SECOND_MICROS, value);
}

static bool set_decimal(struct wire_reader *reader, __int128 unscaled, bool wide,
                        struct wire_value *value)
{
    *value = (struct wire_value){wide ? 0 : (uint64_t)unscaled};
    if (wide) {
        uint8_t *bytes = arena_alloc(&reader->arena, WIDE_DECIMAL_BYTES);
        store_u64(bytes, (uint64_t)((unsigned __int128)unscaled >> 64));
        store_u64(bytes + sizeof(uint64_t), (uint64_t)unscaled);
        value->bytes = view_of(bytes, WIDE_DECIMAL_BYTES);
    }
    return true;
}

static bool convert_decimal(struct wire_reader *reader, const struct wire_type *type, bool wide,
                            struct wire_value *value)
{
    __int128 unscaled = value_decimal(value->bytes);
    for (size_t i = 0; i + WIDE_DECIMAL_BYTES < value->bytes.size; i++)
        if (value->bytes.data[i] != (unscaled < 0 ? 0xff : 0))
            return false;
    __int128 limit = 1;
    for (int32_t i = 0; i < type->precision; i++)
        limit *= 10;
    return unscaled < limit && unscaled > -limit && set_decimal(reader, unscaled, wide, value);
}

static bool convert_uuid(struct wire_reader *reader, struct wire_value *value)
{
    struct uuid uuid;
    if (!uuid_parse(value->bytes, &uuid))
        return false;
    value->bytes = arena_copy(&reader->arena, view_of(uuid.bytes, sizeof uuid.bytes));
    return true;
}

static int compare_numbers(const void *number, const void *symbol)
{
    int64_t a = *(const int64_t *)number;
    int64_t b = ((const struct wire_symbol *)symbol)->number;
    return (a > b) - (a < b);
}

/* A Protobuf writer may know more symbols than its schema does. Those show as their numbers. */
static bool convert_symbol(struct wire_reader *reader, const struct wire_scalar *scalar,
                           struct wire_value *value)
{
    const struct wire_symbols *symbols = &scalar->symbols;
    bool is_avro = scalar->coding == CODING_ZIGZAG;
    int64_t number = is_avro ? (int64_t)value->number : (int32_t)value->number;
    const struct wire_symbol *symbol =
        (uint64_t)number < symbols->count && symbols->items[number].number == number
            ? &symbols->items[number]
            : bsearch(&number, symbols->items, symbols->count, sizeof *symbol, compare_numbers);
    if (symbol == NULL && is_avro) {
        wire_fail(reader, "an enum has no such symbol");
        return false;
    }
    *value = (struct wire_value){
        .bytes =
            symbol ? symbol->name : view_text(arena_printf(&reader->arena, "%d", (int)number))};
    return true;
}

/* Parquet need not keep one NaN apart from another. */
static bool set_real(double real, struct wire_value *value)
{
    real = isnan(real) ? NAN : real;
    memcpy(&value->number, &real, sizeof real);
    return true;
}

static bool require(struct wire_reader *reader, bool sound, const char *fault)
{
    if (!sound)
        wire_fail(reader, fault);
    return sound;
}

bool wire_convert(struct wire_reader *reader, const struct wire_type *type, bool wide,
                  struct wire_value *value)
{
    int64_t number = (int64_t)value->number;
    union {
        uint64_t wide_bits;
        uint32_t narrow_bits;
        double as_double;
        float as_float;
    } real = {value->number};
    switch (type->scalar.meaning) {
    case MEANS_BOOLEAN:
        value->number = number != 0;
        return require(reader, type->scalar.coding != CODING_BYTE || number <= 1,
                       "a boolean is neither 0 nor 1");
    case MEANS_INT:
        value->number = (uint64_t)(int32_t)number;
        return require(reader, type->scalar.coding != CODING_ZIGZAG || number == (int32_t)number,
                       "an int has more than 32 bits");
    case MEANS_UNSIGNED_INT:
        value->number = (uint32_t)number;
        return true;
    case MEANS_UNSIGNED_LONG:
        return set_decimal(reader, value->number, wide, value);
    case MEANS_FLOAT:
        real.narrow_bits = (uint32_t)value->number;
        return set_real(real.as_float, value);
    case MEANS_DOUBLE:
        return set_real(real.as_double, value);
    case MEANS_WHOLE_DOUBLE:
        return (__int128)(double)number == number && set_real((double)number, value);
    case MEANS_STRING:
        return require(reader, utf8_is_valid(value->bytes), "a string is not UTF-8");
    case MEANS_SYMBOL:
        return convert_symbol(reader, &type->scalar, value);
    case MEANS_DECIMAL:
        return convert_decimal(reader, type, wide, value);
    case MEANS_UUID_TEXT:
        return convert_uuid(reader, value);
    case MEANS_DAYS:
        return set_time(type->column, (__int128)number * 24 * 3600 * SECOND_MICROS, value);
    case MEANS_TIME_TEXT:
        return timestamp_parse(value->bytes, &number, &(struct time_style){0}, &(bool){0}) &&
               set_time(type->column, number, value);
    case MEANS_SECONDS:
        return set_time(type->column, (__int128)number * SECOND_MICROS, value);
    case MEANS_MILLIS:
        return set_time(type->column, (__int128)number * 1000, value);
    case MEANS_MICROS:
        return set_time(type->column, number, value);
    case MEANS_NANOS:
        return set_time(type->column, floor_divide(number, 1000), value);
    case MEANS_TIMESTAMP_MESSAGE:
    case MEANS_DATE_MESSAGE:
    case MEANS_TIME_MESSAGE:
        return convert_time_message(reader, type, value);
    default:
        return true;
    }
}
