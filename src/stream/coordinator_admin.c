/* What administrators do to groups: describing, listing, deleting, and moving their offsets. */
#include "cluster/cluster.h"
#include "stream/coordinator_internal.h"

const char *group_state_name(enum group_state state)
{
    static const char *const names[] = {"Empty", "PreparingRebalance", "CompletingRebalance",
                                        "Stable", "Dead"};
    return names[state];
}

struct group_summary coordinator_describe(struct coordinator *coordinator, struct view name,
                                          struct arena *arena)
{
    OWNED(saved_groups_free) struct map saved = {0};
    if (!coordinator_has(coordinator, name) && name.size <= GROUP_NAME_MAX_BYTES)
        group_store_load_one(coordinator->meta, name, &saved);
    LOCKED(&coordinator->lock);
    const struct group *group = map_get(saved.count ? &saved : &coordinator->groups, name);
    if (group != NULL)
        return group_summarise(group, true, arena);
    bool exists = group_offsets_exist(coordinator->streams, name);
    return (struct group_summary){arena_copy(arena, name), exists ? GROUP_EMPTY : GROUP_DEAD};
}

struct listing {
    const struct coordinator *coordinator;
    const struct map *saved; /* with it, other nodes' groups are listed too */
    struct arena *arena;
    VEC(struct group_summary) groups;
};

static void list_if_only_offsets(void *context, struct view name)
{
    struct listing *listing = context;
    const struct coordinator *coordinator = listing->coordinator;
    const struct map *known =
        coordinator_owns(coordinator, name) ? &coordinator->groups : listing->saved;
    if (known != NULL && map_get(known, name) == NULL)
        vec_push(&listing->groups, (struct group_summary){arena_copy(listing->arena, name)});
}

static int compare_names(const void *a, const void *b)
{
    return view_compare(((const struct group_summary *)a)->name,
                        ((const struct group_summary *)b)->name);
}

static struct group_summaries list_groups(struct coordinator *coordinator, const struct map *saved,
                                          struct arena *arena)
{
    struct listing listing = {coordinator, saved, arena};
    {
        LOCKED(&coordinator->lock);
        for (struct map_walk walk = {0}; map_next(&coordinator->groups, &walk);)
            if (coordinator_owns(coordinator, walk.key))
                vec_push(&listing.groups, group_summarise(walk.value, false, arena));
        for (struct map_walk walk = {0}; saved != NULL && map_next(saved, &walk);)
            if (!coordinator_owns(coordinator, walk.key))
                vec_push(&listing.groups, group_summarise(walk.value, false, arena));
        group_offsets_each_group(coordinator->streams, list_if_only_offsets, &listing);
    }
    struct group_summaries all;
    arena_array(arena, &all, listing.groups.count);
    for (size_t i = 0; i < all.count; i++)
        all.items[i] = listing.groups.items[i];
    vec_free(&listing.groups);
    qsort(all.items, all.count, sizeof *all.items, compare_names);
    return all;
}

struct group_summaries coordinator_list(struct coordinator *coordinator, struct arena *arena)
{
    return list_groups(coordinator, NULL, arena);
}

struct group_summaries coordinator_list_all(struct coordinator *coordinator, struct arena *arena)
{
    OWNED(saved_groups_free) struct map saved = {0};
    /* Without them, their offsets still show that they exist. */
    if (cluster_of(coordinator->meta) != NULL)
        (void)!group_store_load(coordinator->meta, &saved, &(struct error){0});
    return list_groups(coordinator, &saved, arena);
}

/* A change to offsets enters the log under the lock, so no member can join in between. */
static struct log_write *prepare_write(struct awaited_write *awaited)
{
    awaited_write_start(awaited);
    return &awaited->write;
}

static enum group_result await_write(struct awaited_write *awaited)
{
    return awaited_write_finish(awaited, &(struct error){0}) == OK ? GROUP_OK : GROUP_UNAVAILABLE;
}

static enum group_result find_existing(struct coordinator *coordinator, struct view name,
                                       struct group **out)
{
    if (coordinator_find(coordinator, name, out) == GROUP_ELSEWHERE)
        return GROUP_ELSEWHERE;
    return *out || group_offsets_exist(coordinator->streams, name) ? GROUP_OK : GROUP_NOT_FOUND;
}

enum group_result coordinator_delete_group(struct coordinator *coordinator, struct view name)
{
    struct awaited_write offsets;
    struct awaited_write membership;
    {
        LOCKED(&coordinator->lock);
        struct group *group;
        enum group_result result = find_existing(coordinator, name, &group);
        if (result != GROUP_OK)
            return result;
        if (group != NULL && group->state != GROUP_EMPTY)
            return GROUP_NOT_EMPTY;
        if (group != NULL)
            coordinator_forget(coordinator, group);
        group_store_then(coordinator->store, &prepare_write(&membership)->done);
        group_offsets_delete(coordinator->streams, name, NULL, prepare_write(&offsets));
    }
    await_write(&membership);
    return await_write(&offsets);
}

enum group_result coordinator_delete_offsets(struct coordinator *coordinator, struct view name,
                                             const struct group_offset_list *offsets,
                                             struct map *in_use)
{
    struct awaited_write awaited;
    {
        LOCKED(&coordinator->lock);
        struct group *group;
        enum group_result result = find_existing(coordinator, name, &group);
        if (result != GROUP_OK)
            return result;
        if (group != NULL && group->state != GROUP_EMPTY && !group_add_topics(group, in_use))
            return GROUP_NOT_EMPTY;
        OWNED(vec_free) struct group_offset_list unused = {0};
        vec_each(offset, offsets)
            if (map_get(in_use, offset->topic) == NULL)
                vec_push(&unused, *offset);
        group_offsets_delete(coordinator->streams, name, &unused, prepare_write(&awaited));
    }
    return await_write(&awaited);
}

enum status coordinator_set_offsets(struct coordinator *coordinator, struct view name,
                                    const struct group_offset_list *offsets, struct error *err)
{
    if (name.size > GROUP_NAME_MAX_BYTES)
        return error_set(err, ERR_INVALID, "a group's name has %d bytes at most",
                         GROUP_NAME_MAX_BYTES);
    struct awaited_write awaited;
    {
        LOCKED(&coordinator->lock);
        struct group *group;
        if (coordinator_find(coordinator, name, &group) == GROUP_ELSEWHERE)
            return error_set(err, ERR_UNAVAILABLE, "the group is moving to another node");
        if (group != NULL && group->state != GROUP_EMPTY)
            return error_set(err, ERR_CONFLICT, "group %.*s has members; stop them first",
                             VIEW_ARGS(name));
        TRY(group_offsets_commit(coordinator->streams, name, offsets, prepare_write(&awaited),
                                 err));
    }
    await_write(&awaited);
    *err = awaited.write.result;
    return err->code;
}
