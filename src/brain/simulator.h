/* The life of one partition, for training the compaction agent: it is appended to, scanned and
 * edited for a while, and then only scanned. Its costs were measured on the server, by
 * `bench/compaction.py --calibrate`. These are pure functions of a seed.
 *
 * A compaction earns its gain in block utilisation, or -(1 - that gain) if its commit conflicts.
 * It pays for its bytes either way, and each round pays for the files that its scans open.
 *
 * What others do is drawn in advance, so that two choices can be compared on the same future.
 */
#pragma once

#include "brain/agent.h"

enum {
    BUSY_ROUNDS_MAX = 256,
    COLD_ROUNDS = 48,
    APPENDS_MAX = 4, /* in a round */
};

struct simulated_round {
    int64_t appended[APPENDS_MAX]; /* sizes, with 0 for none */
    float scan_rate;               /* the true rates, which the agent has to estimate */
    float edit_rate;
    struct activity partition;
    struct activity table;
};

struct life {
    int64_t target_bytes;
    int64_t cost_percent;
    uint64_t luck; /* decides conflicts */
    struct space other_partitions;
    struct simulated_round rounds[BUSY_ROUNDS_MAX + COLD_ROUNDS];
    size_t round_count;
};

/* A point in a life: the round's files have arrived, and the agent is about to be asked. */
struct moment {
    size_t round;
    struct space space;
    struct small_files files;
    float reward; /* so far */
};

/* Gives its first moment. */
struct moment life_draw(struct life *life, uint64_t *seed);
struct situation life_situation(const struct life *life, const struct moment *moment);
/* Carries out the offer unless it is NULL, and goes on to the next round. The guard has its say. */
void life_step(const struct life *life, struct moment *moment, const struct offer *offer);
/* The same with the agent's choice among `offers`, or among all if that is NULL. */
void life_follow(const struct life *life, struct moment *moment, const struct network *network,
                 const struct offers *offers);
/* How much reward is at stake in an offer, roughly. */
float life_stakes(const struct life *life, const struct moment *moment, const struct offer *offer);

static inline bool life_is_over(const struct life *life, const struct moment *moment)
{
    return moment->round == life->round_count;
}
