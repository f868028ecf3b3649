/* What the background may spend: processor time, and bytes that rewrites read and write. Each
 * accrues at a fixed rate, up to a minute's worth. A rewrite that has begun is finished, and what
 * it overdraws is paid back before the next. The lower half is the guard's: work that can wait runs
 * up a debt instead of drawing on it. One thread at a time uses a budget. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct allowance {
    double per_ms; /* 0 for no limit */
    double left;
    double debt; /* paid out of what accrues above the half */
};

struct budget {
    struct allowance cpu_ms;
    struct allowance bytes;
    int64_t accrued_ms;
};

/* It starts full. A rate of 0 is no limit. */
struct budget budget_of(int64_t cpu_percent, int64_t bytes_per_second, int64_t now_ms);
void budget_accrue(struct budget *budget, int64_t now_ms);
void budget_spend(struct budget *budget, int64_t cpu_ms, int64_t bytes);
/* For work that can wait. */
void budget_spend_spare(struct budget *budget, int64_t cpu_ms, int64_t bytes);
bool budget_is_spent(const struct budget *budget);
/* Whether over half is left, and so there is no debt. Work that can wait needs that. */
bool budget_is_ample(const struct budget *budget);
/* At least 1. */
int64_t budget_bytes_left(const struct budget *budget);
