#include "format/partitioning.h"

#include "format/timestamp.h"

static const char *const names[] = {"year", "month", "day", "hour"};

const char *transform_name(enum transform transform)
{
    return names[transform];
}

bool transform_from_name(const char *name, enum transform *out)
{
    for (*out = TRANSFORM_YEAR; name != NULL && *out <= TRANSFORM_HOUR; ++*out)
        if (strcmp(name, names[*out]) == 0)
            return true;
    return false;
}

int32_t transform_apply(enum transform transform, int64_t micros)
{
    int64_t hours = floor_divide(micros, HOUR_MICROS);
    int64_t days = floor_divide(hours, 24);
    struct date date = date_from_days(days);
    const int64_t values[] = {date.year - 1970, (date.year - 1970) * 12 + date.month - 1, days,
                              hours};
    return (int32_t)values[transform];
}

void transform_print(enum transform transform, int32_t value, struct buf *out)
{
    if (transform == TRANSFORM_YEAR) {
        buf_printf(out, "%04d", 1970 + value);
    } else if (transform == TRANSFORM_MONTH) {
        int years = (int)floor_divide(value, 12);
        buf_printf(out, "%04d-%02d", 1970 + years, value - years * 12 + 1);
    } else {
        int64_t days = transform == TRANSFORM_DAY ? value : floor_divide(value, 24);
        struct date date = date_from_days(days);
        buf_printf(out, "%04d-%02d-%02d", date.year, date.month, date.day);
        if (transform == TRANSFORM_HOUR)
            buf_printf(out, "-%02d", (int)(value - days * 24));
    }
}
