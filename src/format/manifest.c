/* Writes manifests and manifest lists. */
#include "format/manifest_fields.h"

#include <ctype.h>
#include <math.h>

/* The maps of a file's metrics, in the order in which they are written. */
static const struct metric {
    const char *name;
    enum manifest_field id;
    int key_id; /* the value's is the next */
    const char *type;
} metrics[] = {
    {"column_sizes", ID_COLUMN_SIZES, 117, "long"},
    {"value_counts", ID_VALUE_COUNTS, 119, "long"},
    {"null_value_counts", ID_NULL_COUNTS, 121, "long"},
    {"nan_value_counts", ID_NAN_COUNTS, 138, "long"},
    {"lower_bounds", ID_LOWER_BOUNDS, 126, "bytes"},
    {"upper_bounds", ID_UPPER_BOUNDS, 129, "bytes"},
};

static json_t *required(const char *name, int id, json_t *type)
{
    return json_pack("{ss so si}", "name", name, "type", type, "field-id", id);
}

static json_t *plain(const char *name, int id, const char *type)
{
    return required(name, id, json_string(type));
}

static json_t *optional(const char *name, int id, json_t *type)
{
    json_t *field = required(name, id, json_pack("[so]", "null", type));
    json_object_set_new(field, "default", json_null());
    return field;
}

static json_t *record(const char *name, json_t *fields)
{
    return json_pack("{ss ss so}", "type", "record", "name", name, "fields", fields);
}

static json_t *list_field(const char *name, int id, json_t *items)
{
    return optional(name, id,
                    json_pack("{ss so si}", "type", "array", "items", items, "element-id", id + 1));
}

static json_t *metric_field(const struct metric *metric)
{
    OWNED(buf_free) struct buf name = {0};
    buf_printf(&name, "k%d_v%d", metric->key_id, metric->key_id + 1);
    json_t *pair =
        record(buf_text(&name), json_pack("[oo]", plain("key", metric->key_id, "int"),
                                          plain("value", metric->key_id + 1, metric->type)));
    return optional(metric->name, (int)metric->id,
                    json_pack("{ss ss so}", "type", "array", "logicalType", "map", "items", pair));
}

static int fixed_size(const struct field *type)
{
    if (type->type == TYPE_DECIMAL)
        return (int)ceil((type->precision * log2(10) + 1) / 8);
    return type->type == TYPE_UUID ? (int)sizeof(struct uuid) : type->precision;
}

static json_t *value_schema(const struct field *type, int id)
{
    if (type->type == TYPE_DATE)
        return json_pack("{ss ss}", "type", "int", "logicalType", "date");
    if (type->type == TYPE_TIME)
        return json_pack("{ss ss}", "type", "long", "logicalType", "time-micros");
    if (type->type == TYPE_TIMESTAMP || type->type == TYPE_TIMESTAMPTZ)
        return json_pack("{ss ss sb}", "type", "long", "logicalType", "timestamp-micros",
                         "adjust-to-utc", type->type == TYPE_TIMESTAMPTZ);
    if (fixed_size(type) == 0)
        return json_string(type->type == TYPE_BINARY ? "bytes" : type_name(type->type));
    json_t *fixed = json_pack("{ss so si}", "type", "fixed", "name", json_sprintf("fixed_%d", id),
                              "size", fixed_size(type));
    if (type->type != TYPE_FIXED)
        json_set_text(fixed, "logicalType", type_name(type->type));
    if (type->type == TYPE_DECIMAL)
        json_object_update_new(
            fixed, json_pack("{si si}", "precision", type->precision, "scale", type->scale));
    return fixed;
}

static json_t *partition_schema(const struct partition_spec *spec)
{
    json_t *fields = json_array();
    vec_each(field, spec) {
        /* Avro's names are identifiers. */
        OWNED(buf_free) struct buf name = {0};
        buf_put_text(&name, isalpha((uint8_t)field->name[0]) || field->name[0] == '_' ? "" : "_");
        for (const uint8_t *at = (const uint8_t *)field->name; *at != 0; at++)
            buf_printf(&name, isalnum(*at) || *at == '_' ? "%c" : "_x%X", *at);
        struct field type = partition_type(field);
        json_array_append_new(fields,
                              optional(buf_text(&name), field->id, value_schema(&type, field->id)));
    }
    return record("r102", fields);
}

static json_t *entry_schema(const struct partition_spec *spec)
{
    json_t *file = json_pack(
        "[oooooo]", plain("content", ID_CONTENT, "int"), plain("file_path", ID_PATH, "string"),
        plain("file_format", ID_FORMAT, "string"),
        required("partition", ID_PARTITION, partition_schema(spec)),
        plain("record_count", ID_ROWS, "long"), plain("file_size_in_bytes", ID_SIZE, "long"));
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        json_array_append_new(file, metric_field(&metrics[i]));
    json_auto_t *rest =
        json_pack("[ooooo]", optional("key_metadata", ID_KEY_METADATA, json_string("bytes")),
                  list_field("split_offsets", ID_SPLIT_OFFSETS, json_string("long")),
                  list_field("equality_ids", ID_EQUALITY_IDS, json_string("int")),
                  optional("sort_order_id", ID_SORT_ORDER, json_string("int")),
                  optional("referenced_data_file", ID_REFERENCED_PATH, json_string("string")));
    json_array_extend(file, rest);
    return record("manifest_entry",
                  json_pack("[ooooo]", plain("status", ID_STATUS, "int"),
                            optional("snapshot_id", ID_SNAPSHOT, json_string("long")),
                            optional("sequence_number", ID_SEQUENCE, json_string("long")),
                            optional("file_sequence_number", ID_FILE_SEQUENCE, json_string("long")),
                            required("data_file", ID_DATA_FILE, record("r2", file))));
}

static void put_array(struct buf *out, int64_t count, struct view items)
{
    if (count > 0)
        buf_put_varint(out, count);
    buf_put_view(out, items);
    buf_put_varint(out, 0);
}

static void put_metric(struct buf *out, const struct column_stats_list *list, size_t metric)
{
    OWNED(buf_free) struct buf pairs = {0};
    int64_t count = 0;
    vec_each(stats, list) {
        const int64_t counts[] = {stats->size_bytes > 0 ? stats->size_bytes : -1, stats->values,
                                  stats->nulls, stats->nans};
        struct view bound = metrics[metric].id == ID_LOWER_BOUNDS ? stats->lower : stats->upper;
        if (metric < COUNT_OF(counts) ? counts[metric] < 0 : bound.data == NULL)
            continue;
        count++;
        buf_put_varint(&pairs, stats->field_id);
        if (metric < COUNT_OF(counts))
            buf_put_varint(&pairs, counts[metric]);
        else
            buf_put_sized(&pairs, bound);
    }
    /* An empty map rather than none, on which PyIceberg's table of entries fails. */
    avro_put_optional(out, true);
    put_array(out, count, buf_view(&pairs));
}

static void put_optional_bytes(struct buf *out, struct view bytes)
{
    if (avro_put_optional(out, bytes.data != NULL))
        buf_put_sized(out, bytes);
}

static void put_optional_list(struct buf *out, struct view varints)
{
    int64_t count = 0;
    for (size_t i = 0; i < varints.size; i++)
        count += varints.data[i] < 0x80;
    if (avro_put_optional(out, varints.data != NULL))
        put_array(out, count, varints);
}

static void put_value(struct buf *out, const struct field *type, struct view value)
{
    size_t size = (size_t)fixed_size(type);
    if (type_is_integer(type->type)) {
        buf_put_varint(out, value_integer(value));
    } else if (type_is_bytes(type->type)) {
        buf_put_sized(out, value);
    } else if (size > 0) {
        for (size_t i = value.size; i < size; i++)
            buf_put_u8(out, value_decimal(value) < 0 ? 0xff : 0);
        buf_put_view(out, view_from(value, value.size - MIN(size, value.size)));
    } else {
        value_put_as_bound(out, type->type, value);
    }
}

static void summarise(struct field_summary *summary, enum field_type type, struct view value,
                      struct arena *arena)
{
    if (!value_is_ordered(type, value)) {
        *(value.data ? &summary->may_have_nan : &summary->has_null) = true;
        return;
    }
    OWNED(buf_free) struct buf bound = {0};
    value_put_as_bound(&bound, type, value);
    if (summary->lower.data == NULL || value_compare(type, value, summary->lower) < 0)
        summary->lower = arena_copy(arena, buf_view(&bound));
    if (summary->upper.data == NULL || value_compare(type, value, summary->upper) > 0)
        summary->upper = arena_copy(arena, buf_view(&bound));
}

static void put_partition(struct manifest_writer *writer, struct view partition)
{
    struct cursor in = cursor_of(partition);
    for (size_t i = 0; i < writer->spec->count; i++) {
        struct field type = partition_type(&writer->spec->items[i]);
        struct view value = cursor_sized(&in);
        summarise(&writer->manifest.summaries.items[i], type.type, value, writer->arena);
        if (avro_put_optional(&writer->avro.block, value.data != NULL))
            put_value(&writer->avro.block, &type, value);
    }
}

bool manifest_may_list(const struct manifest *manifest, const struct partition_spec *spec,
                       const struct data_file *file)
{
    if (manifest->spec_id != file->spec_id ||
        manifest->of_deletes != (file->content != CONTENT_DATA) ||
        file->sequence < manifest->min_sequence || file->file_sequence > manifest->sequence)
        return false;
    struct cursor in = cursor_of(file->partition);
    for (size_t i = 0; i < MIN(spec->count, manifest->summaries.count); i++) {
        const struct field_summary *summary = &manifest->summaries.items[i];
        enum field_type type = partition_type(&spec->items[i]).type;
        struct view value = cursor_sized(&in);
        if (value_is_ordered(type, value) && value_is_ordered(type, summary->lower) &&
            value_is_ordered(type, summary->upper) &&
            (value_compare(type, value, summary->lower) < 0 ||
             value_compare(type, value, summary->upper) > 0))
            return false;
    }
    return true;
}

/* Header values are text, whatever JSON they hold. */
static void set_as_text(json_t *metadata, const char *key, const json_t *value)
{
    OWNED(buf_free) struct buf text = {0};
    json_to_buf(value ? value : json_null(), &text);
    json_set_text(metadata, key, buf_text(&text));
}

void manifest_start(struct manifest_writer *writer, const json_t *schema)
{
    struct manifest *manifest = &writer->manifest;
    manifest->spec_id = writer->spec->id;
    manifest->min_sequence = manifest->sequence;
    arena_array(writer->arena, &manifest->summaries, writer->spec->count);
    json_auto_t *metadata = json_pack("{ss ss so}", "format-version", "2", "content",
                                      manifest->of_deletes ? "deletes" : "data",
                                      "partition-spec-id", json_sprintf("%d", writer->spec->id));
    set_as_text(metadata, "schema", schema);
    set_as_text(metadata, "schema-id", json_object_get(schema, "schema-id"));
    set_as_text(metadata, "partition-spec", writer->spec->fields);
    json_auto_t *avro = entry_schema(writer->spec);
    avro_writer_start(&writer->avro, avro, metadata);
}

void manifest_add(struct manifest_writer *writer, enum entry_status status,
                  const struct data_file *file)
{
    struct manifest *manifest = &writer->manifest;
    manifest->files[status]++;
    manifest->rows[status] += file->rows;
    if (status != ENTRY_DELETED)
        manifest->min_sequence = MIN(manifest->min_sequence, file->sequence);
    struct buf *out = &writer->avro.block;
    buf_put_varint(out, status);
    const int64_t numbers[] = {status == ENTRY_DELETED ? manifest->snapshot_id : file->snapshot_id,
                               file->sequence, file->file_sequence};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        avro_put_optional(out, true);
        buf_put_varint(out, numbers[i]);
    }
    buf_put_varint(out, file->content);
    buf_put_sized(out, file->path);
    buf_put_sized(out, file->format.data ? file->format : view_text("PARQUET"));
    put_partition(writer, file->partition);
    buf_put_varint(out, file->rows);
    buf_put_varint(out, file->size_bytes);
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        put_metric(out, &file->stats, i);
    put_optional_bytes(out, file->key_metadata);
    put_optional_list(out, file->split_offsets);
    put_optional_list(out, file->equality_ids);
    avro_put_optional(out, file->sort_order.data != NULL);
    buf_put_view(out, file->sort_order);
    put_optional_bytes(out, file->referenced_path);
    avro_end_record(&writer->avro);
}

struct view manifest_finish(struct manifest_writer *writer)
{
    struct view bytes = avro_writer_finish(&writer->avro);
    writer->manifest.length_bytes = (int64_t)bytes.size;
    return bytes;
}

void manifest_writer_free(struct manifest_writer *writer)
{
    avro_writer_free(&writer->avro);
}

static json_t *list_schema(void)
{
    json_t *fields = json_pack("[o]", plain("manifest_path", ID_MANIFEST_PATH, "string"));
    for (size_t i = 0; i < COUNT_OF(list_numbers); i++)
        json_array_append_new(
            fields, plain(list_numbers[i].name, list_numbers[i].id, list_numbers[i].type));
    json_t *summary =
        record("r508", json_pack("[oooo]", plain("contains_null", ID_HAS_NULL, "boolean"),
                                 optional("contains_nan", ID_HAS_NAN, json_string("boolean")),
                                 optional("lower_bound", ID_SUMMARY_LOWER, json_string("bytes")),
                                 optional("upper_bound", ID_SUMMARY_UPPER, json_string("bytes"))));
    json_array_append_new(fields, list_field("partitions", ID_SUMMARIES, summary));
    json_array_append_new(fields,
                          optional("key_metadata", ID_MANIFEST_KEY_METADATA, json_string("bytes")));
    return record("manifest_file", fields);
}

static void put_manifest(struct buf *out, struct manifest *manifest)
{
    buf_put_sized(out, manifest->path);
    for (size_t i = 0; i < COUNT_OF(list_numbers); i++)
        buf_put_varint(out, *number_of(manifest, &list_numbers[i]));
    OWNED(buf_free) struct buf summaries = {0};
    vec_each(summary, &manifest->summaries) {
        buf_put_u8(&summaries, summary->has_null);
        avro_put_optional(&summaries, true);
        buf_put_u8(&summaries, summary->may_have_nan);
        put_optional_bytes(&summaries, summary->lower);
        put_optional_bytes(&summaries, summary->upper);
    }
    if (avro_put_optional(out, manifest->summaries.items != NULL))
        put_array(out, (int64_t)manifest->summaries.count, buf_view(&summaries));
    put_optional_bytes(out, manifest->key_metadata);
}

void manifest_list_write(const struct manifests *manifests, const json_t *snapshot, struct buf *out)
{
    json_auto_t *metadata = json_pack("{ss}", "format-version", "2");
    const char *const keys[] = {"snapshot-id", "parent-snapshot-id", "sequence-number"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        set_as_text(metadata, keys[i], json_object_get(snapshot, keys[i]));
    json_auto_t *schema = list_schema();
    OWNED(avro_writer_free) struct avro_writer writer = {0};
    avro_writer_start(&writer, schema, metadata);
    vec_each(manifest, manifests) {
        put_manifest(&writer.block, manifest);
        avro_end_record(&writer);
    }
    buf_put_view(out, avro_writer_finish(&writer));
}
