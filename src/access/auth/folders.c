#include "access/auth/folders.h"

#include "access/auth/acl.h"
#include "base/thread.h"

#define CLAIM_MS (7 * DAY_MS)

struct folder_list {
    struct map owners; /* by folder */
    struct arena arena;
    int64_t read_us;
    int64_t oldest_claim_ms;
};

struct folders {
    struct meta *meta;
    const struct clock *clock;
    pthread_mutex_t loading;
    pthread_mutex_t lock; /* of the list; it is never held while metadata is read */
    struct folder_list list;
};

static void list_free(struct folder_list *list)
{
    map_free(&list->owners);
    arena_free(&list->arena);
}

struct folders *folders_new(struct meta *meta, const struct clock *clock)
{
    struct folders *folders = mem_zeroed(sizeof *folders);
    *folders = (struct folders){meta, clock, .list.read_us = INT64_MIN};
    pthread_mutex_init(&folders->loading, NULL);
    pthread_mutex_init(&folders->lock, NULL);
    return folders;
}

void folders_free(struct folders *folders)
{
    list_free(&folders->list);
    free(folders);
}

static void add_owner(struct folder_list *list, struct view prefix, struct view resource,
                      struct uuid table)
{
    struct folder_owner *owner = arena_alloc(&list->arena, sizeof *owner);
    *owner = (struct folder_owner){resource, table};
    const char *folder = arena_printf(&list->arena, "%.*s/", VIEW_ARGS(prefix));
    owner->next = map_put(&list->owners, view_text(folder), owner);
}

struct claim {
    int64_t made_ms;
    struct view prefix;
    struct view resource;
};

static struct claim claim_of(struct view value)
{
    struct cursor in = cursor_of(value);
    struct claim claim = {cursor_varint(&in)};
    claim.prefix = cursor_sized(&in);
    claim.resource = cursor_rest(&in);
    return claim;
}

static int64_t oldest_claim_ms(const struct folders *folders)
{
    return clock_now_ms(folders->clock) - CLAIM_MS;
}

static bool add_claim(void *context, struct view key, struct view value)
{
    (void)key;
    struct folder_list *list = context;
    struct claim claim = claim_of(value);
    if (claim.made_ms >= list->oldest_claim_ms)
        add_owner(list, claim.prefix, arena_copy(&list->arena, claim.resource), (struct uuid){0});
    return true;
}

static bool is_as_of(struct folders *folders, int64_t since_us)
{
    LOCKED(&folders->lock);
    return folders->list.read_us >= since_us;
}

enum status folders_update(struct folders *folders, int64_t since_us, struct error *err)
{
    if (is_as_of(folders, since_us))
        return OK;
    LOCKED(&folders->loading);
    if (is_as_of(folders, since_us))
        return OK;
    OWNED(list_free) struct folder_list list = {.read_us = steady_us(),
                                     .oldest_claim_ms = oldest_claim_ms(folders)};
    OWNED(vec_free) struct table_list tables = {0};
    /* Claims first: one that a commit replaces meanwhile is then seen twice, and never missed. */
    TRY(meta_scan(folders->meta, key_of(KEY_CLAIM), add_claim, &list, err));
    TRY(catalog_all_tables(folders->meta, &tables, err));
    vec_each(table, &tables)
        add_owner(&list, view_text(table->prefix), table_resource(&table->name, &list.arena),
                  table->id);
    LOCKED(&folders->lock);
    struct folder_list old = folders->list;
    folders->list = list;
    list = old;
    return OK;
}

static bool visit_owners(struct view folder, const struct folder_owner *owner, folder_visit *visit,
                         void *context)
{
    while (owner != NULL && !visit(context, folder, owner))
        owner = owner->next;
    return owner != NULL;
}

bool folders_visit_around(struct folders *folders, struct view object, folder_visit *visit,
                          void *context)
{
    LOCKED(&folders->lock);
    for (struct view folder = object; folder.size > 0; folder.size--) {
        const struct folder_owner *owner =
            folder.data[folder.size - 1] == '/' ? map_get(&folders->list.owners, folder) : NULL;
        if (owner != NULL) {
            visit_owners(folder, owner, visit, context);
            return true;
        }
    }
    return false;
}

void folders_visit_below(struct folders *folders, struct view prefix, folder_visit *visit,
                         void *context)
{
    LOCKED(&folders->lock);
    for (struct map_walk walk = {0}; map_next(&folders->list.owners, &walk);)
        if (view_starts_with(walk.key, prefix) &&
            visit_owners(walk.key, walk.value, visit, context))
            return;
}

/* With a null prefix, it is how the keys of all the name's claims start. */
static struct key claim_key(const struct table_name *name, struct view prefix)
{
    OWNED(arena_free) struct arena arena = {0};
    struct key key = key_of(KEY_CLAIM);
    key_add_hash(&key, table_resource(name, &arena));
    if (prefix.data != NULL)
        key_add_hash(&key, prefix);
    return key;
}

struct claiming {
    struct meta_batch batch;
    int64_t now_ms;
};

static bool drop_if_old(void *context, struct view key, struct view value)
{
    struct claiming *claiming = context;
    if (claiming->now_ms - claim_of(value).made_ms > CLAIM_MS)
        batch_delete(&claiming->batch, key_of_bytes(KEY_CLAIM, view_from(key, 1)));
    return true;
}

enum status folders_claim(struct folders *folders, const struct table_name *name,
                          struct view prefix, struct error *err)
{
    OWNED(arena_free) struct arena arena = {0};
    OWNED(buf_free) struct buf value = {0};
    struct claiming claiming = {{folders->meta}, clock_now_ms(folders->clock)};
    buf_put_varint(&value, claiming.now_ms);
    buf_put_sized(&value, prefix);
    buf_put_view(&value, table_resource(name, &arena));
    enum status status = meta_scan(folders->meta, key_of(KEY_CLAIM), drop_if_old, &claiming, err);
    batch_put(&claiming.batch, claim_key(name, prefix), buf_view(&value));
    if (status == OK)
        status = batch_commit(&claiming.batch, err);
    batch_free(&claiming.batch);
    return status;
}

void folders_stage_unclaim(struct meta_batch *batch, const struct table_name *name,
                           struct view prefix)
{
    batch_delete(batch, claim_key(name, prefix));
}

struct latest_claim {
    int64_t made_ms;
    struct buf *prefix;
};

static bool keep_if_later(void *context, struct view key, struct view value)
{
    (void)key;
    struct latest_claim *latest = context;
    struct claim claim = claim_of(value);
    if (claim.made_ms >= latest->made_ms) {
        latest->made_ms = claim.made_ms;
        latest->prefix->size = 0;
        buf_put_view(latest->prefix, claim.prefix);
    }
    return true;
}

enum status folders_find_claim(struct folders *folders, const struct table_name *name,
                               struct buf *prefix, struct error *err)
{
    return meta_scan(folders->meta, claim_key(name, (struct view){0}), keep_if_later,
                     &(struct latest_claim){oldest_claim_ms(folders), prefix}, err);
}
