/* A PLog: an append-only log of checksummed entries, written in groups and then sealed.
 *
 * 1. While it is open it is replicas, and a sync covers them all. One that is written whole may be
 *    shards from the start.
 * 2. In a PLOG_LOG each group is synced before the next, so only the last can be torn.
 * 3. After a failure on any disk it is sealed at its last sync, and writing goes on in another.
 */
#pragma once

#include "store/entry.h"
#include "store/pool.h"

/* An open PLog, for one thread at a time. A zeroed writer has none. */
struct plog_writer {
    struct pool *pool;
    struct plog_info info; /* its size is what has been synced */
    uint64_t size;         /* where the next group goes */
    struct plog_sink *sink;
    bool failed;
    bool is_cold; /* set it once it is open: it then leaves for the cold pool when it is sealed */
};

static inline bool plog_is_open(const struct plog_writer *writer)
{
    return writer->sink != NULL;
}

MUST_USE enum status plog_create(struct pool *pool, enum plog_kind kind, struct plog_writer *writer,
                                 struct error *err);
/* For one that is synced only once, and then sealed. Until then a crash removes it. */
MUST_USE enum status plog_create_whole(struct pool *pool, enum plog_kind kind,
                                       struct plog_writer *writer, struct error *err);
/* Likewise, but its bytes stay in the page cache, for a reader that is soon to come. */
MUST_USE enum status plog_create_cached(struct pool *pool, enum plog_kind kind,
                                        struct plog_writer *writer, struct error *err);
/* Gives ERR_FULL, and stays usable, if a disk has no room to spare. */
MUST_USE enum status plog_write(struct plog_writer *writer, struct plog_group *group,
                                uint32_t *position, struct error *err);
MUST_USE enum status plog_sync(struct plog_writer *writer, struct error *err);
/* Writes a group and syncs it: in the writer's PLog, or in a new one if that has none, is spent, or
 * meets a failing disk. */
MUST_USE enum status plog_append(struct pool *pool, enum plog_kind kind, struct plog_writer *writer,
                                 struct plog_group *group, uint32_t *position, struct error *err);
/* Whether it has failed or is full, and so must be sealed before anything more is written. */
bool plog_is_spent(const struct plog_writer *writer);
/* Seals it at its last sync, or removes one written whole that had none, and leaves the writer
 * empty. After a failure it may be tried again. */
MUST_USE enum status plog_seal(struct plog_writer *writer, struct error *err);
/* Seals a synced one with the caller's commit instead. Then abandon it, or discard it. */
void plog_stage_seal(struct plog_writer *writer, struct meta_batch *batch);
/* Removes a PLog that nothing points into. If that fails, the next start does it. */
void plog_discard(struct plog_writer *writer);
/* Empties the writer without sealing. The next start seals the PLog. */
void plog_abandon(struct plog_writer *writer);

/* Reads entries from any PLog. Start one as {.pool = pool}. */
struct plog_reader {
    struct pool *pool;
    struct plog_source *source;
    struct plog_group window; /* what was read last */
    uint64_t window_start;
    uint64_t wanted_end; /* if set, the entries up to here will be read next */
};

/* The payload lasts until the reader's next use. If more pieces are lost than can be made up for,
 * the error names them: ERR_UNAVAILABLE if a disk may yet come back, or else ERR_CORRUPT. */
MUST_USE enum status plog_read(struct plog_reader *reader, struct extent entry,
                               struct view *payload, struct error *err);
/* Reads a small PLog in one go, for the entries that will be wanted. It may quietly not. */
void plog_preload(struct plog_reader *reader, uint64_t id);
/* If `part` is of the last payload, hands the memory that holds it to an empty `out`, which then
 * ends with it. That saves copying a large one. */
bool plog_reader_yield(struct plog_reader *reader, struct view part, struct buf *out);
void plog_reader_free(struct plog_reader *reader);

typedef enum status plog_visit(void *context, struct extent entry, struct view payload,
                               struct error *err);

/* Visits the entries of a sealed PLog, from a position where a group starts. */
MUST_USE enum status plog_scan(struct pool *pool, const struct plog_info *info, uint64_t from,
                               plog_visit *visit, void *context, struct error *err);
