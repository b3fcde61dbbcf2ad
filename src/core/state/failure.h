/* Keeping the failures that come after their call has returned. tasks/account.h says which wait
 * reports each. */
#ifndef MF_CORE_STATE_FAILURE_H
#define MF_CORE_STATE_FAILURE_H

#include "base/object.h"
#include "moonflow.h"

/* A failure that the host has seen. Under the context's small lock. */
typedef struct mf_failure {
    _Atomic mf_status status; /* the first that no call has returned yet */
    size_t further;           /* how many more have failed since */
    uint64_t causes;
    char message[2048];
} mf_failure;

/* `causes` tell an account's tasks apart, as the bits of a hash: one for each kernel's table of
 * sites, one for each submission to the backlog, and one for all host tasks from C. */
static inline uint64_t mf_kernel_cause(uint64_t sites)
{
    return (uint64_t)1 << sites % 32;
}

static inline uint64_t mf_submission_cause(uint64_t submission)
{
    return (uint64_t)1 << (32 + submission % 31);
}

#define MF_CAUSE_HOST ((uint64_t)1 << 63)

typedef struct mf_account {
    mf_object
        object; /* the context has a reference, and so has all work that is not known to be over */
    size_t record;      /* its index among a device state's fault records */
    uint64_t submitter; /* 0 while it is closed */
    uint64_t loops;     /* not 0 if it serves one scope alone, whose loops a failure must end */
    uint64_t cancels;   /* the context's count when it opened; a later one cancels its work */
    uint64_t closings;  /* how often it has closed; see mf_suspect */
    bool reported;      /* its records stay set, to end loops, though the failure has been raised */
    bool untracked;     /* memory ran out, so all data counts as suspect */
    mf_failure failure;

    /* Scratch space, for passing suspects on. */
    uint64_t gathered;
    size_t position;
    struct mf_account *next_gathered;
} mf_account;

/* Keeps the thread's latest failure for the next wait of anyone. Callable on any thread, with or
 * without the lock. */
void mf_defer_failure(mf_context *context, mf_status status);

/* For a step whose own failure does no harm. A device error may be an earlier task's, which the
 * back end reports only once. Gives `status`. */
static inline mf_status mf_keep_device_error(mf_context *context, mf_status status)
{
    if (status == MF_DEVICE_ERROR)
        mf_defer_failure(context, status);
    return status;
}

/* mf_defer_failure for the waits that the account concerns. `account` may be NULL. */
void mf_charge_failure(mf_context *context, mf_account *account, uint64_t causes, mf_status status);

/* The failure of a call that a cancel concerns. */
mf_status mf_fail_cancelled(void);

/* Returns the failure and clears it, if one of its causes is among `causes`. */
mf_status mf_take_kept_failure(mf_context *context, mf_failure *failure, uint64_t causes);

#endif
