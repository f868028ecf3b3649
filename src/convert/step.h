/* Writes some of a topic's waiting records into Parquet files, one for each table partition. It
 * knows no table. One thread works on a step.
 *
 * 1. Every record in a file was rebuilt from its columns, and compared.
 * 2. All the files have the schema that `inference` ends with.
 */
#pragma once

#include "convert/conversion.h"
#include "convert/shredder.h"
#include "format/partitioning.h"
#include "stream/hold.h"

/* What one stream has waiting, and what of it went into the files. */
struct step_source {
    struct stream *stream;
    int32_t partition;
    int64_t converted;
    int64_t from;
    int64_t end;

    int64_t last_offset; /* before `from` if it gave nothing */
    int64_t max_timestamp;
    int64_t last_arrival_ms;
    uint64_t log_bytes;
    uint8_t files[HOLD_FILES_MAX / 8 + 1]; /* a bit for each that has rows of it */
};

struct step_file {
    struct blob_writer *writer;
    struct uuid blob; /* set by step_stage_blobs */
    /* Its rows, size, statistics and partition, which is null in a file of many partitions. */
    struct data_file file;
};

/* Start one zeroed but for its options and its topic. */
struct step {
    const struct conversion_options *options;
    struct topic *topic;

    /* Set these before step_write_files. The pointers may be NULL. */
    struct inference inference; /* its schema has the hidden columns */
    enum table_format format;
    bool debezium;
    const struct partition_spec *spec;
    struct blob_writer *(*new_blob)(struct blobs *blobs);
    /* Asked whenever the schema has grown. If it says yes, the step ends, and must not be
     * committed. */
    bool (*has_learnt_enough)(const struct inference *inference);
    /* Hears of each row, file by file. After `on_restart`, those so far do not count. */
    void (*on_row)(void *context, size_t file, int64_t position, int32_t partition,
                   const struct record *record, const struct shredder *shredder);
    void (*on_restart)(void *context);
    void *context;

    VEC(struct step_source) sources;
    VEC(struct step_file) files; /* none if it only moves past gaps */
    struct error damage; /* a partition whose log cannot be read stops there; the others go on */
    struct arena arena;
};

/* Lists the streams that have records waiting. */
void step_find_sources(struct step *step);
/* Leaves the files durable. */
MUST_USE enum status step_write_files(struct step *step, struct error *err);
/* Whether any stream got further. */
bool step_has_moved(const struct step *step);
/* Whether records were left for later. */
bool step_left_more(const struct step *step);
void step_stage_blobs(struct step *step, struct meta_batch *batch);
/* A source's hold on the staged blobs. It ends before it starts if the source gave nothing. */
struct hold step_hold(const struct step *step, const struct step_source *source, int64_t now_ms);
/* Stages the streams' converted offsets, and their holds on the staged blobs. */
MUST_USE enum status step_stage_holds(const struct step *step, struct meta_batch *batch,
                                      int64_t now_ms, struct error *err);
/* Call it after the commit, whose `status` it takes. Returns the step's first failure. */
MUST_USE enum status step_conclude(const struct step *step, enum status status, struct error *err);
void step_free(struct step *step);
