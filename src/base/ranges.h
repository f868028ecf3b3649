/* A set of numbers, such as offsets or rows, as ascending runs. */
#pragma once

#include "base/json.h"

struct range {
    int64_t first;
    int64_t end;
    int64_t before; /* how many numbers the earlier runs have */
};

struct ranges {
    struct range *items;
    size_t count;
    size_t capacity;
};

/* Reads [first, end, first, end, ...] into an empty set. Free it even on failure. */
MUST_USE enum status ranges_from_json(const json_t *json, struct ranges *out, struct error *err);
/* How many of its numbers are less than `number`. */
int64_t ranges_below(const struct ranges *ranges, int64_t number);

static inline bool ranges_overlap(const struct ranges *ranges, int64_t first, int64_t last)
{
    return ranges_below(ranges, last + 1) > ranges_below(ranges, first);
}
