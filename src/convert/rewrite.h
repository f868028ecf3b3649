/* Rewrites some files of one table partition as one file, or as the parts of a split, in bounded
 * memory. Compaction, layout, upserts, retyping and erasure share it. One thread works on one. */
#pragma once

#include "convert/compaction.h"
#include "convert/engine_watch.h"
#include "format/projection.h"
#include "object/blob_io.h"
#include "table/scan.h"

/* A table's file, open. Start one zeroed, and close it even after a failure. */
struct open_table_file {
    struct uuid id;
    struct parquet_blob reader;
    struct schema schema; /* every field has its id */
};

struct rewrite_input {
    struct data_file file;
    struct file_refs deletes;
    struct uuid blob;
    struct topic *holder; /* whose streams hold it, if the rewrite is to keep them served */
    size_t holds;
    uint8_t *deleted; /* a bit for each row, or NULL for none */
    uint16_t *routes; /* in a split, the part that each row goes to */
};

static inline bool is_deleted(const struct rewrite_input *input, size_t row)
{
    return input->deleted != NULL && (input->deleted[row / 8] >> row % 8 & 1);
}

struct rewrites {
    struct rewrite *items;
    size_t count;
};

struct rewrite {
    const struct conversion_options *options;
    const _Atomic bool *stopping; /* NULL if nothing stops it */
    const struct table *table;
    struct engine_watch *engines; /* that go first; NULL if a user has asked for it */
    const struct partition_spec *spec;
    VEC(struct rewrite_input *) inputs;

    struct schema schema; /* of the new file */
    json_t *physical;     /* its visible part, if that is not the table's schema */
    struct columns columns;
    size_t buffered_rows;
    struct blob_writer *blob;
    struct parquet_writer *writer;
    struct data_file written; /* with no rows if every row was deleted */
    struct arena arena;
    /* If set, it may change the values of the buffered rows before they are written. */
    enum status (*amend)(void *context, struct columns *columns, size_t rows, struct error *err);
    void *amend_context;

    /* A split writes these files in place of one. Each has no inputs, and borrows the schema. */
    struct rewrites parts;
    size_t page_rows;  /* of a part; 0 for the usual number */
    const char *facts; /* for a part's name: see format/laid_out.h */
};

/* rewrite.c */

/* The parts, or else the rewrite itself. */
struct rewrites rewrite_outputs(struct rewrite *rewrite);
/* Readies the outputs' columns, once the schema is final. */
void rewrite_prepare_outputs(struct rewrite *rewrite);
size_t rewrite_page_rows(const struct rewrite *rewrite);

MUST_USE enum status table_file_open(const struct rewrite *rewrite, const struct data_file *file,
                                     struct open_table_file *out, struct error *err);
void table_file_close(struct open_table_file *file);
/* ERR_UNAVAILABLE once the server is stopping, and ERR_CONFLICT once an engine goes first. */
MUST_USE enum status rewrite_check_running(const struct rewrite *rewrite, struct error *err);
/* Loads the table's schema as that of the new file. */
MUST_USE enum status rewrite_begin(struct rewrite *rewrite, struct error *err);
/* Whether a file's rows can be put in that schema, as engines would read them. */
MUST_USE enum status rewrite_check_input(const struct rewrite *rewrite,
                                         const struct rewrite_input *input, struct error *err);
/* Writes the buffered rows. */
MUST_USE enum status rewrite_flush(struct rewrite *rewrite, struct error *err);
/* Makes the file durable, and sets its size and statistics. `footer_key` may be NULL. */
MUST_USE enum status rewrite_finish(struct rewrite *rewrite, const char *footer_key,
                                    struct view footer_value, struct error *err);
/* Writes the inputs one after the other, without their deleted rows. */
MUST_USE enum status rewrite_concatenate(struct rewrite *rewrite, struct error *err);
/* That, or rewrite_merge_held if the inputs have a holder. */
MUST_USE enum status rewrite_write(struct rewrite *rewrite, struct error *err);
/* In place of rewrite_begin and the rest: writes one input again with the columns that it has, but
 * without the rows in its `deleted`. If it has a holder, the new file rebuilds the others. */
MUST_USE enum status rewrite_thin(struct rewrite *rewrite, struct error *err);
void rewrite_free(struct rewrite *rewrite);

/* deleted_rows.c */

/* Applies the inputs' delete files to their `deleted`. */
MUST_USE enum status rewrite_find_deleted(struct rewrite *rewrite, struct error *err);
/* Ignores a row that the file does not have. */
void input_delete(struct rewrite_input *input, struct arena *arena, uint64_t row);
size_t input_count_deleted(const struct rewrite_input *input);

/* `key` has a sized value for each column, the same for equal values of promoted types. */
typedef enum status key_visit(void *context, int64_t row, struct view key, struct error *err);

/* Reads the columns with these `ids`, which are varints. A data file may lack some. */
MUST_USE enum status table_file_each_key(const struct rewrite *rewrite,
                                         const struct data_file *file, struct view ids,
                                         key_visit *visit, void *context, struct error *err);

typedef void position_visit(void *context, struct view path, uint64_t row);

MUST_USE enum status position_deletes_read(const struct rewrite *rewrite,
                                           const struct data_file *deletes, position_visit *visit,
                                           void *context, struct error *err);

/* held_merge.c: merges held files by partition and offset, into a file that rebuilds every record
 * that they did, but those in `deleted`. It cuts `inputs` down to those that fit in memory, which
 * are at least two. */
MUST_USE enum status rewrite_merge_held(struct rewrite *rewrite, struct error *err);

/* rewrite_commit.c: swaps the inputs for the new file, in the table and in the streams' holds. */
MUST_USE enum status rewrite_commit(struct rewrite *rewrite, struct error *err);
/* A part of that: stages and names an output's blob, and completes its `written`. */
MUST_USE enum status rewrite_stage_file(const struct rewrite *rewrite, struct rewrite *output,
                                        struct meta_batch *batch, struct uuid *blob,
                                        struct error *err);
