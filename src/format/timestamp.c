#include "format/timestamp.h"

#include "base/memory.h"

/* The calendar is counted in eras of 400 years that start on 1 March, so leap days come last. */
enum {
    ERA_DAYS = 146097,
    DAYS_BEFORE_1970 = 719468,
    DAY_SECONDS = 86400,
    SECONDS_END = 19, /* the length of 2026-03-31T03:17:37 */
};

struct date date_from_days(int64_t days)
{
    days += DAYS_BEFORE_1970;
    int64_t era = floor_divide(days, ERA_DAYS);
    unsigned of_era = (unsigned)(days - era * ERA_DAYS);
    unsigned year = (of_era - of_era / 1460 + of_era / 36524 - of_era / (ERA_DAYS - 1)) / 365;
    unsigned of_year = of_era - (365 * year + year / 4 - year / 100);
    unsigned month = (5 * of_year + 2) / 153;
    return (struct date){
        .year = (int)(era * 400 + year + (month >= 10)),
        .month = (int)(month < 10 ? month + 3 : month - 9),
        .day = (int)(of_year - (153 * month + 2) / 5 + 1),
    };
}

int64_t days_from_date(struct date date)
{
    int year = date.year - (date.month <= 2);
    int64_t era = floor_divide(year, 400);
    int64_t of_era = year - era * 400;
    int of_year = (153 * (date.month + (date.month > 2 ? -3 : 9)) + 2) / 5 + date.day - 1;
    return era * ERA_DAYS + of_era * 365 + of_era / 4 - of_era / 100 + of_year - DAYS_BEFORE_1970;
}

/* Two digits as a number up to `max`, or else a large negative one. */
static int two_digits(const uint8_t *at, unsigned max)
{
    unsigned high = at[0] - (unsigned)'0';
    unsigned low = at[1] - (unsigned)'0';
    return high <= 9 && low <= 9 && high * 10 + low <= max ? (int)(high * 10 + low) : -100000;
}

static bool parse_seconds(const uint8_t *at, int64_t *seconds)
{
    if (at[4] != '-' || at[7] != '-' || at[13] != ':' || at[16] != ':' ||
        (at[10] != 'T' && at[10] != 't' && at[10] != ' '))
        return false;
    struct date date = {two_digits(at, 99) * 100 + two_digits(at + 2, 99), two_digits(at + 5, 12),
                        two_digits(at + 8, 31)};
    int of_day =
        two_digits(at + 11, 23) * 3600 + two_digits(at + 14, 59) * 60 + two_digits(at + 17, 59);
    if (date.year < 1 || date.month < 1 || date.day < 1 || of_day < 0)
        return false;
    int64_t days = days_from_date(date);
    *seconds = days * DAY_SECONDS + of_day;
    return date.day <= 28 || date_from_days(days).day == date.day;
}

static bool parse_zone(struct view zone, int16_t *minutes, bool *usual)
{
    if (zone.size == 1) {
        *minutes = ZONE_Z;
        *usual &= zone.data[0] == 'Z';
        return zone.data[0] == 'Z' || zone.data[0] == 'z';
    }
    if (zone.size != 6 || (zone.data[0] != '+' && zone.data[0] != '-') || zone.data[3] != ':')
        return false;
    int size = two_digits(zone.data + 1, 23) * 60 + two_digits(zone.data + 4, 59);
    *minutes = (int16_t)(zone.data[0] == '-' ? -size : size);
    *usual &= size != 0 || zone.data[0] == '+';
    return size >= 0;
}

static int64_t zone_seconds(struct time_style style)
{
    return style.zone_minutes == ZONE_Z ? 0 : style.zone_minutes * 60;
}

bool timestamp_parse(struct view text, int64_t *micros, struct time_style *style, bool *usual)
{
    int64_t seconds;
    if (text.size <= SECONDS_END || !parse_seconds(text.data, &seconds))
        return false;
    size_t at = SECONDS_END;
    size_t digits = 0;
    int nanos = 0;
    if (text.data[at] == '.') {
        for (at++; at < text.size && text.data[at] - (unsigned)'0' <= 9; at++)
            if (digits++ < 9)
                nanos = nanos * 10 + (text.data[at] - '0');
        if (digits == 0)
            return false;
        for (size_t i = digits; i < 9; i++)
            nanos *= 10;
    }
    *usual = text.data[10] == 'T' && digits <= 9;
    *style = (struct time_style){.nanos = (int16_t)(nanos % 1000), .digits = MIN(digits, 9)};
    if (!parse_zone(view_from(text, at), &style->zone_minutes, usual))
        return false;
    *micros = (seconds - zone_seconds(*style)) * SECOND_MICROS + nanos / 1000;
    return *micros >= TIMESTAMP_MIN_MICROS && *micros <= TIMESTAMP_MAX_MICROS;
}

static uint8_t *put_digits(uint8_t *to, unsigned value, unsigned width, char after)
{
    for (unsigned i = width; i-- > 0; value /= 10)
        to[i] = (uint8_t)('0' + value % 10);
    to[width] = (uint8_t)after;
    return to + width + 1;
}

uint8_t *timestamp_print(uint8_t *to, int64_t micros, struct time_style style)
{
    micros = MAX(TIMESTAMP_MIN_MICROS, MIN(micros, TIMESTAMP_MAX_MICROS));
    int64_t utc_seconds = floor_divide(micros, SECOND_MICROS);
    int64_t seconds = utc_seconds + zone_seconds(style);
    int64_t days = floor_divide(seconds, DAY_SECONDS);
    unsigned of_day = (unsigned)(seconds - days * DAY_SECONDS);
    struct date date = date_from_days(days);
    to = put_digits(to, (unsigned)date.year, 4, '-');
    to = put_digits(to, (unsigned)date.month, 2, '-');
    to = put_digits(to, (unsigned)date.day, 2, 'T');
    to = put_digits(to, of_day / 3600, 2, ':');
    to = put_digits(to, of_day / 60 % 60, 2, ':');
    to = put_digits(to, of_day % 60, 2, '.') - 1;
    if (style.digits > 0) {
        int64_t nanos = (micros - utc_seconds * SECOND_MICROS) * 1000 + style.nanos;
        put_digits(to + 1, (unsigned)nanos, 9, 0);
        to += 1 + MIN(style.digits, 9);
    }
    if (style.zone_minutes == ZONE_Z) {
        *to++ = 'Z';
        return to;
    }
    unsigned minutes = (unsigned)abs(style.zone_minutes);
    *to++ = style.zone_minutes < 0 ? '-' : '+';
    to = put_digits(to, minutes / 60, 2, ':');
    *to++ = (uint8_t)('0' + minutes % 60 / 10);
    *to++ = (uint8_t)('0' + minutes % 10);
    return to;
}
