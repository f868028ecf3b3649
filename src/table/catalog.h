/* A table's record, its definition and its schemas, all in metadata. Any thread may call these.
 *
 * The record is small, and changes with every commit. The definition holds the parts of Iceberg's
 * table metadata that do not grow with its history, under Iceberg's names: properties, partition
 * specs, sort orders, refs and statistics.
 */
#pragma once

#include "format/partitioning.h"
#include "table/names.h"

#define NO_SNAPSHOT ((int64_t)-1)

enum {
    LOCATION_MAX_BYTES = 512,
    /* Schemas that describe files, and were never the table's, are numbered from here. */
    FIRST_PHYSICAL_SCHEMA_ID = 1 << 30,
};

struct table {
    struct uuid id;     /* what its keys go by */
    struct uuid uuid;   /* Iceberg's, which a registered table may share with another */
    struct uuid family; /* of a clone, the id of the table that it goes back to; else zero */
    struct table_name name;
    char prefix[LOCATION_MAX_BYTES + 1]; /* where its objects are: a bucket and a folder */
    int32_t format_version;
    int32_t schema_id;
    int32_t last_schema_id;
    int32_t last_column_id;
    int32_t spec_id;

    int64_t snapshot_id; /* of the main branch */
    int64_t snapshots;   /* how many it has, of any branch */
    int64_t sequence;    /* the last that was given out */
    /* The file index shows each state of the main branch at a version, and the newest at this. */
    int64_t version;
    int64_t oldest_version;      /* that it still shows, but for those of snapshots */
    int64_t rewound_version;     /* when main last went to other than a child */
    int64_t erasures;            /* rises when records that a writer has read may be gone */
    int64_t background_sequence; /* of the server's own last commit */
    int64_t revision;            /* rises with every change that engines can see */
    int64_t updated_ms;
    int64_t logged_ms;  /* the time of the snapshot log's last entry */
    int64_t dropped_ms; /* 0 while it has its name */
    int64_t purging;    /* 0 or 1 */
    int64_t cloning;    /* likewise: see cloning.h. `dropped_ms` is then its last sign of life. */

    int64_t files; /* of data, like the next two */
    int64_t rows;
    int64_t size_bytes;
    int64_t delete_files;
    int64_t delete_bytes;
    int64_t position_deletes;
    int64_t equality_deletes;
    int64_t history_bytes; /* of files that only older snapshots have */
};

struct table_list {
    struct table *items;
    size_t count;
    size_t capacity;
};

/* The batch's commit then requires that the table has not changed. It may be a dropped one. */
MUST_USE enum status table_get(struct meta_batch *batch, struct uuid id, struct table *out,
                               struct error *err);
/* The same with no condition. */
MUST_USE enum status table_read(struct meta *meta, struct uuid id, struct table *out,
                                struct error *err);
MUST_USE enum status table_find(struct meta *meta, const struct table_name *name, struct table *out,
                                struct error *err);
/* Dropped ones too. */
MUST_USE enum status catalog_all_tables(struct meta *meta, struct table_list *out,
                                        struct error *err);
/* Only those whose folder is `prefix`, or is inside or around it. */
MUST_USE enum status catalog_tables_near(struct meta *meta, const char *prefix,
                                         struct table_list *out, struct error *err);
void table_stage(struct meta_batch *batch, const struct table *table);
/* Like table_stage, for a change that engines can see. */
void table_stage_revision(struct meta_batch *batch, struct table *table, int64_t now_ms);

/* The folder that a table or view gets unless it asks for another. */
void default_prefix(const struct table_name *name, struct uuid uuid, struct buf *out);
/* Whether the folder was made for it, so that nobody else's files are there. */
bool table_owns_prefix(const struct table *table);

MUST_USE enum status table_get_definition(struct meta *meta, const struct table *table,
                                          json_t **out, struct error *err);
/* Those that a topic's table starts with. */
json_t *topic_table_properties(void);
/* NULL if it is not set. */
const char *table_property_text(const json_t *definition, const char *name);
int64_t table_property(const json_t *definition, const char *name, int64_t fallback);
bool table_property_is(const json_t *definition, const char *name, const char *value);

struct specs {
    struct partition_spec *items;
    size_t count;
};

/* `out` borrows from the definition. */
MUST_USE enum status specs_load(const json_t *definition, struct arena *arena, struct specs *out,
                                struct error *err);
MUST_USE enum status specs_find(const struct specs *specs, int64_t id,
                                const struct partition_spec **out, struct error *err);
/* Appends the folder for a new file of that spec and partition, with its closing slash. */
MUST_USE enum status table_put_data_folder(struct meta *meta, const struct table *table,
                                           const struct data_file *file, struct buf *out,
                                           struct error *err);

MUST_USE enum status table_get_schema(struct meta *meta, const struct table *table,
                                      int32_t schema_id, json_t **out, struct error *err);
/* Parsed, and as the batch sees it. Free `out` even on failure. */
MUST_USE enum status table_load_schema(struct meta_batch *batch, const struct table *table,
                                       int32_t schema_id, struct schema *out, struct error *err);
/* Gives the schema an id that the table has never used, and stores it. */
int32_t table_stage_schema(struct meta_batch *batch, struct table *table, json_t *schema);
/* The id of a schema that only describes files. Equal ones get the same. */
MUST_USE enum status table_stage_physical_schema(struct meta_batch *batch,
                                                 const struct table *table, const json_t *schema,
                                                 int32_t *id, struct error *err);
