#include "sql/feed_files.h"

#include "base/map.h"

#include <xxhash.h>

enum {
    PATH_HASH_DIGITS = 32 /* which end a file's id */
};

static int compare_ids(const void *left, const void *right)
{
    return view_compare(json_view(json_object_get(*(json_t *const *)left, "id")),
                        json_view(json_object_get(*(json_t *const *)right, "id")));
}

/* `plan` with only the files that `other` lacks. */
static json_t *without(struct job *job, json_t *plan, const json_t *other)
{
    OWNED(map_free) struct map paths = {0};
    OWNED(vec_free) VEC(json_t *) kept = {0};
    size_t i;
    json_t *file;
    json_array_foreach(json_object_get(other, "files"), i, file)
        map_put(&paths, json_view(json_object_get(file, "path")), file);
    json_array_foreach(json_object_get(plan, "files"), i, file)
        if (map_get(&paths, json_view(json_object_get(file, "path"))) == NULL)
            vec_push(&kept, file);
    if (kept.count > 0)
        qsort((void *)kept.items, kept.count, sizeof *kept.items, compare_ids);
    json_t *files = json_array();
    vec_each(item, &kept)
        json_array_append(files, *item);
    json_t *result = job_keep(job, plan ? json_copy(plan) : json_object());
    json_object_set_new(result, "files", files);
    return result;
}

struct file_change file_change_between(struct job *job, json_t *before, json_t *after)
{
    return (struct file_change){without(job, after, before), without(job, before, after)};
}

bool file_ids_are_neighbours(struct view a, struct view b)
{
    return a.size == b.size && a.size >= PATH_HASH_DIGITS &&
           memcmp(a.data, b.data, a.size - PATH_HASH_DIGITS) == 0;
}

int64_t hash_neighbours(const json_t *plan, struct view id)
{
    uint64_t hash = 0;
    size_t i;
    json_t *file;
    json_array_foreach(json_object_get(plan, "files"), i, file) {
        struct view other = json_view(json_object_get(file, "id"));
        if (file_ids_are_neighbours(id, other))
            hash = XXH3_64bits_withSeed(other.data, other.size, hash);
    }
    return (int64_t)(hash >> 1);
}

static bool does(const json_t *snapshot, const char *operation)
{
    return json_text_is(json_object_get(snapshot, "summary"), "operation", operation);
}

static bool brings_nothing(const json_t *snapshot)
{
    return does(snapshot, "replace") || does(snapshot, "delete");
}

/* Comparing files gives the right rows between any two snapshots, as after a rollback. Going commit
 * by commit spares reading what compaction wrote, and shows rows that were deleted again. */
enum step_kind choose_step(const json_t *snapshots, int64_t from, int64_t target, int64_t *to)
{
    *to = target;
    if (from == target)
        return STEP_NONE;
    OWNED(vec_free) VEC(const json_t *) line = {0}; /* the newest first */
    int64_t wanted = target;
    for (size_t i = json_array_size(snapshots); i-- > 0 && wanted != from;) {
        const json_t *snapshot = json_array_get(snapshots, i);
        if (json_get_integer(snapshot, "snapshot-id") != wanted)
            continue;
        vec_push(&line, snapshot);
        const json_t *parent = json_object_get(snapshot, "parent-snapshot-id");
        wanted = json_is_integer(parent) ? json_integer_value(parent) : FEED_EMPTY;
    }
    if (wanted != from || line.count == 0)
        return STEP_CHANGE;
    const json_t *first = *vec_last(&line);
    size_t last = line.count - 1;
    while (last > 0 &&
           (brings_nothing(first) ? brings_nothing(line.items[last - 1])
                                  : does(first, "append") && does(line.items[last - 1], "append")))
        last--;
    *to = json_get_integer(line.items[last], "snapshot-id");
    return brings_nothing(first) ? STEP_SKIP : STEP_CHANGE;
}
