/* Waits that do not block: awaiters, the context's descriptor, and the wait with a timeout that is
 * made of an awaiter. schedule/watch.h says how they are woken. */
#include <math.h>
#include <poll.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/process.h"
#include "core/api/wait.h"
#include "core/compile/unit.h"
#include "core/data/residence.h"
#include "core/device/device.h"
#include "core/device/place.h"
#include "core/schedule/backlog.h"
#include "core/schedule/batch.h"
#include "core/schedule/conflict.h"
#include "core/schedule/watch.h"
#include "core/state/lock.h"
#include "core/tasks/account.h"

/* How long a wait with a timeout sleeps before it asks again whether it is interrupted. */
#define PATIENCE_SECONDS 0.05

/* ---- Contexts under an event loop ---- */

/* Also does the slow steps of a first launch, which would otherwise hold up the loop. */
mf_status mf_context_join_event_loop(mf_context *context)
{
    if (context->has_event_loop)
        return MF_OK;
    mf_device_state *device_state;
    mf_text identity = {0};
    MF_TRY(mf_device_state_open(context, context->place, &device_state));
    (void)MF_CALL(device_state->device, identify, &identity); /* loads the compiler, if any */
    mf_text_free(&identity);
    MF_TRY(mf_lock(context));
    mf_status status = mf_watch_open(context);
    context->has_event_loop = status == MF_OK;
    for (size_t i = 0; i < context->lanes.count; i++)
        context->lanes.items[i]->sleeps = context->has_event_loop;
    return mf_unlock(context, status);
}

static mf_status open_descriptor(mf_context *context, mf_watch *watch)
{
    if (watch->signal.descriptor >= 0)
        return MF_OK;
    context->after.count = 0;
    MF_TRY(mf_lanes_tails(context, &context->after));
    watch->owes_idle = context->after.count || context->backlog.count;
    watch->signal.raised = false;
    MF_TRY(mf_signal_open(&watch->signal, -1));
    return mf_wake_after(&watch->sleepers, 0);
}

mf_status mf_context_fd(mf_context *context, int *fd)
{
    MF_TRY(mf_context_join_event_loop(context));
    MF_TRY(mf_lock(context));
    mf_status status = open_descriptor(context, context->watch);
    if (status == MF_OK)
        *fd = context->watch->signal.descriptor;
    return mf_unlock(context, status);
}

/* ---- An awaiter's life ---- */

static void leave_watch(mf_context *context, mf_awaiter *awaiter)
{
    if (awaiter->stage != MF_AWAIT_IS_OVER)
        mf_chain_remove(&context->watch->awaiters, &awaiter->in_watch);
    awaiter->stage = MF_AWAIT_IS_OVER;
}

static void free_awaiter(mf_awaiter *awaiter)
{
    mf_signal_close(&awaiter->signal);
    free(awaiter->marks.items);
    free(awaiter);
}

static void abandon(mf_context *context, mf_deferred_free *deferred)
{
    mf_awaiter *awaiter = MF_MEMBER(deferred, mf_awaiter, release);
    leave_watch(context, awaiter);
    mf_release_later(context, awaiter->data);
    free_awaiter(awaiter);
}

void mf_awaiter_release(mf_awaiter *awaiter)
{
    if (!awaiter || mf_forked)
        return;
    mf_context *context = awaiter->context;
    if (awaiter->stage == MF_AWAIT_IS_OVER) {
        mf_release(awaiter->data);
        free_awaiter(awaiter);
    } else {
        mf_defer_free(context, &awaiter->release);
    }
    mf_release(context);
}

/* A token has no values, so a wait for it is for its readers too. */
static mf_status operand_of(const mf_context *context, const mf_data *data, mf_operand *out)
{
    MF_TRY(mf_operand_of(context, data, MF_READ, MF_NO_ARGUMENT, out));
    if (data->shape.type == MF_TOKEN)
        out->mode = MF_READ_WRITE;
    return MF_OK;
}

static mf_status enter_watch(mf_context *context, mf_data *data, mf_awaiter **out)
{
    mf_awaiter *awaiter;
    mf_operand operand = {0};
    if (data)
        MF_TRY(operand_of(context, data, &operand));
    MF_TRY(mf_watch_open(context));
    MF_TRY(MF_NEW(awaiter, 1));
    *awaiter = (mf_awaiter){.release.run = abandon,
                            .context = mf_retain(context),
                            .data = mf_retain(data),
                            .operand = operand,
                            .submission = context->submissions,
                            .cancels = context->cancels,
                            .signal = {.descriptor = -1, .raised = true}};
    mf_chain_insert(&context->watch->awaiters, &awaiter->in_watch, NULL);
    *out = awaiter;
    return MF_OK;
}

static mf_status begin(mf_context *context, mf_data *data, mf_awaiter **out)
{
    MF_TRY(mf_lock(context));
    return mf_unlock(context, enter_watch(context, data, out));
}

mf_status mf_await(mf_context *context, mf_data *data, mf_awaiter **out)
{
    MF_TRY(mf_check_may_wait(context, "await"));
    MF_TRY(mf_context_join_event_loop(context));
    return begin(context, data, out);
}

static mf_status open_signal(mf_awaiter *awaiter, int socket)
{
    MF_TRY(mf_lock(awaiter->context));
    return mf_unlock(awaiter->context, mf_signal_open(&awaiter->signal, socket));
}

mf_status mf_awaiter_fd(mf_awaiter *awaiter, int *fd)
{
    if (awaiter->signal.descriptor < 0)
        MF_TRY(open_signal(awaiter, -1));
    *fd = awaiter->signal.descriptor;
    return MF_OK;
}

mf_status mf_awaiter_use_socket(mf_awaiter *awaiter, int socket)
{
    mf_status status = open_signal(awaiter, socket);
    if (awaiter->signal.descriptor != socket)
        close(socket);
    return status;
}

/* ---- Polling one ---- */

/* Asking about a mark records its event, so that later work on its lane is not waited for. */
static mf_status drop_reached(mf_context *context, mf_marks *marks)
{
    for (size_t i = marks->count; i-- > 0;) {
        bool reached;
        MF_TRY(mf_marks_query(context, &(mf_marks){&marks->items[i], 1, 1}, &reached));
        if (reached)
            marks->items[i] = marks->items[--marks->count];
    }
    return MF_OK;
}

/* Tasks that others have submitted meanwhile count too, or else reading the data would block. */
static mf_status advance_for_data(mf_context *context, mf_awaiter *awaiter, bool *done)
{
    MF_TRY(operand_of(context, awaiter->data, &awaiter->operand));
    awaiter->marks.count = 0;
    if (mf_awaiter_is_held(awaiter))
        return MF_OK;
    MF_TRY(mf_collect_everywhere(&awaiter->operand, &awaiter->marks));
    MF_TRY(drop_reached(context, &awaiter->marks));
    *done = awaiter->marks.count == 0;
    return MF_OK;
}

static mf_status start_write_back(mf_context *context, mf_marks *marks)
{
    MF_TRY(mf_write_back_all(context, true));
    for (mf_link *link = context->wrapped.first; link; link = link->next) {
        const mf_datum *datum = MF_MEMBER(link, mf_datum, in_context);
        MF_TRY(mf_tracker_collect(&datum->home->tracker, NULL, MF_READ, marks));
    }
    return MF_OK;
}

static mf_status advance_for_all(mf_context *context, mf_awaiter *awaiter, bool *done)
{
    for (;; awaiter->stage++) {
        MF_TRY(drop_reached(context, &awaiter->marks));
        if (awaiter->marks.count || mf_awaiter_is_held(awaiter))
            return MF_OK;
        if (awaiter->stage == MF_AWAITS_WRITE_BACK)
            break;
        MF_TRY(awaiter->stage == MF_AWAITS_JOBS ? mf_lanes_tails(context, &awaiter->marks)
                                                : start_write_back(context, &awaiter->marks));
    }
    context->interrupted = false;
    *done = true;
    return MF_OK;
}

/* Another awaiter must not find its work done and its failure gone. So only the last one to wait
 * takes the failures of others. */
static mf_status take_failure(mf_context *context, const mf_awaiter *awaiter)
{
    if (awaiter->data)
        return mf_take_failure_of(context, &awaiter->operand);
    return context->watch->awaiters.count > 1 ? mf_take_failure_of(context, NULL)
                                              : mf_take_failure(context);
}

static mf_status poll_awaiter(mf_context *context, mf_awaiter *awaiter, bool *done)
{
    awaiter->thread = mf_thread_number();
    mf_batch_end_burst(context);
    MF_TRY(mf_backlog_poll(context, true));
    MF_TRY(mf_context_check(context));
    mf_batch_flush(context); /* the host tasks may have submitted more */
    MF_TRY((awaiter->data ? advance_for_data : advance_for_all)(context, awaiter, done));
    bool cancelled = awaiter->cancels != context->cancels;
    /* A stuck task may wait, through another process, for work that a failure has cancelled. */
    if (*done || cancelled || mf_watch_is_stuck(context))
        MF_TRY(take_failure(context, awaiter));
    if (cancelled)
        return mf_fail_cancelled(); /* though another wait has reported it */
    if (*done)
        leave_watch(context, awaiter);
    mf_signal_clear(&awaiter->signal);
    return mf_watch_review(context);
}

mf_status mf_awaiter_poll(mf_awaiter *awaiter, bool *done)
{
    mf_context *context = awaiter->context;
    *done = false;
    if (awaiter->stage == MF_AWAIT_IS_OVER)
        return mf_fail(MF_INVALID_STATE, "the await is over");
    if (mf_this_thread.in_task)
        return mf_fail(MF_INVALID_STATE, "cannot await inside the body of a task");
    MF_TRY(mf_lock(context));
    mf_status status = poll_awaiter(context, awaiter, done);
    if (status != MF_OK) {
        leave_watch(context, awaiter);
        mf_note_change(context); /* the others have had no review */
    }
    return mf_batch_unlock(context, status);
}

/* ---- A wait with a timeout ---- */

static mf_status check_interrupt(mf_context *context)
{
    if (!mf_interrupted())
        return MF_OK;
    MF_TRY(mf_lock(context));
    return mf_unlock(context, mf_check_interrupt(context));
}

static mf_status wait_within(mf_awaiter *awaiter, double seconds)
{
    uint64_t start = mf_nanoseconds();
    struct pollfd readable = {.events = POLLIN};
    for (bool woken = true;;) {
        bool done = false;
        if (woken)
            MF_TRY(mf_awaiter_poll(awaiter, &done));
        if (done)
            return MF_OK;
        double left = seconds - 1e-9 * (double)(mf_nanoseconds() - start);
        if (left <= 0)
            return mf_fail(MF_TIMEOUT, "the work has not ended within %g s, and goes on", seconds);
        MF_TRY(check_interrupt(awaiter->context));
        MF_TRY(mf_awaiter_fd(awaiter, &readable.fd));
        double length = left < PATIENCE_SECONDS ? left : PATIENCE_SECONDS;
        struct timespec nap = {.tv_nsec = (long)(1e9 * length)};
        woken = ppoll(&readable, 1, &nap, NULL) > 0;
    }
}

mf_status mf_sync_within(mf_context *context, double seconds)
{
    if (isnan(seconds) || seconds < 0)
        return mf_fail(MF_INVALID_VALUE, "the timeout must be 0 or more seconds, not %g", seconds);
    MF_TRY(mf_check_may_wait(context, "sync"));
    mf_awaiter *awaiter = NULL;
    mf_status status = begin(context, NULL, &awaiter);
    if (awaiter)
        status = wait_within(awaiter, seconds);
    mf_awaiter_release(awaiter);
    if (status == MF_OK)
        mf_kernels_collect();
    return status;
}
