#include "table/keys.h"

#include "base/memory.h"

#include <xxhash.h>

enum {
    PAGE_KEYS = 10000
};

struct key table_key(char space, struct uuid table, uint64_t number)
{
    struct key key = key_of_uuid(space, table);
    key_add_u64(&key, number);
    return key;
}

struct key name_key(char space, const struct table_name *name)
{
    struct key key = key_of_bytes(space, view_of(name->space, strlen(name->space) + 1));
    key_add(&key, view_text(name->name));
    return key;
}

void key_add_hash(struct key *key, struct view bytes)
{
    XXH128_hash_t hash = XXH3_128bits(bytes.data, bytes.size);
    key_add_u64(key, hash.high64);
    key_add_u64(key, hash.low64);
}

static bool collect_pair(void *context, struct view key, struct view value)
{
    struct key_page *page = context;
    vec_push(page, (struct stored_pair){key_of_bytes((char)key.data[0], view_from(key, 1)),
                                        arena_copy(&page->arena, value)});
    return page->count < PAGE_KEYS;
}

enum status key_page_next(struct meta *meta, struct key_page *page, struct error *err)
{
    struct key from = page->count ? vec_last(page)->key : page->prefix;
    if (page->count > 0)
        key_add(&from, view_of("", 1));
    page->count = 0;
    arena_free(&page->arena);
    return meta_scan_from(meta, page->prefix, from, collect_pair, page, err);
}

void key_page_free(struct key_page *page)
{
    free(page->items);
    arena_free(&page->arena);
}

enum status batch_find(struct meta_batch *batch, struct key key, struct buf *value, bool *found,
                       struct error *err)
{
    OWNED(buf_free) struct buf unwanted = {0};
    enum status status = batch_get(batch, key, value ? value : &unwanted, err);
    *found = status == OK;
    return status == ERR_NOT_FOUND ? OK : status;
}

void batch_put_numbers(struct meta_batch *batch, struct key key, const int64_t *numbers,
                       size_t count, struct view rest)
{
    OWNED(buf_free) struct buf value = {0};
    for (size_t i = 0; i < count; i++)
        buf_put_varint(&value, numbers[i]);
    buf_put_view(&value, rest);
    batch_put(batch, key, buf_view(&value));
}
