/* Reads one CSV value as a number, a date or a time, as spreadsheets and databases spell them.
 * A reading that fails may have appended part of its result. */
#pragma once

#include "base/buffer.h"

struct csv_number {
    bool has_fraction;
    bool has_groups;
};

/* 1,234.5 with `has_point`, or else 1.234,5. Appends it as JSON. */
bool csv_read_number(struct view rest, bool has_point, struct csv_number *number, struct buf *out);
/* 31/12/2024 or 31.12.2024, perhaps with a time, which is kept. Appends it in ISO's order. */
bool csv_read_date(struct view rest, bool is_day_first, struct buf *out);
/* Databases export a zone as +02 or +0200. Appends the time with it as RFC 3339 wants it. */
bool csv_read_time(struct view value, struct buf *out);

/* Whether a value, which is not empty, has only digits and marks. */
bool csv_is_numeral(struct view value);

enum csv_spelling {
    SPELT_AS_DATE,    /* 01.02.2024 */
    SPELT_AS_VERSION, /* 1.2.2024 */
    SPELT_AS_EITHER,  /* 10.12.2024 */
};

/* `date` reads as one. */
enum csv_spelling csv_spelling_of(struct view date);
