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

/* The first quote, backslash or control character; or `end`. */
static inline const uint8_t *json_find_special(const uint8_t *at, const uint8_t *end)
{
#ifdef __SSE2__
    for (; end - at >= 16; at += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)at);
        __m128i control = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(0x1f)), bytes);
        int found = _mm_movemask_epi8(
            _mm_or_si128(control, _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')),
                                               _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')))));
        if (found != 0)
            return at + __builtin_ctz((unsigned)found);
    }
#endif
    while (at < end && *at != '"' && *at != '\\' && *at >= 0x20)
        at++;
    return at;
}

/* From just after an opening quote, finds the closing one. NULL if the string is malformed. */
const uint8_t *json_string_end(const uint8_t *at, const uint8_t *end, bool *escaped);
/* Appends what a well-formed string's contents mean, and guesses their style. False for a lone
 * surrogate, which UTF-8 cannot hold. */
MUST_USE bool json_unescape(struct view contents, struct buf *out, unsigned *style);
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
/* Writes at most 20 bytes, and returns their end. */
uint8_t *json_long_print(uint8_t *to, int64_t value);
void json_double_print(double value, unsigned zeros, struct buf *out);
