/* The columns that every topic's table has, and the hidden ones that its files have too.
 * docs/storage-format.md describes what they hold. */
#pragma once

#include "format/column.h"

enum own_column {
    COLUMN_PARTITION,
    COLUMN_OFFSET,
    COLUMN_TIMESTAMP,
    COLUMN_INGESTED,
    COLUMN_KEY,
    COLUMN_HEADER_KEY,
    COLUMN_HEADER_VALUE,
    COLUMN_TEXT,
    COLUMN_RAW,
    COLUMN_ERROR,
    COLUMN_EXTRA,
    COLUMN_SHAPE,
    COLUMN_SHAPE_TEXT,
    COLUMN_RESIDUE,
    OWN_COLUMNS
};

/* What the shape column says about a row's value. */
enum {
    VALUE_IS_NULL,
    VALUE_IS_TEXT,
    VALUE_IS_RAW,
    VALUE_IS_RESIDUE,
    VALUE_FIRST_SHAPE, /* and up: the shapes of the row's block, in the order of their first use */
};

/* A residue is a run of these, each with its data. Those of a hole start with the hole's number. */
enum residue_kind {
    RESIDUE_TIMESTAMP = 1,
    RESIDUE_HEADERS = 2,
    RESIDUE_VALUE = 3, /* with a recipe, a patch */
    RESIDUE_HOLE_TEXT = 4,
    RESIDUE_HOLE_ZEROS = 5,
    RESIDUE_HOLE_ESCAPES = 6,
    RESIDUE_HOLE_TIME_STYLE = 7,
    RESIDUE_HOLE_SPELLING = 8,
    RESIDUE_HOLE_ENTRIES = 9,
};

enum {
    KAFKA_PARTITION_FIELD_ID = 1,
    INGESTED_FIELD_ID = 4,
    KAFKA_KEY_FIELD_ID = 5,
    /* The definition level of a header's key, and of a null value. The list is never null. */
    HEADER_DEFINITION = 3,
};

/* The schema of a new table. */
void layout_new_schema(struct schema *out);
void layout_add_hidden(struct schema *schema);
/* Whether a field is ours rather than from the records' values. */
bool layout_owns(int32_t field_id);
bool layout_hides(int32_t field_id);
/* Whether a value's field must not have this name. */
bool layout_reserves(struct view lower_case_name);
/* Finds our columns among a file's. False if one is missing or is not as it should be. */
MUST_USE bool layout_find(const struct columns *columns, size_t positions[OWN_COLUMNS]);
