/* The compaction agent: its state, and its choice between compacting a partition now and not. These
 * are pure functions, which the server and the simulator share.
 *
 * The agent is offered a bin-pack of all of the partition's small files. If it declines, it is
 * offered one without the largest of them, and so on down.
 */
#pragma once

#include "brain/activity.h"
#include "brain/network.h"

enum {
    /* Whatever the agent says, this many small files are compacted, each into a file at least
     * GUARD_GROWTH times its size, so that a byte is rewritten few times. */
    GUARD_FILES = 32,
    GUARD_GROWTH = 4,
    /* The costs of a rewritten byte that it is trained for, in hundredths of the usual one. */
    COST_PERCENT_MIN = 6,
    COST_PERCENT_MAX = 1600,
    OFFERS_MAX = 6,
};

struct situation {
    int64_t target_bytes;
    int64_t cost_percent;
    struct space table_space;
    const struct activity *table;

    struct space space;
    const struct activity *partition;
    const struct small_files *files;
};

/* To merge that many of the smallest files. */
struct offer {
    size_t files;
    int64_t bytes;
    float gain; /* in the partition's block utilisation */
    float score;
};

struct offers {
    struct offer items[OFFERS_MAX];
    size_t count;
};

extern const struct network shipped_network;

struct offer agent_offer(const struct situation *situation, size_t files);
/* The largest first, and not yet scored. */
struct offers agent_offers(const struct situation *situation);
struct state agent_state(const struct situation *situation, const struct offer *offer);
/* Gives the first offer whose score is above 0, which means to compact, or else the best of them.
 * That has no files if there was no offer. */
struct offer agent_choose(const struct network *network, const struct situation *situation,
                          const struct offers *offers);
