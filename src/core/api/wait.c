/* mf_sync, mf_fence, mf_flush and mf_poll. */
#include "core/api/wait.h"

#include "core/compile/unit.h"
#include "core/data/residence.h"
#include "core/schedule/backlog.h"
#include "core/schedule/batch.h"
#include "core/schedule/conflict.h"
#include "core/schedule/watch.h"
#include "core/state/lock.h"
#include "core/tasks/account.h"

mf_status mf_check_may_wait(mf_context *context, const char *what)
{
    if (mf_this_thread.in_task || mf_this_thread.in_host_node)
        return mf_fail(MF_INVALID_STATE, "cannot %s inside the body of a task", what);
    const mf_scope *head = mf_head(context);
    if (head->depth > 0 && head->open)
        return mf_fail(MF_INVALID_STATE, "cannot %s inside an open scope", what);
    return MF_OK;
}

static mf_status wait_for_lanes(mf_context *context)
{
    mf_marks tails = {0};
    mf_status status = mf_lanes_tails(context, &tails);
    if (status == MF_OK)
        status = mf_marks_wait(context, &tails);
    free(tails.items);
    return status;
}

/* Waits for the jobs that write wrapped data. Another thread may have begun one while the lock was
 * suspended, and a write-back must not copy its half-written data. */
static mf_status settle_wrapped(mf_context *context)
{
    mf_status status = MF_OK;
    for (mf_datum *datum; status == MF_OK && (datum = mf_retain(mf_backlog_held_wrap(context)));) {
        status = mf_backlog_settle(context, &(mf_operand){.datum = datum, .mode = MF_READ}, false);
        mf_release_later(context, datum);
    }
    return status;
}

mf_status mf_wait_for_all(mf_context *context)
{
    mf_batch_end_burst(context);
    MF_TRY(mf_backlog_drain(context));
    MF_TRY(wait_for_lanes(context));
    context->interrupted = false;
    MF_TRY(settle_wrapped(context));
    /* Write back last, when the lanes are idle: a download to pageable memory blocks with the lock
     * held. */
    context->caller_waits = true;
    mf_status status = mf_write_back_all(context, true);
    context->caller_waits = false;
    return status == MF_OK ? wait_for_lanes(context) : status;
}

mf_status mf_sync(mf_context *context)
{
    MF_TRY(mf_check_may_wait(context, "sync"));
    MF_TRY(mf_lock(context));
    mf_status status = mf_wait_for_all(context);
    status = mf_batch_unlock(context, status == MF_OK ? mf_take_failure(context) : status);
    if (status == MF_OK)
        mf_kernels_collect();
    return status;
}

static mf_status fence(mf_context *context, mf_device_state *device_state, void **stream)
{
    if (!context->fence) {
        mf_lane *lane;
        MF_TRY(mf_device_state_add_lane(context, device_state, &lane));
        context->fence = context->fence ? context->fence : lane;
    }
    mf_batch_end_burst(context);
    MF_TRY(mf_backlog_drain(context));
    MF_TRY(settle_wrapped(context));
    MF_TRY(mf_write_back_all(context, false));
    context->after.count = 0;
    MF_TRY(mf_lanes_tails(context, &context->after));
    MF_TRY(mf_lane_follow(context, context->fence, &context->after));
    *stream = context->fence->stream;
    return mf_take_failure(context);
}

mf_status mf_fence(mf_context *context, void **stream)
{
    mf_device_state *device_state;
    MF_TRY(mf_check_may_wait(context, "fence"));
    MF_TRY(mf_device_state_open(context, context->place, &device_state));
    MF_TRY(mf_lock(context));
    return mf_batch_unlock(context, fence(context, device_state, stream));
}

mf_status mf_flush(mf_context *context)
{
    MF_TRY(mf_lock(context));
    mf_batch_end_burst(context);
    mf_status status = mf_backlog_await_compiles(context);
    if (status == MF_OK)
        status = mf_backlog_run(context, false);
    return mf_batch_unlock(context, status == MF_OK ? mf_backlog_launch_all(context) : status);
}

static mf_status poll(mf_context *context, bool *idle)
{
    mf_batch_end_burst(context);
    MF_TRY(mf_backlog_poll(context, !mf_this_thread.in_task));
    mf_batch_flush(context); /* the host tasks may have submitted more */
    context->after.count = 0;
    MF_TRY(mf_lanes_tails(context, &context->after));
    MF_TRY(mf_marks_query(context, &context->after, idle));
    *idle = *idle && context->backlog.count == 0;
    if (context->watch) {
        context->watch->owes_idle = !*idle;
        mf_signal_clear(&context->watch->signal);
        MF_TRY(mf_watch_review(context));
    }
    return mf_take_failure_of(context, NULL);
}

/* A lost device has nothing more to report, and its descriptor must not keep a loop busy. */
static void clear_signal(mf_context *context)
{
    pthread_mutex_lock(&context->lock);
    if (context->watch)
        mf_signal_clear(&context->watch->signal);
    pthread_mutex_unlock(&context->lock);
}

mf_status mf_poll(mf_context *context, bool *idle)
{
    mf_status status = mf_lock(context);
    if (status == MF_DEVICE_LOST)
        clear_signal(context);
    MF_TRY(status);
    status = poll(context, idle);
    if (status != MF_OK && context->watch)
        mf_signal_raise(&context->watch->signal); /* there may be more to report */
    return mf_batch_unlock(context, status);
}
