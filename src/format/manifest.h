/* Iceberg's manifests and manifest lists. Those of format version 2 are written, and those of
 * versions 1 and 2 are read, by field id. */
#pragma once

#include "format/avro.h"
#include "format/partitioning.h"

/* Numbered as in manifests. */
enum entry_status {
    ENTRY_EXISTING,
    ENTRY_ADDED,
    ENTRY_DELETED,
    ENTRY_STATUSES
};

/* The values that one partition field has in a manifest. Bounds are null if there is none. */
struct field_summary {
    bool has_null;
    bool may_have_nan;
    struct view lower;
    struct view upper;
};

/* What a manifest list says about a manifest. */
struct manifest {
    struct view path;
    int64_t length_bytes;
    int64_t spec_id;
    int64_t of_deletes; /* 0 or 1 */
    int64_t sequence;   /* of the snapshot that added it */
    int64_t min_sequence;
    int64_t snapshot_id;
    int64_t files[ENTRY_STATUSES];
    int64_t rows[ENTRY_STATUSES];
    struct {
        struct field_summary *items; /* NULL if they are not known */
        size_t count;
    } summaries;
    struct view key_metadata;
};

struct manifests {
    struct manifest *items;
    size_t count;
    size_t capacity;
};

static inline int64_t manifest_live_files(const struct manifest *manifest)
{
    return manifest->files[ENTRY_EXISTING] + manifest->files[ENTRY_ADDED];
}

/* False if its summaries rule the file out. */
bool manifest_may_list(const struct manifest *manifest, const struct partition_spec *spec,
                       const struct data_file *file);

/* Start one with the spec, the arena, and the manifest's path, content, sequence and snapshot. */
struct manifest_writer {
    const struct partition_spec *spec;
    struct arena *arena;
    struct manifest manifest;
    struct avro_writer avro;
};

void manifest_start(struct manifest_writer *writer, const json_t *schema);
void manifest_add(struct manifest_writer *writer, enum entry_status status,
                  const struct data_file *file);
/* The file's bytes, which last as long as the writer. */
struct view manifest_finish(struct manifest_writer *writer);
void manifest_writer_free(struct manifest_writer *writer);
/* `snapshot` is the snapshot's Iceberg JSON. */
void manifest_list_write(const struct manifests *manifests, const json_t *snapshot,
                         struct buf *out);

/* The file lasts until the call returns. Any status but OK ends the reading. */
typedef enum status entry_visit(void *context, const struct data_file *file, struct error *err);

/* Visits the files that are not deleted, with what they inherit filled in. Like the next, it gives
 * ERR_INVALID for bytes that are not sound. */
MUST_USE enum status manifest_read(struct view bytes, const struct manifest *manifest,
                                   const struct partition_spec *spec, entry_visit *visit,
                                   void *context, struct error *err);
/* With `status`, which it sets before each visit, the deleted files too. */
MUST_USE enum status manifest_read_all(struct view bytes, const struct manifest *manifest,
                                       const struct partition_spec *spec, entry_visit *visit,
                                       void *context, enum entry_status *status, struct error *err);
MUST_USE enum status manifest_list_read(struct view bytes, struct arena *arena,
                                        struct manifests *out, struct error *err);
