#include "stream/topic_tables.h"

#include "stream/internal.h"

struct key bound_topic_key(struct uuid table, struct uuid topic)
{
    struct key key = key_of_uuid(KEY_BOUND_TOPIC, table);
    key_add(&key, MAP_KEY(topic));
    return key;
}

static struct uuid uuid_at(struct view bytes)
{
    struct uuid id = {0};
    struct cursor in = cursor_of(bytes);
    cursor_copy(&in, &id, sizeof id);
    return id;
}

struct finding {
    struct streams *streams;
    struct topics *out;
};

static bool add_bound(void *context, struct view key, struct view value)
{
    (void)value;
    struct finding *finding = context;
    struct topic *topic =
        topic_find_by_id(finding->streams, uuid_at(view_from(key, 1 + sizeof(struct uuid))));
    if (topic != NULL)
        vec_push(finding->out, topic);
    return true;
}

enum status topics_bound_to(struct streams *streams, struct uuid table, struct topics *out,
                            struct error *err)
{
    return meta_scan(streams->meta, key_of_uuid(KEY_BOUND_TOPIC, table), add_bound,
                     &(struct finding){streams, out}, err);
}

struct indexing {
    struct meta_batch batch;
    struct map known;
};

static void indexing_free(struct indexing *indexing)
{
    batch_free(&indexing->batch);
    map_free(&indexing->known);
}

static bool note_known(void *known, struct view key, struct view value)
{
    (void)value;
    map_put(known, key, known);
    return true;
}

static bool add_if_missing(void *context, struct view key, struct view value)
{
    struct indexing *indexing = context;
    struct key bound = bound_topic_key(uuid_at(value), uuid_at(view_from(key, 1)));
    if (map_get(&indexing->known, key_view(&bound)) == NULL)
        batch_put(&indexing->batch, bound, view_text(""));
    return true;
}

enum status topic_tables_upgrade(struct streams *streams, struct error *err)
{
    OWNED(indexing_free) struct indexing indexing = {{.meta = streams->meta}};
    TRY(meta_scan(streams->meta, key_of(KEY_BOUND_TOPIC), note_known, &indexing.known, err));
    TRY(meta_scan(streams->meta, key_of(KEY_BINDING), add_if_missing, &indexing, err));
    /* It needs no condition: a binding ends only with its topic or its table, and ids never return.
     */
    return batch_commit(&indexing.batch, err);
}

enum status topic_tables_stage_unbinding(const struct topic *topic, struct meta_batch *batch,
                                         struct error *err)
{
    struct key key = key_of_uuid(KEY_BINDING, topic->id);
    OWNED(buf_free) struct buf binding = {0};
    enum status status = batch_get(batch, key, &binding, err);
    if (status != OK)
        return status == ERR_NOT_FOUND ? OK : status;
    batch_delete(batch, bound_topic_key(uuid_at(buf_view(&binding)), topic->id));
    batch_delete(batch, key);
    return OK;
}

/* A name's unused bytes may be anything, so it is no key as it is. */
static struct view name_key(const struct table_name *name, char (*bytes)[sizeof *name])
{
    char *end = stpcpy(stpcpy(*bytes, name->space) + 1, name->name);
    return view_of(*bytes, (size_t)(end - *bytes));
}

void topic_tables_enter(struct topic *topic)
{
    char bytes[sizeof(struct table_name)];
    if (topic->options.table_enable)
        map_put(&topic->owner->topics_by_table, name_key(&topic->options.table_name, &bytes),
                topic);
    topic->settings_version++;
    topic->table_progress = TABLE_UNSEEN;
}

void topic_tables_leave(struct topic *topic)
{
    char bytes[sizeof(struct table_name)];
    struct view key = name_key(&topic->options.table_name, &bytes);
    if (map_get(&topic->owner->topics_by_table, key) == topic)
        map_remove(&topic->owner->topics_by_table, key);
}

struct topic *topic_asking_for(struct streams *streams, const struct table_name *name)
{
    char bytes[sizeof *name];
    LOCKED(&streams->lock);
    return topic_retain(map_get(&streams->topics_by_table, name_key(name, &bytes)));
}

static bool has_records_waiting(const struct topic *topic)
{
    for (int32_t i = 0; i < topic->partitions; i++)
        if (stream_unconverted(topic->table[i]->bounds) > 0)
            return true;
    return false;
}

void topics_with_table_work(struct streams *streams, enum table_progress stage, struct topics *out)
{
    LOCKED(&streams->lock);
    for (struct map_walk walk = {0}; map_next(&streams->topics_by_table, &walk);) {
        struct topic *topic = walk.value;
        if (topic->table_progress < stage || has_records_waiting(topic))
            vec_push(out, topic_retain(topic));
    }
}

uint64_t topic_settings_version(struct topic *topic)
{
    LOCKED(&topic->owner->lock);
    return topic->settings_version;
}

void topic_reach_stage(struct topic *topic, enum table_progress stage, uint64_t version)
{
    LOCKED(&topic->owner->lock);
    if (topic->settings_version == version)
        topic->table_progress = MAX(topic->table_progress, stage);
}
