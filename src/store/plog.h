/* A PLog: an append-only log of checksummed entries, written in groups and then sealed.
 *
 * 1. A group starts on a block boundary, so writing one never touches a block of another.
 * 2. An entry's checksum covers its PLog and position, so stale or misplaced bytes never pass.
 * 3. In a PLOG_LOG each group is synced before the next, so only the last can be torn.
 */
#pragma once

#include "store/pool.h"

enum {
    PLOG_ENTRY_HEADER_BYTES = 16,
    PLOG_FIRST_POSITION = DISK_BLOCK_BYTES, /* the block before it describes the file */
};

/* Where one entry is. `size` is that of its payload. */
struct extent {
    uint64_t plog;
    uint32_t position;
    uint32_t size;
};

/* Entries to be written together. A zeroed group is empty. */
struct plog_group {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
};

/* Adds an entry of `head` and then `body`. Its position counts from the start of the group. */
struct extent plog_group_add(struct plog_group *group, struct view head, struct view body);
struct view plog_group_payload(const struct plog_group *group, struct extent entry);
void plog_group_free(struct plog_group *group);

/* An open PLog, for one thread at a time. A zeroed writer has none. */
struct plog_writer {
    struct pool *pool;
    struct plog_info info; /* its size is what has been synced */
    struct disk_file *file;
    bool failed;
};

MUST_USE enum status plog_create(struct pool *pool, enum plog_kind kind, struct plog_writer *writer,
                                 struct error *err);
MUST_USE enum status plog_write(struct plog_writer *writer, struct plog_group *group,
                                uint32_t *position, struct error *err);
MUST_USE enum status plog_sync(struct plog_writer *writer, struct error *err);
/* Whether it has failed or is full, and so must be sealed before anything more is written. */
bool plog_is_spent(const struct plog_writer *writer);
/* Seals it at its last sync, and leaves the writer empty. After a failure it may be tried again. */
MUST_USE enum status plog_seal(struct plog_writer *writer, struct error *err);
/* Empties the writer without sealing. The next start seals the PLog. */
void plog_abandon(struct plog_writer *writer);

/* Reads entries from any PLog. Start one as {.pool = pool}. */
struct plog_reader {
    struct pool *pool;
    uint64_t plog;
    struct disk_file *files[2]; /* through the page cache, and past it */
    struct plog_group scratch;
};

/* The payload lasts until the reader's next use. */
MUST_USE enum status plog_read(struct plog_reader *reader, struct extent entry,
                               struct view *payload, struct error *err);
/* If `part` is of the last payload, hands the memory that holds it to an empty `out`, which then
 * ends with it. That saves copying a large one. */
bool plog_reader_yield(struct plog_reader *reader, struct view part, struct buf *out);
void plog_reader_free(struct plog_reader *reader);

typedef enum status plog_visit(void *context, struct extent entry, struct view payload,
                               struct error *err);

/* Visits the entries of a sealed PLog, from a position where a group starts. */
MUST_USE enum status plog_scan(struct pool *pool, const struct plog_info *info, uint64_t from,
                               plog_visit *visit, void *context, struct error *err);
/* Finds the size at which to seal a PLog that a crash left open, and makes that much durable. */
MUST_USE enum status plog_measure(struct pool *pool, struct plog_info *info, struct error *err);
