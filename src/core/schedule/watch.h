/* The watch, which makes descriptors readable: the context's own, and one for each awaiter. A
 * context has none until somebody asks for a descriptor or waits with a timeout.
 *
 * All its work is done by a review. That advances the backlog, raises the signal of whoever can go
 * on, and leaves a sleeper on whatever each of the others needs next. Sleepers review when they
 * wake, callers when they have polled, and any other change is followed by a review within a
 * millisecond. Everything here needs the context's lock. */
#ifndef MF_CORE_SCHEDULE_WATCH_H
#define MF_CORE_SCHEDULE_WATCH_H

#include "core/data/data.h"
#include "core/schedule/sleepers.h"

typedef struct mf_signal {
    int descriptor; /* owned: an eventfd or a socket; -1 until somebody asks for it */
    bool raised;
} mf_signal;

typedef enum mf_await_stage {
    MF_AWAITS_JOBS,
    MF_AWAITS_DEVICES,
    MF_AWAITS_WRITE_BACK,
    MF_AWAIT_IS_OVER /* and the awaiter has left the watch */
} mf_await_stage;

struct mf_awaiter {
    mf_deferred_free release;
    mf_link in_watch;
    mf_context *context; /* retains its struct */
    mf_data *data;       /* retained; NULL for all work */
    mf_operand operand;  /* of `data` */
    uint64_t submission; /* the backlog's latest when the wait began */
    uint64_t cancels;    /* the context's count then */
    uint64_t thread;     /* the one that polled it last */
    mf_await_stage stage;
    mf_marks marks; /* that it waits for at this stage */
    mf_signal signal;
};

typedef struct mf_watch {
    mf_sleepers sleepers;
    mf_chain awaiters;
    mf_signal signal;     /* the context's */
    bool owes_idle;       /* there has been work since a poll last reported that none is left */
    size_t failures;      /* those that were pending at the last review */
    unsigned empty_polls; /* of tasks that asked to be called again, since anything else changed */
} mf_watch;

/* Gives the context its watch, unless it has one. The context frees the struct. */
mf_status mf_watch_open(mf_context *context);

/* Wakes the awaiters of a context that is being finalized, and closes its descriptor. */
void mf_watch_close(mf_context *context);

/* Brings about a review. Any thread may call it, without the lock. */
void mf_watch_knock(mf_context *context);

/* The review of a caller who has just run its ready tasks. It may suspend the lock. */
mf_status mf_watch_review(mf_context *context);

/* Whether the first job has asked to be called again for a long time. */
bool mf_watch_is_stuck(const mf_context *context);

/* Whether the awaiter's next step must wait for a job of the backlog. */
bool mf_awaiter_is_held(const mf_awaiter *awaiter);

/* Gives the signal a descriptor, unless it has one: `socket`, which it takes over, or for -1 an
 * eventfd. */
mf_status mf_signal_open(mf_signal *signal, int socket);

void mf_signal_raise(mf_signal *signal);
void mf_signal_clear(mf_signal *signal);
void mf_signal_close(mf_signal *signal);

#endif
