#include <charconv>
#include <simdjson.h>

extern "C" {
#include "format/text.h"
}

bool utf8_is_valid(struct view text)
{
    return text.size == 0 ||
           simdjson::validate_utf8(reinterpret_cast<const char *>(text.data), text.size);
}

template <typename Real> static bool parse_real(view text, Real *out)
{
    const char *start = reinterpret_cast<const char *>(text.data);
    return std::from_chars(start, start + text.size, *out).ec == std::errc();
}

template <typename Real> static uint8_t *print_real(uint8_t *to, Real value)
{
    char *start = reinterpret_cast<char *>(to);
    return to +
           (std::to_chars(start, start + DOUBLE_MAX_BYTES, value, std::chars_format::fixed).ptr -
            start);
}

bool double_parse(struct view text, double *out)
{
    return parse_real(text, out);
}

bool float_parse(struct view text, float *out)
{
    return parse_real(text, out);
}

uint8_t *double_print(uint8_t *to, double value)
{
    return print_real(to, value);
}

uint8_t *float_print(uint8_t *to, float value)
{
    return print_real(to, value);
}
