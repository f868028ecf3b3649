/* A shape: the literal bytes of a JSON record, with typed holes that name columns by field id. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "format/column.h"
#include "format/timestamp.h"

enum hole_kind {
    HOLE_NONE = 0, /* ends the shape */
    HOLE_BOOLEAN = 1,
    HOLE_LONG = 2,
    HOLE_DOUBLE = 3,
    HOLE_TIME = 4,
    HOLE_STRING = 5,
    HOLE_NUMBER_TEXT = 6, /* a number that only a string column can hold */
};

enum {
    /* This many bytes can be read from the start of any literal, for copies of a fixed size. */
    LITERAL_READABLE_BYTES = 32
};

struct hole {
    struct view literal; /* what comes before it */
    enum hole_kind kind;
    struct time_style style;
    size_t column; /* its position among the file's columns */
    /* Outside lists a hole may hold null. Inside, null is part of the literal. */
    bool nullable;
};

struct shape {
    struct hole *items; /* the last is HOLE_NONE */
    size_t count;
};

/* Appends one literal and hole to a shape's text, which is its stored form. */
void shape_text_add(struct buf *text, struct view literal, enum hole_kind kind, int32_t field_id,
                    struct time_style style);

/* The positions of a file's columns by field id. Values are columns. */
void shape_index_columns(const struct columns *columns, struct map *index);
/* False if the text is malformed, or does not suit the columns. */
MUST_USE bool shape_parse(struct view text, const struct columns *columns, const struct map *index,
                          struct arena *arena, struct shape *out);
