/* What a table knows about one of its data files. */
#pragma once

#include "base/arena.h"
#include "format/schema.h"

/* Bounds are in Iceberg's binary form for single values, and null where unknown. */
struct column_stats {
    int32_t field_id;
    int64_t values; /* nulls included */
    int64_t nulls;  /* -1 if unknown */
    int64_t nans;
    struct view lower;
    struct view upper;
};

struct column_stats_list {
    struct column_stats *items;
    size_t count;
};

struct data_file {
    struct view name; /* of its object: the bucket, a slash and the key */
    int64_t size_bytes;
    int64_t rows;
    int32_t partition;
    int32_t schema_id; /* the schema that it was written with */
    int64_t sequence;  /* of the commit that added it */
    int64_t snapshot_id;
    struct column_stats_list stats;
};

/* Cuts the bounds of a string or binary column down to 16 characters or bytes, keeping them true.
 */
void column_stats_truncate(struct column_stats *stats, enum field_type type, struct arena *arena);
