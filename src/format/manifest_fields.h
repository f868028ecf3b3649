/* The field ids of manifests and manifest lists, for their reader and their writer. */
#pragma once

#include "format/manifest.h"

enum manifest_field {
    ID_STATUS = 0,
    ID_SNAPSHOT = 1,
    ID_DATA_FILE = 2,
    ID_SEQUENCE = 3,
    ID_FILE_SEQUENCE = 4,
    ID_PATH = 100,
    ID_FORMAT = 101,
    ID_PARTITION = 102,
    ID_ROWS = 103,
    ID_SIZE = 104,
    ID_COLUMN_SIZES = 108,
    ID_VALUE_COUNTS = 109,
    ID_NULL_COUNTS = 110,
    ID_LOWER_BOUNDS = 125,
    ID_UPPER_BOUNDS = 128,
    ID_KEY_METADATA = 131,
    ID_SPLIT_OFFSETS = 132,
    ID_CONTENT = 134,
    ID_EQUALITY_IDS = 135,
    ID_NAN_COUNTS = 137,
    ID_SORT_ORDER = 140,
    ID_REFERENCED_PATH = 143,

    ID_MANIFEST_PATH = 500,
    ID_SUMMARIES = 507,
    ID_HAS_NULL = 509,
    ID_SUMMARY_LOWER = 510,
    ID_SUMMARY_UPPER = 511,
    ID_HAS_NAN = 518,
    ID_MANIFEST_KEY_METADATA = 519,
};

/* The numbers of a manifest list's record. */
static const struct list_number {
    const char *name;
    int id;
    const char *type;
    size_t offset;
} list_numbers[] = {
    {"manifest_length", 501, "long", offsetof(struct manifest, length_bytes)},
    {"partition_spec_id", 502, "int", offsetof(struct manifest, spec_id)},
    {"content", 517, "int", offsetof(struct manifest, of_deletes)},
    {"sequence_number", 515, "long", offsetof(struct manifest, sequence)},
    {"min_sequence_number", 516, "long", offsetof(struct manifest, min_sequence)},
    {"added_snapshot_id", 503, "long", offsetof(struct manifest, snapshot_id)},
    {"added_files_count", 504, "int", offsetof(struct manifest, files[ENTRY_ADDED])},
    {"existing_files_count", 505, "int", offsetof(struct manifest, files[ENTRY_EXISTING])},
    {"deleted_files_count", 506, "int", offsetof(struct manifest, files[ENTRY_DELETED])},
    {"added_rows_count", 512, "long", offsetof(struct manifest, rows[ENTRY_ADDED])},
    {"existing_rows_count", 513, "long", offsetof(struct manifest, rows[ENTRY_EXISTING])},
    {"deleted_rows_count", 514, "long", offsetof(struct manifest, rows[ENTRY_DELETED])},
};

static inline int64_t *number_of(struct manifest *manifest, const struct list_number *number)
{
    return (int64_t *)((char *)manifest + number->offset);
}
