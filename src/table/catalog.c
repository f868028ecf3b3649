#include "table/catalog.h"

#include "object/names.h"

#include <stdio.h>

struct key table_key(enum key_space space, struct uuid table, uint64_t number)
{
    struct key key = key_of_uuid(space, table);
    key_add_u64(&key, number);
    return key;
}

static struct key name_key(struct view space, const char *name)
{
    struct key key = key_of_bytes(KEY_TABLE_NAME, space);
    key_add(&key, view_of("", 1));
    key_add(&key, view_text(name));
    return key;
}

static enum status stage_namespace(struct meta_batch *batch, const char *space, struct error *err)
{
    struct key key = key_of_bytes(KEY_NAMESPACE, view_text(space));
    OWNED(buf_free) struct buf properties = {0};
    enum status status = batch_get(batch, key, &properties, err);
    if (status != ERR_NOT_FOUND)
        return status;
    batch_put(batch, key, view_text("{}"));
    return OK;
}

enum status catalog_prepare(struct meta *meta, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = meta};
    TRY(stage_namespace(&batch, DEFAULT_NAMESPACE, err));
    return batch_commit(&batch, err);
}

/* The name is what follows the key's first byte, or its NUL if it has one. */
static bool collect_name(void *out, struct view key, struct view value)
{
    (void)value;
    struct view rest = view_from(key, 1);
    struct view first = view_split(&rest, '\0');
    json_array_append_new(out, json_lossy_string(rest.data ? rest : first));
    return true;
}

enum status catalog_list_namespaces(struct meta *meta, json_t *out, struct error *err)
{
    return meta_scan(meta, key_of(KEY_NAMESPACE), collect_name, out, err);
}

enum status catalog_check_namespace(struct meta *meta, struct view space, struct error *err)
{
    OWNED(buf_free) struct buf properties = {0};
    enum status status = space.size > NAMESPACE_MAX_BYTES
                             ? ERR_NOT_FOUND
                             : meta_get(meta, key_of_bytes(KEY_NAMESPACE, space), &properties, err);
    if (status == ERR_NOT_FOUND)
        return error_set(err, status, "there is no namespace %.*s", VIEW_ARGS(space));
    return status;
}

enum status catalog_list_tables(struct meta *meta, struct view space, json_t *out,
                                struct error *err)
{
    TRY(catalog_check_namespace(meta, space, err));
    return meta_scan(meta, name_key(space, ""), collect_name, out, err);
}

void table_stage(struct meta_batch *batch, const struct table *table)
{
    json_auto_t *json = json_pack(
        "{ss ss ss so si si sI sI sI sI sI sI}", "namespace", table->name.space, "name",
        table->name.name, "prefix", table->prefix, "spec", partition_spec_fields(&table->spec),
        "schema-id", table->schema_id, "last-column-id", table->last_column_id, "sequence",
        (json_int_t)table->sequence, "snapshot-id", (json_int_t)table->snapshot_id, "updated-ms",
        (json_int_t)table->updated_ms, "files", (json_int_t)table->files, "rows",
        (json_int_t)table->rows, "bytes", (json_int_t)table->size_bytes);
    batch_put_json(batch, key_of_uuid(KEY_TABLE, table->id), json);
}

enum status table_get(struct meta_batch *batch, struct uuid id, struct table *out,
                      struct error *err)
{
    json_auto_t *json = NULL;
    TRY(batch_get_json(batch, key_of_uuid(KEY_TABLE, id), &json, err));
    const json_t *partition = json_array_get(json_object_get(json, "spec"), 0);
    *out = (struct table){
        .id = id,
        .spec.source_id = (int32_t)json_get_integer(partition, "source-id"),
        .schema_id = (int32_t)json_get_integer(json, "schema-id"),
        .last_column_id = (int32_t)json_get_integer(json, "last-column-id"),
        .sequence = json_get_integer(json, "sequence"),
        .snapshot_id = json_get_integer(json, "snapshot-id"),
        .updated_ms = json_get_integer(json, "updated-ms"),
        .files = json_get_integer(json, "files"),
        .rows = json_get_integer(json, "rows"),
        .size_bytes = json_get_integer(json, "bytes"),
    };
    struct view prefix = view_text(json_get_text(json, "prefix"));
    struct view partition_name = view_text(json_get_text(partition, "name"));
    snprintf(out->prefix, sizeof out->prefix, "%.*s", VIEW_ARGS(prefix));
    snprintf(out->spec.name, sizeof out->spec.name, "%.*s", VIEW_ARGS(partition_name));
    if (!transform_from_name(json_get_text(partition, "transform"), &out->spec.transform) ||
        !table_name_of(view_text(json_get_text(json, "namespace")),
                       view_text(json_get_text(json, "name")), &out->name))
        return meta_damaged(err, "a table");
    return OK;
}

enum status table_find(struct meta *meta, const struct table_name *name, struct table *out,
                       struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status = meta_get(meta, name_key(view_text(name->space), name->name), &value, err);
    if (status == ERR_NOT_FOUND)
        return error_set(err, status, "there is no table %s.%s", name->space, name->name);
    TRY(status);
    struct cursor in = cursor_of(buf_view(&value));
    struct uuid id;
    cursor_copy(&in, &id, sizeof id);
    OWNED(batch_free) struct meta_batch reading = {.meta = meta};
    return table_get(&reading, id, out, err);
}

enum status table_get_schema(struct meta *meta, const struct table *table, int32_t schema_id,
                             json_t **out, struct error *err)
{
    return meta_get_json(meta, table_key(KEY_SCHEMA, table->id, (uint64_t)schema_id), out, err);
}

void table_stage_schema(struct meta_batch *batch, struct table *table, const struct schema *schema)
{
    table->schema_id++;
    table->last_column_id = MAX(table->last_column_id, schema->last_id);
    json_auto_t *json = schema_to_json(schema, table->schema_id);
    batch_put_json(batch, table_key(KEY_SCHEMA, table->id, (uint64_t)table->schema_id), json);
    table_stage(batch, table);
}

enum status table_stage_create(struct meta_batch *batch, struct table *table,
                               const struct schema *schema, int64_t now_ms, struct error *err)
{
    struct table_name name = table->name;
    struct key key = name_key(view_text(name.space), name.name);
    OWNED(buf_free) struct buf existing = {0};
    enum status status = batch_get(batch, key, &existing, err);
    if (status == OK)
        return error_set(err, ERR_EXISTS, "table %s.%s already exists", name.space, name.name);
    if (status != ERR_NOT_FOUND)
        return status;
    TRY(stage_namespace(batch, name.space, err));
    table->id = uuid_random();
    table->schema_id = -1;
    table->updated_ms = now_ms;
    /* The suffix keeps a later table of the same name away from this one's files. */
    snprintf(table->prefix, sizeof table->prefix, WAREHOUSE_BUCKET "/%s/%s-%.8s", name.space,
             name.name, uuid_format(table->id).text);
    batch_put(batch, key, MAP_KEY(table->id));
    table_stage_schema(batch, table, schema);
    return OK;
}
