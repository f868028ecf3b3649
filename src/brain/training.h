/* Trains the compaction agent in the simulator, by policy iteration. A pure function of the seed.
 *
 * The agent lives simulated lives. At some offers the life forks, one side compacting and the other
 * declining, and both go on under the current policy. The state and the difference in reward are an
 * experience. The network learns from a buffer of the latest, and so becomes the next policy.
 */
#pragma once

#include "brain/network.h"

enum {
    SHIPPED_SEED = 1,
    TRAINING_GENERATIONS = 56,
};

struct network agent_train(uint64_t seed, int generations);
