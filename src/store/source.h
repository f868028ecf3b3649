/* Reads ranges of one PLog from its pieces. For one thread at a time. */
#pragma once

#include "store/entry.h"
#include "store/layout.h"
#include "store/stripe.h"

/* Start one with `members` and `record`. */
struct plog_source {
    struct members *members;
    struct plog_record record;
    bool uncached; /* past the page cache, so ranges and memory are whole, aligned blocks */
    struct disk_file *files[PIECES_MAX][2];
    _Atomic piece_set absent; /* on disks that are missing */
    _Atomic unsigned errors;  /* reads that failed without showing what is there */
    _Atomic piece_set bad;    /* unreadable, or found to be damaged */

    struct buf checksums[PIECES_MAX];
    struct plog_group parity;
    piece_set coder_sources;
    struct coder coder;
};

void source_free(struct plog_source *source);
/* NULL if the pool does not know its disk. */
struct member *source_member(const struct plog_source *source, size_t piece);
/* Whether its disk is up, and it is not known to be damaged. */
bool source_trusts(const struct plog_source *source, size_t piece);
/* NULL if it cannot be opened. */
struct disk_file *source_file(struct plog_source *source, size_t piece);
void source_note_failure(struct plog_source *source, size_t piece, const struct error *err);
bool source_read_piece(struct plog_source *source, size_t piece, uint64_t position, uint8_t *to,
                       size_t size);
/* The error for a read at `position` that no pieces could serve. It names those that are lost. */
enum status source_explain(const struct plog_source *source, uint64_t position, struct error *err);

/* The same, for an entry that was read from every piece that is there. */
enum status source_explain_hole(struct plog_source *source, uint64_t position, struct error *err);

/* shards.c. Reads from just the data shards that hold the range, and checks nothing. */
bool shards_read_plain(struct plog_source *source, uint64_t from, uint8_t *to, size_t size);
/* Reads whole stripes, checks each unit, and rebuilds those that are lost. */
MUST_USE enum status shards_read_checked(struct plog_source *source, size_t first_stripe,
                                         size_t count, uint8_t *to, struct error *err);
/* Reads one shard's whole file, and returns whether it is sound. */
bool shard_load(struct plog_source *source, size_t piece, struct plog_group *out);
