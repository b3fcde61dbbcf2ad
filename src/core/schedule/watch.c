#include "core/schedule/watch.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "core/compile/workers.h"
#include "core/schedule/backlog.h"
#include "core/schedule/batch.h"
#include "core/schedule/conflict.h"
#include "core/tasks/account.h"

/* MPI has nothing to sleep on, so a task that asks to be called again gets its calls from a timer,
 * whose period grows by a step each time. */
enum {
    CHANGE_NANOSECONDS = 500000,
    POLL_STEP_NANOSECONDS = 20000,
    MOST_POLL_STEPS = 50
};

/* ---- Signals ---- */

mf_status mf_signal_open(mf_signal *signal, int socket)
{
    if (signal->descriptor >= 0)
        return MF_OK;
    signal->descriptor = socket >= 0 ? socket : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (signal->descriptor < 0)
        return mf_fail(MF_IO_ERROR, "cannot open a descriptor to wait on: %s", strerror(errno));
    if (signal->raised)
        (void)eventfd_write(signal->descriptor, 1);
    return MF_OK;
}

void mf_signal_raise(mf_signal *signal)
{
    if (!signal->raised && signal->descriptor >= 0)
        (void)eventfd_write(signal->descriptor, 1);
    signal->raised = true;
}

void mf_signal_clear(mf_signal *signal)
{
    eventfd_t count;
    if (signal->raised && signal->descriptor >= 0)
        (void)eventfd_read(signal->descriptor, &count);
    signal->raised = false;
}

void mf_signal_close(mf_signal *signal)
{
    if (signal->descriptor >= 0)
        close(signal->descriptor);
    signal->descriptor = -1;
}

/* ---- Awaiters ---- */

static mf_awaiter *awaiter_of(mf_link *link)
{
    return MF_MEMBER(link, mf_awaiter, in_watch);
}

/* A wait for data also lets the earlier host tasks that read it run. */
bool mf_awaiter_is_held(const mf_awaiter *awaiter)
{
    const mf_context *context = awaiter->context;
    for (mf_link *link = context->backlog.first;
         link && mf_job_of(link)->submission <= awaiter->submission; link = link->next) {
        const mf_list *list = mf_job_of(link)->list;
        if (!awaiter->data || (list->executor && mf_list_find(list, awaiter->operand.datum)))
            return true;
    }
    if (awaiter->data)
        return mf_backlog_holds(context, &awaiter->operand);
    return awaiter->stage == MF_AWAITS_DEVICES && mf_backlog_held_wrap(context);
}

static void wake_awaiters(mf_watch *watch, const mf_executor *only_of)
{
    for (mf_link *link = watch->awaiters.first; link; link = link->next)
        if (!only_of || awaiter_of(link)->thread == only_of->thread)
            mf_signal_raise(&awaiter_of(link)->signal);
}

/* ---- The review ---- */

/* All the marks are needed, so one sleeper does, on the first that is not reached. */
static mf_status watch_marks(mf_watch *watch, const mf_marks *marks, bool *reached)
{
    *reached = true;
    for (size_t i = 0; i < marks->count && *reached; i++)
        MF_TRY(mf_wake_at_mark(&watch->sleepers, marks->items[i], reached));
    return MF_OK;
}

/* Wakes all who could run the task, since any one of them may never be resumed. */
static mf_status watch_task(mf_watch *watch, const mf_job *job, bool by_caller)
{
    const mf_executor *executor = job->list->executor;
    bool ready;
    MF_TRY(watch_marks(watch, &job->awaited, &ready));
    if (!ready)
        return MF_OK;
    bool has_had_call = by_caller && job->called && mf_executor_is_mine(executor);
    if (has_had_call) {
        uint64_t steps = mf_min(++watch->empty_polls, MOST_POLL_STEPS);
        return mf_wake_after(&watch->sleepers, steps * POLL_STEP_NANOSECONDS);
    }
    wake_awaiters(watch, executor);
    /* A poll by another thread than the task's would find the descriptor readable for ever. */
    if (!by_caller || mf_executor_is_mine(executor))
        mf_signal_raise(&watch->signal);
    return MF_OK;
}

/* For a job that a sweep has just left, though no other job is in its way. */
static mf_status watch_job(mf_watch *watch, const mf_job *job, bool by_caller, uint64_t compiles)
{
    if (job->list->tasks.items[0].kind == MF_TASK_EXECUTOR && job->started)
        return watch_task(watch, job, by_caller);
    if (mf_job_compiling(job).kernel)
        return mf_wake_after_compile(&watch->sleepers, compiles);
    bool ready;
    MF_TRY(watch_marks(watch, &job->awaited, &ready));
    return ready ? mf_wake_after(&watch->sleepers, 0) : MF_OK;
}

static size_t count_failures(mf_context *context)
{
    size_t count = context->failure.status != MF_OK;
    count += context->cancels != context->cancels_raised;
    for (size_t i = 0; context->open_accounts && i < context->accounts.count; i++)
        count += mf_account_failed(context, context->accounts.items[i]);
    return count;
}

/* Each lane gets a sleeper, so that a failure on one is reported while another is still busy. */
static mf_status watch_for_poll(mf_context *context, mf_watch *watch)
{
    bool idle = !context->backlog.count && mf_batch_is_empty(context);
    for (size_t i = 0; watch->owes_idle && i < context->lanes.count; i++) {
        bool reached;
        MF_TRY(mf_wake_at_mark(&watch->sleepers, mf_lane_tail(context->lanes.items[i]), &reached));
        idle = idle && reached;
    }
    size_t failures = count_failures(context);
    if ((idle && watch->owes_idle) || failures > watch->failures)
        mf_signal_raise(&watch->signal);
    watch->failures = failures;
    return MF_OK;
}

static mf_status review(mf_context *context, bool by_caller)
{
    mf_watch *watch = context->watch;
    uint64_t compiles = mf_compiles_ended();
    MF_TRY(mf_backlog_sweep(context, !by_caller));
    MF_TRY(mf_context_check(context));
    for (mf_link *link = context->backlog.first; link; link = link->next) {
        const mf_job *job = mf_job_of(link);
        if (job->clear && !job->running && !job->children)
            MF_TRY(watch_job(watch, job, by_caller, compiles));
    }
    for (mf_link *link = watch->awaiters.first; link; link = link->next) {
        mf_awaiter *awaiter = awaiter_of(link);
        bool reached = false;
        if (!awaiter->signal.raised)
            MF_TRY(watch_marks(watch, &awaiter->marks, &reached));
        if (awaiter->cancels != context->cancels || (reached && !mf_awaiter_is_held(awaiter)))
            mf_signal_raise(&awaiter->signal);
    }
    if (watch->signal.descriptor >= 0 || watch->awaiters.count)
        MF_TRY(mf_wake_at_knock(&watch->sleepers));
    return watch->signal.descriptor >= 0 ? watch_for_poll(context, watch) : MF_OK;
}

/* A review that fails may have left somebody with no sleeper, so all must look for themselves. */
static mf_status wake_all_unless_ok(mf_watch *watch, mf_status status)
{
    if (status != MF_OK) {
        wake_awaiters(watch, NULL);
        mf_signal_raise(&watch->signal);
    }
    return status;
}

mf_status mf_watch_review(mf_context *context)
{
    return wake_all_unless_ok(context->watch, review(context, true));
}

static void review_on_wake(mf_context *context)
{
    mf_status status = wake_all_unless_ok(context->watch, review(context, false));
    if (status != MF_OK && mf_context_check(context) == MF_OK)
        mf_defer_failure(context, status);
}

/* The delay lets a burst of launches share one review. */
static void note_change(mf_context *context)
{
    mf_watch *watch = context->watch;
    watch->owes_idle = true;
    watch->empty_polls = 0;
    if (watch->signal.descriptor >= 0 || watch->awaiters.count || context->backlog.count)
        (void)wake_all_unless_ok(watch, mf_wake_after(&watch->sleepers, CHANGE_NANOSECONDS));
}

void mf_watch_knock(mf_context *context)
{
    mf_watch *watch = context->watch;
    if (watch)
        mf_knock(&watch->sleepers);
}

bool mf_watch_is_stuck(const mf_context *context)
{
    return context->watch->empty_polls >= MOST_POLL_STEPS && context->backlog.first &&
           mf_job_of(context->backlog.first)->called;
}

mf_status mf_watch_open(mf_context *context)
{
    if (context->watch)
        return MF_OK;
    mf_watch *watch;
    MF_TRY(MF_NEW(watch, 1));
    mf_sleepers_open(&watch->sleepers, context, review_on_wake);
    watch->signal.descriptor = -1;
    context->watch = watch;
    context->on_change = note_change;
    return MF_OK;
}

void mf_watch_close(mf_context *context)
{
    mf_watch *watch = context->watch;
    if (!watch)
        return;
    context->on_change = NULL;
    wake_awaiters(watch, NULL);
    mf_signal_close(&watch->signal);
    mf_sleepers_close(&watch->sleepers);
    mf_lanes_block(context); /* or else finalize would spin until the sleepers wake */
}
