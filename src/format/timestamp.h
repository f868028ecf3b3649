/* RFC 3339 times, read and written together with the details of their spelling. */
#pragma once

#include "base/buffer.h"

#define SECOND_MICROS ((int64_t)1000000)
#define HOUR_MICROS (3600 * SECOND_MICROS)
#define DAY_MICROS (24 * HOUR_MICROS)
/* The years 1 to 9999, which every engine can show. */
#define TIMESTAMP_MIN_MICROS (-62135596800 * SECOND_MICROS)
#define TIMESTAMP_MAX_MICROS (253402300800 * SECOND_MICROS - 1)

enum {
    ZONE_Z = 1440, /* the letter, as opposed to +00:00 */
    TIMESTAMP_MAX_BYTES = 35,
};

struct date {
    int year;
    int month;
    int day;
};

/* What a count of microseconds does not say about a time's text. */
struct time_style {
    int16_t zone_minutes;
    int16_t nanos;  /* beyond the microsecond */
    uint8_t digits; /* of the fraction, up to 9 */
};

static inline int64_t floor_divide(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

struct date date_from_days(int64_t days);
int64_t days_from_date(struct date date);
/* `*usual` says whether timestamp_print gives the same text back. It does not for a lower-case
 * letter, a space for the T, -00:00, or more than nine digits. */
MUST_USE bool timestamp_parse(struct view text, int64_t *micros, struct time_style *style,
                              bool *usual);
/* Writes at most TIMESTAMP_MAX_BYTES, and returns their end. */
uint8_t *timestamp_print(uint8_t *to, int64_t micros, struct time_style style);
