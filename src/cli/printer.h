/* Rows on standard output, as a table for people or as JSON or CSV for programs. */
#pragma once

#include "base/arena.h"
#include "base/json.h"
#include "base/memory.h"

enum output_format {
    OUTPUT_TABLE,
    OUTPUT_JSON,
    OUTPUT_CSV,
};

MUST_USE bool output_format_parse(const char *name, enum output_format *out);
/* Reports a write that failed, such as to a full disk. */
MUST_USE enum status output_flush(struct error *err);
/* One line on standard error, after the program's name. */
PRINTF_LIKE(1) void print_problem(const char *format, ...);

/* Text for people on standard output, with control characters spelled out but for its newlines. */
void print_lines(struct view text);

/* Start one zeroed but for its format. In JSON it takes rows of one cell, and prints that. */
struct printer {
    enum output_format format;
    size_t columns;
    size_t *widths;
    struct arena arena;
    VEC(struct view) held; /* a table's first rows, until its widths are settled */
    bool settled;
    struct buf line;
};

void printer_header(struct printer *printer, const struct view *names, size_t count);
/* A null cell is NULL. */
void printer_row(struct printer *printer, const struct view *cells);
void printer_finish(struct printer *printer);

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* `columns` is ended by NULL. JSON shows the whole objects. */
void printer_object_header(struct printer *printer, const char *const *columns);
void printer_object(struct printer *printer, const json_t *object, const char *const *columns);
void print_objects(enum output_format format, const json_t *objects, const char *const *columns);
/* One object, with a line for each of these members that it has. */
void print_members(enum output_format format, const json_t *object, const char *const *members);
