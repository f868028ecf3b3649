/* A recipe is the shape of an Avro or Protobuf record: all that it takes, with no registry, to
 * encode a row's columns as the usual serializers would. Where the original differs from that, the
 * row's residue has a patch. docs/storage-format.md gives the stored form. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "format/column.h"

enum {
    /* No JSON shape starts with this byte, which would be a null literal. */
    RECIPE_MARK = 1
};

struct recipe;

static inline bool is_recipe(struct view shape_text)
{
    return shape_text.size > 0 && shape_text.data[0] == RECIPE_MARK;
}

/* `index` has the columns by field id. NULL if the text is malformed, or does not suit them. */
struct recipe *recipe_parse(struct view text, const struct columns *columns,
                            const struct map *index, struct arena *arena);
/* Appends a row's value, and moves `next_values` past it. Rows must come in order. `patch` may be
 * null. False if the columns make no sense. */
MUST_USE bool recipe_encode(struct recipe *recipe, size_t row, size_t *next_values,
                            struct view patch, struct buf *out);
