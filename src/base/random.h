/* Unpredictable identifiers, and a seeded generator for simulations and sample data. */
#pragma once

#include <stdint.h>

struct uuid {
    uint8_t bytes[16];
};

struct uuid_text {
    char text[37];
};

uint64_t random_u64(void);
struct uuid uuid_random(void);
struct uuid_text uuid_format(struct uuid uuid);

/* SplitMix64: `state` starts as the seed. */
static inline uint64_t seeded_next(uint64_t *state)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

static inline uint64_t seeded_below(uint64_t *state, uint64_t bound)
{
    return seeded_next(state) % bound;
}
