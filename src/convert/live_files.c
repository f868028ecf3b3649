#include "convert/live_files.h"

#include "table/keys.h"
#include "table/memo.h"

#include <xxhash.h>

static struct live_partition *partition_of(struct live_files *live, const struct data_file *file)
{
    struct key value = key_of_u64(KEY_INDEXED_FILE, (uint64_t)file->spec_id);
    key_add_hash(&value, file->partition);
    struct live_partition *partition = map_get(&live->by_value, key_view(&value));
    if (partition == NULL) {
        partition = arena_alloc(&live->arena, sizeof *partition);
        map_put(&live->by_value, key_view(&value), partition);
        vec_push(&live->partitions, partition);
    }
    return partition;
}

static struct data_file copy_without_stats(struct live_files *live, struct data_file file)
{
    file.stats.count = 0;
    return data_file_copy(&file, &live->arena);
}

struct rewrite_input *live_files_add(struct live_files *live, const struct data_file *file)
{
    struct rewrite_input *input = arena_alloc(&live->arena, sizeof *input);
    struct live_partition *partition = partition_of(live, file);
    input->file = copy_without_stats(live, *file);
    vec_push(&partition->files, input);
    return input;
}

static void add_once(struct file_refs *files, const struct data_file *file)
{
    vec_each(known, files)
        if (*known == file)
            return;
    vec_push(files, file);
}

static bool add_task(void *context, const struct scan_task *task)
{
    struct live_files *live = context;
    struct rewrite_input *input = live_files_add(live, task->file);
    struct live_partition *partition = partition_of(live, task->file);
    vec_each(deletes, &task->deletes) {
        struct data_file *copy = map_get(&live->deletes, (*deletes)->path);
        if (copy == NULL) {
            copy = arena_alloc(&live->arena, sizeof *copy);
            *copy = copy_without_stats(live, **deletes);
            map_put(&live->deletes, copy->path, copy);
        }
        vec_push(&input->deletes, copy);
        add_once(&partition->deletes, copy);
    }
    return true;
}

enum status live_files_load(struct live_files *live, struct error *err)
{
    return table_scan_files(live->options->meta, live->table, add_task, live, err);
}

void live_files_free(struct live_files *live)
{
    vec_each(partition, &live->partitions) {
        vec_each(input, &(*partition)->files)
            vec_free(&(*input)->deletes);
        vec_free(&(*partition)->files);
        vec_free(&(*partition)->deletes);
    }
    vec_free(&live->partitions);
    map_free(&live->by_value);
    map_free(&live->deletes);
    arena_free(&live->arena);
}

struct rewrite live_files_rewrite(const struct live_files *live)
{
    return (struct rewrite){live->options, NULL, live->table};
}

static uint64_t digest_of(const struct file_refs *deletes)
{
    uint64_t sum = 0;
    vec_each(file, deletes)
        sum += XXH3_64bits((*file)->path.data, (*file)->path.size);
    return sum;
}

static struct key name_of(const struct live_files *live, const struct rewrite_input *input,
                          uint64_t digest)
{
    struct key name = table_key(KEY_INDEXED_FILE, live->table->id, digest);
    /* A rollback can bring a path back with another sequence number. */
    key_add_u64(&name, (uint64_t)live->table->rewound_version);
    key_add_hash(&name, input->file.path);
    return name;
}

static size_t bitmap_bytes(const struct rewrite_input *input)
{
    return (size_t)input->file.rows / 8 + 1;
}

static void remember(struct live_files *live, struct rewrite_input *input, uint64_t digest)
{
    struct key name = name_of(live, input, digest);
    if (input->deleted == NULL)
        input->deleted = arena_alloc(&live->arena, bitmap_bytes(input));
    memo_put(live->options->tables->memo, key_view(&name),
             view_of(input->deleted, bitmap_bytes(input)));
}

enum status live_partition_find_deleted(struct live_files *live, struct live_partition *partition,
                                        struct error *err)
{
    uint64_t digest = digest_of(&partition->deletes);
    OWNED(rewrite_free) struct rewrite unknown = live_files_rewrite(live);
    vec_each(input, &partition->files) {
        if ((*input)->deletes.count == 0 || (*input)->file.rows > INT32_MAX)
            continue;
        struct key name = name_of(live, *input, digest);
        (*input)->deleted = arena_alloc(&live->arena, bitmap_bytes(*input));
        if (!memo_get(live->options->tables->memo, key_view(&name), (*input)->deleted,
                      bitmap_bytes(*input)))
            vec_push(&unknown.inputs, *input);
    }
    TRY(rewrite_find_deleted(&unknown, err));
    vec_each(input, &unknown.inputs)
        remember(live, *input, digest);
    unknown.inputs.count = 0; /* they keep their bits */
    return OK;
}

void live_partition_remember(struct live_files *live, const struct live_partition *partition,
                             const struct file_refs *deletes)
{
    uint64_t before = digest_of(&partition->deletes);
    uint64_t after = digest_of(deletes);
    vec_each(input, &partition->files) {
        struct key old = name_of(live, *input, before);
        memo_forget(live->options->tables->memo, key_view(&old));
        if ((*input)->file.rows <= INT32_MAX)
            remember(live, *input, after);
    }
}
