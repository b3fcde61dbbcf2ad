/* Waking a thread costs as much as a launch, so the flush thread keeps ticking for a while after
 * the last work, and a busy script never has to wake it. */
#include "core/schedule/flush_thread.h"

#include <errno.h>
#include <semaphore.h>
#include <time.h>

#include "base/process.h"
#include "core/state/lock.h"

enum {
    TICK_NANOSECONDS = 400000,
    LINGER_TICKS = 250
};

typedef struct mf_flush_thread {
    pthread_t thread;
    sem_t alarm;
    atomic_uint_least64_t requests;
    atomic_bool backlog_waits;
    atomic_bool parked;
    atomic_bool stopping;
} mf_flush_thread;

/* Returns whether there will be more to do. */
static bool tick(mf_context *context, uint64_t requests)
{
    if (mf_lock(context) != MF_OK)
        return false;
    /* The script counts as quiet only if it has made no request since: it may have held the lock
     * all this time, blocked on a full queue, and then begun a batch. */
    bool pending = context->flush_held_work(context, context->flush_thread->requests == requests);
    mf_unlock(context, MF_OK);
    return pending;
}

static void *flush_loop(void *argument)
{
    mf_context *context = argument;
    mf_flush_thread *flush_thread = context->flush_thread;
    uint64_t seen = 0;
    unsigned quiet = 0;
    while (!flush_thread->stopping) {
        nanosleep(&(struct timespec){.tv_nsec = TICK_NANOSECONDS}, NULL);
        uint64_t requests = flush_thread->requests;
        /* Leave a busy script alone unless jobs are waiting: it flushes its own batches, and needs
         * the lock. */
        bool pending = requests != seen;
        if (pending ? flush_thread->backlog_waits : quiet == 0)
            pending |= tick(context, seen);
        seen = requests;
        quiet = pending ? 0 : quiet + 1;
        if (quiet < LINGER_TICKS)
            continue;
        flush_thread->parked = true;
        while (flush_thread->requests == seen && !flush_thread->stopping &&
               sem_wait(&flush_thread->alarm) != 0 && errno == EINTR)
            continue;
        flush_thread->parked = false;
    }
    mf_release(context);
    return NULL;
}

mf_status mf_flush_thread_wake(mf_context *context)
{
    mf_flush_thread *flush_thread = context->flush_thread;
    if (!flush_thread) {
        /* A thread started after finalize would never be stopped. */
        MF_TRY(mf_context_check(context));
        MF_TRY(MF_NEW(flush_thread, 1));
        sem_init(&flush_thread->alarm, 0, 0);
        context->flush_thread = flush_thread;
        mf_status status = mf_thread_start(&flush_thread->thread, "moonflow-flush", flush_loop,
                                           mf_retain(context));
        if (status != MF_OK) {
            mf_release(context);
            context->flush_thread = NULL;
            free(flush_thread);
            return status;
        }
    }
    flush_thread->backlog_waits = context->backlog.count > 0;
    flush_thread->requests++;
    if (flush_thread->parked && atomic_exchange(&flush_thread->parked, false))
        sem_post(&flush_thread->alarm);
    return MF_OK;
}

void mf_flush_thread_stop(mf_context *context)
{
    mf_flush_thread *flush_thread = context->flush_thread;
    if (!flush_thread)
        return;
    flush_thread->stopping = true;
    sem_post(&flush_thread->alarm);
    /* A payload that the flush thread releases may hold the context's last reference. */
    if (pthread_equal(flush_thread->thread, pthread_self())) {
        pthread_detach(flush_thread->thread);
        return;
    }
    mf_lock_suspend(context);
    pthread_join(flush_thread->thread, NULL);
    mf_lock_resume(context);
}
