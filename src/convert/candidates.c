#include "convert/candidates.h"

#include "convert/binding.h"
#include "object/names.h"
#include "stream/hold.h"
#include "stream/topic_tables.h"

static struct data_file copy_without_stats(const struct data_file *file, struct arena *arena)
{
    struct data_file bare = *file;
    bare.stats = (struct column_stats_list){0};
    return data_file_copy(&bare, arena);
}

void candidates_add(struct candidates *found, const struct scan_task *task)
{
    struct rewrite_input input = {copy_without_stats(task->file, &found->arena)};
    vec_each(deletes, &task->deletes) {
        struct data_file *copy = map_get(&found->deletes, (*deletes)->path);
        if (copy == NULL) {
            copy = arena_alloc(&found->arena, sizeof *copy);
            *copy = copy_without_stats(*deletes, &found->arena);
            map_put(&found->deletes, copy->path, copy);
        }
        vec_push(&input.deletes, copy);
    }
    vec_push(&found->inputs, input);
    found->bytes += MIN(input.file.size_bytes, INT64_MAX / CANDIDATES_MAX);
    found->has_deletes |= task->deletes.count > 0;
}

struct holder_search {
    struct map inputs; /* by blob */
    struct topic *topic;
};

static bool note_hold(void *context, const struct hold *hold)
{
    struct holder_search *search = context;
    for (size_t i = 0; i < hold->file_count; i++) {
        struct rewrite_input *input = map_get(&search->inputs, MAP_KEY(hold->files[i]));
        if (input != NULL) {
            input->holder = search->topic;
            input->holds++;
        }
    }
    return true;
}

static void holder_search_free(struct holder_search *search)
{
    map_free(&search->inputs);
}

enum status candidates_find_holders(struct candidates *found, struct meta *meta,
                                    struct streams *streams, struct uuid table, struct error *err)
{
    OWNED(holder_search_free) struct holder_search search = {0};
    vec_each(input, &found->inputs) {
        struct named_blob named;
        struct view name = location_object(input->file.path);
        enum status status = name.data ? name_get(meta, name, &named, err) : ERR_NOT_FOUND;
        if (status == ERR_NOT_FOUND)
            continue; /* it is reported when its bin is checked */
        TRY(status);
        input->blob = named.blob;
        map_put(&search.inputs, MAP_KEY(input->blob), input);
    }
    TRY(topics_bound_to(streams, table, &found->topics, err));
    vec_each(topic, &found->topics) {
        search.topic = *topic;
        for (int32_t i = 0; i < topic_partitions(*topic); i++)
            TRY(stream_scan_holds(topic_stream(*topic, i), note_hold, &search, err));
    }
    return OK;
}

void candidates_free(struct candidates *found)
{
    vec_each(input, &found->inputs)
        vec_free(&input->deletes);
    vec_free(&found->inputs);
    map_free(&found->deletes);
    arena_free(&found->arena);
    topics_release(&found->topics);
    *found = (struct candidates){0};
}
