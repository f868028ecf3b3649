#include "stream/key_table.h"

#include "base/memory.h"
#include "base/random.h"

#include <xxhash.h>

enum {
    FIRST_SLOTS = 1024
};

struct key_slot {
    XXH128_hash_t hash;
    int64_t end; /* the offset plus one, so that 0 is a free slot */
};

static struct key_slot *find(const struct key_table *table, XXH128_hash_t hash)
{
    for (size_t at = hash.low64;; at++) {
        struct key_slot *slot = &table->slots[at & (table->slot_count - 1)];
        if (slot->end == 0 || XXH128_isEqual(slot->hash, hash))
            return slot;
    }
}

static XXH128_hash_t hash_of(const struct key_table *table, struct view key)
{
    return XXH3_128bits_withSeed(key.data, key.size, table->seed);
}

static void grow(struct key_table *table)
{
    struct key_table old = *table;
    if (old.slots == NULL)
        table->seed = random_u64();
    table->slot_count = MAX(2 * old.slot_count, FIRST_SLOTS);
    table->slots = mem_zeroed(table->slot_count * sizeof *table->slots);
    for (size_t i = 0; old.slots != NULL && i < old.slot_count; i++)
        if (old.slots[i].end != 0)
            *find(table, old.slots[i].hash) = old.slots[i];
    free(old.slots);
}

bool key_table_put(struct key_table *table, struct view key, int64_t offset)
{
    if (table->slots == NULL ||
        (table->keys >= table->slot_count / 4 * 3 && table->keys < table->keys_max))
        grow(table);
    XXH128_hash_t hash = hash_of(table, key);
    struct key_slot *slot = find(table, hash);
    if (slot->end == 0 && table->keys == table->keys_max)
        return false;
    table->keys += slot->end == 0;
    *slot = (struct key_slot){hash, offset + 1};
    return true;
}

int64_t key_table_get(const struct key_table *table, struct view key)
{
    return table->slots ? find(table, hash_of(table, key))->end - 1 : -1;
}

void key_table_free(struct key_table *table)
{
    free(table->slots);
    table->slots = NULL;
}
