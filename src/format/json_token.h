/* JSON strings and numbers, read with the details of their spelling and written back with them.
 * Stored files depend on what the printers write, so that can never change. */
#pragma once

#include "base/buffer.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* Escapes beyond those that JSON demands, as common libraries write them. */
enum escape_style {
    ESCAPE_SLASH = 1,
    ESCAPE_NON_ASCII = 2,
    ESCAPE_HTML = 4, /* <, > and & */
    ESCAPE_UPPER_HEX = 8,
};

enum {
    JSON_STEP_BYTES = 16
};

/* Where the first quote, backslash or control character is in a step, or JSON_STEP_BYTES. */
static inline size_t json_step_to_special(const uint8_t *at)
{
#ifdef __SSE2__
    __m128i bytes = _mm_loadu_si128((const __m128i *)at);
    __m128i control = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(0x1f)), bytes);
    __m128i marks = _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')),
                                 _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
    return (size_t)__builtin_ctz(_mm_movemask_epi8(_mm_or_si128(control, marks)) |
                                 1 << JSON_STEP_BYTES);
#else
    size_t plain = 0;
    while (plain < JSON_STEP_BYTES && at[plain] != '"' && at[plain] != '\\' && at[plain] >= 0x20)
        plain++;
    return plain;
#endif
}

/* The first such character, or `end`. */
static inline const uint8_t *json_find_special(const uint8_t *at, const uint8_t *end)
{
    for (; end - at >= JSON_STEP_BYTES; at += JSON_STEP_BYTES) {
        size_t plain = json_step_to_special(at);
        if (plain < JSON_STEP_BYTES)
            return at + plain;
    }
    while (at < end && *at != '"' && *at != '\\' && *at >= 0x20)
        at++;
    return at;
}

/* From just after an opening quote, finds the closing one. NULL if the string is malformed. */
const uint8_t *json_string_end(const uint8_t *at, const uint8_t *end);
/* Appends what a well-formed string's contents mean, and guesses their style. False for a lone
 * surrogate, which UTF-8 cannot hold. */
MUST_USE bool json_unescape(struct view contents, struct buf *out, unsigned *style);
/* Both in one pass, for a string that json_escape would spell the same with no style and no hex
 * digits. For any other it returns NULL and appends nothing. */
const uint8_t *json_unescape_usual(const uint8_t *at, const uint8_t *end, struct buf *out);
void json_escape(struct view text, unsigned style, struct buf *out);

struct json_number {
    enum {
        NUMBER_LONG,
        NUMBER_DOUBLE,
        NUMBER_UNBOUNDED /* no long or double can hold it */
    } kind;
    int64_t integer;
    double real;
    /* How the text differs from what the printers give: by zeros at the end of a fraction, or in
     * some other way. */
    unsigned zeros;
    bool unusual;
};

/* Reads the number that starts at `at`, and returns its end. NULL if it is malformed. */
const uint8_t *json_number_scan(const uint8_t *at, const uint8_t *end, struct json_number *out);

/* Most numbers in logs are short. These handle eight digits at a time, one in each byte of a word
 * with the first lowest, because a branch on each digit would be mispredicted at every number. */
#define EIGHT_DIGITS 100000000
#define EACH_BYTE(byte) (0x0101010101010101U * (byte))

/* Adds the digits that eight readable bytes start with to `*value`, and returns how many. */
static inline size_t digits_gather(const uint8_t *at, int64_t *value)
{
    static const int64_t scales[] = {1,      10,      100,      1000,        10000,
                                     100000, 1000000, 10000000, EIGHT_DIGITS};
    uint64_t word;
    memcpy(&word, at, sizeof word);
    word = le64toh(word) ^ EACH_BYTE('0');
    uint64_t others = ((word + EACH_BYTE(0x7f - 9)) | word) & EACH_BYTE(0x80);
    size_t digits = others ? (size_t)__builtin_ctzll(others) / 8 : 8;
    word = word << (32 - 4 * digits) << (32 - 4 * digits);
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
    *value = *value * scales[digits] + (int64_t)((word * 10000 + (word >> 32)) & UINT32_MAX);
    return digits;
}

/* Reads a plain integer of up to 15 digits from JSON_STEP_BYTES readable bytes. Otherwise NULL. */
static inline const uint8_t *json_short_long_scan(const uint8_t *at, int64_t *out)
{
    int64_t value = 0;
    size_t digits = digits_gather(at, &value);
    if (digits == 8)
        digits += digits_gather(at + 8, &value);
    if (digits % JSON_STEP_BYTES == 0 || (at[0] == '0') * digits > 1 || at[digits] == '.' ||
        (at[digits] | 0x20) == 'e')
        return NULL;
    *out = value;
    return at + digits;
}

/* The digits of a number below EIGHT_DIGITS. The multiplications divide by 100 and by 10. */
static inline uint64_t digits_spread(uint32_t value)
{
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007f0000007f;
    uint64_t twos = (fours - hundreds * 100) << 16 | hundreds;
    uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000f;
    return (twos - tens * 10) << 8 | tens;
}

uint8_t *json_long_print_any(uint8_t *to, int64_t value);

/* Writes at most 20 bytes, and returns the end of the number. */
static inline uint8_t *json_long_print(uint8_t *to, int64_t value)
{
    if ((uint64_t)value >= EIGHT_DIGITS)
        return json_long_print_any(to, value);
    uint64_t digits = digits_spread((uint32_t)value);
    size_t zeros = (size_t)__builtin_ctzll(digits | (uint64_t)1 << 56) / 8;
    uint64_t text = htole64((digits | EACH_BYTE('0')) >> 8 * zeros);
    memcpy(to, &text, sizeof text);
    return to + sizeof text - zeros;
}

void json_double_print(double value, unsigned zeros, struct buf *out);
