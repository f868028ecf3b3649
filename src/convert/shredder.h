/* Splits records into the columns of one block of rows, and checks that each can be rebuilt. */
#pragma once

#include "convert/debezium.h"
#include "convert/pattern.h"
#include "convert/rebuild.h"
#include "convert/wire.h"
#include "stream/topic_settings.h"

enum {
    RECENT_PATTERNS = 6
};

/* Start one zeroed but for its settings, which come first, then call shredder_start_block. */
struct shredder {
    struct inference *inference; /* its schema has the hidden columns */
    enum table_format format;
    bool verbatim;             /* keep every value whole in the residue as well */
    bool unchecked;            /* its rows are only looked at, so they need not be rebuilt */
    bool debezium;             /* the columns are those of the row in a change event */
    struct resolver *resolver; /* NULL if it knows of no registry */

    struct columns columns;
    size_t own[OWN_COLUMNS];
    size_t rows;
    size_t cost_bytes; /* about what the block takes in memory, or took in work */
    uint64_t checksum;
    char op; /* of the last row; 0 unless it is a change event */

    struct patterns patterns;
    struct pattern *recent[RECENT_PATTERNS];
    int32_t next_code;
    struct match match;
    struct wire wire;
    struct debezium_reader events;
    struct buf residue;
    struct rebuilder rebuilder;
    struct buf rebuilt;
};

enum shred_outcome {
    SHRED_DONE,
    SHRED_SCHEMA_CHANGED, /* the block was dropped, and another begun with the new columns */
    SHRED_MISMATCH,       /* the record does not come back the same: a fault of ours */
};

void shredder_start_block(struct shredder *shredder);
enum shred_outcome shredder_add(struct shredder *shredder, int32_t partition,
                                const struct record *record, int64_t arrival_ms);
void shredder_free(struct shredder *shredder);
