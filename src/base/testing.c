/* The state behind the test hooks. */
#include "base/testing.h"

#ifdef MF_TESTING

#include <stdatomic.h>
#include <string.h>

static atomic_long countdown;
static atomic_int dropped_kind;

long mf_testing_fail_after(long steps)
{
    return atomic_exchange(&countdown, steps);
}

void mf_testing_drop_edges(int kind)
{
    atomic_store(&dropped_kind, kind);
}

bool mf_fault_due(void)
{
    long left = atomic_load(&countdown);
    while (left > 0 && !atomic_compare_exchange_weak(&countdown, &left, left - 1))
        continue;
    return left == 1;
}

bool mf_call_fault_due(const char *name)
{
    /* Skipping this one would leave its stream capturing, which no real failure does. */
    if (strcmp(name, "capture_end") == 0 || !mf_fault_due())
        return false;
    mf_set_error("an injected fault in %s", name);
    return true;
}

bool mf_edge_dropped(mf_edge_kind kind)
{
    return atomic_load(&dropped_kind) == (int)kind;
}

#endif
