/* The volumes' metadata keys. docs/storage-format.md gives the values. */
#pragma once

#include "meta/meta.h"

enum {
    KEY_VOLUMES = 'V'
};

/* The second byte. */
enum volume_key {
    VOLUME_RECORD = 'n',  /* name */
    VOLUME_TENURE = 'w',  /* name */
    VOLUME_NODE = 't',    /* node */
    VOLUME_SHARES = 'r',  /* node */
    VOLUME_GRAVE = 'g',   /* a number of its own */
    VOLUME_SEGMENT = 's', /* segment */
    VOLUME_USE = 'u',     /* segment, leaf */
    VOLUME_DOUBT = 'd',   /* segment */
};

static inline struct key volume_keys(enum volume_key kind)
{
    return key_of_bytes(KEY_VOLUMES, view_of(&(uint8_t){(uint8_t)kind}, 1));
}

static inline struct key volume_key_named(enum volume_key kind, struct view name)
{
    struct key key = volume_keys(kind);
    key_add(&key, name);
    return key;
}

static inline struct key volume_key_of(enum volume_key kind, uint64_t id)
{
    struct key key = volume_keys(kind);
    key_add_u64(&key, id);
    return key;
}

/* What a stored key has after its first two bytes. */
static inline struct view volume_key_rest(struct view key)
{
    return view_from(key, 2);
}

/* Never 0. Ids are random, as a counter would make all volumes' commits conflict. */
static inline uint64_t volume_id_new(void)
{
    return random_u64() | 1;
}
