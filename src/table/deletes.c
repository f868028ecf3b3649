#include "table/deletes.h"

enum scope {
    SCOPE_TABLE,
    SCOPE_PARTITION,
    SCOPE_FILE,
};

static struct view scope_key(struct delete_set *set, enum scope scope, const struct data_file *file,
                             struct view path)
{
    set->key.size = 0;
    buf_put_u8(&set->key, scope);
    if (scope == SCOPE_FILE) {
        buf_put_view(&set->key, path);
    } else if (scope == SCOPE_PARTITION) {
        buf_put_varint(&set->key, file->spec_id);
        buf_put_view(&set->key, file->partition);
    }
    return buf_view(&set->key);
}

struct view deletes_only_target(const struct data_file *deletes)
{
    const struct column_stats *paths = data_file_stats(deletes, DELETED_PATH_FIELD_ID);
    if (deletes->content != CONTENT_POSITION_DELETES)
        return (struct view){0};
    if (paths != NULL && paths->lower.size > 0 && view_equal(paths->lower, paths->upper))
        return paths->lower;
    return deletes->referenced_path;
}

const struct data_file *delete_set_add(struct delete_set *set, const struct partition_spec *spec,
                                       const struct data_file *file)
{
    struct data_file *copy = arena_alloc(&set->arena, sizeof *copy);
    *copy = data_file_copy(file, &set->arena);
    struct view target = deletes_only_target(file);
    enum scope scope = delete_is_global(spec, file) ? SCOPE_TABLE
                       : target.data                ? SCOPE_FILE
                                                    : SCOPE_PARTITION;
    struct view key = scope_key(set, scope, file, target);
    struct file_refs *refs = map_get(&set->scopes, key);
    if (refs == NULL)
        map_put(&set->scopes, key, refs = arena_alloc(&set->arena, sizeof *refs));
    vec_push(refs, copy);
    return copy;
}

static bool applies(const struct data_file *deletes, const struct data_file *file)
{
    if (deletes->content == CONTENT_EQUALITY_DELETES)
        return file->sequence < deletes->sequence;
    const struct column_stats *paths = data_file_stats(deletes, DELETED_PATH_FIELD_ID);
    return file->sequence <= deletes->sequence &&
           (paths == NULL || paths->lower.data == NULL || paths->upper.data == NULL ||
            (view_compare(paths->lower, file->path) <= 0 &&
             view_compare(file->path, paths->upper) <= 0));
}

void delete_set_match(struct delete_set *set, const struct data_file *file, struct file_refs *out)
{
    for (enum scope scope = SCOPE_TABLE; set->scopes.count > 0 && scope <= SCOPE_FILE; scope++) {
        const struct file_refs *refs =
            map_get(&set->scopes, scope_key(set, scope, file, file->path));
        for (size_t i = 0; refs != NULL && i < refs->count; i++)
            if (applies(refs->items[i], file))
                vec_push(out, refs->items[i]);
    }
}

void delete_set_free(struct delete_set *set)
{
    map_free_with(&set->scopes, vec_free);
    arena_free(&set->arena);
    buf_free(&set->key);
}
