/* The threads that run compilers in the background. The process has one set, which grows to the
 * number of its processors. They call no driver and take no context's lock.
 *
 * No compiler is running in them when the process forks or exits: each is interrupted
 * (base/interrupt.h), and its work goes back into the queue. */
#ifndef MF_CORE_COMPILE_WORKERS_H
#define MF_CORE_COMPILE_WORKERS_H

#include "base/chain.h"
#include "base/error.h"
#include "base/object.h"

typedef enum mf_work_state {
    MF_WORK_QUEUED,
    MF_WORK_RUNNING,
    MF_WORK_DONE,
    MF_WORK_FAILED
} mf_work_state;

typedef struct mf_work {
    mf_status (*run)(struct mf_work *work);
    mf_object *owner; /* holds this struct; once nobody else retains it, the work is given up */
    _Atomic(mf_work_state) state;
    mf_link in_queue;
} mf_work;

/* Queues the work and retains its owner, unless *slot has other work already. Returns whether it
 * has set *slot. `urgent` work, which somebody is about to wait for, goes before the rest. */
bool mf_work_start(mf_work *work, bool urgent, _Atomic(mf_work *) *slot);

/* Returns when the work is done or has failed. If no worker has begun it, the caller runs it. */
void mf_work_finish(mf_work *work);

/* Waits for at most `nanoseconds`, which is under a second, and gives whether a worker has ended
 * the work; with NULL, whether nothing is being compiled in the background. Hold no lock. */
bool mf_work_wait(const mf_work *work, long nanoseconds);

/* How many works have ended so far, and a sleep until that differs from `count`. */
uint64_t mf_compiles_ended(void);
void mf_sleep_until_compile_ends(uint64_t count);

#endif
