/* Encodes the values that a record spells otherwise than a column does. As with all of a recipe's
 * bytes, these can never change. */
#include "base/cursor.h"
#include "base/random.h"
#include "convert/recipe_nodes.h"
#include "format/timestamp.h"
#include "format/value.h"

size_t recipe_begin_sized(struct buf *out)
{
    buf_put_u8(out, 0);
    return out->size;
}

void recipe_end_sized(struct buf *out, size_t start, enum wire_coding coding)
{
    size_t size = out->size - start;
    uint64_t length = coding == CODING_SIZED ? size * 2 : size;
    size_t more = uvarint_size(length) - 1;
    if (more > 0) {
        buf_extend(out, more);
        memmove(out->data + start + more, out->data + start, size);
    }
    uint8_t *to = out->data + start - 1;
    for (; length >= 0x80; length >>= 7)
        *to++ = (uint8_t)(length | 0x80);
    *to = (uint8_t)length;
}

void recipe_put_decimal(const struct recipe_node *leaf, struct wire_value value, struct buf *out)
{
    __int128 unscaled = value.bytes.data ? value_decimal(value.bytes) : (int64_t)value.number;
    if (leaf->scalar.coding != CODING_FIXED) {
        size_t start = recipe_begin_sized(out);
        value_put_decimal(out, unscaled);
        recipe_end_sized(out, start, CODING_SIZED);
        return;
    }
    uint8_t *to = buf_extend(out, leaf->scalar.size);
    for (size_t i = leaf->scalar.size; i-- > 0; unscaled >>= 8)
        to[i] = (uint8_t)unscaled;
}

void recipe_put_uuid(struct view bytes, struct buf *out)
{
    struct uuid uuid;
    struct cursor in = cursor_of(bytes);
    cursor_copy(&in, &uuid, sizeof uuid);
    buf_put_sized(out, view_text(uuid_format(uuid).text));
}

void recipe_put_time_text(enum wire_coding coding, int64_t micros, struct buf *out)
{
    uint8_t digits = micros % 1000 ? 6 : micros % SECOND_MICROS ? 3 : 0;
    size_t start = recipe_begin_sized(out);
    uint8_t *to = buf_reserve(out, TIMESTAMP_MAX_BYTES);
    out->size += (size_t)(timestamp_print(to, micros, (struct time_style){ZONE_Z, 0, digits}) - to);
    recipe_end_sized(out, start, coding);
}

void recipe_put_time_message(enum wire_meaning meaning, int64_t number, struct buf *out)
{
    int64_t seconds = floor_divide(number, SECOND_MICROS);
    int64_t nanos = (number % SECOND_MICROS + SECOND_MICROS) % SECOND_MICROS * 1000;
    struct date date =
        meaning == MEANS_DATE_MESSAGE ? date_from_days((int32_t)number) : (struct date){0};
    const int64_t parts[][4] = {
        {seconds, nanos},
        {date.year, date.month, date.day},
        {seconds / 3600, seconds / 60 % 60, seconds % 60, nanos},
    };
    size_t start = recipe_begin_sized(out);
    for (size_t i = 0; i < COUNT_OF(parts[0]); i++) {
        int64_t part = parts[meaning - MEANS_TIMESTAMP_MESSAGE][i];
        if (part != 0) {
            buf_put_uvarint(out, (i + 1) << 3);
            buf_put_uvarint(out, (uint64_t)part);
        }
    }
    recipe_end_sized(out, start, CODING_DELIMITED);
}
