/* A disk: a flat set of named, append-only files. Any thread may call it.
 *
 * 1. Creating and removing a file are durable when they return.
 * 2. Appended bytes are durable only after a sync. Until then any part of them may be lost.
 * 3. After a failed append or sync, nothing past the last good sync can be trusted, whatever later
 *    syncs report. Close the file and write elsewhere.
 * 4. Bytes that a failed sync lost may still be readable, even by the next process. Syncing a file
 *    that is open for reading ends that: what is read afterwards is durable.
 */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

#include <sys/uio.h>

#define DISK_BLOCK_BYTES (4 * KIB)

enum disk_mode {
    DISK_READ,
    DISK_CREATE,
    /* Every transfer is whole blocks in block-aligned memory, so it can bypass the page cache. */
    DISK_READ_ALIGNED,
    DISK_CREATE_ALIGNED,
};

static inline bool disk_mode_creates(enum disk_mode mode)
{
    return mode == DISK_CREATE || mode == DISK_CREATE_ALIGNED;
}

struct disk {
    const struct disk_ops *ops;
    const char *name;
};

struct disk_file {
    const struct disk_ops *ops;
    uint64_t size; /* when it was opened, plus what this handle appended */
};

typedef void disk_visit(void *context, const char *name);

struct disk_ops {
    enum status (*open)(struct disk *disk, const char *name, enum disk_mode mode,
                        struct disk_file **out, struct error *err);
    enum status (*remove)(struct disk *disk, const char *name, struct error *err);
    enum status (*list)(struct disk *disk, disk_visit *visit, void *context, struct error *err);
    void (*free)(struct disk *disk);
    enum status (*append)(struct disk_file *file, struct view bytes, struct error *err);
    enum status (*sync)(struct disk_file *file, struct error *err);
    enum status (*read)(struct disk_file *file, uint64_t position, const struct iovec *parts,
                        int count, struct error *err);
    void (*close)(struct disk_file *file);
};

/* A file of one of the numbered kinds, such as "plog-000000000000002a". */
struct disk_name {
    char text[48];
};

struct disk_numbers {
    uint64_t *items;
    size_t count;
    size_t capacity;
};

MUST_USE enum status disk_open(struct disk *disk, const char *name, enum disk_mode mode,
                               struct disk_file **out, struct error *err);
/* Removing a missing file succeeds. Handles that are open on it keep working. */
MUST_USE enum status disk_remove(struct disk *disk, const char *name, struct error *err);
void disk_free(struct disk *disk); /* Accepts NULL. */

struct disk_name disk_name(const char *kind, uint64_t number);
/* The numbers of the files of `kind`, in rising order. */
MUST_USE enum status disk_list(struct disk *disk, const char *kind, struct disk_numbers *out,
                               struct error *err);
/* Appends the whole file to `out`. */
MUST_USE enum status disk_load(struct disk_file *file, struct buf *out, struct error *err);

MUST_USE enum status disk_append(struct disk_file *file, struct view bytes, struct error *err);
MUST_USE enum status disk_sync(struct disk_file *file, struct error *err);
/* Fills all the parts. A file that ends before them gives ERR_CORRUPT. */
MUST_USE enum status disk_read(struct disk_file *file, uint64_t position, const struct iovec *parts,
                               int count, struct error *err);
/* Accepts a NULL handle, and leaves one. */
void disk_close(struct disk_file **file);
