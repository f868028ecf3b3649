/* A folder of a local file system as a disk. */
#pragma once

#include "disk/disk.h"

/* Makes the name at the end of `path` durable. */
MUST_USE enum status folder_sync_parent(const char *path, struct error *err);
/* Locks the folder against other processes until `*fd_out` is closed. */
MUST_USE enum status folder_lock(const char *path, bool create, int *fd_out, struct error *err);
/* Holds the folder's lock until the disk is freed. The disk's name is the folder's full path. */
MUST_USE enum status folder_disk_open(const char *path, bool create, struct disk **out,
                                      struct error *err);
