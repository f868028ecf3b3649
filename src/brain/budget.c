#include "brain/budget.h"

#include "base/clock.h"
#include "base/memory.h"

#define SAVED_MAX_MS ((double)MINUTE_MS)
#define GUARD_SHARE 0.5

static void repay(struct allowance *allowance)
{
    double kept = MIN(allowance->left, allowance->per_ms * SAVED_MAX_MS * GUARD_SHARE);
    double balance = allowance->left - allowance->debt;
    allowance->left = MAX(balance, kept);
    allowance->debt = allowance->left - balance;
}

static void accrue(struct allowance *allowance, double ms)
{
    allowance->left += allowance->per_ms * ms;
    repay(allowance);
    allowance->left = MIN(allowance->left, allowance->per_ms * SAVED_MAX_MS);
}

static bool has_more_than(const struct allowance *allowance, double share)
{
    return allowance->per_ms == 0 || allowance->left > allowance->per_ms * SAVED_MAX_MS * share;
}

struct budget budget_of(int64_t cpu_percent, int64_t bytes_per_second, int64_t now_ms)
{
    struct budget budget = {
        {(double)cpu_percent / 100}, {(double)bytes_per_second / SECOND_MS}, now_ms};
    accrue(&budget.cpu_ms, SAVED_MAX_MS);
    accrue(&budget.bytes, SAVED_MAX_MS);
    return budget;
}

void budget_accrue(struct budget *budget, int64_t now_ms)
{
    double ms = (double)MAX(now_ms - budget->accrued_ms, 0);
    accrue(&budget->cpu_ms, ms);
    accrue(&budget->bytes, ms);
    budget->accrued_ms = now_ms;
}

void budget_spend(struct budget *budget, int64_t cpu_ms, int64_t bytes)
{
    budget->cpu_ms.left -= (double)cpu_ms;
    budget->bytes.left -= (double)bytes;
}

void budget_spend_spare(struct budget *budget, int64_t cpu_ms, int64_t bytes)
{
    budget->cpu_ms.debt += (double)cpu_ms;
    budget->bytes.debt += (double)bytes;
    repay(&budget->cpu_ms);
    repay(&budget->bytes);
}

bool budget_is_spent(const struct budget *budget)
{
    return !has_more_than(&budget->cpu_ms, 0) || !has_more_than(&budget->bytes, 0);
}

bool budget_is_ample(const struct budget *budget)
{
    return has_more_than(&budget->cpu_ms, GUARD_SHARE) &&
           has_more_than(&budget->bytes, GUARD_SHARE);
}

int64_t budget_bytes_left(const struct budget *budget)
{
    return budget->bytes.per_ms == 0 ? INT64_MAX : MAX((int64_t)budget->bytes.left, 1);
}
