/* Sends an input line by line, as its bytes arrive. */
#pragma once

#include "client/input.h"
#include "sql/file_records.h"

struct line_rules {
    bool trusts_bytes; /* it is sent even if it starts as something that is not UTF-8 text */
    bool skips_blank;
    bool strips; /* a byte order mark, and a CR that ends a line */
};

/* The sink gets a null record before each wait for more. */
MUST_USE enum status send_lines(struct input *input, struct line_rules rules,
                                const struct record_sink *sink, struct error *err);
/* Refuses what starts as a spreadsheet, an archive or the like. */
MUST_USE enum status check_is_text(struct view start, struct error *err);
