/* Iceberg's partition transforms and specs. Values are as format/value.h describes them.
 *
 * A partition is one value for each field of its spec, each written by buf_put_sized. Two files are
 * in the same partition if they have the same spec and the same bytes.
 */
#pragma once

#include "base/arena.h"
#include "format/data_file.h"
#include "format/value.h"

enum transform {
    TRANSFORM_YEAR,
    TRANSFORM_MONTH,
    TRANSFORM_DAY,
    TRANSFORM_HOUR,
    TRANSFORM_IDENTITY,
    TRANSFORM_VOID,
    TRANSFORM_BUCKET,
    TRANSFORM_TRUNCATE,
};

enum {
    FIRST_PARTITION_FIELD_ID = 1000,
    PARTITION_FIELDS_MAX = 64,
};

struct partition_field {
    enum transform transform;
    int32_t width; /* of a truncation, or the number of buckets */
    int32_t id;
    int32_t source_id;
    const char *name;
    struct field source; /* only its type, precision and scale */
};

struct partition_spec {
    int32_t id;
    struct partition_field *items;
    size_t count;
    const json_t *fields; /* as Iceberg writes them */
};

static inline bool transform_is_time(enum transform transform)
{
    return transform <= TRANSFORM_HOUR;
}

const char *transform_name(enum transform transform);
/* For time transforms: whole years, months, days or hours since 1970, rounded down. */
int32_t transform_apply(enum transform transform, int64_t micros);
/* For time transforms: a value as Iceberg writes it in a path, such as 2026-03-31. */
void transform_print(enum transform transform, int32_t value, struct buf *out);
/* Sets the transform and the width from a text such as "bucket[16]". */
MUST_USE bool transform_parse(const char *text, struct partition_field *out);
bool transform_accepts(enum transform transform, enum field_type source);

struct field partition_type(const struct partition_field *field);
/* Appends the transform of a value that is not NULL. The transform must not be void. */
void partition_apply(const struct partition_field *field, struct view value, struct buf *out);
/* What a partition's value says about the source column of its rows. */
struct column_stats partition_bounds(const struct partition_field *field, struct view value,
                                     struct arena *arena);

/* `source_types` spells each source column's type, by field id. `out` borrows from `json`. */
MUST_USE enum status spec_from_json(const json_t *json, const json_t *source_types,
                                    struct arena *arena, struct partition_spec *out,
                                    struct error *err);
bool spec_is_unpartitioned(const struct partition_spec *spec);

/* Appends one value of a time transform to a partition. */
void partition_put_period(struct buf *partition, int64_t period);
/* To and from an array of single values. */
MUST_USE bool partition_from_json(const struct partition_spec *spec, const json_t *values,
                                  struct buf *out);
json_t *partition_to_json(const struct partition_spec *spec, struct view partition);
/* Appends folders such as "day=2026-03-31/". */
void partition_put_path(const struct partition_spec *spec, struct view partition, struct buf *out);
/* Appends at most 64 bytes of `text`, with '_' for any that would need escaping in a URL. */
void put_folder_name(struct buf *out, struct view text);
