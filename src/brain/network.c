#include "brain/network.h"

#include "base/random.h"

#include <math.h>

#define FIRST_WEIGHT_MAX 0.3F
#define MEAN_RATE 0.1F
#define SQUARE_RATE 0.01F
#define SQUARE_MIN 1e-12F
#define WEIGHT_DECAY 0.03F

float seeded_fraction(uint64_t *seed)
{
    return (float)(seeded_next(seed) >> 40) / (1 << 24);
}

struct network network_random(uint64_t *seed)
{
    struct network network;
    for (size_t row = 0; row < NETWORK_ROWS; row++)
        for (size_t unit = 0; unit < NETWORK_HIDDEN; unit++)
            network.weights[row][unit] = (2 * seeded_fraction(seed) - 1) * FIRST_WEIGHT_MAX;
    return network;
}

static void add_scaled(float *restrict to, const float *restrict row, float factor)
{
#pragma GCC unroll 16
    for (size_t unit = 0; unit < NETWORK_HIDDEN; unit++)
        to[unit] += row[unit] * factor;
}

static float forward(const struct network *network, const struct state *state,
                     float *restrict hidden)
{
    memcpy(hidden, network->weights[NETWORK_BIAS_ROW], sizeof network->weights[0]);
    for (size_t row = 0; row < NETWORK_INPUTS; row++)
        add_scaled(hidden, network->weights[row], state->inputs[row]);
    float score = 0;
    for (size_t unit = 0; unit < NETWORK_HIDDEN; unit++) {
        hidden[unit] = (hidden[unit] + fabsf(hidden[unit])) / 2; /* ReLU, without a branch */
        score += hidden[unit] * network->weights[NETWORK_OUTPUT_ROW][unit];
    }
    return score;
}

float network_score(const struct network *network, const struct state *state)
{
    float hidden[NETWORK_HIDDEN];
    return forward(network, state, hidden);
}

void network_print(const struct network *network, struct buf *out)
{
    for (size_t row = 0; row < NETWORK_ROWS; row++)
        for (size_t unit = 0; unit < NETWORK_HIDDEN; unit++)
            buf_printf(out, "%s%.8eF%s", unit == 0 ? "{" : " ", (double)network->weights[row][unit],
                       unit + 1 == NETWORK_HIDDEN ? "},\n"
                       : unit % 4 == 3            ? ",\n"
                                                  : ",");
}

void learner_show(struct learner *learner, const struct state *state, float advantage)
{
    float hidden[NETWORK_HIDDEN];
    float score = forward(&learner->network, state, hidden);
    float pull = advantage - fabsf(advantage) * score / (1 + fabsf(score));
    float (*gradient)[NETWORK_HIDDEN] = learner->gradient.weights;
    add_scaled(gradient[NETWORK_OUTPUT_ROW], hidden, pull);
    for (size_t unit = 0; unit < NETWORK_HIDDEN; unit++)
        hidden[unit] = hidden[unit] > 0 ? learner->network.weights[NETWORK_OUTPUT_ROW][unit] : 0;
    add_scaled(gradient[NETWORK_BIAS_ROW], hidden, pull);
    for (size_t row = 0; row < NETWORK_INPUTS; row++)
        add_scaled(gradient[row], hidden, pull * state->inputs[row]);
}

void learner_step(struct learner *learner, float rate)
{
    for (size_t row = 0; row < NETWORK_ROWS; row++)
        for (size_t unit = 0; unit < NETWORK_HIDDEN; unit++) {
            float gradient = learner->gradient.weights[row][unit];
            float *mean = &learner->mean.weights[row][unit];
            float *square = &learner->square.weights[row][unit];
            float *weight = &learner->network.weights[row][unit];
            *mean += (gradient - *mean) * MEAN_RATE;
            *square += (gradient * gradient + SQUARE_MIN - *square) * SQUARE_RATE;
            *weight += rate * (*mean / sqrtf(*square) - *weight * WEIGHT_DECAY);
        }
    learner->gradient = (struct network){0};
}
