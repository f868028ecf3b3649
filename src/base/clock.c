#include "base/clock.h"

#include <time.h>

static int64_t read_us(clockid_t source)
{
    struct timespec now;
    clock_gettime(source, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int64_t read_ms(clockid_t source)
{
    return read_us(source) / 1000;
}

static int64_t system_now_ms(const struct clock *clock)
{
    (void)clock;
    return read_ms(CLOCK_REALTIME);
}

const struct clock system_clock = {.now_ms = system_now_ms};

int64_t steady_ms(void)
{
    return read_ms(CLOCK_MONOTONIC);
}

int64_t steady_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

int64_t thread_cpu_ms(void)
{
    return read_ms(CLOCK_THREAD_CPUTIME_ID);
}
