/* Reads and writes a table's files in our own object store, by their s3:// paths. Whatever is wrong
 * with a file, even that it is missing, is ERR_INVALID. */
#pragma once

#include "format/manifest.h"
#include "table/snapshots.h"

/* The batch commits only if the object is still as it is now. */
MUST_USE enum status object_require(struct tables *tables, struct meta_batch *batch,
                                    struct view path, struct error *err);
/* Replaces the contents of `out`. */
MUST_USE enum status object_load(struct tables *tables, struct view path, struct buf *out,
                                 struct error *err);

/* Objects that are written together with one batch. Start one with its tables and `batch.meta`. */
struct object_batch {
    struct tables *tables;
    struct meta_batch batch;
    VEC(struct blob_writer *) writers;
};

MUST_USE enum status object_stage(struct object_batch *objects, struct view path, struct view bytes,
                                  struct error *err);
/* After the batch's commit. Leaves it empty and usable. */
void object_batch_free(struct object_batch *objects);
/* Deletes the object, if it is ours and is there. */
MUST_USE enum status object_stage_delete(struct meta_batch *batch, struct view path,
                                         struct error *err);

/* A manifest list that has been read. */
struct listing {
    struct view path; /* null for a table with no snapshot */
    struct manifests manifests;
    struct arena arena;
};

/* These fill a zeroed listing, which is to be freed even on failure. */
MUST_USE enum status listing_load(struct tables *tables, struct view path, struct listing *out,
                                  struct error *err);
MUST_USE enum status listing_of_snapshot(struct tables *tables, struct meta_batch *batch,
                                         const struct table *table, int64_t snapshot_id,
                                         struct listing *out, struct error *err);
void listing_free(struct listing *listing);
MUST_USE enum status manifest_load(struct tables *tables, const struct specs *specs,
                                   const struct manifest *manifest, entry_visit *visit,
                                   void *context, struct error *err);

/* Looks into the data and delete files that others wrote. Start one with its first four. */
struct inspector {
    struct tables *tables;
    struct meta_batch *batch; /* which then requires that the files stay as they were */
    const struct table *table;
    const json_t *definition;
    bool is_strict; /* a file could not be taken out again, so no property spares it the check */

    struct schema schema;
    json_t *name_mapping;
    struct arena arena;
};

/* Checks that a file is what its entry says, and sets its schema's id. With the property
 * commit.check-files=false, any file passes, unless the inspector is strict. */
MUST_USE enum status inspector_check(struct inspector *inspector, struct data_file *file,
                                     struct error *err);
/* Sets the size, rows, schema and statistics of a Parquet file. They last until it is freed. */
MUST_USE enum status inspector_describe(struct inspector *inspector, struct data_file *file,
                                        struct error *err);
void inspector_free(struct inspector *inspector);
