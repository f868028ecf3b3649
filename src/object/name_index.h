/* Indexes that keep a value under an object's name, in order of name. Private to this folder. */
#pragma once

#include "object/names.h"

enum {
    KEY_VERSIONS = 'O', /* then a tag */
    KEY_LAYERS = 'X',   /* likewise */
};

enum name_index {
    INDEX_OBJECTS, /* the named_blob that is current */
    INDEX_CHAINS,  /* the head of the name's versions */
    INDEX_PASTS,   /* what snapshots see in place of the current object */
    INDEX_CHANGED, /* nothing: a clone no longer takes the name from its snapshot */
};

static inline struct key key_of_tag(char space, char tag)
{
    return key_of_bytes(space, view_of(&tag, 1));
}

/* `out` is in `arena`, or null if the name has no value. */
MUST_USE enum status name_index_get(struct meta_batch *batch, enum name_index index,
                                    struct view name, struct arena *arena, struct view *out,
                                    struct error *err);
/* A null value removes the name. */
MUST_USE enum status name_index_set(struct meta_batch *batch, enum name_index index,
                                    struct view name, struct view value, struct error *err);

typedef bool name_index_visit(void *context, struct view name, struct view value);

/* Visits, at one moment, the names from `from` on that start with `prefix`. */
MUST_USE enum status name_index_scan(struct meta *meta, enum name_index index, struct view prefix,
                                     struct view from, name_index_visit *visit, void *context,
                                     struct error *err);

/* A stretch of keys, which are names without their bucket. Several indexes are read through one
 * window, and each may end it earlier, so what is left of it is covered by all of them. */
struct key_window {
    struct meta *meta;
    struct view prefix;
    struct view from;
    struct view until; /* the first key that it leaves out; null if it reaches the end */
    size_t rows_max;
    struct arena arena; /* of all that is read through it */
};

struct key_row {
    struct view key;
    struct view value;
    bool is_upper; /* see rows_overlay */
};

struct key_rows {
    struct key_row *items;
    size_t count;
};

/* The names from `from` on that start with `prefix`. Both must start with one "BUCKET/". */
struct key_window window_open(struct meta *meta, struct view prefix, struct view from);
MUST_USE enum status window_read(struct key_window *window, enum name_index index,
                                 const char *bucket, struct key_rows *out, struct error *err);
/* Moves on to the keys after it, and frees the rows. False if there are none. */
bool window_advance(struct key_window *window);
void window_close(struct key_window *window);
/* Merges the rows that are in the window. An upper row wins, or hides its key if its value is
 * null. */
struct key_rows rows_overlay(struct key_window *window, struct key_rows lower,
                             struct key_rows upper);

struct view name_join(struct arena *arena, const char *bucket, struct view key);
/* What follows the bucket and its slash. */
struct view name_key_part(struct view name);
