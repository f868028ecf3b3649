/* A shape: the literal bytes of a JSON record, with typed holes that name columns by field id. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "format/json_typed.h"
#include "format/timestamp.h"

enum hole_kind {
    HOLE_NONE = 0, /* ends the shape */
    HOLE_BOOLEAN = 1,
    HOLE_LONG = 2,
    HOLE_DOUBLE = 3,
    HOLE_TIME = 4,
    HOLE_STRING = 5,
    HOLE_NUMBER_TEXT = 6, /* a number that only a string column can hold */
    HOLE_JSON = 7,
    HOLE_TYPED = 8,
    HOLE_MAP = 9, /* a whole object, outside lists; its column has the keys */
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
    const struct hole_detail *detail; /* of the last two kinds */
};

/* The punctuation of a map that has entries, with the white space around it. */
struct map_marks {
    struct view open;
    struct view colon;
    struct view comma;
    struct view close;
};

struct hole_detail {
    struct field type;
    struct spelling spelling;
    struct map_marks marks;
    struct hole key;
    struct hole value;
};

struct shape {
    struct hole *items; /* the last is HOLE_NONE */
    size_t count;
    struct recipe *recipe; /* instead of holes, for Avro and Protobuf */
};

/* Appends one literal and hole to a shape's text, which is its stored form. */
void shape_text_add(struct buf *text, struct view literal, enum hole_kind kind, int32_t field_id);
/* What must follow a time's hole, a typed one, and a map's. After the last comes its value's hole.
 */
void shape_text_add_style(struct buf *text, struct time_style style);
void shape_text_add_type(struct buf *text, const struct field *type, struct spelling spelling);
void shape_text_add_marks(struct buf *text, const struct map_marks *marks);

/* As shapes and residues have it. Equal spellings give equal numbers. */
static inline uint64_t spelling_pack(struct spelling spelling)
{
    return (uint64_t)spelling.nanos << 11 | (uint64_t)spelling.digits << 3 |
           (uint64_t)(spelling.zulu << 2 | spelling.variant << 1 | spelling.quoted);
}

static inline struct spelling spelling_unpack(uint64_t bits)
{
    return (struct spelling){bits & 1, bits & 2, bits & 4, (uint8_t)(bits >> 3),
                             (uint16_t)(bits >> 11)};
}

/* The positions of a file's columns by field id. Values are columns. */
void shape_index_columns(const struct columns *columns, struct map *index);
/* False if the text is malformed, or does not suit the columns. */
MUST_USE bool shape_parse(struct view text, const struct columns *columns, const struct map *index,
                          struct arena *arena, struct shape *out);
