/* The time that gets stored, behind a table so that tests can move it. */
#pragma once

#include <stdint.h>

#define SECOND_MS ((int64_t)1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

struct clock {
    int64_t (*now_ms)(const struct clock *clock);
};

extern const struct clock system_clock;

/* Milliseconds since 1970. */
static inline int64_t clock_now_ms(const struct clock *clock)
{
    return clock->now_ms(clock);
}

/* For waits and time-outs: it never steps. */
int64_t steady_ms(void);
int64_t steady_us(void);
/* The processor time that this thread has used. */
int64_t thread_cpu_ms(void);
