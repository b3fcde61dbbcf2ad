#include "core/api/shutdown.h"

#include <stdio.h>
#include <time.h>

#include "base/process.h"
#include "core/state/lock.h"
#include "core/state/thread.h"
#include "core/streams/fault.h"
#include "core/tasks/account.h"

static pthread_mutex_t watched_lock = PTHREAD_MUTEX_INITIALIZER;
static mf_chain watched;

/* Needs the lock. It waits for nothing. */
static void print_failures(mf_context *context)
{
    for (size_t i = 0; i < context->lanes.count && !mf_this_thread.in_host_node; i++) {
        bool reached;
        mf_mark tail = mf_lane_tail(context->lanes.items[i]);
        mf_status status = mf_marks_query(context, &(mf_marks){&tail, 1, 1}, &reached);
        if (status != MF_OK) {
            mf_defer_failure(context, status);
            break;
        }
    }
    for (mf_status status; (status = mf_take_failure(context)) != MF_OK;)
        if (status != MF_CANCELLED)
            fprintf(stderr, "moonflow: %s: %s\n", mf_status_name(status), mf_last_error());
}

void mf_print_failures(mf_context *context)
{
    if (mf_lock(context) != MF_OK)
        return;
    print_failures(context);
    mf_unlock(context, MF_OK);
}

void mf_abandon_if_interrupted(mf_context *context)
{
    if (mf_lock(context) != MF_OK)
        return;
    if (context->interrupted && context->interrupted_at == context->root.task_count) {
        print_failures(context);
        mf_stop_work(context);
    }
    mf_unlock(context, MF_OK);
}

/* Another thread may hold a lock for as long as its device is busy, and an exit must not hang. */
void mf_print_at_exit(void)
{
    if (mf_forked)
        return;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    pthread_mutex_lock(&watched_lock);
    for (mf_link *link = watched.first; link; link = link->next) {
        mf_context *context = MF_MEMBER(link, mf_context, in_process);
        if (!context->warnings.scripts || pthread_mutex_timedlock(&context->lock, &deadline) != 0)
            continue;
        if (mf_context_check(context) == MF_OK)
            print_failures(context);
        pthread_mutex_unlock(&context->lock);
    }
    pthread_mutex_unlock(&watched_lock);
}

void mf_exit_watch(mf_context *context)
{
    pthread_mutex_lock(&watched_lock);
    mf_chain_insert(&watched, &context->in_process, NULL);
    pthread_mutex_unlock(&watched_lock);
}

void mf_exit_unwatch(mf_context *context)
{
    pthread_mutex_lock(&watched_lock);
    mf_chain_remove(&watched, &context->in_process);
    pthread_mutex_unlock(&watched_lock);
}
