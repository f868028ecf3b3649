#include "format/json_typed.h"

#include "base/hex.h"
#include "format/json_token.h"
#include "format/text.h"
#include "format/timestamp.h"
#include "format/value.h"

#include <ctype.h>
#include <openssl/evp.h>

enum {
    DATE_BYTES = 10,
    TIME_TEXT_MAX_BYTES = 64,
    EXPONENT_MAX = 1000,
};

static __int128 power_of_ten(int exponent)
{
    __int128 power = 1;
    while (exponent-- > 0)
        power *= 10;
    return power;
}

/* A number times ten to the `scale`, if that is whole and has at most `precision` digits. */
static bool parse_scaled(struct view text, int precision, int scale, __int128 *out,
                         struct spelling *spelling)
{
    const uint8_t *end = text.data + text.size;
    if (json_number_scan(text.data, end, &(struct json_number){0}) != end)
        return false;
    const uint8_t *first = text.data + (text.data[0] == '-');
    const uint8_t *last = first;
    for (size_t at = (size_t)(first - text.data); at < text.size && (text.data[at] | 0x20) != 'e';
         at++)
        last++;
    int64_t exponent = 0;
    if (last < end &&
        !view_to_integer(view_from(text, (size_t)(last - text.data) + 1 + (last[1] == '+')),
                         &exponent))
        return false;
    const uint8_t *point = memchr(first, '.', (size_t)(last - first));
    spelling->digits = (uint8_t)(point ? last - point - 1 : 0);
    /* The power of ten of each digit in turn. */
    int64_t place = (point ? point : last) - first - 1 + scale +
                    MAX(-EXPONENT_MAX, MIN(exponent, EXPONENT_MAX));
    *out = 0;
    for (const uint8_t *at = first; at < last; place -= *at++ != '.') {
        if (*at != '.' && *at != '0' && (place < 0 || place >= precision))
            return false;
        if (*at != '.' && place >= 0)
            *out = *out * 10 + (*at - '0');
    }
    *out *= *out == 0 ? 0 : power_of_ten((int)MAX(place + 1, 0)) * (first > text.data ? -1 : 1);
    return llabs(exponent + (exponent == INT64_MIN)) <= EXPONENT_MAX;
}

static void print_scaled(__int128 unscaled, int scale, unsigned digits, struct buf *out)
{
    uint8_t text[DECIMAL_DIGITS_MAX + 2];
    uint8_t *end = text + sizeof text;
    uint8_t *at = end;
    for (unsigned __int128 rest = unscaled < 0 ? -(unsigned __int128)unscaled
                                               : (unsigned __int128)unscaled;
         rest > 0 || end - at <= scale; rest /= 10)
        *--at = (uint8_t)('0' + rest % 10);
    buf_put_text(out, unscaled < 0 ? "-" : "");
    buf_put(out, at, (size_t)(end - at - scale));
    buf_put_text(out, digits > 0 ? "." : "");
    for (int i = 0; i < (int)digits; i++)
        buf_put_u8(out, i < scale ? end[i - scale] : '0');
}

static bool parse_decimal(const struct field *type, struct view text, struct buf *room,
                          struct typed_value *out)
{
    __int128 unscaled;
    if (!parse_scaled(text, type->precision, type->scale, &unscaled, &out->spelling))
        return false;
    out->number = (int64_t)unscaled;
    if (field_holds_bytes(type)) {
        buf_put_u64(room, (uint64_t)(unscaled >> 64));
        buf_put_u64(room, (uint64_t)unscaled);
    }
    return true;
}

/* Of nanoseconds in the unit. */
static int epoch_scale(enum json_form form)
{
    return 3 * (FORM_EPOCH_NS - (int)form);
}

static bool parse_epoch(enum json_form form, struct view text, struct typed_value *out)
{
    __int128 nanos;
    if (!parse_scaled(text, DECIMAL_DIGITS_MAX, epoch_scale(form), &nanos, &out->spelling))
        return false;
    out->spelling.nanos = (uint16_t)((nanos % 1000 + 1000) % 1000);
    __int128 micros = (nanos - out->spelling.nanos) / 1000;
    out->number = (int64_t)micros;
    return micros == out->number && out->number >= TIMESTAMP_MIN_MICROS &&
           out->number <= TIMESTAMP_MAX_MICROS;
}

static bool parse_float(struct view text, struct typed_value *out)
{
    struct json_number number;
    float narrow;
    if (json_number_scan(text.data, text.data + text.size, &number) == NULL ||
        !float_parse(text, &narrow) || number.kind == NUMBER_UNBOUNDED ||
        (number.kind == NUMBER_LONG && (__int128)narrow != number.integer))
        return false;
    memcpy(&out->number, &(double){narrow}, sizeof out->number);
    out->spelling.digits = (uint8_t)number.zeros;
    return true;
}

static void print_float(const struct typed_value *value, struct buf *out)
{
    double wide;
    memcpy(&wide, &value->number, sizeof wide);
    uint8_t *start = buf_reserve(out, DOUBLE_MAX_BYTES);
    size_t size = (size_t)(float_print(start, (float)wide) - start);
    out->size += size;
    if (value->spelling.digits > 0 && memchr(start, '.', size) == NULL)
        buf_put_u8(out, '.');
    memset(buf_extend(out, value->spelling.digits), '0', value->spelling.digits);
}

/* Each is made into a whole RFC 3339 time. A timestamp may say that it is in UTC, but no other
 * zone, which the column would lose. */
static bool parse_time(enum field_type type, struct view text, struct typed_value *out)
{
    uint8_t whole[2 * TIME_TEXT_MAX_BYTES];
    if (text.size > TIME_TEXT_MAX_BYTES || (type == TYPE_DATE && text.size != DATE_BYTES))
        return false;
    uint8_t *end = type == TYPE_TIME ? mempcpy(whole, "1970-01-01T", DATE_BYTES + 1) : whole;
    end = mempcpy(end, text.data, text.size);
    if (type == TYPE_DATE)
        end = mempcpy(end, "T00:00:00", strlen("T00:00:00"));
    else if (end - whole == sizeof "1970-01-01T00:00" - 1)
        end = mempcpy(end, ":00", strlen(":00"));
    struct time_style style;
    out->spelling.zulu =
        type == TYPE_TIMESTAMP && timestamp_parse(text, &out->number, &style, &(bool){0});
    *end++ = 'Z';
    if (!out->spelling.zulu &&
        !timestamp_parse(view_of(whole, (size_t)(end - whole)), &out->number, &style, &(bool){0}))
        return false;
    out->number /= type == TYPE_DATE ? DAY_MICROS : 1;
    out->spelling.variant = whole[DATE_BYTES] == ' ';
    out->spelling.digits = style.digits;
    out->spelling.nanos = (uint16_t)style.nanos;
    return style.zone_minutes == ZONE_Z || style.zone_minutes == 0;
}

static void print_time(enum field_type type, const struct typed_value *value, struct buf *out)
{
    struct spelling spelling = value->spelling;
    uint8_t text[TIMESTAMP_MAX_BYTES];
    uint64_t micros = (uint64_t)value->number * (type == TYPE_DATE ? DAY_MICROS : 1);
    uint8_t *end =
        timestamp_print(text, (int64_t)micros,
                        (struct time_style){ZONE_Z, (int16_t)spelling.nanos, spelling.digits});
    text[DATE_BYTES] = spelling.variant ? ' ' : 'T';
    uint8_t *start = text + (type == TYPE_TIME ? DATE_BYTES + 1 : 0);
    buf_put(out, start, type == TYPE_DATE ? DATE_BYTES : (size_t)(end - start) - !spelling.zulu);
}

static bool parse_uuid(struct view text, struct buf *room, struct typed_value *out)
{
    struct uuid id;
    if (!uuid_parse(text, &id))
        return false;
    for (size_t i = 0; i < text.size; i++)
        out->spelling.variant |= isupper(text.data[i]) != 0;
    buf_put(room, &id, sizeof id);
    return true;
}

static void print_uuid(const struct typed_value *value, struct buf *out)
{
    struct uuid id = {0};
    if (value->bytes.size == sizeof id)
        memcpy(&id, value->bytes.data, sizeof id);
    struct uuid_text text = uuid_format(id);
    for (const char *at = text.text; *at != 0; at++)
        buf_put_u8(out, (uint8_t)(value->spelling.variant ? toupper(*at) : *at));
}

static bool parse_base64(const struct field *type, struct view text, struct buf *room)
{
    size_t padding = 0;
    while (padding < MIN(text.size, 2) && text.data[text.size - 1 - padding] == '=')
        padding++;
    size_t size = text.size / 4 * 3;
    if (text.size % 4 != 0 || memchr(text.data, '=', text.size - padding) != NULL ||
        EVP_DecodeBlock(buf_reserve(room, size), text.data, (int)text.size) != (int)size)
        return false;
    room->size += size - padding;
    return type->type == TYPE_BINARY || size - padding == (size_t)type->precision;
}

static void print_base64(struct view bytes, struct buf *out)
{
    uint8_t *to = buf_reserve(out, (bytes.size / 3 + 1) * 4);
    out->size += (size_t)EVP_EncodeBlock(to, bytes.data, (int)bytes.size);
}

static bool parse_contents(const struct field *type, struct view text, struct buf *room,
                           struct typed_value *out)
{
    bool quoted = out->spelling.quoted;
    if (type->form != FORM_USUAL)
        return parse_epoch(type->form, text, out);
    switch (type->type) {
    case TYPE_INT:
        return !quoted && view_to_integer(text, &out->number) &&
               out->number == (int32_t)out->number;
    case TYPE_FLOAT:
        return !quoted && parse_float(text, out);
    case TYPE_DECIMAL:
        return parse_decimal(type, text, room, out);
    case TYPE_UUID:
        return parse_uuid(text, room, out);
    case TYPE_BINARY:
    case TYPE_FIXED:
        return quoted && parse_base64(type, text, room);
    default:
        return parse_time(type->type, text, out);
    }
}

bool typed_parse(const struct field *type, struct view text, struct buf *room,
                 struct typed_value *out)
{
    *out = (struct typed_value){.spelling.quoted = text.data[0] == '"'};
    OWNED(buf_free) struct buf unescaped = {0};
    if (out->spelling.quoted)
        text = view_of(text.data + 1, text.size - 2);
    if (out->spelling.quoted && memchr(text.data, '\\', text.size) != NULL) {
        if (!json_unescape(text, &unescaped, &(unsigned){0}))
            return false;
        text = buf_view(&unescaped);
    }
    size_t start = room->size;
    if (!parse_contents(type, text, room, out))
        return false;
    if (field_holds_bytes(type))
        out->bytes = view_from(buf_view(room), start);
    return true;
}

static void print_contents(const struct field *type, const struct typed_value *value,
                           struct buf *out)
{
    unsigned digits = value->spelling.digits;
    if (type->form != FORM_USUAL)
        print_scaled((__int128)value->number * 1000 + value->spelling.nanos,
                     epoch_scale(type->form), digits, out);
    else if (type->type == TYPE_INT || type->type == TYPE_DECIMAL)
        print_scaled(value->bytes.data ? value_decimal(value->bytes) : value->number, type->scale,
                     digits, out);
    else if (type->type == TYPE_FLOAT)
        print_float(value, out);
    else if (type->type == TYPE_UUID)
        print_uuid(value, out);
    else if (field_holds_bytes(type))
        print_base64(value->bytes, out);
    else
        print_time(type->type, value, out);
}

void typed_print(const struct field *type, const struct typed_value *value, struct buf *out)
{
    buf_put_text(out, value->spelling.quoted ? "\"" : "");
    print_contents(type, value, out);
    buf_put_text(out, value->spelling.quoted ? "\"" : "");
}
