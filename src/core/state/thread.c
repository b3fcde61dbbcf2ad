#include "core/state/thread.h"

#include "moonflow_private.h"

_Thread_local mf_thread_activity mf_this_thread;

uint64_t mf_thread_number(void)
{
    static atomic_uint_least64_t threads;
    if (!mf_this_thread.number)
        mf_this_thread.number = ++threads;
    return mf_this_thread.number;
}

void mf_section_adopt(const char *section)
{
    mf_this_thread.section = section;
}

void mf_set_submitter(const void *coroutine)
{
    mf_this_thread.coroutine = coroutine;
}
