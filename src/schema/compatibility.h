/* Whether what was written with one schema can be read with another, by Confluent's rules. */
#pragma once

#include "base/map.h"
#include "format/wire_schema.h"

enum {
    COMPATIBILITY_DEPTH_MAX = 400,
    COMPATIBILITY_STEPS_MAX = 1000000,
};

/* Appends a sentence to the JSON array `faults` for each reason why not, up to a limit. */
void compatibility_check(const struct wire_schema *reader, const struct wire_schema *writer,
                         json_t *faults);

/* The rest is for the checks of the three languages. */

struct comparison {
    json_t *faults;
    json_t *kept; /* an array of nodes that were made for it, whose addresses are in `pairs` */
    struct buf path;
    struct map pairs; /* of types that have been compared, or are being */
    int depth;
    int quiet; /* while it is not 0, alternatives are being tried, and faults are not noted */
    size_t steps;
};

/* Returns false. */
PRINTF_LIKE(2) bool comparison_fail(struct comparison *comparison, const char *format, ...);
/* Calls `compare` once for a pair, with `name` (which may be NULL) added to the path. While that
 * runs the pair counts as compatible, which ends recursion. */
bool comparison_descend(struct comparison *comparison, const char *name, const void *reader_key,
                        const void *writer_key, bool (*compare)(void *context), void *context);

void compare_avro(struct comparison *comparison, const struct wire_schema *reader,
                  const struct wire_schema *writer);
void compare_protobuf(struct comparison *comparison, const struct wire_schema *reader,
                      const struct wire_schema *writer);
void compare_json(struct comparison *comparison, const struct wire_schema *reader,
                  const struct wire_schema *writer);
