#include "base/interrupt.h"

static _Thread_local mf_interrupt_test watched;

mf_interrupt_test mf_interrupt_watch(mf_interrupt_test test)
{
    mf_interrupt_test before = watched;
    watched = test;
    return before;
}

bool mf_interruptible(void)
{
    return watched != NULL;
}

bool mf_interrupted(void)
{
    return watched && watched();
}

mf_status mf_fail_interrupted(void)
{
    return mf_fail(MF_INVALID_STATE, "the wait was interrupted, and the work goes on");
}
