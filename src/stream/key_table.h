/* The latest offset of each key, in bounded memory. A key is known by 128 bits of its hash. */
#pragma once

#include "base/buffer.h"

/* Start one with its first member. */
struct key_table {
    size_t keys_max;
    size_t keys;
    size_t slot_count;
    struct key_slot *slots;
    uint64_t seed;
};

/* Returns false, and changes nothing, if the key is new and the table is full. */
MUST_USE bool key_table_put(struct key_table *table, struct view key, int64_t offset);
/* -1 for an unknown key. */
int64_t key_table_get(const struct key_table *table, struct view key);
void key_table_free(struct key_table *table);
