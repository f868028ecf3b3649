#include "convert/binding.h"

#include "convert/layout.h"

#include <stdio.h>

enum status binding_get(struct meta_batch *batch, const struct topic *topic, struct table *out,
                        struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(batch_get(batch, key_of_uuid(KEY_BINDING, topic_id(topic)), &value, err));
    struct cursor in = cursor_of(buf_view(&value));
    struct uuid id;
    cursor_copy(&in, &id, sizeof id);
    return table_get(batch, id, out, err);
}

static enum status stage_new_table(struct meta_batch *batch, const struct topic_options *options,
                                   int64_t now_ms, struct table *out, struct error *err)
{
    *out = (struct table){.name = options->table_name,
                          .spec = {options->table_partition_by, INGESTED_FIELD_ID}};
    snprintf(out->spec.name, sizeof out->spec.name, "_ingested_%s",
             transform_name(out->spec.transform));
    OWNED(schema_free) struct schema schema = {0};
    layout_new_schema(&schema);
    return table_stage_create(batch, out, &schema, now_ms, err);
}

enum status binding_ensure(struct meta *meta, struct topic *topic, int64_t now_ms,
                           struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = meta};
    struct table table;
    enum status status = binding_get(&batch, topic, &table, err);
    if (status != ERR_NOT_FOUND)
        return status;
    TRY(topic_require(topic, &batch, err));
    struct topic_options options = topic_options(topic);
    status = table_find(meta, &options.table_name, &table, err);
    TRY(status == ERR_NOT_FOUND ? stage_new_table(&batch, &options, now_ms, &table, err) : status);
    batch_put(&batch, key_of_uuid(KEY_BINDING, topic_id(topic)), MAP_KEY(table.id));
    return batch_commit(&batch, err);
}

enum status binding_load_inference(struct meta *meta, const struct table *table, size_t columns_max,
                                   struct inference *out, struct error *err)
{
    json_auto_t *schema = NULL;
    json_auto_t *sources = NULL;
    TRY(table_get_schema(meta, table, table->schema_id, &schema, err));
    enum status status = meta_get_json(meta, key_of_uuid(KEY_SOURCES, table->id), &sources, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    return inference_init(out, schema, sources, table->last_column_id, columns_max, err);
}

void binding_stage_schema(struct meta_batch *batch, struct table *table,
                          struct inference *inference)
{
    struct schema *schema = &inference->schema;
    bool grew = schema->last_id != table->last_column_id;
    if (grew || inference->sources_changed)
        batch_put_json(batch, key_of_uuid(KEY_SOURCES, table->id), inference->sources);
    if (!grew)
        return;
    struct field visible_root = *schema->root;
    visible_root.children.count -= OWN_COLUMNS - COLUMN_SHAPE;
    table_stage_schema(batch, table, &(struct schema){&visible_root, schema->last_id});
}
