/* Lists for an erasure's client every file that could hold a record. Nothing is copied: held files
 * only get names. */
#include "convert/binding.h"
#include "convert/compaction_turn.h"
#include "convert/erasure.h"
#include "convert/file_builder.h"
#include "object/names.h"
#include "stream/hold.h"
#include "stream/topic_tables.h"
#include "table/history.h"
#include "table/keys.h"
#include "table/scan.h"
#include "table/usage.h"

enum {
    ATTEMPTS = 8,
    UNKNOWN_FIELD_ID = 2000000000, /* and up */
};

struct catalogue {
    const struct eraser *eraser;
    struct history history;
    struct schema schema;
    struct map held;       /* the blobs that no file of the table has been seen to be */
    struct map entries;    /* of the table's files in the plan, by path */
    struct map deletes;    /* the numbers of the delete files there, likewise */
    struct map schema_ids; /* by text */
    json_t *plan;
};

static void catalogue_free(struct catalogue *catalogue)
{
    history_free(&catalogue->history);
    schema_free(&catalogue->schema);
    map_free(&catalogue->held);
    map_free(&catalogue->entries);
    map_free(&catalogue->deletes);
    map_free(&catalogue->schema_ids);
    json_decref(catalogue->plan);
}

static bool note_hold(void *held, const struct hold *hold)
{
    for (size_t i = 0; i < hold->file_count; i++)
        map_put(held, MAP_KEY(hold->files[i]), held);
    return true;
}

static enum status list_topics(struct catalogue *catalogue, struct error *err)
{
    OWNED(topics_release) struct topics topics = {0};
    TRY(topics_bound_to(catalogue->eraser->streams, catalogue->history.table.id, &topics, err));
    vec_each(topic, &topics) {
        int32_t partitions = topic_partitions(*topic);
        json_array_append_new(
            json_object_get(catalogue->plan, "topics"),
            json_pack("{ss si}", "name", topic_name(*topic), "partitions", partitions));
        for (int32_t i = 0; i < partitions; i++)
            TRY(stream_scan_holds(topic_stream(*topic, i), note_hold, &catalogue->held, err));
    }
    return OK;
}

/* An object whose keys are the names that the field has had, or NULL. */
static json_t *names_of(json_t *names, int64_t id, bool add)
{
    char key[24];
    snprintf(key, sizeof key, "%lld", (long long)id);
    if (add && json_object_get(names, key) == NULL)
        json_object_set_new(names, key, json_object());
    return json_object_get(names, key);
}

static void note_name(void *names, const json_t *field)
{
    const char *name = json_get_text(field, "name");
    if (name != NULL)
        json_object_set_new(names_of(names, json_get_integer(field, "id"), true), name,
                            json_true());
}

static bool note_names(void *names, struct view key, struct view value)
{
    (void)key;
    json_auto_t *schema = json_from_view(value);
    json_each_object(schema, note_name, names);
    return true;
}

static bool has_known_names(const struct catalogue *catalogue, const struct field *parent)
{
    vec_each(child, &parent->children) {
        json_t *names = names_of(json_object_get(catalogue->plan, "names"), (*child)->id, false);
        bool counts = parent->type == TYPE_STRUCT && !layout_hides((*child)->id);
        if ((counts && json_object_get(names, (*child)->name) == NULL) ||
            !has_known_names(catalogue, *child))
            return false;
    }
    return true;
}

static void match_by_name(struct field *parent, const struct field *known, int32_t *next_id)
{
    for (size_t i = 0; i < parent->children.count; i++) {
        struct field *child = parent->children.items[i];
        const struct field *same = NULL;
        for (size_t k = 0; known != NULL && k < known->children.count; k++)
            if (strcmp(known->children.items[k]->name, child->name) == 0 &&
                known->children.items[k]->type == child->type)
                same = known->children.items[k];
        child->id = same ? same->id : (*next_id)++;
        match_by_name(child, same, next_id);
    }
}

/* Takes the reference to `schema`. */
static int64_t number_schema(struct catalogue *catalogue, json_t *schema)
{
    json_auto_t *owned = schema;
    OWNED(buf_free) struct buf text = {0};
    json_to_buf(owned, &text);
    struct arena *arena = &catalogue->history.arena;
    int32_t *id = map_get(&catalogue->schema_ids, buf_view(&text));
    if (id == NULL) {
        id = arena_alloc(arena, sizeof *id);
        *id = INT32_MAX - (int32_t)catalogue->schema_ids.count;
        map_put(&catalogue->schema_ids, buf_view(&text), id);
        json_object_set(json_object_get(catalogue->plan, "schemas"), arena_printf(arena, "%d", *id),
                        owned);
    }
    return *id;
}

/* An archive, or a file of the topic's earlier table, has field ids of its own. */
static enum status describe_blob(struct catalogue *catalogue, struct uuid blob, int64_t *schema_id,
                                 uint64_t *size, struct error *err)
{
    OWNED(parquet_blob_close) struct parquet_blob file = {0};
    OWNED(schema_free) struct schema schema = {0};
    json_auto_t *json = NULL;
    TRY(parquet_blob_open(catalogue->eraser->options->blobs, blob, &file, err));
    TRY(parquet_reader_schema(file.parquet, &json, err));
    TRY(schema_from_json(json, &schema, err));
    if (!has_known_names(catalogue, schema.root)) {
        match_by_name(schema.root, catalogue->schema.root, &(int32_t){UNKNOWN_FIELD_ID});
        json_object_set_new(catalogue->plan, "by-name", json_true());
    }
    *schema_id = number_schema(catalogue, type_to_json(schema.root));
    *size = blob_size(file.blob);
    return OK;
}

static json_t *add_entry(struct catalogue *catalogue, struct view path, const char *place,
                         int64_t schema_id)
{
    json_t *entry = json_pack("{so ss sI si}", "path", json_lossy_string(path), "place", place,
                              "schema-id", (json_int_t)schema_id, "spec-id", -1);
    json_array_append_new(json_object_get(catalogue->plan, "files"), entry);
    return entry;
}

static enum status add_stored_schema(struct catalogue *catalogue, int32_t id, struct error *err)
{
    json_t *schemas = json_object_get(catalogue->plan, "schemas");
    char key[16];
    snprintf(key, sizeof key, "%d", id);
    json_t *schema = NULL;
    if (json_object_get(schemas, key) != NULL)
        return OK;
    TRY(table_get_schema(catalogue->eraser->options->meta, &catalogue->history.table, id, &schema,
                         err));
    json_object_set_new(schemas, key, schema);
    return OK;
}

static void note_unreached(struct catalogue *catalogue, const char *why, struct view path)
{
    OWNED(mem_release) char *text = view_to_text(path);
    json_append_text(json_object_get(catalogue->plan, "unreached"), why, text);
}

static enum status add_table_file(struct catalogue *catalogue, const struct history_file *known,
                                  struct error *err)
{
    const struct data_file *file = &known->file;
    struct view name = location_object(file->path);
    struct named_blob named;
    enum status status = ERR_NOT_FOUND;
    if (name.data != NULL)
        status = name_get(catalogue->eraser->options->meta, name, &named, err);
    if (status == ERR_NOT_FOUND && name.data != NULL)
        return OK; /* an engine has deleted it, with a snapshot that it expired */
    if (status == ERR_NOT_FOUND || file->format.data != NULL || file->key_metadata.data != NULL) {
        note_unreached(catalogue, "a file that is not plain Parquet on this server", file->path);
        return OK;
    }
    TRY(status);
    int64_t schema_id = file->schema_id;
    TRY(schema_id < 0 ? describe_blob(catalogue, named.blob, &schema_id, &(uint64_t){0}, err)
                      : add_stored_schema(catalogue, file->schema_id, err));
    const struct partition_spec *spec;
    TRY(specs_find(&catalogue->history.specs, file->spec_id, &spec, err));
    json_t *entry =
        add_entry(catalogue, file->path, known->is_current ? "table" : "snapshots", schema_id);
    map_put(&catalogue->entries, file->path, entry);
    json_set_integer(entry, "spec-id", file->spec_id);
    json_object_set_new(entry, "partition", partition_to_json(spec, file->partition));
    if (map_remove(&catalogue->held, MAP_KEY(named.blob)) != NULL)
        json_object_set_new(entry, "held", json_true());
    return OK;
}

/* So that the client can tell the rows that the table shows. Other kinds of delete file are left
 * out, which only makes it spare more. */
static bool note_deletes(void *context, const struct scan_task *task)
{
    struct catalogue *catalogue = context;
    json_t *listed = json_object_get(catalogue->plan, "delete-files");
    json_auto_t *numbers = json_array();
    vec_each(slot, &task->deletes) {
        const struct data_file *file = *slot;
        if (file->content != CONTENT_POSITION_DELETES || file->format.data != NULL ||
            location_object(file->path).data == NULL)
            continue;
        json_t *number = map_get(&catalogue->deletes, file->path);
        if (number != NULL) {
            json_array_append(numbers, number);
            continue;
        }
        number = json_integer((json_int_t)json_array_size(listed));
        json_array_append_new(numbers, number);
        json_array_append_new(
            listed, json_pack("{so sO}", "path", json_lossy_string(file->path), "number", number));
        map_put(&catalogue->deletes, file->path, number);
    }
    json_object_set(map_get(&catalogue->entries, task->file->path), "deletes", numbers);
    return true;
}

static enum status list_former_columns(struct catalogue *catalogue, struct error *err)
{
    struct meta *meta = catalogue->eraser->options->meta;
    struct uuid id = catalogue->history.table.id;
    json_t *names = json_object();
    json_object_set_new(catalogue->plan, "names", names);
    TRY(meta_scan(meta, key_of_uuid(KEY_SCHEMA, id), note_names, names, err));
    json_auto_t *sources = NULL;
    enum status status = meta_get_json(meta, key_of_uuid(KEY_SOURCES, id), &sources, err);
    json_object_set(catalogue->plan, "origins", json_object_get(sources, SOURCES_ORIGINS));
    return status == ERR_NOT_FOUND ? OK : status;
}

static enum status add_held_file(struct catalogue *catalogue, struct uuid blob, struct error *err)
{
    struct history *history = &catalogue->history;
    struct named_blob target = {blob, .modified_ms = clock_now_ms(history->objects.tables->clock)};
    int64_t schema_id;
    TRY(describe_blob(catalogue, blob, &schema_id, &target.size, err));
    const char *path = arena_printf(&history->arena, "s3://%s/" ERASURE_FOLDER "%s.parquet",
                                    history->table.prefix, uuid_format(blob).text);
    json_object_set_new(add_entry(catalogue, view_text(path), "stream", schema_id), "held",
                        json_true());
    return name_put(&history->objects.batch, path + strlen("s3://"), target, err);
}

static enum status list_once(const struct eraser *eraser, struct uuid id, json_t **out,
                             struct error *err)
{
    struct tables *tables = eraser->options->tables;
    OWNED(table_turn_end) struct table_turn *turn = table_turn_take(tables, id, WRITER_USER);
    OWNED(catalogue_free) struct catalogue catalogue = {eraser, {.objects.tables = tables}};
    struct history *history = &catalogue.history;
    const struct table *table = &history->table;
    TRY(history_open(history, id, err));
    TRY(table_load_schema(&history->objects.batch, table, table->schema_id, &catalogue.schema,
                          err));
    catalogue.plan =
        json_pack("{so s{} s{} s[] s[] s[] s[] sb}", "schema",
                  schema_to_json(&catalogue.schema, table->schema_id), "schemas", "specs", "files",
                  "delete-files", "topics", "unreached", "by-name",
                  table_property_text(history->definition, "schema.name-mapping.default") != NULL);
    vec_each(spec, &history->specs)
        json_object_set(json_object_get(catalogue.plan, "specs"),
                        arena_printf(&history->arena, "%d", spec->id), (json_t *)spec->fields);
    TRY(list_former_columns(&catalogue, err));
    TRY(list_topics(&catalogue, err));
    vec_each(known, &history->files) {
        if ((*known)->file.content == CONTENT_DATA)
            TRY(add_table_file(&catalogue, *known, err));
        else if ((*known)->file.content == CONTENT_EQUALITY_DELETES)
            note_unreached(&catalogue, "an equality delete file, which has keys",
                           (*known)->file.path);
    }
    TRY(table_scan_files(tables->meta, table, note_deletes, &catalogue, err));
    for (struct map_walk walk = {0}; map_next(&catalogue.held, &walk);) {
        struct uuid blob;
        memcpy(&blob, walk.key.data, sizeof blob);
        TRY(add_held_file(&catalogue, blob, err));
    }
    TRY(batch_commit(&history->objects.batch, err));
    *out = json_incref(catalogue.plan);
    return OK;
}

enum status erasure_list_files(const struct eraser *eraser, struct uuid table, json_t **out,
                               struct error *err)
{
    /* Retention takes no turn. */
    for (int attempt = 1;; attempt++) {
        enum status status = list_once(eraser, table, out, err);
        if ((status != ERR_CONFLICT && status != ERR_NOT_FOUND) || attempt == ATTEMPTS)
            return status;
    }
}

struct unlisting {
    struct meta_batch batch;
    enum status status;
    struct error *err;
};

static bool delete_name(void *context, struct view name, const struct named_blob *target)
{
    (void)target;
    struct unlisting *unlisting = context;
    OWNED(mem_release) char *text = view_to_text(name);
    /* Another table may have been put in that folder. */
    bool is_held = false;
    unlisting->status = usage_is_held(&unlisting->batch, name, &is_held, unlisting->err);
    if (unlisting->status == OK && !is_held)
        unlisting->status = name_delete(&unlisting->batch, text, unlisting->err);
    return unlisting->status == OK;
}

enum status erasure_unlist(const struct eraser *eraser, const struct table *table,
                           struct error *err)
{
    OWNED(buf_free) struct buf folder = {0};
    buf_printf(&folder, "%s/" ERASURE_FOLDER, table->prefix);
    enum status status = ERR_CONFLICT;
    for (int attempt = 0; attempt < ATTEMPTS && status == ERR_CONFLICT; attempt++) {
        struct unlisting unlisting = {{eraser->options->meta}, .err = err};
        status = names_scan(unlisting.batch.meta, buf_view(&folder), buf_view(&folder), delete_name,
                            &unlisting, err);
        status = status == OK ? unlisting.status : status;
        status = status == OK ? batch_commit(&unlisting.batch, err) : status;
        batch_free(&unlisting.batch);
    }
    return status;
}
