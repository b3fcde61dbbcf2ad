/* The context's struct. Its fields are grouped by the lock that guards them. It is created and
 * finalized in api/context.c, and names the structs of higher layers only by pointer. */
#ifndef MF_CORE_STATE_CONTEXT_H
#define MF_CORE_STATE_CONTEXT_H

#include "core/deps/cache.h"
#include "core/deps/tracker.h"
#include "core/device/backend.h"
#include "core/state/failure.h"
#include "core/state/scope.h"
#include "core/state/warning.h"

/* Cleanup that needs the lock, queued by a thread that does not hold it. */
typedef struct mf_deferred_free {
    struct mf_deferred_free *next;
    void (*run)(mf_context *context, struct mf_deferred_free *deferred); /* runs under the lock */
} mf_deferred_free;

typedef MF_ARRAY(mf_object *) mf_objects;

typedef MF_ARRAY(struct mf_lane *) mf_lanes;

struct mf_context {
    mf_scope root;       /* data, scopes and graphs retain it, which keeps this struct allocated */
    atomic_size_t users; /* the callers' references; the last release tears the context down */
    atomic_bool finalized;
    atomic_bool has_event_loop; /* launches do not wait for compiles; once set, it stays */

    /* Fixed at creation. */
    mf_place *place;         /* retained: the default */
    mf_resources *resources; /* retained */
    uint64_t memory_limit;
    bool fast_math;
    bool optimize;
    bool check;
    bool host_loops;

    void (*exit_handler)(void);                               /* mf_print_at_exit */
    bool (*flush_held_work)(mf_context *context, bool quiet); /* called by the flush thread */
    mf_warning_log warnings;                                  /* has its own lock */
    mf_link in_process;                                       /* see ending.c */

    _Atomic(struct mf_device_state *) device_states[MF_MAX_DEVICES]; /* owned; set under the lock */
    _Atomic(mf_deferred_free *) deferred_frees;
    _Atomic(struct mf_list *) spare_lists[4]; /* owned, and empty */
    atomic_uint_least64_t data_made;
    atomic_uint_least64_t tasks_recorded; /* in scopes that are closed */
    atomic_uint_least64_t loops_unrolled;
    atomic_bool batching;   /* the latest task at the root was held back in a batch */
    atomic_bool restricted; /* see mf_context_restrict */

    /* Under `small_lock`, which is never held across another call. */
    pthread_mutex_t small_lock;
    MF_ARRAY(struct mf_thread_state *) thread_states; /* threads with a head or an affinity */
    atomic_size_t thread_state_count;
    mf_failure failure;            /* failures that are charged to no account */
    atomic_uint_least64_t cancels; /* calls of mf_cancel; may be read without the lock */
    uint64_t faulting_devices; /* a bit for each device state that has fault records; changed under
                                  both locks */

    /* Under `lock`. */
    pthread_mutex_t lock;
    size_t suspended_calls;      /* calls between mf_lock_suspend and mf_lock_resume */
    mf_object *pending_releases; /* released at the next unlock */
    bool closing;                /* takes no more tasks */
    mf_lanes lanes;              /* owned */
    struct mf_lane *fence;
    mf_chain data;      /* that has an instance and is not wrapped */
    mf_chain wrapped;   /* data */
    void *alias_groups; /* owned; see core/data/aliases.h */
    uint64_t epoch;     /* the current operation's number; what it has used is not evicted */
    mf_chain backlog;
    uint64_t submissions; /* how many lists have been added to the backlog */
    size_t control_jobs;  /* the backlog's loops and branches */
    size_t compile_jobs;  /* its launches that wait for nothing but compiles */
    size_t sweep_credit;  /* jobs that short sweeps have looked at since the last full one */
    MF_ARRAY(mf_account *) accounts; /* retained */
    size_t open_accounts;
    uint64_t cancels_raised; /* `cancels` when a wait last reported one */
    bool interrupted;        /* a wait was interrupted, and no wait has finished since */
    uint64_t interrupted_at; /* the root's task count then */
    mf_cache cache;
    mf_stats stats;
    struct mf_list *single;                 /* owned: holds a task while it is issued */
    struct mf_batch *batch;                 /* owned; NULL without the passes */
    struct mf_flush_thread *flush_thread;   /* owned; NULL until work is first held back */
    struct mf_picture *picture;             /* owned; NULL without a trace */
    struct mf_timeline *timeline;           /* owned; NULL without a trace file or a profile */
    _Atomic(struct mf_watch *) watch;       /* owned; NULL until a descriptor is needed */
    void (*on_change)(mf_context *context); /* the watch's, or NULL */

    /* Scratch space. Another thread may overwrite it while the lock is suspended. */
    bool caller_waits;    /* the caller is waiting, so a download may block, which is faster */
    mf_marks after;       /* what the next task must wait for */
    mf_marks graph_after; /* what the next graph must wait for */
    mf_marks issued;      /* the marks of the peers that are being issued */
    MF_ARRAY(struct mf_bound_slot) bound; /* by slot */
};

/* Tells the watch, if there is one, that work has been added or has ended. Needs the lock. */
static inline void mf_note_change(mf_context *context)
{
    if (context->on_change)
        context->on_change(context);
}

/* Fails once a finalize has begun to wait for the tasks so far. Needs the lock. */
static inline mf_status mf_check_takes_tasks(const mf_context *context)
{
    return context->closing ? mf_fail(MF_INVALID_STATE, "the context is being finalized") : MF_OK;
}

/* Fails if this thread's wait is to give up (base/interrupt.h). Needs the lock. */
mf_status mf_check_interrupt(mf_context *context);

#endif
