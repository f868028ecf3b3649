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

bool double_parse(struct view text, double *out)
{
    const char *start = reinterpret_cast<const char *>(text.data);
    return std::from_chars(start, start + text.size, *out).ec == std::errc();
}

uint8_t *double_print(uint8_t *to, double value)
{
    char *start = reinterpret_cast<char *>(to);
    return to +
           (std::to_chars(start, start + DOUBLE_MAX_BYTES, value, std::chars_format::fixed).ptr -
            start);
}
