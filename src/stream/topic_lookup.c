/* Finding topics and their streams. It touches only memory, so any thread may do it. */
#include "stream/internal.h"

struct topic *topic_find(struct streams *streams, struct view name)
{
    LOCKED(&streams->lock);
    return topic_retain(map_get(&streams->topics, name));
}

struct topic *topic_find_by_id(struct streams *streams, struct uuid id)
{
    LOCKED(&streams->lock);
    return topic_retain(map_get(&streams->topics_by_id, MAP_KEY(id)));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(struct topic *const *)a)->name, (*(struct topic *const *)b)->name);
}

/* Returns whether they are in order. */
static bool retain_all(struct streams *streams, struct topics *out, uint64_t *changes)
{
    LOCKED(&streams->lock);
    *changes = streams->topic_changes;
    vec_each(topic, &streams->sorted_topics)
        vec_push(out, topic_retain(*topic));
    if (out->count == streams->topics.count)
        return true;
    for (struct map_walk walk = {0}; map_next(&streams->topics, &walk);)
        vec_push(out, topic_retain(walk.value));
    return false;
}

/* Sorting would be most of the cost, so its result is kept until a topic comes or goes. */
void topics_list(struct streams *streams, struct topics *out)
{
    ASSERT(out->count == 0);
    uint64_t changes;
    if (retain_all(streams, out, &changes) || out->count == 0)
        return;
    qsort((void *)out->items, out->count, sizeof(struct topic *), compare_names);
    LOCKED(&streams->lock);
    if (changes == streams->topic_changes && streams->sorted_topics.count == 0)
        vec_each(topic, out)
            vec_push(&streams->sorted_topics, *topic);
}

void topics_forget_order(struct streams *streams)
{
    streams->topic_changes++;
    streams->sorted_topics.count = 0;
}

void topics_release(struct topics *topics)
{
    vec_each(topic, topics)
        topic_release(topic);
    vec_free(topics);
}

const char *topic_name(const struct topic *topic)
{
    return topic->name;
}

struct uuid topic_id(const struct topic *topic)
{
    return topic->id;
}

int32_t topic_partitions(const struct topic *topic)
{
    return topic->partitions;
}

struct stream *topic_stream(struct topic *topic, int32_t partition)
{
    bool exists = topic != NULL && partition >= 0 && partition < topic->partitions;
    return exists ? topic->table[partition] : NULL;
}

struct topic_options topic_options(struct topic *topic)
{
    LOCKED(&topic->owner->lock);
    return topic->options;
}

json_t *topic_given_settings(struct topic *topic)
{
    LOCKED(&topic->owner->lock);
    return json_deep_copy(topic->settings);
}

const json_t *topic_defaults(const struct streams *streams)
{
    return streams->options.topic_defaults;
}
