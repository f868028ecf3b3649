/* The topics and their streams in memory, as metadata describes them. */
#include "stream/internal.h"

struct topic *topic_new(struct streams *streams, struct view name, struct uuid id)
{
    struct topic *topic = mem_zeroed(sizeof *topic);
    topic->owner = streams;
    atomic_init(&topic->references, 1);
    topic->name = view_to_text(name);
    topic->id = id;
    return topic;
}

/* The new streams are in the service's index before anybody can find them through the topic. */
static void add_streams(struct topic *topic, struct stream_run run)
{
    size_t before = (size_t)topic->partitions;
    struct stream **table = topic->table;
    if (before + run.count > topic->table_capacity) {
        topic->table_capacity = MAX(before + run.count, 2 * before);
        table = (struct stream **)mem_zeroed(topic->table_capacity * sizeof(struct stream *));
        for (size_t i = 0; i < before; i++)
            table[i] = topic->table[i];
        vec_push(&topic->tables, table);
    }
    LOCKED(&topic->owner->lock);
    for (size_t i = 0; i < run.count; i++) {
        struct stream *stream = table[before + i] = mem_zeroed(sizeof *stream);
        *stream = (struct stream){.topic = topic,
                                  .id = run.first_stream + i,
                                  .partition = (int32_t)(before + i),
                                  .bounds.epoch = topic->owner->epoch};
        map_put(&topic->owner->by_id, MAP_KEY(stream->id), stream);
    }
    topic->table = table;
    topic->partitions = (int32_t)(before + run.count);
}

struct topic *topic_retain(struct topic *topic)
{
    if (topic != NULL)
        atomic_fetch_add(&topic->references, 1);
    return topic;
}

void topic_release(struct topic **reference)
{
    struct topic *topic = *reference;
    *reference = NULL;
    if (topic == NULL || atomic_fetch_sub(&topic->references, 1) > 1)
        return;
    for (int32_t i = 0; i < topic->partitions; i++) {
        struct stream *stream = topic_stream(topic, i);
        stream_free(stream);
        free(stream);
    }
    json_decref(topic->settings);
    vec_each(table, &topic->tables)
        free((void *)*table);
    vec_free(&topic->tables);
    free(topic->name);
    free(topic);
}

static void release_value(void *value)
{
    topic_release(&(struct topic *){value});
}

static void withdraw(struct streams *streams, struct topic *topic)
{
    LOCKED(&streams->lock);
    topic->deleted = true;
    commit_log_spoil(streams, topic);
    for (int32_t i = 0; i < topic->partitions; i++) {
        map_remove(&streams->by_id, MAP_KEY(topic_stream(topic, i)->id));
        stream_notify(topic_stream(topic, i));
    }
    group_offsets_forget_deleted(streams);
    topics_forget_order(streams);
    topic_tables_leave(topic);
    map_remove(&streams->topics_by_id, MAP_KEY(topic->id));
    release_value(map_remove(&streams->topics, view_text(topic->name)));
}

/* Needs `lock`. */
static void set_settings(struct topic *topic, json_t *settings, const struct topic_options *options)
{
    json_decref(topic->settings);
    topic->settings = json_incref(settings);
    topic_tables_leave(topic);
    topic->options = *options;
    topic_tables_enter(topic);
    for (int32_t i = 0; i < topic->partitions && !options->cache_enable; i++)
        topic_stream(topic, i)->cached_until_ms = 0;
}

static enum status update_topic(struct streams *streams, struct topic *known, struct view name,
                                struct view value, struct error *err)
{
    struct cursor in = cursor_of(value);
    struct uuid id;
    cursor_copy(&in, &id, sizeof id);
    OWNED(vec_free) VEC(struct stream_run) runs = {0};
    uint64_t partitions = 0;
    for (size_t left = cursor_count(&in); left > 0; left--) {
        struct stream_run run = {.first_stream = cursor_uvarint(&in)};
        run.count = cursor_uvarint(&in);
        partitions += MIN(run.count, TOPIC_PARTITIONS_MAX + 1);
        vec_push(&runs, run);
    }
    json_auto_t *settings = json_from_view(cursor_rest(&in));
    if (settings == NULL || partitions == 0 || partitions > TOPIC_PARTITIONS_MAX)
        return meta_damaged(err, "a topic");
    OWNED(topic_release) struct topic *topic = known ? topic_retain(known) : topic_new(streams, name, id);
    struct topic_options options;
    TRY(topic_options_parse(topic->name, settings, &options, err));
    uint64_t skipped = (uint64_t)topic->partitions;
    vec_each(run, &runs) {
        uint64_t had = MIN(skipped, run->count);
        skipped -= had;
        if (had < run->count)
            add_streams(topic, (struct stream_run){run->first_stream + had, run->count - had});
    }
    LOCKED(&streams->lock);
    set_settings(topic, settings, &options);
    map_put(&streams->topics_by_id, MAP_KEY(topic->id), topic);
    if (known != NULL)
        return OK;
    map_put(&streams->topics, name, topic_retain(topic));
    topics_forget_order(streams);
    return OK;
}

enum status dispatcher_apply(struct streams *streams, struct view name, struct view value,
                             struct error *err)
{
    OWNED(topic_release) struct topic *known = topic_find(streams, name);
    if (known != NULL && (value.data == NULL || !view_starts_with(value, MAP_KEY(known->id)))) {
        withdraw(streams, known);
        topic_release(&known);
    }
    return value.data ? update_topic(streams, known, name, value, err) : OK;
}

struct loading {
    struct streams *streams;
    enum status status;
    struct error *err;
};

static bool visit_topic(void *context, struct view key, struct view value)
{
    struct loading *loading = context;
    loading->status = dispatcher_apply(loading->streams, view_from(key, 1), value, loading->err);
    return loading->status == OK;
}

enum status dispatcher_load(struct streams *streams, struct error *err)
{
    struct loading loading = {streams, OK, err};
    TRY(meta_scan(streams->meta, key_of(KEY_TOPIC), visit_topic, &loading, err));
    return loading.status;
}

void dispatcher_free(struct streams *streams)
{
    map_free_with(&streams->topics, release_value);
    vec_free(&streams->sorted_topics);
    map_free(&streams->topics_by_id);
    map_free(&streams->topics_by_table);
    map_free(&streams->by_id);
}
