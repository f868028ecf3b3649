/* What engines write: schemas, Avro files, manifests and manifest lists. */
#include "format/schema.h"
#include "fuzz.h"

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
    seed_texts(
        seeds,
        "{\"type\":\"struct\",\"fields\":[{\"id\":1,\"name\":\"a\",\"required\":true,"
        "\"type\":\"decimal(9, 2)\",\"doc\":\"\"},{\"id\":2,\"name\":\"b\",\"required\":false,"
        "\"type\":{\"type\":\"map\",\"key-id\":3,\"key\":\"fixed[4]\",\"value-id\":4,"
        "\"value-required\":false,\"value\":{\"type\":\"list\",\"element-id\":5,"
        "\"element-required\":true,\"element\":\"timestamptz\"}}}]}");
}

const struct subject iceberg_subjects[] = {{run_schema, seed_schemas}, {0}};
