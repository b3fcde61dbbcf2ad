/* Failures that come after their call has returned, and who is told of them.
 *
 * Work that may fail is charged to an account of its submitter, a coroutine or a thread. Each
 * account has a fault record on each device, where generated kernels report. Each datum lists its
 * suspects: the accounts whose work wrote it, or wrote what it was computed from. A wait takes the
 * failures of its caller's accounts and of its data's suspects. An account closes once its work has
 * ended and nothing is left to report, and that clears it as a suspect everywhere.
 *
 * A failure with no account, such as a device's, goes to the next wait of anyone. */
#ifndef MF_CORE_FAILURE_H
#define MF_CORE_FAILURE_H

#include "base/alloc.h"
#include "base/object.h"
#include "core/region.h"

struct mf_draft;
struct mf_list;
struct mf_operand;
struct mf_station;

/* Where generated kernels report a failed check; see mf_guard in kernels/range.cuh. */
typedef struct mf_fault {
    uint64_t site;
    double index;
    int64_t extent;
} mf_fault;

/* A site that ends every loop, and is no failure; see mf_keeps_going in kernels/driver.cuh. */
#define MF_SITE_STOP UINT64_MAX

/* A failure that the host has seen. Under the context's small lock. */
typedef struct mf_failure {
    _Atomic mf_status status; /* the first that no call has returned yet */
    size_t further;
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
    size_t record;      /* its index among a station's fault records */
    uint64_t submitter; /* 0 while it is closed */
    uint64_t loops;     /* not 0 if it serves one scope alone, whose loops a failure must end */
    uint64_t closings;
    bool reported;  /* its records stay set, to end loops, though the failure has been raised */
    bool untracked; /* memory ran out, so all data counts as suspect */
    mf_failure failure;

    /* Scratch space, for passing suspects on. */
    uint64_t gathered;
    size_t position;
    struct mf_account *next_gathered;
} mf_account;

typedef struct mf_suspect {
    mf_account *account; /* the context's */
    uint64_t closings;   /* the entry is stale once the account's differ */
    uint64_t causes;
    mf_span span; /* covers the elements that are in doubt */
} mf_suspect;

/* Keeps the thread's latest failure for the next wait of anyone. Callable on any thread, with or
 * without the lock. */
void mf_defer_failure(mf_context *context, mf_status status);

/* The same for the waits that the account concerns. It may be NULL. */
void mf_charge_failure(mf_context *context, mf_account *account, uint64_t causes, mf_status status);

/* The rest need the lock. */

/* The calling submitter's account; `loops` is as in mf_account. NULL if there is no room. */
mf_account *mf_account_open(mf_context *context, uint64_t loops);

/* The account for a list that the caller submits, or NULL if it needs none. */
mf_account *mf_account_for_list(mf_context *context, const struct mf_list *list);

/* Passes on the suspects of what a submission reads, and its own account, to what it writes.
 * A draft has an account only if it is a kernel with checks. */
void mf_track_draft(const struct mf_draft *draft, mf_account *account);
void mf_track_list(mf_context *context, const struct mf_list *list, mf_account *account,
                   uint64_t causes);

/* Points station->fault at the record for the work that is about to launch: that of this thread's
 * account if the work `reports`, and else one that only a stop ever sets. */
mf_status mf_select_fault(mf_context *context, struct mf_station *station, bool reports);

/* Whether some work of the account has failed. False for NULL. */
bool mf_account_failed(mf_context *context, const mf_account *account);

/* Returns one failure, once. The caller's own come before others'. */
mf_status mf_take_failure(mf_context *context);

/* The same among those that concern the caller, or the data of `operand` if that is not NULL. */
mf_status mf_take_failure_of(mf_context *context, const struct mf_operand *operand);

/* Takes them all: the first, with the number of the others in its message. */
mf_status mf_take_all_failures(mf_context *context);

/* Ends every loop on the devices, now and from now on. */
void mf_stop_loops(mf_context *context);

#endif
