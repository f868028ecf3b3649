/* Sends an input line by line, as its bytes arrive. */
#pragma once

#include "client/input.h"
#include "format/json_tree.h"
#include "sql/file_records.h"

/* The lines that are no JSON object. They are sent all the same. */
struct stray_lines {
    int64_t count;
    int64_t first;
    struct json_tree tree;
};

void stray_lines_free(struct stray_lines *strays);

struct line_rules {
    bool trusts_bytes; /* it is sent even if it starts as something that is not UTF-8 text */
    bool skips_blank;
    bool strips;                /* a byte order mark, and a CR that ends a line */
    struct stray_lines *strays; /* NULL unless every line should be a JSON object */
};

/* The sink gets a null record before each wait for more. */
MUST_USE enum status send_lines(struct input *input, struct line_rules rules,
                                const struct record_sink *sink, struct error *err);
/* Refuses what starts as a spreadsheet, an archive or the like. */
MUST_USE enum status check_is_text(struct view start, struct error *err);
