/* What the compaction agent knows of a partition or a table: its files, and how it has been used.
 * Time is counted in rounds of the background. The server and the simulator both keep these. */
#pragma once

#include "base/memory.h"

#include <stdint.h>

#define BLOCK_BYTES ((int64_t)MIB)

enum {
    SMALL_FILES_KEPT = 96, /* more than the guard lets gather */
    AVERAGE_ROUNDS = 24,
};

struct space {
    int64_t files;
    int64_t bytes;
    int64_t blocks;
};

/* The smallest of a partition's files that may be merged, from the smallest up. */
struct small_files {
    int64_t items[SMALL_FILES_KEPT];
    size_t count;
};

/* In one round, or on average. */
struct usage {
    float files; /* that were appended */
    float bytes;
    float scans;
    float edits; /* commits by others that a compaction would have conflicted with */
};

struct activity {
    struct usage average;
    int64_t rounds;
    int64_t quiet_rounds; /* since the last append */
};

static inline int64_t blocks_of(int64_t bytes)
{
    return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES;
}

/* `sign` is 1 or -1. */
static inline void space_count(struct space *space, int64_t file_bytes, int64_t sign)
{
    space->files += sign;
    space->bytes += sign * file_bytes;
    space->blocks += sign * blocks_of(file_bytes);
}

/* Block utilisation: sum(size) / (B * sum(ceil(size / B))), and 1 for no files. */
float space_utilisation(struct space space);
void small_files_add(struct small_files *files, int64_t bytes);
void activity_end_round(struct activity *activity, struct usage round);
