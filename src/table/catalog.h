/* The catalog: namespaces, tables and their schemas, all in metadata. Any thread may call it. */
#pragma once

#include "base/arena.h"
#include "format/manifest.h"
#include "format/table_name.h"
#include "meta/meta.h"

struct table {
    struct uuid id;
    struct table_name name;
    /* Where its objects are: "warehouse/NAMESPACE/TABLE-SUFFIX". */
    char prefix[NAMESPACE_MAX_BYTES + TABLE_NAME_MAX_BYTES + 32];
    struct partition_spec spec;
    int32_t schema_id;
    int32_t last_column_id;
    int64_t sequence; /* of its last commit; 0 before the first */
    int64_t snapshot_id;
    int64_t updated_ms;
    int64_t files;
    int64_t rows;
    int64_t size_bytes;
};

/* Creates the default namespace, if it is not there. */
MUST_USE enum status catalog_prepare(struct meta *meta, struct error *err);
/* These append names to a JSON array. Listing the tables of a missing namespace is ERR_NOT_FOUND.
 */
MUST_USE enum status catalog_list_namespaces(struct meta *meta, json_t *out, struct error *err);
MUST_USE enum status catalog_list_tables(struct meta *meta, struct view space, json_t *out,
                                         struct error *err);
MUST_USE enum status catalog_check_namespace(struct meta *meta, struct view space,
                                             struct error *err);

MUST_USE enum status table_find(struct meta *meta, const struct table_name *name, struct table *out,
                                struct error *err);
/* The batch's commit then requires that the table has not changed. */
MUST_USE enum status table_get(struct meta_batch *batch, struct uuid id, struct table *out,
                               struct error *err);
MUST_USE enum status table_get_schema(struct meta *meta, const struct table *table,
                                      int32_t schema_id, json_t **out, struct error *err);

/* `table` comes with its name and spec. Its namespace is created if need be. */
MUST_USE enum status table_stage_create(struct meta_batch *batch, struct table *table,
                                        const struct schema *schema, int64_t now_ms,
                                        struct error *err);
/* Makes `schema` the current one, in `table` too. */
void table_stage_schema(struct meta_batch *batch, struct table *table, const struct schema *schema);
void table_stage(struct meta_batch *batch, const struct table *table);

/* The key of one of a table's numbered things. */
struct key table_key(enum key_space space, struct uuid table, uint64_t number);
