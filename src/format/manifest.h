/* Writes Iceberg v2 manifests and manifest lists. */
#pragma once

#include "format/data_file.h"
#include "format/partitioning.h"

enum {
    PARTITION_FIELD_ID = 1000
};

struct partition_spec {
    enum transform transform;
    int32_t source_id;
    char name[64];
};

/* What a manifest list says about a manifest. */
struct manifest_summary {
    int64_t length_bytes;
    int64_t sequence; /* of the snapshot that added it */
    int64_t min_sequence;
    int64_t snapshot_id;
    int64_t added_files;
    int64_t added_rows;
    int64_t existing_files;
    int64_t existing_rows;
    int64_t min_partition;
    int64_t max_partition;
};

/* Start one with the summary's sequence and snapshot id. */
struct manifest_writer {
    struct manifest_summary summary;
    struct buf entries;
};

json_t *partition_spec_fields(const struct partition_spec *spec);

void manifest_add(struct manifest_writer *writer, const struct data_file *file);
void manifest_finish(struct manifest_writer *writer, const json_t *schema,
                     const struct partition_spec *spec, struct buf *out);
void manifest_writer_free(struct manifest_writer *writer);

void manifest_list_add(struct buf *entries, const char *name,
                       const struct manifest_summary *summary);
/* `snapshot` is the snapshot's Iceberg JSON. */
void manifest_list_finish(struct view entries, size_t count, const json_t *snapshot,
                          struct buf *out);
