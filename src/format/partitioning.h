/* Iceberg's partition transforms of a time. */
#pragma once

#include "base/buffer.h"

enum transform {
    TRANSFORM_YEAR,
    TRANSFORM_MONTH,
    TRANSFORM_DAY,
    TRANSFORM_HOUR,
};

const char *transform_name(enum transform transform);
MUST_USE bool transform_from_name(const char *name, enum transform *out);
/* Whole years, months, days or hours since 1970, rounded down. */
int32_t transform_apply(enum transform transform, int64_t micros);
/* A partition's value as Iceberg writes it in a path, such as 2026-03-31. */
void transform_print(enum transform transform, int32_t value, struct buf *out);
