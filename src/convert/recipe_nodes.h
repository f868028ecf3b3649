/* A parsed recipe, and how a plan becomes one. */
#pragma once

#include "convert/recipe.h"
#include "convert/wire_plan.h"

enum recipe_flag {
    RECIPE_GROUP = 1,
    RECIPE_PACKED = 2,
    RECIPE_OMITS_IMPLIED = 4,
};

struct recipe_node {
    enum wire_role role;
    unsigned flags;
    uint64_t tag; /* Protobuf's, for one value */
    struct wire_scalar scalar;
    struct wire_value implied;
    int16_t definition;
    int16_t lists; /* that it is in */
    struct {
        struct recipe_node *items; /* in the order in which they are written */
        size_t count;
    } children;
    struct recipe_node *probe; /* a leaf at or below it, whose levels speak for it; or NULL */

    /* Of a leaf. */
    bool is_plain; /* it is in no list, and is written as it is: a varint, or bytes after their size
                    */
    const struct column *column;
    size_t position;
    size_t row; /* in a list: the next level, and the row that it is of */
    size_t level;
};

struct recipe {
    enum wire_format format;
    struct view prefix;
    struct recipe_node root;
    struct {
        struct recipe_node **items;
        size_t count;
    } in_lists;      /* leaves */
    struct buf *out; /* the rest is of the row that is being encoded */
    size_t *next_values;
    size_t row;
    bool failed;
};

/* False if it would be too large. */
MUST_USE bool recipe_write(enum wire_format format, struct view prefix,
                           const struct wire_node *root, struct buf *out);

/* Starts something that follows its length, and returns where. */
size_t recipe_begin_sized(struct buf *out);
void recipe_end_sized(struct buf *out, size_t start, enum wire_coding coding);
/* Each takes a column's value. */
void recipe_put_decimal(const struct recipe_node *leaf, struct wire_value value, struct buf *out);
void recipe_put_uuid(struct view bytes, struct buf *out);
void recipe_put_time_text(enum wire_coding coding, int64_t micros, struct buf *out);
void recipe_put_time_message(enum wire_meaning meaning, int64_t number, struct buf *out);
