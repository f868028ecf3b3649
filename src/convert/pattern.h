/* A pattern is a shape together with all that splitting a record of that shape into columns needs.
 * Matching one parses only the holes. Learning one takes a full parse. */
#pragma once

#include "convert/inference.h"
#include "convert/shape.h"

struct level {
    uint32_t column;
    int16_t repetition;
    int16_t definition;
};

struct pattern {
    struct shape shape;
    struct view text;
    const struct field **primaries; /* for each hole: set if its column is a sibling */
    struct {
        struct level *items;
        size_t count;
    } levels;          /* for lists, and for columns that have no hole */
    struct view extra; /* for `_extra`, or null */
    /* Another record that matches it could belong in other columns, so it must be learnt too. */
    bool needs_learning;
    int32_t code; /* in the shape column; 0 until a row has used it */
};

/* The patterns of one block of rows. Start one zeroed but for its first two members. */
struct patterns {
    struct inference *inference;
    const struct columns *columns;
    struct arena arena;
    struct map by_text;
    struct map column_index;
    struct json_tree tree;
    struct buf text;
    struct buf extra;
};

/* Finds or makes the pattern of a JSON object. If that changes the schema, it gives NULL. */
MUST_USE enum status patterns_learn(struct patterns *patterns, struct view value,
                                    struct pattern **out, struct error *err);
/* Forgets them all, as a new block or new columns need. */
void patterns_reset(struct patterns *patterns);
void patterns_free(struct patterns *patterns);

/* What one hole held. */
struct hole_value {
    /* Decoded bytes have no data, and start at `number` in `unescaped`. A map's keys and values
     * start at `number` in `entries`, and the size counts its entries. */
    int64_t number;
    struct view bytes;
    bool null;
};

/* Start one zeroed. It may be used again and again. */
struct match {
    VEC(struct hole_value) values;
    VEC(struct hole_value) entries;
    VEC(uint64_t) key_hashes;
    uint64_t hash_seed;
    const uint8_t *end; /* of the record */
    struct buf unescaped;
    struct buf residue;
    struct buf scratch;
};

/* `value` must be UTF-8. */
bool pattern_match(const struct pattern *pattern, struct inference *inference, struct view value,
                   struct match *match);
void pattern_append(const struct pattern *pattern, const struct match *match,
                    struct columns *columns, size_t row);
void match_free(struct match *match);
