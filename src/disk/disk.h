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
#define REMOTE_READ_BYTES MIB
#define REMOTE_CAPACITY_BYTES (UINT64_C(1) << 60)

/* The kinds of file that a pool keeps on a disk, besides its label. */
#define JOURNAL_FILES "journal"
#define CHECKPOINT_FILES "checkpoint"
#define PLOG_FILES "plog"
#define BALLAST_FILE "ballast"

static inline size_t block_floor(size_t size)
{
    return size & ~(DISK_BLOCK_BYTES - 1);
}

static inline size_t block_ceiling(size_t size)
{
    return block_floor(size + DISK_BLOCK_BYTES - 1);
}

static inline bool disk_is_remote(const char *path)
{
    return strncmp(path, "s3://", 5) == 0;
}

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
    uint64_t device;         /* the same for disks that would fail together */
    size_t read_ahead_bytes; /* a smaller read costs as much as one of this size */
};

struct disk_space {
    uint64_t capacity_bytes;
    uint64_t free_bytes;
};

/* Turns a path into a disk. Without `create`, one that is not there gives ERR_NOT_FOUND. */
struct disk_opener {
    enum status (*open)(const struct disk_opener *opener, const char *path, bool create,
                        struct disk **out, struct error *err);
};

struct disk_file {
    const struct disk_ops *ops;
    uint64_t size; /* when it was opened, plus what this handle appended */
};

typedef void disk_visit(void *context, const char *name, uint64_t size);

struct disk_ops {
    enum status (*open)(struct disk *disk, const char *name, enum disk_mode mode,
                        struct disk_file **out, struct error *err);
    enum status (*remove)(struct disk *disk, const char *name, struct error *err);
    enum status (*list)(struct disk *disk, disk_visit *visit, void *context, struct error *err);
    /* Optional: the files whose names sort after one, for a disk that has very many. */
    enum status (*list_after)(struct disk *disk, const char *name, disk_visit *visit, void *context,
                              struct error *err);
    enum status (*measure)(struct disk *disk, struct disk_space *out, struct error *err);
    void (*free)(struct disk *disk); /* Files that are open may still be read and closed. */
    enum status (*append)(struct disk_file *file, struct view bytes, struct error *err);
    enum status (*sync)(struct disk_file *file, struct error *err);
    enum status (*read)(struct disk_file *file, uint64_t position, const struct iovec *parts,
                        int count, struct error *err);
    void (*close)(struct disk_file *file);
};

/* A file of one of the numbered kinds, such as "plog-000000000000002a". */
struct disk_name {
    char text[56];
};

struct disk_entry {
    struct disk_name name;
    uint64_t size;
};

struct disk_entries {
    struct disk_entry *items;
    size_t count;
    size_t capacity;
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
/* Adds the numbers of the files of `kind` to `out`, and leaves it in rising order. */
MUST_USE enum status disk_list(struct disk *disk, const char *kind, struct disk_numbers *out,
                               struct error *err);
/* Every file whose name could be one of ours. */
MUST_USE enum status disk_list_all(struct disk *disk, struct disk_entries *out, struct error *err);
/* At least those whose names sort after `name`. */
MUST_USE enum status disk_list_after(struct disk *disk, const char *name, struct disk_entries *out,
                                     struct error *err);
MUST_USE enum status disk_measure(struct disk *disk, struct disk_space *out, struct error *err);
/* Creates a file with these bytes and syncs it. On failure it tries to leave none. */
MUST_USE enum status disk_store(struct disk *disk, const char *name, struct view bytes,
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
