/* Metadata keys. The first byte says whose a key is; docs/storage-format.md gives the values. */
#pragma once

#include "base/cursor.h"
#include "base/random.h"

enum key_space {
    KEY_COUNTER = '#',        /* name */
    KEY_CLUSTER = '@',        /* (nothing), or a pool */
    KEY_SCRUB = '%',          /* (nothing) */
    KEY_PLOG = 'p',           /* PLog */
    KEY_BLOB = 'b',           /* blob */
    KEY_BLOB_IN_PLOG = 'x',   /* PLog, blob */
    KEY_LAST_JOIN = '+',      /* (nothing) */
    KEY_NAME = 'o',           /* bucket, path */
    KEY_TOPIC = 'k',          /* name */
    KEY_STREAM = 't',         /* stream */
    KEY_PRODUCER = 'i',       /* stream, producer id */
    KEY_SLICE = 's',          /* stream, last offset */
    KEY_STREAM_IN_PLOG = 'l', /* PLog, stream */
    KEY_LOG_POSITION = 'w',   /* node */
    KEY_CONVERTED = 'v',      /* stream */
    KEY_HOLD = 'h',           /* stream, last offset */
    KEY_DEAD_STREAM = 'd',    /* stream */
    KEY_GROUP_OFFSET = 'g',   /* stream, group */
    KEY_NAMESPACE = 'N',      /* namespace */
    KEY_TABLE_NAME = 'T',     /* namespace, name */
    KEY_TABLE = 'U',          /* table */
    KEY_SCHEMA = 'C',         /* table, schema id */
    KEY_SNAPSHOT = 'S',       /* table, version */
    KEY_FILE = 'F',           /* table, and more; read only by table/upgrade.c */
    KEY_PUBLISHED = 'P',      /* table */
    KEY_BINDING = 'B',        /* topic id */
    KEY_SOURCES = 'K',        /* table */
};

enum {
    KEY_MAX_BYTES = 511, /* LMDB's limit */
    VALUE_VERSION = 1,   /* the first byte of every value */
};

/* Callers bound the names that go into one. */
struct key {
    size_t size;
    uint8_t bytes[KEY_MAX_BYTES];
};

static inline void key_add(struct key *key, struct view bytes)
{
    ASSERT(bytes.size <= KEY_MAX_BYTES - key->size);
    if (bytes.size > 0)
        memcpy(key->bytes + key->size, bytes.data, bytes.size);
    key->size += bytes.size;
}

static inline void key_add_u64(struct key *key, uint64_t number)
{
    uint8_t bytes[8];
    store_u64(bytes, number);
    key_add(key, view_of(bytes, sizeof bytes));
}

static inline struct key key_of(char space)
{
    struct key key;
    key.size = 1;
    key.bytes[0] = (uint8_t)space;
    return key;
}

static inline struct key key_of_bytes(char space, struct view bytes)
{
    struct key key = key_of(space);
    key_add(&key, bytes);
    return key;
}

static inline struct key key_of_uuid(char space, struct uuid id)
{
    return key_of_bytes(space, view_of(id.bytes, sizeof id.bytes));
}

static inline struct key key_of_u64(char space, uint64_t number)
{
    struct key key = key_of(space);
    key_add_u64(&key, number);
    return key;
}

static inline struct key key_of_pair(char space, uint64_t first, uint64_t second)
{
    struct key key = key_of_u64(space, first);
    key_add_u64(&key, second);
    return key;
}

static inline struct view key_view(const struct key *key)
{
    return view_of(key->bytes, key->size);
}

/* Reads the parts of a stored key, after its first byte. */
static inline struct cursor key_parts(struct view key)
{
    return cursor_of(view_from(key, 1));
}
