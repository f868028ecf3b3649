/* The table layer's keys, beyond those in meta/key.h, and a way to work through many of them. */
#pragma once

#include "base/arena.h"
#include "format/table_name.h"
#include "meta/meta.h"

enum {
    KEY_DEFINITION = 'A',      /* table */
    KEY_GHOST = 'D',           /* table, version */
    KEY_INDEXED_FILE = 'E',    /* table, spec, partition, content, sequence number, path's hash */
    KEY_RETIRED = 'G',         /* table, version, hash */
    KEY_SNAPSHOT_LOG = 'H',    /* table, inverted version */
    KEY_SNAPSHOT_ID = 'I',     /* table, snapshot id */
    KEY_PENDING = 'J',         /* table, version, ordinal */
    KEY_USAGE = 'L',           /* object's name */
    KEY_LISTED_MANIFEST = 'M', /* table, path's hash */
    KEY_METADATA_FILES = 'Q',  /* table */
    KEY_FILE_KEYS = 'u',       /* table, snapshot id, path's hash */
    KEY_VIEW = 'R',            /* namespace, name */
};

/* The key of one of a table's numbered things. */
struct key table_key(char space, struct uuid table, uint64_t number);
struct key name_key(char space, const struct table_name *name);
/* Adds 16 bytes that stand for any others. */
void key_add_hash(struct key *key, struct view bytes);

struct stored_pair {
    struct key key;
    struct view value;
};

/* Some keys and their values, in memory. Start one with its prefix. */
struct key_page {
    struct key prefix;
    struct stored_pair *items;
    size_t count;
    size_t capacity;
    struct arena arena;
};

/* Replaces the page with the next, which is empty at the end. */
MUST_USE enum status key_page_next(struct meta *meta, struct key_page *page, struct error *err);
void key_page_free(struct key_page *page);

/* Like batch_get, but a key that is absent is no error. */
MUST_USE enum status batch_find(struct meta_batch *batch, struct key key, struct buf *value,
                                bool *found, struct error *err);
/* The numbers as varints, and then `rest`. */
void batch_put_numbers(struct meta_batch *batch, struct key key, const int64_t *numbers,
                       size_t count, struct view rest);
