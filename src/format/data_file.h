/* What a table knows about one of its files, of rows or of deletes. */
#pragma once

#include "base/arena.h"
#include "format/schema.h"

/* Bounds are in Iceberg's binary form for single values, and null where unknown. */
struct column_stats {
    int32_t field_id;
    int64_t values; /* nulls included; like the next two, -1 if unknown */
    int64_t nulls;
    int64_t nans;
    struct view lower;
    struct view upper;
    int64_t size_bytes; /* 0 if unknown */
};

struct column_stats_list {
    struct column_stats *items;
    size_t count;
};

/* Numbered as in manifests. */
enum file_content {
    CONTENT_DATA,
    CONTENT_POSITION_DELETES,
    CONTENT_EQUALITY_DELETES,
};

enum {
    DELETED_PATH_FIELD_ID = 2147483546, /* the columns of a position delete */
    DELETED_POSITION_FIELD_ID = 2147483545,
};

struct data_file {
    struct view path; /* such as s3://bucket/key */
    enum file_content content;
    struct view format; /* null for Parquet */
    int64_t size_bytes;
    int64_t rows;
    int32_t spec_id;
    struct view partition; /* see format/partitioning.h */
    int32_t schema_id;     /* of the columns that it has; -1 if unknown */
    struct column_stats_list stats;

    /* Set by the commit that adds it. */
    int64_t sequence; /* which decides the deletes that apply */
    int64_t file_sequence;
    int64_t snapshot_id;
    int64_t since_version; /* of its table */
    int64_t arrival_ms;    /* by then the table had all its rows; 0 if that is not known */

    /* What only other engines give. Each may be null, and the lists are runs of varints. */
    struct view equality_ids;
    struct view split_offsets;
    struct view sort_order; /* a list of one */
    struct view referenced_path;
    struct view key_metadata;
};

struct data_files {
    struct data_file *items;
    size_t count;
    size_t capacity;
};

/* The room in which files are decoded, one after another. */
struct stats_room {
    struct column_stats *items;
    size_t count;
    size_t capacity;
};

struct data_file data_file_copy(const struct data_file *file, struct arena *arena);
void data_file_encode(const struct data_file *file, struct buf *out);
/* `out` borrows from `bytes` and `room`. With no `room`, it gets no statistics. */
MUST_USE bool data_file_decode(struct view bytes, struct stats_room *room, struct data_file *out);
/* NULL if the file has none for that column. */
const struct column_stats *data_file_stats(const struct data_file *file, int32_t field_id);

/* An array of one of a file's lists, or NULL if that is null. */
json_t *varints_to_json(struct view varints);

/* The "bucket/key" of an S3 location, or null for any other. */
struct view location_object(struct view location);

/* The first `units` characters of a string, or bytes of a binary. */
struct view bytes_prefix(struct view value, enum field_type type, size_t units);
/* The least value that is greater than all that start with `prefix`, or null if there is none. */
struct view bytes_successor(struct view prefix, enum field_type type, struct arena *arena);
/* Cuts the bounds of a string or binary column down to 16 characters or bytes, keeping them true.
 */
void column_stats_truncate(struct column_stats *stats, enum field_type type, struct arena *arena);
