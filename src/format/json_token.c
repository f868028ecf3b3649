#include "format/json_token.h"

#include "format/text.h"

#include <ctype.h>
#include <math.h>
#include <unistr.h>

enum {
    /* With no more digits than this, a decimal is the shortest form of its double. */
    EXACT_DIGITS = 15,
    LONG_DIGITS = 19,
    HIGH_SURROGATE = 0xd800,
    LOW_SURROGATE = 0xdc00,
    SURROGATE_MASK = 0xfc00,
    FIRST_PAIRED = 0x10000,
};

static const char short_meanings[UINT8_MAX + 1] = {
    ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
    ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t',
};
static const char short_escapes[UINT8_MAX + 1] = {
    ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['\b'] = 'b',
    ['\f'] = 'f', ['\n'] = 'n',  ['\r'] = 'r', ['\t'] = 't',
};

const uint8_t *json_string_end(const uint8_t *at, const uint8_t *end)
{
    while ((at = json_find_special(at, end)) < end && *at == '\\') {
        if (end - at >= 2 && short_meanings[at[1]] != 0)
            at += 2;
        else if (end - at >= 6 && at[1] == 'u' && isxdigit(at[2]) && isxdigit(at[3]) &&
                 isxdigit(at[4]) && isxdigit(at[5]))
            at += 6;
        else
            return NULL;
    }
    return at < end && *at == '"' ? at : NULL;
}

/* Copies up to the next special byte, and returns its place. It needs room for all up to `end`. */
static inline const uint8_t *copy_plain(const uint8_t *at, const uint8_t *end, uint8_t **to)
{
    while (end - at >= JSON_STEP_BYTES) {
        size_t plain = json_step_to_special(at);
        memcpy(*to, at, JSON_STEP_BYTES);
        at += plain;
        *to += plain;
        if (plain < JSON_STEP_BYTES)
            return at;
    }
    while (at < end && *at != '"' && *at != '\\' && *at >= 0x20)
        *(*to)++ = *at++;
    return at;
}

const uint8_t *json_unescape_usual(const uint8_t *at, const uint8_t *end, struct buf *out)
{
    uint8_t *to = buf_reserve(out, (size_t)(end - at));
    while ((at = copy_plain(at, end, &to)) < end && *at == '\\') {
        if (end - at < 2 || at[1] == '/' || short_meanings[at[1]] == 0)
            return NULL;
        *to++ = short_meanings[at[1]];
        at += 2;
    }
    if (at == end || *at != '"')
        return NULL;
    out->size = (size_t)(to - out->data);
    return at;
}

static uint32_t read_hex(const uint8_t *at, unsigned *style)
{
    uint32_t value = 0;
    for (int i = 0; i < 4; i++) {
        *style |= isupper(at[i]) ? ESCAPE_UPPER_HEX : 0;
        value = value * 16 + (uint32_t)(isdigit(at[i]) ? at[i] - '0' : tolower(at[i]) - 'a' + 10);
    }
    return value;
}

static bool is_html(uint32_t character)
{
    return character == '<' || character == '>' || character == '&';
}

bool json_unescape(struct view contents, struct buf *out, unsigned *style)
{
    const uint8_t *at = contents.data;
    const uint8_t *end = at + contents.size;
    *style = 0;
    for (const uint8_t *slash; (slash = json_find_special(at, end)) < end;) {
        buf_put(out, at, (size_t)(slash - at));
        at = slash + 2;
        if (slash[1] != 'u') {
            *style |= slash[1] == '/' ? ESCAPE_SLASH : 0;
            buf_put_u8(out, short_meanings[slash[1]]);
            continue;
        }
        uint32_t character = read_hex(at, style);
        at += 4;
        if ((character & SURROGATE_MASK) == HIGH_SURROGATE && end - at >= 6 && at[0] == '\\' &&
            at[1] == 'u' && (read_hex(at + 2, style) & SURROGATE_MASK) == LOW_SURROGATE) {
            character = FIRST_PAIRED + ((character - HIGH_SURROGATE) << 10) +
                        (read_hex(at + 2, style) - LOW_SURROGATE);
            at += 6;
        }
        *style |=
            (character >= 0x7f ? ESCAPE_NON_ASCII : 0) | (is_html(character) ? ESCAPE_HTML : 0);
        int size = u8_uctomb(buf_reserve(out, 4), character, 4);
        if (size < 0)
            return false;
        out->size += (size_t)size;
    }
    buf_put(out, at, (size_t)(end - at));
    return true;
}

static void put_hex(struct buf *out, uint32_t unit, unsigned style)
{
    const char *digits = style & ESCAPE_UPPER_HEX ? "0123456789ABCDEF" : "0123456789abcdef";
    buf_put_text(out, "\\u");
    for (int shift = 12; shift >= 0; shift -= 4)
        buf_put_u8(out, digits[(unit >> shift) & 15]);
}

static bool needs_escape(uint8_t byte, unsigned style)
{
    return byte < 0x20 || byte == '"' || byte == '\\' || (byte == '/' && (style & ESCAPE_SLASH)) ||
           (byte >= 0x7f && (style & ESCAPE_NON_ASCII)) || (is_html(byte) && (style & ESCAPE_HTML));
}

static const uint8_t *find_escape(const uint8_t *at, const uint8_t *end, unsigned style)
{
    while (at < end && !needs_escape(*at, style))
        at++;
    return at;
}

/* Stops at a character that has no short escape. */
static const uint8_t *escape_usual(const uint8_t *at, const uint8_t *end, struct buf *out)
{
    uint8_t *to = buf_reserve(out, 2 * (size_t)(end - at));
    while ((at = copy_plain(at, end, &to)) < end && short_escapes[*at] != 0) {
        *to++ = '\\';
        *to++ = short_escapes[*at++];
    }
    out->size = (size_t)(to - out->data);
    return at;
}

void json_escape(struct view text, unsigned style, struct buf *out)
{
    const uint8_t *at = text.data;
    const uint8_t *end = at + text.size;
    if (style == 0 && at < end)
        at = escape_usual(at, end, out);
    if (at == end)
        return;
    for (const uint8_t *special; (special = find_escape(at, end, style)) < end;) {
        buf_put(out, at, (size_t)(special - at));
        ucs4_t character = *special;
        at = special +
             (character < 0x80 ? 1 : u8_mbtouc(&character, special, (size_t)(end - special)));
        if (short_escapes[*special] != 0) {
            buf_put_u16(out, (uint16_t)('\\' << 8 | short_escapes[*special]));
        } else if (character < FIRST_PAIRED) {
            put_hex(out, character, style);
        } else {
            put_hex(out, HIGH_SURROGATE + ((character - FIRST_PAIRED) >> 10), style);
            put_hex(out, LOW_SURROGATE + (character & 0x3ff), style);
        }
    }
    buf_put(out, at, (size_t)(end - at));
}

static const uint8_t *scan_digits(const uint8_t *at, const uint8_t *end, uint64_t *value)
{
    for (; at < end && *at - (unsigned)'0' <= 9; at++)
        *value = *value * 10 + (*at - (unsigned)'0');
    return at;
}

static void classify_rare_double(struct view text, struct json_number *out)
{
    if (!double_parse(text, &out->real)) {
        out->kind = NUMBER_UNBOUNDED;
        return;
    }
    uint8_t printed[DOUBLE_MAX_BYTES];
    size_t size = (size_t)(double_print(printed, out->real) - printed);
    out->unusual = !view_equal(view_of(printed, size), text);
}

static const uint8_t *scan_exponent(const uint8_t *at, const uint8_t *end)
{
    at += at < end && (*at == '+' || *at == '-');
    const uint8_t *after = scan_digits(at, end, &(uint64_t){0});
    return after > at ? after : NULL;
}

const uint8_t *json_number_scan(const uint8_t *at, const uint8_t *end, struct json_number *out)
{
    static const double powers[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    const uint8_t *start = at;
    bool negative = at < end && *at == '-';
    uint64_t mantissa = 0;
    const uint8_t *whole = at + negative;
    at = scan_digits(whole, end, &mantissa);
    size_t digits = (size_t)(at - whole);
    if (digits == 0 || (digits > 1 && *whole == '0'))
        return NULL;
    *out = (struct json_number){.kind = NUMBER_DOUBLE};
    if (at == end || (*at != '.' && (*at | 0x20) != 'e')) {
        bool fits = digits <= LONG_DIGITS && mantissa <= (uint64_t)INT64_MAX + negative;
        out->kind = fits ? NUMBER_LONG : NUMBER_UNBOUNDED;
        out->integer = (int64_t)(negative ? 0 - mantissa : mantissa);
        out->real = (double)out->integer;
        out->unusual = negative && mantissa == 0;
        return at;
    }

    size_t decimals = 0;
    if (*at == '.') {
        const uint8_t *fraction = at + 1;
        at = scan_digits(fraction, end, &mantissa);
        decimals = (size_t)(at - fraction);
        if (decimals == 0)
            return NULL;
    }
    bool has_exponent = at < end && (*at | 0x20) == 'e';
    if (has_exponent)
        at = scan_exponent(at + 1, end);
    if (at == NULL)
        return NULL;
    if (has_exponent || digits + decimals > EXACT_DIGITS) {
        classify_rare_double(view_of(start, (size_t)(at - start)), out);
        return at;
    }
    /* Both numbers are exact as doubles, so their quotient is correctly rounded. */
    out->real = (negative ? -1.0 : 1.0) * (double)mantissa / powers[decimals];
    while (*(at - 1 - out->zeros) == '0')
        out->zeros++;
    return at;
}

uint8_t *json_long_print_any(uint8_t *to, int64_t value)
{
    *to = '-';
    to += value < 0;
    uint64_t size = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    to = json_long_print(to, (int64_t)(size < EIGHT_DIGITS ? size : size / EIGHT_DIGITS));
    if (size < EIGHT_DIGITS)
        return to;
    uint64_t digits = htole64(digits_spread((uint32_t)(size % EIGHT_DIGITS)) | EACH_BYTE('0'));
    return mempcpy(to, &digits, sizeof digits);
}

/* The same text as double_print's, sooner, for a value of up to six decimals. Otherwise NULL. */
static uint8_t *print_short_decimal(uint8_t *to, double value)
{
    enum {
        SCALE = 1000000
    };
    double size = fabs(value);
    int64_t scaled = size < 1e9 ? lrint(size * SCALE) : 0;
    if ((double)scaled / SCALE != size)
        return NULL;
    *to = '-';
    to = json_long_print(to + (signbit(value) != 0), scaled / SCALE);
    uint64_t fraction = digits_spread((uint32_t)(scaled % SCALE)) >> 16;
    if (fraction == 0)
        return to;
    uint64_t text = htole64((fraction | EACH_BYTE('0')) << 8 | '.');
    memcpy(to, &text, sizeof text);
    return to + 1 + sizeof text - (size_t)__builtin_clzll(fraction) / 8;
}

void json_double_print(double value, unsigned zeros, struct buf *out)
{
    uint8_t *start = buf_reserve(out, DOUBLE_MAX_BYTES + 1 + zeros);
    uint8_t *to = print_short_decimal(start, value);
    if (to == NULL)
        to = double_print(start, value);
    if (zeros > 0 && memchr(start, '.', (size_t)(to - start)) == NULL)
        *to++ = '.';
    for (; zeros > 0; zeros--)
        *to++ = '0';
    out->size += (size_t)(to - start);
}
