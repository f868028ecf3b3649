/* Creates, grows, alters and deletes topics in metadata. The dispatcher follows each commit. */
#include "stream/internal.h"

#include "stream/topic_lock.h"

#include <ctype.h>

static struct key topic_key(const char *name)
{
    return key_of_bytes(KEY_TOPIC, view_text(name));
}

/* `added` may be empty. */
static void stage_topic(struct meta_batch *batch, struct topic *topic, struct stream_run added,
                        const json_t *settings)
{
    OWNED(vec_free) VEC(struct stream_run) runs = {0};
    for (int32_t i = 0; i < topic->partitions; i++) {
        uint64_t id = topic_stream(topic, i)->id;
        if (runs.count == 0 || vec_last(&runs)->first_stream + vec_last(&runs)->count != id)
            vec_push(&runs, (struct stream_run){id, 0});
        vec_last(&runs)->count++;
    }
    if (added.count > 0)
        vec_push(&runs, added);
    OWNED(buf_free) struct buf value = {0};
    buf_put(&value, &topic->id, sizeof topic->id);
    buf_put_uvarint(&value, runs.count);
    vec_each(run, &runs) {
        buf_put_uvarint(&value, run->first_stream);
        buf_put_uvarint(&value, run->count);
    }
    json_to_buf(settings, &value);
    batch_put(batch, topic_key(topic->name), buf_view(&value));
}

enum status topic_check_name(struct view name, struct error *err)
{
    bool legal = name.size > 0 && name.size <= TOPIC_NAME_MAX_BYTES && !view_is(name, ".") &&
                 !view_is(name, "..");
    for (size_t i = 0; legal && i < name.size; i++)
        legal = isalnum(name.data[i]) || (name.data[i] != 0 && strchr("._-", name.data[i]));
    if (legal)
        return OK;
    name.size = MIN(name.size, 80);
    return error_set(err, ERR_INVALID,
                     "'%.*s' is not a topic name: use 1 to %d letters, digits, '.', '_' and '-'",
                     VIEW_ARGS(name), TOPIC_NAME_MAX_BYTES);
}

/* Needs admin_lock, under which nothing that it reads can change. */
static enum status check_table_is_free(const struct topic *topic,
                                       const struct topic_options *options, struct error *err)
{
    if (!options->table_enable)
        return OK;
    OWNED(topic_release) struct topic *other = topic_asking_for(topic->owner, &options->table_name);
    if (other == NULL || other == topic)
        return OK;
    return error_set(err, ERR_INVALID,
                     "topic %s already writes to table %s.%s; set another table.name", other->name,
                     options->table_name.space, options->table_name.name);
}

static json_t *with_defaults(const struct streams *streams, const struct topic_plan *plan)
{
    json_t *settings = json_object();
    const char *name;
    json_t *value;
    bool internal = view_starts_with(plan->name, view_text("_")) ||
                    topic_settings_compact(plan->settings, streams->options.topic_defaults);
    json_object_foreach((json_t *)streams->options.topic_defaults, name, value)
        if (!internal || !view_starts_with(view_text(name), view_text("table.")))
            json_object_set_new(settings, name, json_copy(value));
    json_object_foreach((json_t *)plan->settings, name, value)
        json_object_set_new(settings, name, json_copy(value));
    return settings;
}

/* Takes ids for the streams that bring the topic up to `partitions`. */
static enum status plan_streams(const struct topic *topic, int64_t partitions,
                                struct meta_batch *batch, struct stream_run *out, struct error *err)
{
    *out = (struct stream_run){.count = (uint64_t)partitions - (uint64_t)topic->partitions};
    if (partitions < 1 || partitions > TOPIC_PARTITIONS_MAX ||
        topic->owner->by_id.count + out->count > STREAMS_MAX)
        return error_set(err, ERR_OUT_OF_RANGE,
                         "a topic has 1 to %d partitions, and a server %d at most",
                         TOPIC_PARTITIONS_MAX, STREAMS_MAX);
    return batch_take_ids(batch, "stream", out->count, &out->first_stream, err);
}

enum status topic_create(struct streams *streams, const struct topic_plan *plan, struct topic **out,
                         struct error *err)
{
    TRY(topic_check_name(plan->name, err));
    OWNED(admin_end) struct streams *held = NULL;
    TRY(admin_begin(streams, &held, err));
    if (map_get(&streams->topics, plan->name) != NULL)
        return error_set(err, ERR_EXISTS, "topic %.*s already exists", VIEW_ARGS(plan->name));
    OWNED(topic_release) struct topic *topic = topic_new(streams, plan->name, uuid_random());
    OWNED(batch_free) struct meta_batch batch = {.meta = streams->meta};
    struct stream_run run;
    TRY(plan_streams(topic, plan->partitions, &batch, &run, err));
    topic->settings = with_defaults(streams, plan);
    TRY(topic_options_parse(topic->name, topic->settings, &topic->options, err));
    TRY(check_table_is_free(topic, &topic->options, err));
    if (plan->check_only)
        return OK;
    stage_topic(&batch, topic, run, topic->settings);
    TRY(admin_commit(streams, &batch, err));
    *out = topic_find(streams, plan->name);
    return OK;
}

static enum status topic_gone(const struct topic *topic, struct error *err)
{
    return error_set(err, ERR_NOT_FOUND, "topic %s was deleted", topic->name);
}

enum status topic_grow(struct topic *topic, int64_t partitions, bool check_only, struct error *err)
{
    OWNED(admin_end) struct streams *held = NULL;
    TRY(admin_begin(topic->owner, &held, err));
    if (topic->deleted)
        return topic_gone(topic, err);
    if (partitions <= topic->partitions)
        return error_set(err, ERR_OUT_OF_RANGE,
                         "topic %s already has %d partitions, and their number can only grow",
                         topic->name, topic_partitions(topic));
    OWNED(batch_free) struct meta_batch batch = {.meta = topic->owner->meta};
    struct stream_run run;
    TRY(plan_streams(topic, partitions, &batch, &run, err));
    if (check_only)
        return OK;
    stage_topic(&batch, topic, run, topic->settings);
    return admin_commit(topic->owner, &batch, err);
}

static enum status check_table_unmoved(struct topic *topic, const struct topic_options *options,
                                       struct meta_batch *batch, struct error *err)
{
    if (table_name_equal(&options->table_name, &topic->options.table_name) &&
        options->table_partition_by == topic->options.table_partition_by)
        return OK;
    OWNED(buf_free) struct buf binding = {0};
    enum status status = batch_get(batch, key_of_uuid(KEY_BINDING, topic->id), &binding, err);
    if (status == OK)
        return error_set(err, ERR_UNSUPPORTED,
                         "table.name and table.partition.by cannot change once the table exists");
    return status == ERR_NOT_FOUND ? OK : status;
}

/* A setting that is taken away falls to the server's default, as in Kafka. That turns no table on,
 * and a default that the topic never had stays away from it. */
static void restore_defaults(const struct topic *topic, json_t *settings)
{
    struct topic_plan plan = {view_text(topic->name), .settings = settings};
    json_auto_t *whole = with_defaults(topic->owner, &plan);
    const char *name;
    json_t *value;
    json_object_foreach(whole, name, value)
        if (json_object_get(topic->settings, name) != NULL &&
            (topic->options.table_enable || strcmp(name, "table.enable") != 0))
            json_object_set(settings, name, value);
}

enum status topic_alter(struct topic *topic, const json_t *changes, bool replace, bool check_only,
                        struct error *err)
{
    struct streams *streams = topic->owner;
    OWNED(admin_end) struct streams *held = NULL;
    TRY(admin_begin(streams, &held, err));
    if (topic->deleted)
        return topic_gone(topic, err);
    json_auto_t *settings = replace ? json_object() : topic_given_settings(topic);
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)changes, name, value) {
        if (json_is_null(value))
            json_object_del(settings, name);
        else
            json_object_set_new(settings, name, json_copy(value));
    }
    restore_defaults(topic, settings);
    struct topic_options options;
    TRY(topic_options_parse(topic->name, settings, &options, err));
    TRY(check_table_is_free(topic, &options, err));
    OWNED(batch_free) struct meta_batch batch = {.meta = streams->meta};
    TRY(topic_lock_check_options(&batch, topic, &options, err));
    TRY(check_table_unmoved(topic, &options, &batch, err));
    if (check_only)
        return OK;
    stage_topic(&batch, topic, (struct stream_run){0}, settings);
    return admin_commit(streams, &batch, err);
}

/* Other nodes may not have heard of the pause that was to keep the table whole. */
static enum status check_converted(void *context, struct error *err)
{
    struct topic *topic = context;
    LOCKED(&topic->owner->lock);
    for (int32_t i = 0; topic->pauses > 0 && topic->options.table_enable && i < topic->partitions;
         i++) {
        struct stream_bounds bounds = topic_stream(topic, i)->bounds;
        if (stream_next_to_convert(bounds) < bounds.end)
            return error_set(err, ERR_UNAVAILABLE,
                             "nothing was deleted, as records have come meanwhile; try again");
    }
    return OK;
}

enum status topic_delete(struct topic *topic, struct error *err)
{
    struct streams *streams = topic->owner;
    OWNED(admin_end) struct streams *held = NULL;
    TRY(admin_begin(streams, &held, err));
    if (topic->deleted)
        return topic_gone(topic, err);
    OWNED(batch_free) struct meta_batch batch = {.meta = streams->meta};
    TRY(topic_require_unlocked(&batch, topic, "it cannot be deleted", err));
    batch_delete(&batch, key_of_uuid(KEY_RECORD_LOCK, topic->id));
    batch_delete(&batch, topic_key(topic->name));
    TRY(topic_tables_stage_unbinding(topic, &batch, err));
    for (int32_t i = 0; i < topic->partitions; i++)
        batch_put(&batch, key_of_u64(KEY_DEAD_STREAM, topic_stream(topic, i)->id), view_text(""));
    return admin_commit_if(streams, &batch, check_converted, topic, err);
}

enum status topic_require(struct topic *topic, struct meta_batch *batch, struct error *err)
{
    /* So that no change is in metadata but not yet in the topic's options. */
    LOCKED(&topic->owner->admin_lock);
    OWNED(buf_free) struct buf value = {0};
    enum status status = batch_get(batch, topic_key(topic->name), &value, err);
    if (status == ERR_NOT_FOUND ||
        (status == OK && !view_starts_with(buf_view(&value), MAP_KEY(topic->id))))
        return topic_gone(topic, err);
    TRY(status);
    return feed_sync(topic->owner->shared.cluster, err);
}
