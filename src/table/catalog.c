#include "table/catalog.h"

#include "base/hex.h"
#include "object/names.h"

#include <stdio.h>
#include <xxhash.h>

#define MEMBER(key, member) \
    {key, offsetof(struct table, member), sizeof(((struct table *)0)->member)}

static const struct member {
    const char *key;
    size_t offset;
    size_t size;
} members[] = {
    MEMBER("format-version", format_version),
    MEMBER("schema-id", schema_id),
    MEMBER("last-schema-id", last_schema_id),
    MEMBER("last-column-id", last_column_id),
    MEMBER("spec-id", spec_id),
    MEMBER("snapshot-id", snapshot_id),
    MEMBER("snapshots", snapshots),
    MEMBER("sequence", sequence),
    MEMBER("version", version),
    MEMBER("oldest-version", oldest_version),
    MEMBER("rewound-version", rewound_version),
    MEMBER("erasures", erasures),
    MEMBER("background-sequence", background_sequence),
    MEMBER("revision", revision),
    MEMBER("updated-ms", updated_ms),
    MEMBER("logged-ms", logged_ms),
    MEMBER("dropped-ms", dropped_ms),
    MEMBER("purging", purging),
    MEMBER("cloning", cloning),
    MEMBER("files", files),
    MEMBER("rows", rows),
    MEMBER("bytes", size_bytes),
    MEMBER("delete-files", delete_files),
    MEMBER("delete-bytes", delete_bytes),
    MEMBER("position-deletes", position_deletes),
    MEMBER("equality-deletes", equality_deletes),
    MEMBER("history-bytes", history_bytes),
};

void table_stage(struct meta_batch *batch, const struct table *table)
{
    json_auto_t *json =
        json_pack("{ss ss ss ss}", "namespace", table->name.space, "name", table->name.name,
                  "prefix", table->prefix, "uuid", uuid_format(table->uuid).text);
    ASSERT(json != NULL);
    if (!view_equal(MAP_KEY(table->family), MAP_KEY((struct uuid){0})))
        json_set_text(json, "family", uuid_format(table->family).text);
    for (const struct member *member = members; member < members + COUNT_OF(members); member++) {
        const void *at = (const char *)table + member->offset;
        json_set_integer(json, member->key,
                         member->size == sizeof(int32_t) ? *(int32_t *)at : *(int64_t *)at);
    }
    batch_put_json(batch, key_of_uuid(KEY_TABLE, table->id), json);
}

void table_stage_revision(struct meta_batch *batch, struct table *table, int64_t now_ms)
{
    table->revision++;
    table->updated_ms = MAX(MAX(now_ms, table->updated_ms), table->logged_ms);
    table_stage(batch, table);
}

static bool decode_table(struct uuid id, struct view value, struct table *out)
{
    json_auto_t *json = json_from_view(value);
    *out = (struct table){.id = id, .uuid = id};
    for (const struct member *member = members; member < members + COUNT_OF(members); member++) {
        void *at = (char *)out + member->offset;
        if (member->size == sizeof(int32_t))
            *(int32_t *)at = (int32_t)json_get_integer(json, member->key);
        else
            *(int64_t *)at = json_get_integer(json, member->key);
    }
    struct view uuid = view_text(json_get_text(json, "uuid"));
    struct view family = view_text(json_get_text(json, "family"));
    struct view prefix = view_text(json_get_text(json, "prefix"));
    snprintf(out->prefix, sizeof out->prefix, "%.*s", VIEW_ARGS(prefix));
    return prefix.size > 0 && (uuid.data == NULL || uuid_parse(uuid, &out->uuid)) &&
           (family.data == NULL || uuid_parse(family, &out->family)) &&
           table_name_of(view_text(json_get_text(json, "namespace")),
                         view_text(json_get_text(json, "name")), &out->name);
}

enum status table_get(struct meta_batch *batch, struct uuid id, struct table *out,
                      struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    bool found;
    TRY(batch_find(batch, key_of_uuid(KEY_TABLE, id), &value, &found, err));
    if (!found)
        return error_set(err, ERR_NOT_FOUND, NO_SUCH_TABLE ": it was purged");
    return decode_table(id, buf_view(&value), out) ? OK : meta_damaged(err, "a table");
}

enum status table_read(struct meta *meta, struct uuid id, struct table *out, struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = meta};
    return table_get(&reading, id, out, err);
}

enum status table_find(struct meta *meta, const struct table_name *name, struct table *out,
                       struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status = meta_get(meta, name_key(KEY_TABLE_NAME, name), &value, err);
    if (status == ERR_NOT_FOUND)
        return name_error(err, status, NO_SUCH_TABLE, name);
    TRY(status);
    struct cursor in = cursor_of(buf_view(&value));
    struct uuid id;
    cursor_copy(&in, &id, sizeof id);
    return table_read(meta, id, out, err);
}

static bool collect_table(void *context, struct view key, struct view value)
{
    struct table_list *list = context;
    struct cursor in = key_parts(key);
    struct uuid id;
    cursor_copy(&in, &id, sizeof id);
    vec_push(list, (struct table){0});
    if (!decode_table(id, value, vec_last(list)))
        vec_last(list)->prefix[0] = 0;
    return vec_last(list)->prefix[0] != 0;
}

static enum status check_collected(const struct table_list *list, struct error *err)
{
    return list->count > 0 && vec_last(list)->prefix[0] == 0 ? meta_damaged(err, "a table") : OK;
}

enum status catalog_all_tables(struct meta *meta, struct table_list *out, struct error *err)
{
    TRY(meta_scan(meta, key_of(KEY_TABLE), collect_table, out, err));
    return check_collected(out, err);
}

/* A sweep of each table asks this of all, and parsing their records would be most of its time. */
static bool may_be_near(struct view record, const char *prefix)
{
    static const char member[] = "\"prefix\":\"";
    const char *at = memmem(record.data, record.size, member, strlen(member));
    const char *end = (const char *)record.data + record.size;
    if (at == NULL)
        return true;
    for (at += strlen(member); at < end && *at != '"' && *at != '\\' && *prefix != 0; at++)
        if (*at != *prefix++)
            return false;
    return true;
}

static bool is_within(const char *inner, const char *outer)
{
    size_t size = strlen(outer);
    return strncmp(inner, outer, size) == 0 && (inner[size] == 0 || inner[size] == '/');
}

struct nearing {
    const char *prefix;
    struct table_list *list;
};

static bool collect_if_near(void *context, struct view key, struct view value)
{
    struct nearing *nearing = context;
    if (!may_be_near(value, nearing->prefix))
        return true;
    if (!collect_table(nearing->list, key, value))
        return false;
    const char *found = vec_last(nearing->list)->prefix;
    if (!is_within(found, nearing->prefix) && !is_within(nearing->prefix, found))
        nearing->list->count--;
    return true;
}

enum status catalog_tables_near(struct meta *meta, const char *prefix, struct table_list *out,
                                struct error *err)
{
    TRY(meta_scan(meta, key_of(KEY_TABLE), collect_if_near, &(struct nearing){prefix, out}, err));
    return check_collected(out, err);
}

void default_prefix(const struct table_name *name, struct uuid uuid, struct buf *out)
{
    buf_put_text(out, WAREHOUSE_BUCKET "/");
    put_folder_name(out, view_text(name->space));
    buf_put_u8(out, '/');
    put_folder_name(out, view_text(name->name));
    /* The suffix keeps a later table of the same name away from this one's files. */
    buf_printf(out, "-%.8s", uuid_format(uuid).text);
}

bool table_owns_prefix(const struct table *table)
{
    const char *dash = strrchr(table->prefix, '-');
    struct uuid_text uuid = uuid_format(table->uuid);
    return dash != NULL && view_is(view_of(uuid.text, 8), dash + 1);
}

enum status table_get_definition(struct meta *meta, const struct table *table, json_t **out,
                                 struct error *err)
{
    return meta_get_json(meta, key_of_uuid(KEY_DEFINITION, table->id), out, err);
}

json_t *topic_table_properties(void)
{
    /* Under Iceberg's default isolation, every append would fail an engine's UPDATE. */
    return json_pack("{ss ss ss ss}", "write.parquet.compression-codec", "zstd",
                     "write.update.isolation-level", "snapshot", "write.delete.isolation-level",
                     "snapshot", "write.merge.isolation-level", "snapshot");
}

const char *table_property_text(const json_t *definition, const char *name)
{
    return json_get_text(json_object_get(definition, "properties"), name);
}

int64_t table_property(const json_t *definition, const char *name, int64_t fallback)
{
    int64_t value;
    return view_to_integer(view_text(table_property_text(definition, name)), &value) ? value
                                                                                     : fallback;
}

bool table_property_is(const json_t *definition, const char *name, const char *value)
{
    const char *text = table_property_text(definition, name);
    return text != NULL && strcasecmp(text, value) == 0;
}

enum status specs_load(const json_t *definition, struct arena *arena, struct specs *out,
                       struct error *err)
{
    const json_t *list = json_object_get(definition, "partition-specs");
    arena_array(arena, out, json_array_size(list));
    for (size_t i = 0; i < out->count; i++)
        TRY(spec_from_json(json_array_get(list, i), json_object_get(definition, "source-types"),
                           arena, &out->items[i], err));
    return OK;
}

enum status specs_find(const struct specs *specs, int64_t id, const struct partition_spec **out,
                       struct error *err)
{
    for (*out = specs->items; *out < specs->items + specs->count; ++*out)
        if ((*out)->id == id)
            return OK;
    error_set(err, ERR_INVALID, "the table has no partition spec %d", (int)id);
    return ERR_INVALID;
}

enum status table_put_data_folder(struct meta *meta, const struct table *table,
                                  const struct data_file *file, struct buf *out, struct error *err)
{
    json_auto_t *definition = NULL;
    OWNED(arena_free) struct arena arena = {0};
    struct specs specs;
    const struct partition_spec *spec;
    TRY(table_get_definition(meta, table, &definition, err));
    TRY(specs_load(definition, &arena, &specs, err));
    TRY(specs_find(&specs, file->spec_id, &spec, err));
    buf_printf(out, "%s/data/", table->prefix);
    partition_put_path(spec, file->partition, out);
    return OK;
}

enum status table_get_schema(struct meta *meta, const struct table *table, int32_t schema_id,
                             json_t **out, struct error *err)
{
    return meta_get_json(meta, table_key(KEY_SCHEMA, table->id, (uint64_t)schema_id), out, err);
}

enum status table_load_schema(struct meta_batch *batch, const struct table *table,
                              int32_t schema_id, struct schema *out, struct error *err)
{
    json_auto_t *json = NULL;
    enum status status =
        batch_get_json(batch, table_key(KEY_SCHEMA, table->id, (uint64_t)schema_id), &json, err);
    if (status == ERR_NOT_FOUND) {
        error_set(err, ERR_INVALID, "the table has no schema %d", schema_id);
        return ERR_INVALID;
    }
    TRY(status);
    return schema_from_json(json, out, err);
}

int32_t table_stage_schema(struct meta_batch *batch, struct table *table, json_t *schema)
{
    json_set_integer(schema, "schema-id", ++table->last_schema_id);
    batch_put_json(batch, table_key(KEY_SCHEMA, table->id, (uint64_t)table->last_schema_id),
                   schema);
    return table->last_schema_id;
}

enum status table_stage_physical_schema(struct meta_batch *batch, const struct table *table,
                                        const json_t *schema, int32_t *id, struct error *err)
{
    OWNED(buf_free) struct buf text = {0};
    OWNED(buf_free) struct buf stored = {0};
    json_to_buf(schema, &text);
    for (uint64_t hash = XXH3_64bits(text.data, text.size);; hash++) {
        *id = (int32_t)(FIRST_PHYSICAL_SCHEMA_ID + hash % FIRST_PHYSICAL_SCHEMA_ID);
        struct key key = table_key(KEY_SCHEMA, table->id, (uint64_t)*id);
        bool found;
        TRY(batch_find(batch, key, &stored, &found, err));
        if (!found)
            batch_put(batch, key, buf_view(&text));
        if (!found || view_equal(buf_view(&stored), buf_view(&text)))
            return OK;
    }
}
