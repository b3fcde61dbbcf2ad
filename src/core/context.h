/* The context, and its lock.
 *
 * One lock orders everything that reaches the root. Recording into a scope does not take it, and it
 * is let go while a stream is created, a kernel compiled, a graph instantiated or a wait blocks.
 * Nothing that can run a caller's code is released under it, and releasing a handle never takes it:
 * the remains go to the graveyard, which the next holder empties. */
#ifndef MF_CORE_CONTEXT_H
#define MF_CORE_CONTEXT_H

#include <pthread.h>

#include "core/cache.h"
#include "core/failure.h"
#include "core/scope.h"
#include "core/station.h"
#include "core/warning.h"
#include "moonflow_private.h"

typedef struct mf_grave {
    struct mf_grave *next;
    void (*bury)(mf_context *context, struct mf_grave *grave); /* runs under the lock */
} mf_grave;

typedef MF_ARRAY(mf_object *) mf_objects;

struct mf_context {
    mf_scope root;       /* its count keeps this struct, and is held by data, scopes and graphs */
    atomic_size_t users; /* the callers' references, which keep the context working */
    atomic_bool finalized;

    /* Fixed at creation. */
    mf_place *place;         /* retained: the default */
    mf_resources *resources; /* retained */
    uint64_t memory_limit;
    bool optimize;
    bool check;
    bool host_loops;

    mf_warning_log warnings; /* has its own lock */
    mf_link in_process;      /* see ending.c */

    _Atomic(mf_station *) stations[MF_MAX_DEVICES]; /* owned; set under the lock */
    _Atomic(mf_grave *) graveyard;
    _Atomic(struct mf_list *) spare_lists[4]; /* owned, and empty */
    atomic_uint_least64_t data_made;
    atomic_uint_least64_t tasks_recorded; /* in scopes that are closed */
    atomic_uint_least64_t loops_unrolled;

    /* Under `small_lock`, which is never held across another call. */
    pthread_mutex_t small_lock;
    MF_ARRAY(struct mf_visitor *) visitors; /* threads with a head or an affinity */
    atomic_size_t visitor_count;
    mf_failure failure; /* that no account has */

    /* Under `lock`. */
    pthread_mutex_t lock;
    size_t stepped_out; /* threads that have let go of the lock in mid-call */
    mf_object *trash;   /* released at the next unlock */
    bool closing;       /* takes no more tasks */
    mf_lanes lanes;     /* owned */
    mf_lane *fence;
    mf_chain data;      /* that has an instance and is not wrapped */
    mf_chain wrapped;   /* data */
    void *alias_groups; /* owned; see core/aliases.h */
    uint64_t epoch;     /* counts operations; one never evicts what it has itself asked for */
    mf_chain backlog;
    uint64_t submissions; /* to the backlog */
    size_t control_jobs;  /* its loops and branches */
    size_t sweep_credit;  /* jobs that short sweeps have looked at since the last full one */
    MF_ARRAY(mf_account *) accounts; /* retained */
    size_t open_accounts;
    uint64_t faulting_devices; /* a bit for each station that has fault records */
    bool interrupted;          /* a wait was, and the work has not been seen to end since */
    uint64_t interrupted_at;   /* the root's task count then */
    mf_cache cache;
    mf_stats stats;
    struct mf_list *single;       /* owned: holds a task while it is issued */
    struct mf_batch *batch;       /* owned; NULL without the passes */
    struct mf_pacer *pacer;       /* owned; NULL until work is first held back */
    struct mf_picture *picture;   /* owned; NULL without a trace */
    struct mf_timeline *timeline; /* owned; NULL without a trace file */

    /* Scratch space, which letting go of the lock loses. */
    bool caller_waits; /* so a download may block, which is faster */
    mf_marks after;
    mf_marks graph_after;
    mf_marks issued;
    MF_ARRAY(struct mf_binding) bound; /* by slot */
};

static inline mf_lane *mf_mark_lane(const mf_context *context, mf_mark mark)
{
    return context->lanes.items[mark >> MF_TICK_BITS];
}

/* Whether the mark is known to be reached, without asking the device. */
static inline bool mf_mark_reached(const mf_context *context, mf_mark mark)
{
    return mark == 0 || mf_mark_tick(mark) <= mf_mark_lane(context, mark)->completed;
}

/* Fails, without the lock, if the context cannot be used. */
mf_status mf_lock(mf_context *context);

/* Fails once a finalize has begun to wait for the tasks so far. Needs the lock. */
static inline mf_status mf_check_takes_tasks(const mf_context *context)
{
    return context->closing ? mf_fail(MF_INVALID_STATE, "the context is being finalized") : MF_OK;
}

/* Gives `status`, and keeps its message. */
mf_status mf_unlock(mf_context *context, mf_status status);

/* Let go of the lock in mid-call, and take it back. The context is not torn down in between. */
void mf_step_out(mf_context *context);
void mf_step_in(mf_context *context);

/* Takes over a reference, to drop it once the lock is free. */
void mf_release_later(mf_context *context, void *object);

/* Callable on any thread, with or without the lock. */
void mf_send_to_graveyard(mf_context *context, mf_grave *grave);

/* Needs the lock. */
void mf_empty_graveyard(mf_context *context);

/* For a step whose own failure does no harm. A device error may be an earlier task's, which the
 * back end reports only once. Gives `status`. */
static inline mf_status mf_keep_device_error(mf_context *context, mf_status status)
{
    if (status == MF_DEVICE_ERROR)
        mf_defer_failure(context, status);
    return status;
}

/* Fails if this thread's wait is to give up (base/interrupt.h). Needs the lock. */
mf_status mf_check_interrupt(mf_context *context);

/* What this thread is in the middle of. */
typedef struct mf_thread_state {
    uint64_t number; /* 0 until mf_thread_number is called */
    unsigned in_host_node;
    unsigned in_task;      /* the bodies of runners' tasks and of library tasks */
    const char *section;   /* see mf_section_adopt */
    const void *coroutine; /* see mf_set_submitter */
    mf_account *account;   /* borrowed: of the work that it is launching; may be NULL */
} mf_thread_state;

extern _Thread_local mf_thread_state mf_this_thread;

/* Charges what this thread launches from now on to the account, and gives the one before. */
static inline mf_account *mf_use_account(mf_account *account)
{
    mf_account *before = mf_this_thread.account;
    mf_this_thread.account = account;
    return before;
}

/* A number that no other thread ever has. */
uint64_t mf_thread_number(void);

/* Fails if this thread may not wait now. */
mf_status mf_check_may_wait(mf_context *context, const char *what);

/* Drops every thread's head and affinity. */
void mf_visitors_close(mf_context *context);

/* Waits for all work and writes back. Needs the lock, and lets go of it meanwhile. */
mf_status mf_wait_for_all(mf_context *context);

#endif
