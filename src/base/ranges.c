#include "base/ranges.h"

#include "base/memory.h"

enum status ranges_from_json(const json_t *json, struct ranges *out, struct error *err)
{
    struct range last = {0};
    for (size_t i = 0; i < json_array_size(json); i += 2) {
        const json_t *first = json_array_get(json, i);
        struct range range = {json_integer_value(first),
                              json_integer_value(json_array_get(json, i + 1)),
                              last.before + (last.end - last.first)};
        if (!json_is_integer(first) || range.first < last.end || range.end <= range.first)
            return error_set(err, ERR_INVALID, "ranges must be ascending pairs of first and end");
        vec_push(out, last = range);
    }
    return out->count > 0 ? OK : error_set(err, ERR_INVALID, "a list of ranges is missing");
}

int64_t ranges_below(const struct ranges *ranges, int64_t number)
{
    size_t low = 0;
    for (size_t high = ranges->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (ranges->items[middle].first < number)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return 0;
    const struct range *range = &ranges->items[low - 1];
    return range->before + (MIN(number, range->end) - range->first);
}
