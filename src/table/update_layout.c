/* Updates to schemas, partition specs and sort orders. One that equals an older one gets that one's
 * id. Otherwise no id is given twice, as files in the index go on naming removed ones. */
#include "format/schema_rules.h"
#include "table/scan.h"
#include "table/updates.h"

enum {
    GIVEN_ID_MAX = 100000
};

/* A new table keeps the ids that it comes with, where it can. */
static int64_t next_id(const struct table_edit *edit, const json_t *item, const char *key,
                       int64_t last)
{
    int64_t given = json_get_integer(item, key);
    return edit->creating && given > last && given <= GIVEN_ID_MAX ? given : last + 1;
}

static enum status chosen_id(const struct table_edit *edit, const json_t *update, const char *key,
                             enum added_kind kind, int64_t *out, struct error *err)
{
    TRY(need_integer(update, key, out, err));
    *out = *out == -1 ? edit->last_added[kind] : *out;
    return *out >= 0 && *out < FIRST_PHYSICAL_SCHEMA_ID
               ? OK
               : error_set(err, ERR_INVALID, "none has that id, or none was added");
}

static bool is_listed(const json_t *ids, int64_t id)
{
    for (size_t i = 0; i < json_array_size(ids); i++)
        if (json_integer_value(json_array_get(ids, i)) == id)
            return true;
    return false;
}

static bool has_schema(const struct table_edit *edit, int64_t id)
{
    return id <= edit->table.last_schema_id &&
           !is_listed(json_object_get(edit->definition, "removed-schemas"), id);
}

/* Sets the id in `schema` to that of its equal, or to -1. */
static enum status find_equal_schema(struct table_edit *edit, json_t *schema, struct error *err)
{
    for (int64_t id = edit->creating ? -1 : edit->table.last_schema_id; id >= 0; id--) {
        json_auto_t *stored = NULL;
        enum status status = batch_get_json(
            edit->batch, table_key(KEY_SCHEMA, edit->table.id, (uint64_t)id), &stored, err);
        if (status != OK && status != ERR_NOT_FOUND)
            return status;
        json_set_integer(schema, "schema-id", id);
        if (has_schema(edit, id) && json_equal(stored, schema))
            return OK;
    }
    json_set_integer(schema, "schema-id", -1);
    return OK;
}

enum status add_schema(struct table_edit *edit, const json_t *update, struct error *err)
{
    struct table *table = &edit->table;
    const json_t *given = json_object_get(update, "schema");
    OWNED(schema_free) struct schema schema = {0};
    TRY(schema_from_json(given, &schema, err));
    TRY(schema_check(given, &schema, err));
    int64_t claimed = MIN(json_get_integer(update, "last-column-id"), FIRST_PHYSICAL_SCHEMA_ID);
    table->last_column_id = (int32_t)MAX(MAX(table->last_column_id, schema.last_id), claimed);
    json_auto_t *json = schema_to_json(&schema, -1);
    json_t *identifiers = json_object_get(given, "identifier-field-ids");
    if (json_array_size(identifiers) > 0)
        json_object_set(json, "identifier-field-ids", identifiers);
    TRY(find_equal_schema(edit, json, err));
    if (json_get_integer(json, "schema-id") < 0) {
        table->last_schema_id =
            (int32_t)next_id(edit, given, "schema-id", table->last_schema_id) - 1;
        table_stage_schema(edit->batch, table, json);
    }
    edit->last_added[ADDED_SCHEMA] = json_get_integer(json, "schema-id");
    return OK;
}

/* Specs outlive their columns, so the types of those are kept beside them. */
static enum status note_source_type(struct table_edit *edit, const struct field *field,
                                    struct error *err)
{
    json_t *types = json_object_get(edit->definition, "source-types");
    const char *key = arena_printf(&edit->arena, "%d", field->id);
    struct field known = {0};
    if (type_parse(json_get_text(types, key), &known) && !type_promotes(&known, field)) {
        if (type_promotes(field, &known))
            return OK;
        return error_set(err, ERR_INVALID,
                         "column %s has been partitioned by, so it cannot get another type",
                         field->name);
    }
    json_object_set_new(types, key, type_to_json(field));
    return OK;
}

enum status set_current_schema(struct table_edit *edit, const json_t *update, struct error *err)
{
    int64_t id;
    TRY(chosen_id(edit, update, "schema-id", ADDED_SCHEMA, &id, err));
    if (!has_schema(edit, id))
        return error_set(err, ERR_INVALID, "the table has no schema %d", (int)id);
    edit->table.schema_id = (int32_t)id;
    OWNED(schema_free) struct schema schema = {0};
    TRY(table_load_schema(edit->batch, &edit->table, edit->table.schema_id, &schema, err));
    json_auto_t *types = json_copy(json_object_get(edit->definition, "source-types"));
    const char *key;
    json_t *type;
    json_object_foreach(types, key, type) {
        const struct field *field = schema_field(&schema, (int32_t)strtol(key, NULL, 10));
        if (field != NULL)
            TRY(note_source_type(edit, field, err));
    }
    return OK;
}

enum status remove_schemas(struct table_edit *edit, const json_t *update, struct error *err)
{
    size_t i;
    json_t *id;
    json_array_foreach(json_object_get(update, "schema-ids"), i, id) {
        if (!json_is_integer(id) || json_integer_value(id) == edit->table.schema_id)
            return error_set(err, ERR_INVALID, "the current schema cannot be removed");
        if (has_schema(edit, json_integer_value(id)))
            json_array_append(json_object_get(edit->definition, "removed-schemas"), id);
    }
    return OK;
}

/* The newest that the table's schemas have, which a registered table's old specs may need. */
static enum status find_source(struct table_edit *edit, int32_t source_id, struct error *err)
{
    int32_t id = edit->table.schema_id;
    for (int32_t next = edit->table.last_schema_id; id >= 0; id = edit->creating ? next-- : -1) {
        OWNED(schema_free) struct schema schema = {0};
        enum status status = table_load_schema(edit->batch, &edit->table, id, &schema, err);
        if (status == ERR_INVALID)
            continue;
        TRY(status);
        const struct field *field = schema_field(&schema, source_id);
        if (field != NULL && field->repetition == 0)
            return note_source_type(edit, field, err);
    }
    return OK;
}

static bool same_member(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static const json_t *older_field(const json_t *specs, const json_t *field)
{
    size_t s;
    size_t f;
    const json_t *spec;
    const json_t *older;
    json_array_foreach(specs, s, spec)
        json_array_foreach(json_object_get(spec, "fields"), f, older)
            if (same_member(older, field, "source-id") && same_member(older, field, "transform"))
                return older;
    return NULL;
}

static enum status add_partition_field(struct table_edit *edit, const json_t *given, json_t *fields,
                                       struct error *err)
{
    int64_t source_id;
    TRY(need_integer(given, "source-id", &source_id, err));
    TRY(find_source(edit, (int32_t)source_id, err));
    int64_t last = json_get_integer(edit->definition, "last-partition-id");
    const json_t *older = older_field(json_object_get(edit->definition, "partition-specs"), given);
    int64_t id = json_is_integer(json_object_get(given, "field-id"))
                     ? json_get_integer(given, "field-id")
                 : older ? json_get_integer(older, "field-id")
                         : last + 1;
    const char *name = json_get_text(given, "name");
    bool taken = find_by_id(fields, "field-id", id) < json_array_size(fields);
    for (size_t i = 0; name != NULL && i < json_array_size(fields); i++)
        taken |= json_text_is(json_array_get(fields, i), "name", name);
    if (name == NULL || name[0] == 0 || taken || id < 0 || id >= INT32_MAX ||
        json_array_size(fields) == PARTITION_FIELDS_MAX)
        return error_set(err, ERR_INVALID,
                         "a spec has at most %d fields, each with a name and an id of its own",
                         PARTITION_FIELDS_MAX);
    json_set_integer(edit->definition, "last-partition-id", MAX(last, id));
    json_array_append_new(fields, json_pack("{ss ss* si si}", "name", name, "transform",
                                            json_get_text(given, "transform"), "source-id",
                                            (int)source_id, "field-id", (int)id));
    return OK;
}

/* Returns the id of the item in `list` with these fields, which it adds if there is none. */
static int64_t keep_fields(json_t *list, const char *key, int64_t new_id, json_t *fields)
{
    size_t i;
    json_t *item;
    json_array_foreach(list, i, item)
        if (json_equal(json_object_get(item, "fields"), fields))
            return json_get_integer(item, key);
    json_array_append_new(list, json_pack("{sI sO}", key, (json_int_t)new_id, "fields", fields));
    return new_id;
}

enum status add_spec(struct table_edit *edit, const json_t *update, struct error *err)
{
    const json_t *given = json_object_get(update, "spec");
    if (!json_is_array(json_object_get(given, "fields")))
        return error_set(err, ERR_INVALID, "a partition spec needs a list of fields");
    json_auto_t *fields = json_array();
    size_t i;
    const json_t *field;
    json_array_foreach(json_object_get(given, "fields"), i, field)
        TRY(add_partition_field(edit, field, fields, err));
    int64_t last = json_get_integer(edit->definition, "last-spec-id");
    int64_t id = keep_fields(json_object_get(edit->definition, "partition-specs"), "spec-id",
                             next_id(edit, given, "spec-id", last), fields);
    json_set_integer(edit->definition, "last-spec-id", MAX(last, id));
    edit->last_added[ADDED_SPEC] = id;
    return specs_load(edit->definition, &edit->arena, &(struct specs){0}, err);
}

enum status set_default_spec(struct table_edit *edit, const json_t *update, struct error *err)
{
    int64_t id;
    TRY(chosen_id(edit, update, "spec-id", ADDED_SPEC, &id, err));
    edit->table.spec_id = (int32_t)id;
    return OK;
}

static bool note_snapshot(void *ids, const struct snapshot *snapshot)
{
    json_array_append_new(ids, json_integer(snapshot->state.snapshot_id));
    return true;
}

static enum status check_specs_unused(struct table_edit *edit, int64_t snapshot_id,
                                      const json_t *spec_ids, struct error *err)
{
    OWNED(listing_free) struct listing listing = {0};
    if (map_get(&edit->removed_snapshots, MAP_KEY(snapshot_id)) == NULL)
        TRY(listing_of_snapshot(edit->tables, edit->batch, &edit->table, snapshot_id, &listing,
                                err));
    vec_each(manifest, &listing.manifests)
        if (is_listed(spec_ids, manifest->spec_id))
            return error_set(err, ERR_INVALID, "a snapshot still uses spec %d",
                             (int)manifest->spec_id);
    return OK;
}

enum status remove_specs(struct table_edit *edit, const json_t *update, struct error *err)
{
    const json_t *ids = json_object_get(update, "spec-ids");
    if (is_listed(ids, edit->table.spec_id))
        return error_set(err, ERR_INVALID, "the default spec cannot be removed");
    json_auto_t *snapshots = json_array();
    if (json_array_size(ids) > 0)
        TRY(snapshots_scan(edit->batch->meta, &edit->table, note_snapshot, snapshots, err));
    vec_each(id, &edit->added_snapshots)
        json_array_append_new(snapshots, json_integer(*id));
    for (size_t i = 0; i < json_array_size(snapshots); i++)
        TRY(check_specs_unused(edit, json_integer_value(json_array_get(snapshots, i)), ids, err));
    json_t *list = json_object_get(edit->definition, "partition-specs");
    for (size_t i = json_array_size(list); i-- > 0;)
        if (is_listed(ids, json_get_integer(json_array_get(list, i), "spec-id")))
            json_array_remove(list, i);
    return OK;
}

enum status add_sort_order(struct table_edit *edit, const json_t *update, struct error *err)
{
    const json_t *given = json_object_get(update, "sort-order");
    json_t *fields = json_object_get(given, "fields");
    bool sound = json_is_array(fields);
    size_t i;
    const json_t *item;
    json_array_foreach(fields, i, item)
        sound &=
            transform_parse(json_get_text(item, "transform"), &(struct partition_field){0}) &&
            json_is_integer(json_object_get(item, "source-id")) &&
            (json_text_is(item, "direction", "asc") || json_text_is(item, "direction", "desc")) &&
            (json_text_is(item, "null-order", "nulls-first") ||
             json_text_is(item, "null-order", "nulls-last"));
    if (!sound)
        return error_set(err, ERR_INVALID,
                         "each field needs a source-id, transform, direction and null-order");
    json_t *orders = json_object_get(edit->definition, "sort-orders");
    int64_t last = 0;
    json_array_foreach(orders, i, item)
        last = MAX(last, json_get_integer(item, "order-id"));
    int64_t id = json_array_size(fields) ? next_id(edit, given, "order-id", last) : 0;
    edit->last_added[ADDED_SORT_ORDER] = keep_fields(orders, "order-id", id, fields);
    return OK;
}

enum status set_default_sort_order(struct table_edit *edit, const json_t *update, struct error *err)
{
    int64_t id;
    TRY(chosen_id(edit, update, "sort-order-id", ADDED_SORT_ORDER, &id, err));
    json_set_integer(edit->definition, "default-sort-order-id", id);
    return OK;
}

/* Engines refuse to load a table whose default spec or sort order does not suit its schema. */
static enum status check_sources(const struct table_edit *edit, const struct schema *schema,
                                 const char *list_name, const char *key, int64_t id,
                                 struct error *err)
{
    const json_t *list = json_object_get(edit->definition, list_name);
    const json_t *chosen = json_array_get(list, find_by_id(list, key, id));
    if (chosen == NULL)
        return error_set(err, ERR_INVALID, "none of the table's %s has id %d", list_name, (int)id);
    size_t i;
    const json_t *item;
    json_array_foreach(json_object_get(chosen, "fields"), i, item) {
        struct partition_field field;
        const struct field *source =
            schema_field(schema, (int32_t)json_get_integer(item, "source-id"));
        const struct field *namesake = schema_find(schema, view_text(json_get_text(item, "name")));
        if (!transform_parse(json_get_text(item, "transform"), &field) ||
            field.transform == TRANSFORM_VOID)
            continue;
        if (source == NULL || source->repetition > 0 ||
            !transform_accepts(field.transform, source->type))
            return error_set(
                err, ERR_INVALID,
                "the default of the table's %s needs column %d, of a type that suits %s", list_name,
                (int)json_get_integer(item, "source-id"), transform_name(field.transform));
        if (namesake != NULL && namesake != source)
            return error_set(err, ERR_INVALID, "%s names both a column and a partition field",
                             namesake->name);
    }
    return OK;
}

enum status check_layout(struct table_edit *edit, struct error *err)
{
    OWNED(schema_free) struct schema schema = {0};
    TRY(table_load_schema(edit->batch, &edit->table, edit->table.schema_id, &schema, err));
    TRY(check_sources(edit, &schema, "partition-specs", "spec-id", edit->table.spec_id, err));
    return check_sources(edit, &schema, "sort-orders", "order-id",
                         json_get_integer(edit->definition, "default-sort-order-id"), err);
}

struct null_search {
    struct field_list fields;
    const struct field *found;
};

static bool find_nulls(void *context, const struct scan_task *task)
{
    struct null_search *search = context;
    vec_each(field, &search->fields) {
        const struct column_stats *stats = data_file_stats(task->file, (*field)->id);
        if (stats == NULL || stats->nulls != 0)
            search->found = *field;
    }
    return search->found == NULL;
}

enum status edit_check_evolution(struct table_edit *edit, struct error *err)
{
    const struct table *before = &edit->before;
    if (before->schema_id == edit->table.schema_id || edit->removed_files >= before->files)
        return OK;
    OWNED(schema_free) struct schema old = {0};
    OWNED(schema_free) struct schema new = {0};
    TRY(table_load_schema(edit->batch, before, before->schema_id, &old, err));
    TRY(table_load_schema(edit->batch, before, edit->table.schema_id, &new, err));
    OWNED(vec_free) struct field_list required = {0};
    TRY(schema_check_evolution(&old, &new, &required, err));
    struct null_search search = {required};
    if (required.count > 0)
        TRY(table_scan_files(edit->batch->meta, before, find_nulls, &search, err));
    if (search.found != NULL)
        return error_set(err, ERR_INVALID, "field %s cannot be required, as some rows may lack it",
                         search.found->name);
    return OK;
}
