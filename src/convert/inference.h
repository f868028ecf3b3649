/* Decides which column each part of a JSON record goes to, and grows the schema to suit.
 *
 * 1. A key's first column is its primary. A value goes there if it fits without loss, and otherwise
 *    to a sibling of its own type, or failing that to `_extra`.
 * 2. A column keeps its key when it is renamed, and takes its new name as a key too.
 * 3. Only a column that no file has yet may be widened.
 */
#pragma once

#include "base/map.h"
#include "format/json_tree.h"
#include "format/schema.h"

/* Where one node goes. */
struct placement {
    struct field *field;         /* NULL if it has no column */
    const struct field *primary; /* set if `field` is a sibling */
    bool extra;
};

struct inference {
    struct schema schema;
    /* By field id, the key of each field, which is its name if it is not listed. The member
     * "in_extra" has the ids of the primaries that lost a value to `_extra`. */
    json_t *sources;
    bool sources_changed;
    int32_t first_new_id;
    size_t columns_left;
    bool changed;                     /* the schema grew or widened; its user clears this */
    VEC(struct placement) placements; /* one for each node of the last tree */

    struct map primaries;   /* by parent id and key */
    struct map aliases;     /* the same, by the new names of those that were renamed */
    struct map taken_paths; /* in lower case */
    struct buf scratch;
    uint64_t objects_seen;
};

/* Free it even on failure. It takes its own copies of `schema` and `sources`. */
MUST_USE enum status inference_init(struct inference *inference, const json_t *schema,
                                    const json_t *sources, int32_t last_column_id,
                                    size_t columns_max, struct error *err);
void inference_free(struct inference *inference);
void inference_place(struct inference *inference, const struct json_tree *tree);

/* The type of column that a scalar's text would be sent to, by a key with this primary. */
enum field_type inference_sibling_type(struct inference *inference, const struct field *primary,
                                       const struct json_node *scalar);
/* Notes that a spec gave too many partitions for each to get a file. */
void inference_note_crowded_spec(struct inference *inference, int32_t spec_id);
/* Appends a sentence to a JSON array for each place that a primary's misfits went to. */
void inference_warn(const struct inference *inference, json_t *warnings);

/* The integers that a double holds exactly. */
static inline bool long_fits_double(int64_t value)
{
    return value >= -((int64_t)1 << 53) && value <= (int64_t)1 << 53;
}
