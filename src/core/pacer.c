/* Waking a thread costs as much as a launch, so the pacer keeps ticking for a while after the last
 * work, and a busy script never has to wake it. */
#include "core/pacer.h"

#include <errno.h>
#include <semaphore.h>
#include <time.h>

#include "base/process.h"
#include "core/backlog.h"
#include "core/passes/batch.h"

enum {
    TICK_NANOSECONDS = 400000,
    LINGER_TICKS = 250
};

typedef struct mf_pacer {
    pthread_t thread;
    sem_t alarm;
    atomic_uint_least64_t requests;
    atomic_bool backlog_waits;
    atomic_bool parked;
    atomic_bool stopping;
} mf_pacer;

/* Returns whether there will be more to do. */
static bool tick(mf_context *context, uint64_t requests)
{
    if (mf_lock(context) != MF_OK)
        return false;
    /* The script may have held the lock, blocked on a full queue, and have begun a batch since. */
    if (context->pacer->requests == requests)
        mf_batch_end_run(context);
    bool pending = mf_backlog_tend(context);
    mf_unlock(context, MF_OK);
    return pending;
}

static void *pace(void *argument)
{
    mf_context *context = argument;
    mf_pacer *pacer = context->pacer;
    uint64_t seen = 0;
    unsigned quiet = 0;
    while (!pacer->stopping) {
        nanosleep(&(struct timespec){.tv_nsec = TICK_NANOSECONDS}, NULL);
        uint64_t requests = pacer->requests;
        /* A script that keeps opening batches keeps flushing them too, and wants the lock. */
        bool pending = requests != seen;
        if (pending ? pacer->backlog_waits : quiet == 0)
            pending |= tick(context, seen);
        seen = requests;
        quiet = pending ? 0 : quiet + 1;
        if (quiet < LINGER_TICKS)
            continue;
        pacer->parked = true;
        while (pacer->requests == seen && !pacer->stopping && sem_wait(&pacer->alarm) != 0 &&
               errno == EINTR)
            continue;
        pacer->parked = false;
    }
    mf_release(context);
    return NULL;
}

mf_status mf_pacer_wake(mf_context *context)
{
    mf_pacer *pacer = context->pacer;
    if (!pacer) {
        MF_TRY(mf_context_check(context)); /* nobody would stop it after finalize */
        MF_TRY(MF_NEW(pacer, 1));
        sem_init(&pacer->alarm, 0, 0);
        context->pacer = pacer;
        mf_status status =
            mf_thread_start(&pacer->thread, "moonflow-pacer", pace, mf_retain(context));
        if (status != MF_OK) {
            mf_release(context);
            context->pacer = NULL;
            free(pacer);
            return status;
        }
    }
    pacer->backlog_waits = context->backlog.count > 0;
    pacer->requests++;
    if (pacer->parked && atomic_exchange(&pacer->parked, false))
        sem_post(&pacer->alarm);
    return MF_OK;
}

void mf_pacer_stop(mf_context *context)
{
    mf_pacer *pacer = context->pacer;
    if (!pacer)
        return;
    pacer->stopping = true;
    sem_post(&pacer->alarm);
    /* A payload that the pacer releases may hold the context's last reference. */
    if (pthread_equal(pacer->thread, pthread_self())) {
        pthread_detach(pacer->thread);
        return;
    }
    mf_step_out(context);
    pthread_join(pacer->thread, NULL);
    mf_step_in(context);
}
