/* A small neural network with one hidden layer, which scores a state, and its training.
 *
 * Results are the same, bit for bit, on every machine: the arithmetic is IEEE's basic operations in
 * a fixed order, with no call to libm's approximations, and the build turns off fused multiply-add.
 */
#pragma once

#include "base/buffer.h"

enum {
    NETWORK_INPUTS = 18,
    NETWORK_HIDDEN = 16,
    /* The rows of weights after those of the inputs. */
    NETWORK_BIAS_ROW = NETWORK_INPUTS,
    NETWORK_OUTPUT_ROW,
    NETWORK_ROWS,
};

struct state {
    float inputs[NETWORK_INPUTS];
};

struct network {
    float weights[NETWORK_ROWS][NETWORK_HIDDEN];
};

/* Adam. Start one zeroed but for the network. */
struct learner {
    struct network network;
    struct network gradient;
    struct network mean;
    struct network square;
};

struct network network_random(uint64_t *seed);
float network_score(const struct network *network, const struct state *state);
/* As a C initializer whose numbers read back exactly. */
void network_print(const struct network *network, struct buf *out);

/* Pulls the state's score towards the sign of `advantage`, as hard as that is large. So the score
 * ends up above 0 where the advantage is on average. */
void learner_show(struct learner *learner, const struct state *state, float advantage);
/* Applies what it was shown since the last step. */
void learner_step(struct learner *learner, float rate);

/* Straight between powers of two, and exact at them. */
static inline float rough_log2(float positive)
{
    int32_t bits;
    memcpy(&bits, &positive, sizeof bits);
    return (float)bits / (1 << 23) - 127;
}

static inline float rough_exp2(float power)
{
    int32_t bits = (int32_t)((power + 127) * (1 << 23));
    memcpy(&power, &bits, sizeof power);
    return power;
}

/* From 0 to just below 1. */
float seeded_fraction(uint64_t *seed);
