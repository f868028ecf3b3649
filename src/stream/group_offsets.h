/* The offsets that consumer groups have committed. They travel through the log like records. */
#pragma once

#include "base/arena.h"
#include "stream/stream.h"

enum {
    GROUP_NAME_MAX_BYTES = 490,
    OFFSET_METADATA_MAX_BYTES = 4096,
};

struct group_offset {
    struct view topic;
    int32_t partition;
    int64_t offset;
    int32_t leader_epoch;
    struct view metadata;
};

struct group_offset_list {
    struct group_offset *items;
    size_t count;
    size_t capacity;
};

/* Offsets of partitions that do not exist are left out. It does not block. If it refuses them,
 * `write` is not used. */
MUST_USE enum status group_offsets_commit(struct streams *streams, struct view group,
                                          const struct group_offset_list *offsets,
                                          struct log_write *write, struct error *err);
/* Removes the offsets of these partitions, or with NULL all of the group's. It does not block. */
void group_offsets_delete(struct streams *streams, struct view group,
                          const struct group_offset_list *offsets, struct log_write *write);
/* Fills in the offset of `wanted`'s topic and partition, if there is one. */
bool group_offsets_get(struct streams *streams, struct view group, struct arena *arena,
                       struct group_offset *wanted);
/* Sorted by topic and partition. */
void group_offsets_list(struct streams *streams, struct view group, struct arena *arena,
                        struct group_offset_list *out);
bool group_offsets_exist(struct streams *streams, struct view group);
/* `visit` runs under the service's lock. */
void group_offsets_each_group(struct streams *streams,
                              void (*visit)(void *context, struct view group), void *context);
