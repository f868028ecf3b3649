#include "sql/csv_values.h"

#include "base/memory.h"
#include "format/timestamp.h"

#include <ctype.h>

enum {
    YEAR_MIN = 1753, /* the first that SQL Server's datetime has */
    YEAR_MAX = 2199,
};

static struct view take_digits(struct view *rest)
{
    size_t count = 0;
    while (count < rest->size && isdigit(rest->data[count]))
        count++;
    struct view digits = view_of(rest->data, count);
    *rest = view_from(*rest, count);
    return digits;
}

static bool take_one_of(struct view *rest, const char *characters)
{
    bool found = rest->size > 0 && rest->data[0] != 0 && strchr(characters, rest->data[0]) != NULL;
    *rest = view_from(*rest, found);
    return found;
}

static bool take_text(struct view *rest, const char *text)
{
    bool found = rest->data != NULL && view_starts_with(*rest, view_text(text));
    *rest = view_from(*rest, found ? strlen(text) : 0);
    return found;
}

/* Spreadsheets of some countries put a space that does not break between thousands. */
static bool take_group_mark(struct view *rest, bool has_point)
{
    return take_one_of(rest, has_point ? ",'" : ".") || take_text(rest, "\u00a0") ||
           take_text(rest, "\u202f");
}

/* 007, +49 and 12e3 are more likely to be codes than numbers. */
bool csv_read_number(struct view rest, bool has_point, struct csv_number *number, struct buf *out)
{
    size_t start = out->size;
    *number = (struct csv_number){0};
    buf_put_text(out, take_one_of(&rest, "-") || take_text(&rest, "\u2212") ? "-" : "");
    struct view whole = take_digits(&rest);
    bool has_zero = whole.size > 0 && whole.data[0] == '0';
    buf_put_view(out, whole.size > 0 ? whole : view_text("0"));
    while (take_group_mark(&rest, has_point)) {
        struct view group = take_digits(&rest);
        if (whole.size == 0 || whole.size > 3 || has_zero || group.size != 3)
            return false;
        buf_put_view(out, group);
        number->has_groups = true;
    }
    if (take_one_of(&rest, has_point ? "." : ",")) {
        struct view fraction = take_digits(&rest);
        if (fraction.size == 0)
            return false;
        buf_put_u8(out, '.');
        buf_put_view(out, fraction);
        number->has_fraction = true;
    }
    if ((whole.size == 0 && !number->has_fraction) || (has_zero && whole.size > 1))
        return false;
    struct view exponent = rest;
    if (take_one_of(&rest, "eE")) {
        bool has_sign = take_one_of(&rest, "+-");
        size_t digits = take_digits(&rest).size;
        if (!(has_sign || number->has_fraction) || digits == 0 || digits > 3)
            return false;
        buf_put_view(out, exponent);
        number->has_fraction = true;
    }
    return rest.size == 0 && (number->has_fraction ||
                              view_to_integer(view_from(buf_view(out), start), &(int64_t){0}));
}

static int small_number(struct view digits)
{
    int value = 0;
    for (size_t i = 0; i < digits.size; i++)
        value = value * 10 + (digits.data[i] - '0');
    return value;
}

/* A version such as 6.1.7601 is no date. Databases write the last day of 9999 for "never". */
static bool is_plausible(struct date date)
{
    return (date.year >= YEAR_MIN && date.year <= YEAR_MAX) ||
           (date.year == 9999 && date.month == 12 && date.day == 31);
}

bool csv_read_date(struct view rest, bool is_day_first, struct buf *out)
{
    struct view parts[3];
    for (size_t i = 0; i < 3; i++) {
        parts[i] = take_digits(&rest);
        if (i < 2 ? parts[i].size == 0 || parts[i].size > 2 || !take_one_of(&rest, "/.-")
                  : parts[i].size != 4)
            return false;
    }
    if (parts[1].data[-1] != parts[2].data[-1])
        return false;
    struct date date = {small_number(parts[2]), small_number(parts[is_day_first]),
                        small_number(parts[!is_day_first])};
    bool has_time = rest.size > 2 && (rest.data[0] == ' ' || rest.data[0] == 'T') &&
                    isdigit(rest.data[1]) && memchr(rest.data, ':', MIN(rest.size, 4)) != NULL;
    if ((rest.size > 0 && !has_time) || date.month < 1 || date.month > 12 || date.day < 1 ||
        !is_plausible(date) || date_from_days(days_from_date(date)).day != date.day)
        return false;
    buf_printf(out, "%04d-%02d-%02d%.*s", date.year, date.month, date.day, VIEW_ARGS(rest));
    return true;
}

bool csv_read_time(struct view value, struct buf *out)
{
    size_t digits = 0;
    while (digits < value.size && isdigit(value.data[value.size - 1 - digits]))
        digits++;
    uint8_t sign = digits < value.size ? value.data[value.size - 1 - digits] : 0;
    bool is_short = (sign == '+' || sign == '-') && (digits == 2 || digits == 4);
    size_t minutes = is_short ? digits - 2 : 0;
    size_t start = out->size;
    buf_put(out, value.data, value.size - minutes);
    if (is_short)
        buf_printf(out, ":%.2s", minutes ? (const char *)value.data + value.size - minutes : "00");
    return timestamp_parse(view_from(buf_view(out), start), &(int64_t){0}, &(struct time_style){0},
                           &(bool){0});
}

bool csv_is_numeral(struct view value)
{
    struct view rest = value;
    take_one_of(&rest, "-");
    while (take_digits(&rest).size > 0 && take_one_of(&rest, ".,"))
        continue;
    return rest.size == 0 && isdigit(value.data[value.size - 1]);
}

/* A version has only dots, and no zeros to pad its parts. */
enum csv_spelling csv_spelling_of(struct view date)
{
    bool has_short_part = false;
    do {
        struct view part = take_digits(&date);
        if (part.size > 0 && part.data[0] == '0')
            return SPELT_AS_DATE;
        has_short_part |= part.size == 1;
    } while (take_one_of(&date, "."));
    return date.size > 0 ? SPELT_AS_DATE : has_short_part ? SPELT_AS_VERSION : SPELT_AS_EITHER;
}
