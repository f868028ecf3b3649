/* What engines write: schemas, specs, filters, and manifests and their lists in Avro. */
#include "format/filter.h"
#include "format/manifest.h"
#include "fuzz.h"

#define SCHEMA                                                                             \
    "{\"type\":\"struct\",\"schema-id\":0,\"fields\":["                                    \
    "{\"id\":1,\"name\":\"a\",\"required\":true,\"type\":\"decimal(9, 2)\",\"doc\":\"\"}," \
    "{\"id\":2,\"name\":\"s\",\"required\":false,\"type\":\"string\"},"                    \
    "{\"id\":3,\"name\":\"t\",\"required\":false,\"type\":\"timestamptz\"},"               \
    "{\"id\":4,\"name\":\"n\",\"required\":false,\"type\":\"long\"},"                      \
    "{\"id\":5,\"name\":\"m\",\"required\":false,\"type\":{\"type\":\"map\","              \
    "\"key-id\":6,\"key\":\"fixed[4]\",\"value-id\":7,\"value-required\":false,"           \
    "\"value\":{\"type\":\"list\",\"element-id\":8,\"element-required\":true,"             \
    "\"element\":\"double\"}}}]}"
#define SPEC_FIELDS                                                                         \
    "\"fields\":[{\"source-id\":3,\"field-id\":1000,\"name\":\"d\",\"transform\":\"day\"}," \
    "{\"source-id\":2,\"field-id\":1001,\"name\":\"p\",\"transform\":\"truncate[2]\"},"     \
    "{\"source-id\":1,\"field-id\":1002,\"name\":\"a\",\"transform\":\"identity\"},"        \
    "{\"source-id\":4,\"field-id\":1003,\"name\":\"b\",\"transform\":\"bucket[8]\"}]"
/* A spec, with a partition of it and a filter. */
#define SPEC                                                                                    \
    "{" SPEC_FIELDS ",\"partition\":[20000,\"ab\",\"-1.50\",3],"                                \
    "\"types\":{\"1\":\"decimal(9,2)\",\"2\":\"string\",\"3\":\"timestamptz\",\"4\":\"long\"}," \
    "\"filter\":{\"type\":\"or\",\"left\":{\"type\":\"not\",\"child\":"                         \
    "{\"type\":\"lt\",\"term\":\"t\",\"value\":\"2026-03-31T00:00:00+00:00\"}},"                \
    "\"right\":{\"type\":\"and\",\"left\":{\"type\":\"in\",\"term\":\"n\",\"values\":[1,2]},"   \
    "\"right\":{\"type\":\"starts-with\",\"term\":\"s\",\"value\":\"a\"}}}}"

/* The sample schema, and a spec with its partition and its filter. */
struct table_sample {
    struct arena arena;
    json_t *schema_json;
    json_t *json;
    struct schema schema;
    struct partition_spec spec;
    struct buf partition;
    const struct filter *filter;
};

static void sample_free(struct table_sample *table)
{
    arena_free(&table->arena);
    json_decref(table->schema_json);
    json_decref(table->json);
    schema_free(&table->schema);
    buf_free(&table->partition);
}

static bool sample_read(struct view text, struct table_sample *table)
{
    struct error err;
    table->schema_json = json_from_view(view_text(SCHEMA));
    ASSERT(schema_from_json(table->schema_json, &table->schema, &err) == OK);
    const json_t *json = table->json = json_from_view(text);
    table->filter =
        filter_bind(json_object_get(json, "filter"), &table->schema, true, &table->arena);
    return spec_from_json(json, json_object_get(json, "types"), &table->arena, &table->spec,
                          &err) == OK &&
           partition_from_json(&table->spec, json_object_get(json, "partition"), &table->partition);
}

static json_t *read_and_write_schema(const json_t *json)
{
    OWNED(schema_free) struct schema schema = {0};
    struct error err;
    return schema_from_json(json, &schema, &err) == OK ? schema_to_json(&schema, 0) : NULL;
}

static void run_schema(struct view input)
{
    json_auto_t *json = json_from_view(input);
    json_auto_t *first = read_and_write_schema(json);
    json_auto_t *second = first ? read_and_write_schema(first) : NULL;
    ASSERT(first == NULL || json_equal(first, second));
}

static void seed_schemas(struct seeds *seeds)
{
    seed_texts(seeds, SCHEMA);
}

/* Does what the index and the planner do with a file. */
static enum status use_file(void *context, const struct data_file *file, struct error *err)
{
    (void)err;
    struct table_sample *table = context;
    OWNED(buf_free) struct buf bytes = {0};
    OWNED(vec_free) struct stats_room room = {0};
    struct data_file stored;
    data_file_encode(file, &bytes);
    ASSERT(data_file_decode(buf_view(&bytes), &room, &stored) && stored.rows == file->rows);
    struct partition_facts facts;
    partition_facts_init(&facts, &table->spec, stored.partition, &table->arena);
    ASSERT(filter_judge(table->filter, &facts, &stored) <= ALL_ROWS);
    json_decref(partition_to_json(&table->spec, stored.partition));
    return OK;
}

static void run_spec(struct view input)
{
    OWNED(sample_free) struct table_sample table = {0};
    OWNED(buf_free) struct buf path = {0};
    if (!sample_read(input, &table))
        return;
    partition_put_path(&table.spec, buf_view(&table.partition), &path);
    struct data_file file = {buf_view(&path), .partition = buf_view(&table.partition)};
    use_file(&table, &file, NULL);
}

static void seed_specs(struct seeds *seeds)
{
    seed_texts(seeds, SPEC);
}

struct unpacking {
    struct view marker;
    struct buf plain;
};

static enum status put_as_block(void *context, const struct avro_type *type, struct cursor *in,
                                struct error *err)
{
    (void)err;
    struct unpacking *unpacking = context;
    const uint8_t *start = in->at;
    avro_skip(in, type);
    buf_put_varint(&unpacking->plain, 1);
    buf_put_sized(&unpacking->plain, view_of(start, (size_t)(in->at - start)));
    buf_put_view(&unpacking->plain, unpacking->marker);
    return OK;
}

/* As it is, and with no compression, so that damage reaches the records. */
static void seed_avro(struct seeds *seeds, struct view file)
{
    static const char deflate[] = "\016deflate";
    struct unpacking unpacking = {view_from(file, file.size - sizeof(struct uuid))};
    const uint8_t *codec = memmem(file.data, file.size, deflate, strlen(deflate));
    const uint8_t *marker =
        memmem(file.data, file.size, unpacking.marker.data, sizeof(struct uuid));
    ASSERT(codec != NULL && marker != NULL);
    buf_put(&unpacking.plain, file.data, (size_t)(codec - file.data));
    buf_put_sized(&unpacking.plain, view_text("null"));
    codec += strlen(deflate);
    buf_put(&unpacking.plain, codec, (size_t)(marker - codec) + sizeof(struct uuid));
    ASSERT(avro_read(file, put_as_block, &unpacking, &(struct error){0}) == OK);
    seed_bytes(seeds, file);
    seed_bytes(seeds, buf_view(&unpacking.plain));
    buf_free(&unpacking.plain);
}

static void seed_manifest_or_list(struct seeds *seeds, bool list)
{
    OWNED(sample_free) struct table_sample table = {0};
    ASSERT(sample_read(view_text(SPEC), &table));
    OWNED(manifest_writer_free) struct manifest_writer writer = {
        &table.spec, &table.arena, {view_text("s3://b/m.avro"), .sequence = 2, .snapshot_id = 7}};
    struct column_stats stats = {2, 10, 1, -1, view_text("aa"), view_text("az"), 100};
    struct data_file file = {
        view_text("s3://b/f.parquet"),           .size_bytes = 100,    .rows = 10,
        .partition = buf_view(&table.partition), .stats = {&stats, 1}, .sequence = 1,
        .split_offsets = view_text("\10")};
    manifest_start(&writer, table.schema_json);
    manifest_add(&writer, ENTRY_ADDED, &file);
    manifest_add(&writer, ENTRY_EXISTING, &file);
    struct view manifest = manifest_finish(&writer);
    OWNED(buf_free) struct buf listed = {0};
    json_auto_t *snapshot = json_pack("{si si}", "snapshot-id", 7, "sequence-number", 2);
    manifest_list_write(&(struct manifests){&writer.manifest, 1}, snapshot, &listed);
    seed_avro(seeds, list ? buf_view(&listed) : manifest);
}

static void run_manifest(struct view input)
{
    OWNED(sample_free) struct table_sample table = {0};
    ASSERT(sample_read(view_text(SPEC), &table));
    struct error err;
    enum status status = manifest_read(input, &(struct manifest){.sequence = 2}, &table.spec,
                                       use_file, &table, &err);
    ASSERT(status == OK || status == ERR_INVALID);
}

static void seed_manifests(struct seeds *seeds)
{
    seed_manifest_or_list(seeds, false);
}

static void run_manifest_list(struct view input)
{
    OWNED(sample_free) struct table_sample table = {0};
    OWNED(vec_free) struct manifests manifests = {0};
    ASSERT(sample_read(view_text(SPEC), &table));
    struct data_file file = {.partition = buf_view(&table.partition)};
    if (manifest_list_read(input, &table.arena, &manifests, &(struct error){0}) != OK)
        return;
    vec_each(manifest, &manifests)
        if (manifest_may_list(manifest, &table.spec, &file))
            ASSERT(manifest->path.data != NULL);
}

static void seed_manifest_lists(struct seeds *seeds)
{
    seed_manifest_or_list(seeds, true);
}

const struct subject iceberg_subjects[] = {
    {run_schema, seed_schemas},
    {run_spec, seed_specs},
    {run_manifest, seed_manifests},
    {run_manifest_list, seed_manifest_lists},
    {0},
};
