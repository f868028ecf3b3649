#include "format/value.h"

#include "base/hex.h"
#include "base/random.h"
#include "format/timestamp.h"

#include <math.h>

bool type_is_integer(enum field_type type)
{
    return type == TYPE_INT || type == TYPE_LONG || type == TYPE_DATE || type == TYPE_TIME ||
           type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ;
}

bool value_is_ordered(enum field_type type, struct view value)
{
    bool is_number = value.size == sizeof(int32_t) || value.size == sizeof(int64_t);
    if (type_is_integer(type))
        return is_number;
    if (type_is_real(type))
        return is_number && !isnan(value_real(value));
    if (type == TYPE_DECIMAL)
        return value.size >= 1 && value.size <= sizeof(__int128);
    return type == TYPE_BOOLEAN ? value.size == 1 : value.data != NULL;
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

int value_compare(enum field_type type, struct view a, struct view b)
{
    if (type_is_integer(type))
        return ORDER(value_integer(a), value_integer(b));
    if (type_is_real(type))
        return ORDER(value_real(a), value_real(b));
    if (type == TYPE_DECIMAL)
        return ORDER(value_decimal(a), value_decimal(b));
    return view_compare(a, b);
}

int64_t value_integer(struct view value)
{
    uint64_t bits = 0;
    if (value.size == sizeof bits) {
        memcpy(&bits, value.data, sizeof bits);
        return (int64_t)le64toh(bits);
    }
    if (value.size == sizeof(int32_t))
        memcpy(&bits, value.data, sizeof(int32_t));
    return (int32_t)le64toh(bits);
}

double value_real(struct view value)
{
    int64_t bits = value_integer(value);
    if (value.size == sizeof(float)) {
        float narrow;
        memcpy(&narrow, &(int32_t){(int32_t)bits}, sizeof narrow);
        return narrow;
    }
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    return wide;
}

__int128 value_decimal(struct view value)
{
    unsigned __int128 bits = value.size > 0 && value.data[0] >= 0x80 ? ~(unsigned __int128)0 : 0;
    for (size_t i = 0; i < value.size; i++)
        bits = bits << 8 | value.data[i];
    return (__int128)bits;
}

void value_put_integer(struct buf *out, int64_t number)
{
    buf_put(out, &(uint64_t){htole64((uint64_t)number)}, sizeof number);
}

void value_put_real(struct buf *out, double number)
{
    int64_t bits;
    memcpy(&bits, &(double){isnan(number) ? NAN : number}, sizeof bits);
    value_put_integer(out, bits);
}

void value_put_decimal(struct buf *out, __int128 unscaled)
{
    int size = 1;
    while (unscaled >> (size * 8 - 1) != 0 && unscaled >> (size * 8 - 1) != -1)
        size++;
    while (size-- > 0)
        buf_put_u8(out, (uint8_t)(unscaled >> size * 8));
}

void value_put_as_bound(struct buf *out, enum field_type type, struct view value)
{
    uint32_t bits = (uint32_t)value_integer(value);
    if (type == TYPE_FLOAT)
        memcpy(&bits, &(float){(float)value_real(value)}, sizeof bits);
    if (type == TYPE_FLOAT || type == TYPE_INT || type == TYPE_DATE)
        buf_put(out, &(uint32_t){htole32(bits)}, sizeof bits);
    else
        buf_put_view(out, value);
}

/* Every spelling is made into a whole RFC 3339 time. */
static bool parse_time(enum field_type type, struct view text, int64_t *out)
{
    OWNED(buf_free) struct buf whole = {0};
    buf_put_text(&whole, type == TYPE_TIME ? "1970-01-01T" : "");
    buf_put_view(&whole, text);
    buf_put_text(&whole, type == TYPE_DATE ? "T00:00:00" : "");
    if (whole.size == strlen("1970-01-01T00:00"))
        buf_put_text(&whole, ":00");
    buf_put_text(&whole, type == TYPE_TIMESTAMPTZ ? "" : "Z");
    struct time_style style;
    if (!timestamp_parse(buf_view(&whole), out, &style, &(bool){0}))
        return false;
    *out /= type == TYPE_DATE ? DAY_MICROS : 1;
    return style.nanos == 0;
}

static bool integer_from_json(enum field_type type, const json_t *json, struct buf *out)
{
    int64_t number = json_integer_value(json);
    if (!json_is_integer(json) &&
        (type == TYPE_INT || type == TYPE_LONG || !parse_time(type, json_view(json), &number)))
        return false;
    value_put_integer(out, number);
    return (type != TYPE_INT && type != TYPE_DATE) || number == (int32_t)number;
}

static bool real_from_json(enum field_type type, const json_t *json, struct buf *out)
{
    double number = json_number_value(json);
    struct view text = json_view(json);
    if (view_is(text, "NaN"))
        number = NAN;
    else if (view_is(text, "Infinity") || view_is(text, "-Infinity"))
        number = text.data[0] == '-' ? -INFINITY : INFINITY;
    else if (!json_is_number(json))
        return false;
    value_put_real(out, type == TYPE_FLOAT ? (float)number : number);
    return true;
}

static bool parse_decimal(struct view text, int scale, struct buf *out)
{
    bool negative = text.size > 0 && text.data[0] == '-';
    struct view fraction = view_from(text, negative);
    struct view whole = view_split(&fraction, '.');
    while (whole.size > 0 && whole.data[0] == '0')
        whole = view_from(whole, 1);
    while (fraction.size > 0 && fraction.data[fraction.size - 1] == '0')
        fraction.size--;
    if (text.size == negative || fraction.size > (size_t)scale ||
        whole.size + (size_t)scale > DECIMAL_DIGITS_MAX)
        return false;
    __int128 unscaled = 0;
    for (size_t i = 0; i < whole.size + (size_t)scale; i++) {
        unsigned digit = i < whole.size                   ? whole.data[i]
                         : i - whole.size < fraction.size ? fraction.data[i - whole.size]
                                                          : '0';
        if (digit - '0' > 9)
            return false;
        unscaled = unscaled * 10 + (digit - '0');
    }
    value_put_decimal(out, negative ? -unscaled : unscaled);
    return true;
}

bool value_from_json(const struct field *type, const json_t *json, struct buf *out)
{
    if (type_is_integer(type->type))
        return integer_from_json(type->type, json, out);
    if (type_is_real(type->type))
        return real_from_json(type->type, json, out);
    if (type->type == TYPE_BOOLEAN) {
        buf_put_u8(out, json_is_true(json));
        return json_is_boolean(json);
    }
    struct view text = json_view(json);
    if (text.data == NULL)
        return false;
    struct uuid id;
    switch (type->type) {
    case TYPE_STRING:
        buf_put_view(out, text);
        return true;
    case TYPE_DECIMAL:
        return parse_decimal(text, type->scale, out);
    case TYPE_UUID:
        if (!uuid_parse(text, &id))
            return false;
        buf_put(out, &id, sizeof id);
        return true;
    case TYPE_FIXED:
        return text.size == 2 * (size_t)type->precision && hex_decode(text, out);
    default:
        return type->type == TYPE_BINARY && hex_decode(text, out);
    }
}

static json_t *time_to_json(enum field_type type, int64_t number)
{
    if (type == TYPE_DATE) {
        struct date date = date_from_days((int32_t)number);
        return json_sprintf("%04d-%02d-%02d", date.year, date.month, date.day);
    }
    uint8_t text[TIMESTAMP_MAX_BYTES];
    uint8_t *end = timestamp_print(text, number, (struct time_style){.digits = 6});
    uint8_t *start = text + (type == TYPE_TIME ? strlen("1970-01-01T") : 0);
    end -= type == TYPE_TIMESTAMPTZ ? 0 : strlen("+00:00");
    return json_stringn((char *)start, (size_t)(end - start));
}

static json_t *decimal_to_json(__int128 unscaled, int scale)
{
    char text[DECIMAL_DIGITS_MAX + 8] = {0};
    char *at = text + sizeof text - 1;
    unsigned __int128 rest =
        unscaled < 0 ? -(unsigned __int128)unscaled : (unsigned __int128)unscaled;
    for (int digits = 0; rest > 0 || digits <= scale; digits++, rest /= 10) {
        if (digits == scale && scale > 0)
            *--at = '.';
        *--at = (char)('0' + rest % 10);
    }
    if (unscaled < 0)
        *--at = '-';
    return json_string(at);
}

static json_t *real_to_json(double number)
{
    if (isfinite(number))
        return json_real(number);
    return json_string(isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity");
}

json_t *value_to_json(const struct field *type, struct view value)
{
    if (value.data == NULL)
        return json_null();
    if (type->type == TYPE_INT || type->type == TYPE_LONG)
        return json_integer(value_integer(value));
    if (type_is_integer(type->type))
        return time_to_json(type->type, value_integer(value));
    if (type_is_real(type->type))
        return real_to_json(value_real(value));
    if (type->type == TYPE_BOOLEAN)
        return json_boolean(value.size > 0 && value.data[0]);
    if (type->type == TYPE_DECIMAL)
        return decimal_to_json(value_decimal(value), type->scale);
    if (type->type == TYPE_STRING)
        return json_lossy_string(value);
    struct uuid id;
    if (type->type == TYPE_UUID && value.size == sizeof id) {
        memcpy(&id, value.data, sizeof id);
        return json_string(uuid_format(id).text);
    }
    OWNED(buf_free) struct buf text = {0};
    hex_encode(value, &text);
    return json_string(buf_text(&text));
}
