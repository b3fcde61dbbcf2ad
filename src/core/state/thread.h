/* What the calling thread is doing, whatever the context. */
#ifndef MF_CORE_STATE_THREAD_H
#define MF_CORE_STATE_THREAD_H

#include "core/state/failure.h"

/* What this thread is in the middle of. */
typedef struct mf_thread_activity {
    uint64_t number; /* 0 until mf_thread_number is called */
    unsigned in_host_node;
    unsigned in_task;      /* the bodies of executors' tasks and of library tasks */
    const char *section;   /* see mf_section_adopt */
    const void *coroutine; /* see mf_set_submitter */
    mf_account *account;   /* borrowed: of the work that it is launching; may be NULL */
} mf_thread_activity;

extern _Thread_local mf_thread_activity mf_this_thread;

/* Charges what this thread launches from now on to the account, and gives the one before. */
static inline mf_account *mf_use_account(mf_account *account)
{
    mf_account *before = mf_this_thread.account;
    mf_this_thread.account = account;
    return before;
}

/* A number that no other thread ever has. */
uint64_t mf_thread_number(void);

#endif
