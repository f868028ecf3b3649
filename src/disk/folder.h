/* A folder of a local file system as a disk. */
#pragma once

#include "disk/disk.h"

/* Creates the folder if need be, and locks it against other processes until `*fd_out` is closed. */
MUST_USE enum status folder_lock(const char *path, int *fd_out, struct error *err);
/* Holds the folder's lock until the disk is freed. */
MUST_USE enum status folder_disk_open(const char *path, struct disk **out, struct error *err);
