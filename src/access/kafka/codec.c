#include "access/kafka/codec.h"

#define SPLICE_BYTES (16 * KIB)

/* The layout of every ARRAY and LIST. */
struct any_array {
    uint8_t *items;
    size_t count;
    bool null;
};

struct decoder {
    struct kafka_format format;
    struct cursor *in;
    struct arena *arena;
    size_t items;
};

static size_t item_size(const struct kafka_field *field)
{
    static const size_t sizes[] = {1, 1, 2, 4, 8, sizeof(struct uuid)};
    if (field->kind == KAFKA_struct)
        return field->item()->size;
    return field->kind <= KAFKA_uuid ? sizes[field->kind] : sizeof(struct view);
}

static bool is_present(const struct kafka_field *field, struct kafka_format format)
{
    return format.version >= field->first_version && format.version <= field->last_version;
}

static bool is_string(enum kafka_kind kind)
{
    return kind == KAFKA_string || kind == KAFKA_string_or_null;
}

static bool is_nullable(enum kafka_kind kind)
{
    return kind == KAFKA_string_or_null || kind == KAFKA_bytes_or_null;
}

void kafka_skip_tags(struct cursor *in)
{
    for (size_t left = cursor_count(in); left > 0 && !in->failed; left--) {
        cursor_uvarint(in);
        cursor_bytes(in, cursor_uvarint(in));
    }
}

static int64_t decode_length(struct decoder *decoder, bool narrow)
{
    if (decoder->format.flexible)
        return (int64_t)(uint32_t)cursor_uvarint(decoder->in) - 1;
    return narrow ? (int16_t)cursor_u16(decoder->in) : (int32_t)cursor_u32(decoder->in);
}

static struct view decode_bytes(struct decoder *decoder, enum kafka_kind kind)
{
    int64_t size = decode_length(decoder, is_string(kind));
    if (size == -1 && is_nullable(kind))
        return (struct view){0};
    if (is_string(kind) && size > INT16_MAX)
        cursor_fail(decoder->in);
    return cursor_bytes(decoder->in, (size_t)size);
}

static void set_number(enum kafka_kind kind, void *to, int64_t value)
{
    if (kind == KAFKA_boolean)
        *(bool *)to = value != 0;
    else if (kind == KAFKA_int8)
        *(int8_t *)to = (int8_t)value;
    else if (kind == KAFKA_int16)
        *(int16_t *)to = (int16_t)value;
    else if (kind == KAFKA_int32)
        *(int32_t *)to = (int32_t)value;
    else
        *(int64_t *)to = value;
}

static void decode_struct(struct decoder *decoder, const struct kafka_type *type, uint8_t *to);

static void decode_item(struct decoder *decoder, const struct kafka_field *field, void *to)
{
    if (field->kind <= KAFKA_int64) {
        struct view bytes = cursor_bytes(decoder->in, item_size(field));
        uint64_t value = 0;
        for (size_t i = 0; i < bytes.size; i++)
            value = value << 8 | bytes.data[i];
        set_number(field->kind, to, (int64_t)value);
    } else if (field->kind == KAFKA_uuid) {
        cursor_copy(decoder->in, to, sizeof(struct uuid));
    } else if (field->kind == KAFKA_struct) {
        decode_struct(decoder, field->item(), to);
    } else {
        *(struct view *)to = decode_bytes(decoder, field->kind);
    }
}

static void decode_array(struct decoder *decoder, const struct kafka_field *field, void *to)
{
    int64_t count = decode_length(decoder, false);
    struct any_array array = {.null = count == -1};
    if (count < -1 ||
        count > (int64_t)MIN(cursor_left(decoder->in), KAFKA_REQUEST_ITEMS_MAX - decoder->items)) {
        cursor_fail(decoder->in);
    } else if (count > 0) {
        array.count = (size_t)count;
        decoder->items += array.count;
        array.items = arena_alloc(decoder->arena, array.count * item_size(field));
        for (size_t i = 0; i < array.count; i++)
            decode_item(decoder, field, array.items + i * item_size(field));
    }
    memcpy(to, &array, sizeof array);
}

static void decode_struct(struct decoder *decoder, const struct kafka_type *type, uint8_t *to)
{
    vec_each(field, type) {
        if (!is_present(field, decoder->format)) {
            if (field->absent != 0)
                set_number(field->kind, to + field->offset, field->absent);
        } else if (field->repeated) {
            decode_array(decoder, field, to + field->offset);
        } else {
            decode_item(decoder, field, to + field->offset);
        }
    }
    if (decoder->format.flexible)
        kafka_skip_tags(decoder->in);
}

void *kafka_decode(const struct kafka_type *type, struct kafka_format format, struct cursor *in,
                   struct arena *arena)
{
    void *message = arena_alloc(arena, type->size);
    decode_struct(&(struct decoder){format, in, arena, 0}, type, message);
    return message;
}

static void encode_length(struct kafka_format format, int64_t length, bool narrow, struct buf *out)
{
    if (format.flexible)
        buf_put_uvarint(out, (uint64_t)(length + 1));
    else if (narrow)
        buf_put_u16(out, (uint16_t)length);
    else
        buf_put_u32(out, (uint32_t)length);
}

static void encode_bytes(struct kafka_format format, enum kafka_kind kind, struct view bytes,
                         struct kafka_output *out)
{
    if (is_string(kind))
        bytes.size = MIN(bytes.size, INT16_MAX);
    bool null = bytes.data == NULL && is_nullable(kind);
    encode_length(format, null ? -1 : (int64_t)bytes.size, is_string(kind), &out->bytes);
    if (bytes.size >= SPLICE_BYTES)
        vec_push(&out->splices, (struct kafka_splice){out->bytes.size, bytes});
    else
        buf_put_view(&out->bytes, bytes);
}

static void encode_item(const struct kafka_field *field, struct kafka_format format,
                        const void *from, struct kafka_output *out)
{
    if (field->is_error && out->first_error == 0)
        out->first_error = *(const int16_t *)from;
    if (field->kind == KAFKA_int16)
        buf_put_u16(&out->bytes, *(const uint16_t *)from);
    else if (field->kind == KAFKA_int32)
        buf_put_u32(&out->bytes, *(const uint32_t *)from);
    else if (field->kind == KAFKA_int64)
        buf_put_u64(&out->bytes, *(const uint64_t *)from);
    else if (field->kind <= KAFKA_uuid)
        buf_put(&out->bytes, from, item_size(field));
    else if (field->kind == KAFKA_struct)
        kafka_encode(field->item(), format, from, out);
    else
        encode_bytes(format, field->kind, *(const struct view *)from, out);
}

void kafka_encode(const struct kafka_type *type, struct kafka_format format, const void *message,
                  struct kafka_output *out)
{
    vec_each(field, type) {
        if (!is_present(field, format))
            continue;
        struct any_array array = {(uint8_t *)message + field->offset, 1, false};
        if (field->repeated) {
            memcpy(&array, array.items, sizeof array);
            encode_length(format, array.null ? -1 : (int64_t)array.count, false, &out->bytes);
        }
        for (size_t i = 0; i < array.count; i++)
            encode_item(field, format, array.items + i * item_size(field), out);
    }
    if (format.flexible)
        buf_put_u8(&out->bytes, 0);
}
