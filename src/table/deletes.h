/* Finds the delete files that apply to a data file. A zeroed set is ready to use. */
#pragma once

#include "base/map.h"
#include "format/partitioning.h"

struct file_refs {
    const struct data_file **items;
    size_t count;
    size_t capacity;
};

struct delete_set {
    struct map scopes; /* of struct file_refs: for one file, one partition, or the whole table */
    struct arena arena;
    struct buf key;
};

/* Equality deletes of a spec with no partitions apply to those of every spec. */
static inline bool delete_is_global(const struct partition_spec *spec, const struct data_file *file)
{
    return file->content == CONTENT_EQUALITY_DELETES && spec_is_unpartitioned(spec);
}

/* Null unless it deletes by position, and all in one file. */
struct view deletes_only_target(const struct data_file *deletes);
/* Returns its copy of the file. */
const struct data_file *delete_set_add(struct delete_set *set, const struct partition_spec *spec,
                                       const struct data_file *file);
void delete_set_match(struct delete_set *set, const struct data_file *file, struct file_refs *out);
/* Leaves the set empty and usable. */
void delete_set_free(struct delete_set *set);
