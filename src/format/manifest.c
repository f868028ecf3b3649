#include "format/manifest.h"

#include "format/avro.h"

#include <inttypes.h>

enum {
    STATUS_EXISTING = 0,
    STATUS_ADDED = 1,
    CONTENT_DATA = 0,
    SPEC_ID = 0,
};

/* The maps of a data file's metrics, in the order in which they are written. */
enum metric {
    COLUMN_SIZES,
    VALUE_COUNTS,
    NULL_COUNTS,
    NAN_COUNTS,
    LOWER_BOUNDS,
    UPPER_BOUNDS,
    METRICS
};

static const struct {
    const char *name;
    int id;
    int key_id; /* the value's is the next */
    const char *type;
} metrics[METRICS] = {
    {"column_sizes", 108, 117, "long"},      {"value_counts", 109, 119, "long"},
    {"null_value_counts", 110, 121, "long"}, {"nan_value_counts", 137, 138, "long"},
    {"lower_bounds", 125, 126, "bytes"},     {"upper_bounds", 128, 129, "bytes"},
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

static json_t *metric_field(enum metric metric)
{
    int key_id = metrics[metric].key_id;
    OWNED(buf_free) struct buf name = {0};
    buf_printf(&name, "k%d_v%d", key_id, key_id + 1);
    json_t *pair =
        record(buf_text(&name), json_pack("[oo]", plain("key", key_id, "int"),
                                          plain("value", key_id + 1, metrics[metric].type)));
    return optional(metrics[metric].name, metrics[metric].id,
                    json_pack("{ss ss so}", "type", "array", "logicalType", "map", "items", pair));
}

static json_t *entry_schema(const struct partition_spec *spec)
{
    json_t *value = spec->transform == TRANSFORM_DAY
                        ? json_pack("{ss ss}", "type", "int", "logicalType", "date")
                        : json_string("int");
    json_t *partition =
        record("r102", json_pack("[o]", optional(spec->name, PARTITION_FIELD_ID, value)));
    json_t *file =
        json_pack("[oooooo]", plain("content", 134, "int"), plain("file_path", 100, "string"),
                  plain("file_format", 101, "string"), required("partition", 102, partition),
                  plain("record_count", 103, "long"), plain("file_size_in_bytes", 104, "long"));
    for (enum metric metric = 0; metric < METRICS; metric++)
        json_array_append_new(file, metric_field(metric));
    return record("manifest_entry",
                  json_pack("[ooooo]", plain("status", 0, "int"),
                            optional("snapshot_id", 1, json_string("long")),
                            optional("sequence_number", 3, json_string("long")),
                            optional("file_sequence_number", 4, json_string("long")),
                            required("data_file", 2, record("r2", file))));
}

json_t *partition_spec_fields(const struct partition_spec *spec)
{
    return json_pack("[{ss ss si si}]", "name", spec->name, "transform",
                     transform_name(spec->transform), "source-id", spec->source_id, "field-id",
                     PARTITION_FIELD_ID);
}

static void put_metric(struct buf *out, const struct column_stats_list *list, enum metric metric)
{
    OWNED(buf_free) struct buf pairs = {0};
    int64_t count = 0;
    vec_each(stats, list) {
        const int64_t counts[] = {-1, stats->values, stats->nulls, stats->nans};
        struct view bound = metric == LOWER_BOUNDS ? stats->lower : stats->upper;
        if (metric < LOWER_BOUNDS ? counts[metric] < 0 : bound.data == NULL)
            continue;
        count++;
        buf_put_varint(&pairs, stats->field_id);
        if (metric < LOWER_BOUNDS)
            buf_put_varint(&pairs, counts[metric]);
        else
            buf_put_sized(&pairs, bound);
    }
    /* An empty map rather than none, on which PyIceberg's table of entries fails. */
    avro_put_optional(out, true);
    if (count > 0)
        buf_put_varint(out, count);
    buf_put_view(out, buf_view(&pairs));
    buf_put_varint(out, 0);
}

static void put_location(struct buf *out, struct view name)
{
    buf_put_varint(out, (int64_t)(strlen("s3://") + name.size));
    buf_put_text(out, "s3://");
    buf_put_view(out, name);
}

static void summarise(struct manifest_summary *summary, const struct data_file *file, bool added)
{
    bool first = summary->added_files + summary->existing_files == 0;
    summary->min_sequence = first ? file->sequence : MIN(summary->min_sequence, file->sequence);
    summary->min_partition = first ? file->partition : MIN(summary->min_partition, file->partition);
    summary->max_partition = first ? file->partition : MAX(summary->max_partition, file->partition);
    *(added ? &summary->added_files : &summary->existing_files) += 1;
    *(added ? &summary->added_rows : &summary->existing_rows) += file->rows;
}

void manifest_add(struct manifest_writer *writer, const struct data_file *file)
{
    bool added = file->sequence == writer->summary.sequence;
    summarise(&writer->summary, file, added);
    struct buf *out = &writer->entries;
    buf_put_varint(out, added ? STATUS_ADDED : STATUS_EXISTING);
    const int64_t numbers[] = {file->snapshot_id, file->sequence, file->sequence};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        avro_put_optional(out, true);
        buf_put_varint(out, numbers[i]);
    }
    buf_put_varint(out, CONTENT_DATA);
    put_location(out, file->name);
    buf_put_sized(out, view_text("PARQUET"));
    avro_put_optional(out, true);
    buf_put_varint(out, file->partition);
    buf_put_varint(out, file->rows);
    buf_put_varint(out, file->size_bytes);
    for (enum metric metric = 0; metric < METRICS; metric++)
        put_metric(out, &file->stats, metric);
}

/* Header values are text, whatever JSON they hold. */
static void set_as_text(json_t *metadata, const char *key, const json_t *value)
{
    OWNED(buf_free) struct buf text = {0};
    json_to_buf(value ? value : json_null(), &text);
    json_set_text(metadata, key, buf_text(&text));
}

void manifest_finish(struct manifest_writer *writer, const json_t *schema,
                     const struct partition_spec *spec, struct buf *out)
{
    json_auto_t *metadata =
        json_pack("{ss ss ss}", "format-version", "2", "content", "data", "partition-spec-id", "0");
    json_auto_t *fields = partition_spec_fields(spec);
    set_as_text(metadata, "schema", schema);
    set_as_text(metadata, "schema-id", json_object_get(schema, "schema-id"));
    set_as_text(metadata, "partition-spec", fields);
    json_auto_t *avro = entry_schema(spec);
    struct manifest_summary *summary = &writer->summary;
    avro_write_container(avro, metadata, (size_t)(summary->added_files + summary->existing_files),
                         buf_view(&writer->entries), out);
    summary->length_bytes = (int64_t)out->size;
}

void manifest_writer_free(struct manifest_writer *writer)
{
    buf_free(&writer->entries);
}

static const struct {
    const char *name;
    int id;
    const char *type;
} list_numbers[] = {
    {"manifest_length", 501, "long"},
    {"partition_spec_id", 502, "int"},
    {"content", 517, "int"},
    {"sequence_number", 515, "long"},
    {"min_sequence_number", 516, "long"},
    {"added_snapshot_id", 503, "long"},
    {"added_files_count", 504, "int"},
    {"existing_files_count", 505, "int"},
    {"deleted_files_count", 506, "int"},
    {"added_rows_count", 512, "long"},
    {"existing_rows_count", 513, "long"},
    {"deleted_rows_count", 514, "long"},
};

static json_t *list_schema(void)
{
    json_t *fields = json_pack("[o]", plain("manifest_path", 500, "string"));
    for (size_t i = 0; i < COUNT_OF(list_numbers); i++)
        json_array_append_new(
            fields, plain(list_numbers[i].name, list_numbers[i].id, list_numbers[i].type));
    json_t *summary =
        record("r508", json_pack("[oooo]", plain("contains_null", 509, "boolean"),
                                 optional("contains_nan", 518, json_string("boolean")),
                                 optional("lower_bound", 510, json_string("bytes")),
                                 optional("upper_bound", 511, json_string("bytes"))));
    json_array_append_new(fields, optional("partitions", 507,
                                           json_pack("{ss so si}", "type", "array", "items",
                                                     summary, "element-id", 508)));
    return record("manifest_file", fields);
}

static void put_partition_bound(struct buf *out, int64_t value)
{
    uint32_t bytes = htole32((uint32_t)value);
    avro_put_optional(out, true);
    buf_put_sized(out, view_of(&bytes, sizeof bytes));
}

void manifest_list_add(struct buf *entries, const char *name,
                       const struct manifest_summary *summary)
{
    put_location(entries, view_text(name));
    const int64_t numbers[COUNT_OF(list_numbers)] = {
        summary->length_bytes,
        SPEC_ID,
        CONTENT_DATA,
        summary->sequence,
        summary->min_sequence,
        summary->snapshot_id,
        summary->added_files,
        summary->existing_files,
        0,
        summary->added_rows,
        summary->existing_rows,
        0,
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buf_put_varint(entries, numbers[i]);
    avro_put_optional(entries, true);
    buf_put_varint(entries, 1);
    buf_put_u8(entries, false); /* no partition is null */
    avro_put_optional(entries, true);
    buf_put_u8(entries, false); /* nor NaN */
    put_partition_bound(entries, summary->min_partition);
    put_partition_bound(entries, summary->max_partition);
    buf_put_varint(entries, 0);
}

void manifest_list_finish(struct view entries, size_t count, const json_t *snapshot,
                          struct buf *out)
{
    json_auto_t *metadata = json_pack("{ss}", "format-version", "2");
    const char *const keys[] = {"snapshot-id", "parent-snapshot-id", "sequence-number"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        set_as_text(metadata, keys[i], json_object_get(snapshot, keys[i]));
    json_auto_t *avro = list_schema();
    avro_write_container(avro, metadata, count, entries, out);
}
