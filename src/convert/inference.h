/* Decides which column each part of a JSON record goes to, and grows the schema to suit.
 *
 * 1. A key's first column is its primary. A value goes there if it fits without loss, and otherwise
 *    to a sibling of its own type, or failing that to `_extra`.
 * 2. A column keeps its key when it is renamed, and takes its new name as a key too.
 * 3. Only a column that no file has yet may be widened, or turned into a map.
 */
#pragma once

#include "base/map.h"
#include "format/json_tree.h"
#include "format/partitioning.h"

#define SOURCES_ORIGINS "origins"

/* Where one node goes. */
struct placement {
    struct field *field;         /* NULL if it has no column */
    const struct field *primary; /* set if `field` is a sibling */
    bool extra;
};

/* A column that files have, and a new sibling whose type may hold all of its values too. */
struct outgrown {
    const struct field *primary;
    const struct field *sibling;
};

struct inference {
    struct schema schema;
    /* By field id, the key of each field, which is its name if it is not listed. Other members have
     * notes on the fields. */
    json_t *sources;
    bool sources_changed;
    int32_t first_new_id;
    size_t columns_max;
    size_t columns_left;
    const struct partition_spec *spec; /* the table's, or NULL */
    json_t *definition;                /* and what that borrows from */
    struct arena arena;
    bool promoted; /* a column that files have got a wider type */
    VEC(struct outgrown) outgrown;
    bool changed;                     /* the schema grew or widened; its user clears this */
    VEC(struct placement) placements; /* one for each node of the last tree */

    struct map primaries;   /* by parent id and key */
    struct map aliases;     /* the same, by the new names of those that were renamed */
    struct map declared;    /* the same, by the keys of declared ones in lower case */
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

/* Whether a key with this primary sends a string or a number to a sibling of that type. */
bool inference_sends_to_sibling(struct inference *inference, const struct field *primary,
                                const struct json_node *scalar, enum field_type sibling);

/* The key's columns: 0 is its primary, and its siblings follow. NULL past the last. */
struct field *inference_column(struct inference *inference, const struct field *parent,
                               const char *key, size_t nth);
const char *inference_key_of(const struct inference *inference, const struct field *field);
/* Adds a column of the model's type, as a sibling if the key has one, even past the limit. Structs
 * in it are left empty, for the caller to fill. */
struct field *inference_add(struct inference *inference, struct field *parent, const char *key,
                            const struct field *model);
/* Iceberg's promotion, in place. False if the types or inference_may_retype forbid it. */
bool inference_promote(struct inference *inference, struct field *field, const struct field *model);
/* Whether it is neither declared nor the source of any partition spec that the table has. */
bool inference_may_retype(const struct inference *inference, const struct field *field);
bool inference_is_declared(const struct inference *inference, const struct field *field);
void inference_declare(struct inference *inference, struct field *field, enum json_form form);
/* Columns with a form of their own keep it. */
void inference_forget_declarations(struct inference *inference);
/* These take a member of a struct. The second gives its name, key and place to a new column. */
void inference_remove(struct inference *inference, struct field *field);
struct field *inference_replace(struct inference *inference, struct field *field,
                                const struct field *model);
/* Notes, for erasure, that `old`, a column of `before`, was folded into `field`. */
void inference_note_origin(struct inference *inference, const struct field *field,
                           const struct inference *before, const struct field *old);
/* New columns then never get the name of one of its fields. */
void inference_set_spec(struct inference *inference, const struct partition_spec *spec);

/* Notes that the table's spec gave too many partitions for each to get a file. */
void inference_note_crowded_spec(struct inference *inference);
/* Appends a sentence to a JSON array for each place that a primary's misfits went to. */
void inference_warn(const struct inference *inference, json_t *warnings);

/* The integers that a double holds exactly. */
static inline bool long_fits_double(int64_t value)
{
    return value >= -((int64_t)1 << 53) && value <= (int64_t)1 << 53;
}
