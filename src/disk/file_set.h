/* Files on several disks that are written in step: the replicas or the shards of one thing.
 * A call fails if it fails on any disk, and the set can then only be closed or discarded. For one
 * thread at a time. */
#pragma once

#include "disk/members.h"

struct file_set {
    struct members *members;
    struct member_list disks;
    struct disk_name names[PIECES_MAX];
    struct disk_file *files[PIECES_MAX];
};

void file_set_add(struct file_set *set, struct member *member, struct disk_name name);
MUST_USE enum status file_set_create(struct file_set *set, enum disk_mode mode, struct error *err);
/* `parts` has one for each file. */
MUST_USE enum status file_set_append_each(struct file_set *set, const struct view *parts,
                                          struct error *err);
MUST_USE enum status file_set_append(struct file_set *set, struct view bytes, struct error *err);
MUST_USE enum status file_set_sync(struct file_set *set, struct error *err);
void file_set_close(struct file_set *set);
/* Closes the files, and removes those that it can. */
void file_set_discard(struct file_set *set);
