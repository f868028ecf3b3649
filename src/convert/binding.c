#include "convert/binding.h"

#include "convert/declarations.h"
#include "convert/layout.h"
#include "convert/locks.h"
#include "stream/stream.h"
#include "stream/topic_tables.h"
#include "table/updates.h"

#include <ctype.h>
#include <inttypes.h>

static const char *const setting_names[] = {"table.retention.ms", "table.snapshot.retention.ms",
                                            "table.drop.retention.ms"};

struct binding {
    struct uuid table;
    int64_t settings[COUNT_OF(setting_names)]; /* as they were last copied to it */
    uint64_t columns;                          /* the hash of what was last declared */
};

static const struct binding unbound = {.settings = {-1, DAY_MS, 7 * DAY_MS}};

static struct binding binding_of(struct uuid table, const struct topic_options *options)
{
    return (struct binding){table,
                            {options->table_retention_ms, options->table_snapshot_retention_ms,
                             options->table_drop_retention_ms},
                            options->table_columns};
}

static bool differ(const struct binding *a, const struct binding *b)
{
    return memcmp(a->settings, b->settings, sizeof a->settings) != 0 || a->columns != b->columns;
}

bool binding_settings_differ(const struct topic_options *a, const struct topic_options *b)
{
    struct binding left = a ? binding_of(unbound.table, a) : unbound;
    struct binding right = binding_of(unbound.table, b);
    return differ(&left, &right);
}

static struct key binding_key(const struct topic *topic)
{
    return key_of_uuid(KEY_BINDING, topic_id(topic));
}

static struct binding decode(const struct buf *value)
{
    struct binding binding = unbound;
    struct cursor in = cursor_of(buf_view(value));
    cursor_copy(&in, &binding.table, sizeof binding.table);
    for (size_t i = 0; i < COUNT_OF(setting_names) && cursor_left(&in) > 0; i++)
        binding.settings[i] = cursor_varint(&in);
    binding.columns = cursor_uvarint(&in);
    return binding;
}

enum status binding_get(struct meta_batch *batch, const struct topic *topic, struct table *out,
                        struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(batch_get(batch, binding_key(topic), &value, err));
    return table_get(batch, decode(&value).table, out, err);
}

static enum status stage_new_table(struct table_edit *edit, struct topic *topic, struct error *err)
{
    struct topic_options options = topic_options(topic);
    OWNED(schema_free) struct schema schema = {0};
    layout_new_schema(&schema);
    json_auto_t *own = schema_to_json(&schema, 0);
    OWNED(inference_free) struct inference inference = {0};
    TRY(inference_init(&inference, own, NULL, schema.last_id, SIZE_MAX, err));
    TRY(namespace_stage(edit->batch, options.table_name.space, err));
    TRY(edit_create(edit, &options.table_name, err));
    TRY(edit_apply_new(
        edit, json_pack("{ss so}", "action", "set-properties", "updates", topic_table_properties()),
        err));
    return declarations_apply(edit, topic, &inference, err);
}

/* The topic may have been bound to a table that was since purged. */
static enum status stage_keys(struct meta_batch *batch, const struct topic *topic,
                              struct uuid table, struct view binding, struct error *err)
{
    OWNED(buf_free) struct buf old = {0};
    bool was_bound;
    TRY(batch_find(batch, binding_key(topic), &old, &was_bound, err));
    if (was_bound)
        batch_delete(batch, bound_topic_key(decode(&old).table, topic_id(topic)));
    batch_put(batch, bound_topic_key(table, topic_id(topic)), view_text(""));
    batch_put(batch, binding_key(topic), binding);
    return OK;
}

/* A table's own properties stand until the topic's setting changes. */
static enum status stage_binding(struct table_edit *edit, struct topic *topic,
                                 const struct binding *old, struct error *err)
{
    struct topic_options options = topic_options(topic);
    struct binding binding = binding_of(edit->table.id, &options);
    OWNED(buf_free) struct buf value = {0};
    buf_put(&value, &binding.table, sizeof binding.table);
    for (size_t i = 0; i < COUNT_OF(setting_names); i++) {
        buf_put_varint(&value, binding.settings[i]);
        if (binding.settings[i] != old->settings[i])
            TRY(edit_apply_new(edit,
                               json_pack("{ss s{so}}", "action", "set-properties", "updates",
                                         setting_names[i],
                                         json_sprintf("%" PRId64, binding.settings[i])),
                               err));
    }
    buf_put_uvarint(&value, binding.columns);
    if (!edit->creating && binding.columns != old->columns) {
        OWNED(inference_free) struct inference inference = {0};
        TRY(binding_load_inference(edit->batch->meta, &edit->table, SIZE_MAX, &inference, err));
        TRY(declarations_apply(edit, topic, &inference, err));
    }
    TRY(stage_keys(edit->batch, topic, binding.table, buf_view(&value), err));
    TRY(topic_require(topic, edit->batch, err));
    TRY(edit_finish(edit, err));
    return batch_commit(edit->batch, err);
}

static bool has_records_waiting(struct topic *topic)
{
    for (int32_t i = 0; i < topic_partitions(topic); i++)
        if (stream_unconverted(stream_bounds(topic_stream(topic, i))) > 0)
            return true;
    return false;
}

static enum status bind(struct table_edit *edit, struct topic *topic, struct error *err)
{
    struct topic_options options = topic_options(topic);
    OWNED(table_turn_end) struct table_turn *catalog_turn =
        table_turn_take(edit->tables, CATALOG_TURN, WRITER_USER);
    struct table table;
    enum status status = table_find(edit->tables->meta, &options.table_name, &table, err);
    if (status == ERR_NOT_FOUND) {
        TRY(stage_new_table(edit, topic, err));
        TRY(locks_stage_binding(edit, topic, err));
        return stage_binding(edit, topic, &unbound, err);
    }
    TRY(status);
    OWNED(table_turn_end) struct table_turn *turn = table_turn_take(edit->tables, table.id, WRITER_USER);
    TRY(edit_open(edit, table.id, err));
    TRY(binding_check(edit->batch, &edit->table, err));
    TRY(locks_stage_binding(edit, topic, err));
    return stage_binding(edit, topic, &unbound, err);
}

enum status binding_ensure(struct tables *tables, struct topic *topic, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = tables->meta};
    OWNED(edit_free) struct table_edit edit = {tables, &batch};
    OWNED(buf_free) struct buf value = {0};
    bool bound;
    TRY(batch_find(&batch, binding_key(topic), &value, &bound, err));
    struct binding old = decode(&value);
    enum status status = table_read(tables->meta, old.table, &(struct table){0}, err);
    if (status == ERR_NOT_FOUND)
        return !bound || has_records_waiting(topic) ? bind(&edit, topic, err) : OK;
    struct topic_options options = topic_options(topic);
    struct binding wanted = binding_of(old.table, &options);
    if (status != OK || !differ(&wanted, &old))
        return status;
    OWNED(table_turn_end) struct table_turn *turn = table_turn_take(tables, old.table, WRITER_USER);
    TRY(edit_open(&edit, old.table, err));
    return edit.table.purging ? OK : stage_binding(&edit, topic, &old, err);
}

static bool is_same_field(const struct field *ours, const struct field *found)
{
    if (found == NULL || found->type != ours->type || found->required != ours->required ||
        found->parent->id != ours->parent->id || strcmp(found->name, ours->name) != 0 ||
        found->children.count != ours->children.count)
        return false;
    for (size_t i = 0; i < ours->children.count; i++)
        if (found->children.items[i]->id != ours->children.items[i]->id ||
            !is_same_field(ours->children.items[i], found->children.items[i]))
            return false;
    return true;
}

static enum status check_other_fields(const struct field *parent, struct error *err)
{
    vec_each(child, &parent->children) {
        const struct field *field = *child;
        if (layout_owns(field->id))
            continue;
        OWNED(mem_release) char *lower = mem_text(field->name);
        for (char *at = lower; *at != 0; at++)
            *at = (char)tolower((unsigned char)*at);
        if (parent->parent == NULL && layout_reserves(view_text(lower)))
            return error_set(err, ERR_INVALID, "the name %s is reserved", field->name);
        bool is_key = parent->type == TYPE_MAP && child == parent->children.items;
        if ((field->required && !is_key) ||
            (field->type == TYPE_STRUCT && field->children.count == 0))
            return error_set(err, ERR_INVALID, "field %s is required, or is an empty struct",
                             field->name);
        TRY(check_other_fields(field, err));
    }
    return OK;
}

static enum status check_schema(struct meta_batch *batch, const struct table *table,
                                struct error *err)
{
    OWNED(schema_free) struct schema schema = {0};
    OWNED(schema_free) struct schema own = {0};
    TRY(table_load_schema(batch, table, table->schema_id, &schema, err));
    layout_new_schema(&own);
    vec_each(field, &own.root->children)
        if (!is_same_field(*field, schema_field(&schema, (*field)->id)))
            return error_set(err, ERR_INVALID, "column %s must be there, as conversion made it",
                             (*field)->name);
    return check_other_fields(schema.root, err);
}

enum status binding_check(struct meta_batch *batch, const struct table *table, struct error *err)
{
    if (table->dropped_ms != 0)
        return error_set(err, ERR_FENCED,
                         "table %s has been dropped; `table undrop` resumes conversion",
                         name_dotted(&table->name).text);
    if (check_schema(batch, table, err) != OK)
        return error_prefix(err, "a topic could not be converted into table %s",
                            name_dotted(&table->name).text);
    return OK;
}

enum status binding_add_catch_all(struct tables *tables, struct uuid table, int32_t *spec_id,
                                  struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = tables->meta};
    OWNED(edit_free) struct table_edit edit = {tables, &batch};
    TRY(edit_open(&edit, table, err));
    const json_t *specs = json_object_get(edit.definition, "partition-specs");
    size_t before = json_array_size(specs);
    TRY(edit_apply_new(&edit, json_pack("{ss s{s[]}}", "action", "add-spec", "spec", "fields"),
                       err));
    *spec_id = (int32_t)edit.last_added[ADDED_SPEC];
    if (json_array_size(specs) == before)
        return OK;
    TRY(edit_finish(&edit, err));
    return batch_commit(&batch, err);
}

static void keep_keys(const struct field *parent, const struct schema *before, json_t *sources)
{
    vec_each(child, &parent->children) {
        const struct field *old = schema_field(before, (*child)->id);
        json_auto_t *id = json_sprintf("%d", (*child)->id);
        if (old != NULL && strcmp(old->name, (*child)->name) != 0 &&
            json_object_get(sources, json_string_value(id)) == NULL)
            json_set_text(sources, json_string_value(id), old->name);
        keep_keys(*child, before, sources);
    }
}

enum status binding_review(struct table_edit *edit, struct error *err)
{
    const struct table *table = &edit->table;
    TRY(binding_check(edit->batch, table, err));
    OWNED(schema_free) struct schema before = {0};
    OWNED(schema_free) struct schema after = {0};
    TRY(table_load_schema(edit->batch, table, edit->before.schema_id, &before, err));
    TRY(table_load_schema(edit->batch, table, table->schema_id, &after, err));
    OWNED(buf_free) struct buf text = {0};
    bool found;
    TRY(batch_find(edit->batch, key_of_uuid(KEY_SOURCES, table->id), &text, &found, err));
    json_auto_t *sources = found ? json_from_view(buf_view(&text)) : json_object();
    if (sources == NULL)
        return meta_damaged(err, "a table's sources");
    keep_keys(after.root, &before, sources);
    if (table->spec_id != edit->before.spec_id)
        declarations_stop_waiting(sources);
    batch_put_json(edit->batch, key_of_uuid(KEY_SOURCES, table->id), sources);
    return OK;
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
    TRY(inference_init(out, schema, sources, table->last_column_id, columns_max, err));
    struct specs specs;
    const struct partition_spec *spec;
    TRY(table_get_definition(meta, table, &out->definition, err));
    TRY(specs_load(out->definition, &out->arena, &specs, err));
    TRY(specs_find(&specs, table->spec_id, &spec, err));
    inference_set_spec(out, spec);
    return OK;
}

/* No field of a topic's table is required, so it has no identifier fields to keep. */
static json_t *visible_schema(const struct inference *inference)
{
    struct field root = *inference->schema.root;
    while (layout_hides((*vec_last(&root.children))->id))
        root.children.count--;
    return type_to_json(&root);
}

void binding_stage_schema(struct meta_batch *batch, struct table *table,
                          struct inference *inference)
{
    bool grew = inference->schema.last_id != table->last_column_id || inference->promoted;
    if (grew || inference->sources_changed)
        batch_put_json(batch, key_of_uuid(KEY_SOURCES, table->id), inference->sources);
    if (!grew)
        return;
    json_auto_t *json = visible_schema(inference);
    table->schema_id = table_stage_schema(batch, table, json);
    table->last_column_id = inference->schema.last_id;
}

enum status binding_edit_schema(struct table_edit *edit, const struct inference *inference,
                                struct error *err)
{
    batch_put_json(edit->batch, key_of_uuid(KEY_SOURCES, edit->table.id), inference->sources);
    json_auto_t *updates =
        json_pack("[{ss so si} {ss si}]", "action", "add-schema", "schema",
                  visible_schema(inference), "last-column-id", inference->schema.last_id, "action",
                  "set-current-schema", "schema-id", -1);
    return edit_apply(edit, updates, err);
}

enum status binding_require_same(const struct table *table, const struct table *began,
                                 struct error *err)
{
    if (table->schema_id != began->schema_id || table->last_column_id != began->last_column_id ||
        table->spec_id != began->spec_id || table->erasures != began->erasures)
        return error_set(err, ERR_CONFLICT, "the table's schema or partitioning has changed");
    return OK;
}
