/* The jobs stand in program order, and one may go when no earlier one conflicts with it. A loop
 * queues each iteration before itself.
 *
 * No device ever waits for the host here, so a full launch queue cannot deadlock with a Lua
 * task. */
#include "core/schedule/backlog.h"

#include <sched.h>
#include <time.h>

#include "core/compile/kernel.h"
#include "core/device/place.h"
#include "core/schedule/conflict.h"
#include "core/schedule/flush_thread.h"
#include "core/state/loading.h"
#include "core/state/lock.h"
#include "core/tasks/account.h"

enum {
    MAX_JOBS = 512,
    SHORT_SWEEP = 32,
    ITERATIONS_PER_SWEEP = 1024,
    EARLY_FETCHES = 8,
    POLLS_PER_SPIN = 64,
    SPINS = 2000,
    NAP_NANOSECONDS = 50000
};

static bool is_clear(mf_job *job)
{
    if (job->clear)
        return true;
    if (job->blocker && !job->blocker->done && !job->blocker->called)
        return false;
    mf_release(job->blocker);
    job->blocker = mf_retain(mf_find_conflict(job->in_backlog.previous, job->list));
    job->clear = !job->blocker;
    return job->clear;
}

/* Whether an executor's task may start copying its data before its turn. That is so when only a few
 * jobs are ahead of it, none shares its data, and their own data is still being copied. */
static bool may_fetch_early(const mf_job *job)
{
    const mf_job *previous = mf_job_of(job->in_backlog.previous);
    if (job->started || !previous || !previous->awaited.count || previous->running ||
        job->list->tasks.items[0].kind != MF_TASK_EXECUTOR)
        return false;
    size_t ahead = 0;
    for (mf_link *link = job->in_backlog.previous; link; link = link->previous)
        if (++ahead > EARLY_FETCHES || mf_job_shares_data(mf_job_of(link), job->list))
            return false;
    return true;
}

mf_status mf_backlog_add(mf_context *context, mf_list *list, mf_place *place, struct mf_plan *plan)
{
    context->submissions++;
    MF_TRY(mf_jobs_insert(context, list, place, NULL));
    if (plan) {
        mf_job_of(context->backlog.last)->plan = mf_retain(plan);
        mf_job_of(context->backlog.last)->requested = true;
    }
    for (size_t i = 0; i < list->slots.count; i++)
        if (list->slots.items[i].writes)
            list->slots.items[i].datum->written = true;
    return MF_OK;
}

mf_status mf_backlog_add_compiling(mf_context *context, mf_list *list)
{
    MF_TRY(mf_backlog_add(context, list, NULL, NULL));
    mf_job_of(context->backlog.last)->compiles = true;
    context->compile_jobs++;
    return MF_OK;
}

mf_status mf_backlog_reserve(mf_context *context, mf_list *list, mf_job **out)
{
    context->submissions++;
    MF_TRY(mf_job_insert(context, list, NULL, NULL, out));
    (*out)->running = true;
    return MF_OK;
}

/* Cancels the jobs of a submission. A task that has asked to be called again still uses its memory,
 * so it is not cancelled. */
static void cancel(mf_context *context, uint64_t submission)
{
    for (mf_link *link = context->backlog.first; link; link = link->next)
        mf_job_of(link)->cancelled |=
            mf_job_of(link)->submission == submission && !mf_job_of(link)->called;
}

/* How many blocked jobs a sweep that will be repeated may pass before it stops. A long backlog
 * moves at its front, and walking all of it for each step would take quadratic time. So a full
 * sweep is made only once short sweeps have looked at as many jobs as there are. */
static size_t sweep_reach(mf_context *context)
{
    context->sweep_credit += SHORT_SWEEP;
    if (context->backlog.count > MAX_JOBS + 1 && context->sweep_credit < context->backlog.count)
        return SHORT_SWEEP;
    context->sweep_credit = 0;
    return SIZE_MAX;
}

/* Advances each job that can run, once. Failures are deferred, since the calls that queued the jobs
 * have returned. */
static mf_status sweep(mf_context *context, unsigned duties, size_t reach, bool *progress)
{
    mf_job *job = mf_job_of(context->backlog.first);
    for (uint64_t iterations = 0; job && reach;) {
        MF_TRY(mf_context_check(context));
        job->cancelled |= job->cancels != context->cancels && !job->called;
        if (job->running || job->children ||
            (job->iteration && iterations >= ITERATIONS_PER_SWEEP) ||
            !(job->cancelled || is_clear(job) || may_fetch_early(job))) {
            job = mf_job_of(job->in_backlog.next);
            reach--;
            continue;
        }
        bool over = true;
        bool was_called = job->called;
        uint64_t iteration = job->iteration;
        job->running = true;
        mf_account *outer = mf_use_account(job->account);
        mf_status status = job->cancelled ? MF_OK : mf_job_advance(context, job, duties, &over);
        mf_use_account(outer);
        job->running = false;
        if (status != MF_OK) {
            mf_charge_failure(context, job->account, mf_submission_cause(job->submission), status);
            cancel(context, job->submission);
            over = true;
        }
        iterations += job->iteration - iteration;
        *progress |= over || job->iteration != iteration || job->called != was_called;
        /* The jobs of a loop's next iteration are queued just before the loop's own. */
        mf_link *next = job->children ? &job->in_backlog : job->in_backlog.next;
        for (size_t i = 0; i < job->children; i++)
            next = next->previous;
        if (over)
            mf_job_finish(context, job);
        job = mf_job_of(next);
    }
    return MF_OK;
}

/* Whether some loop or branch waits for its condition. If the script makes no further call, only
 * the flush thread will read it. */
static bool awaits_condition(const mf_context *context)
{
    for (mf_link *link = context->backlog.first; link && context->control_jobs; link = link->next)
        if (mf_job_of(link)->list->tasks.items[0].kind == MF_TASK_CONTROL &&
            mf_job_of(link)->clear && !mf_job_of(link)->children)
            return true;
    return false;
}

static bool needs_flush_thread(const mf_context *context)
{
    return !context->watch && (context->compile_jobs || awaits_condition(context));
}

/* Sees to it that the jobs go on if the script makes no further call. */
static void leave_to_background(mf_context *context)
{
    if (needs_flush_thread(context))
        (void)mf_flush_thread_wake(context); /* without it, the work moves on at the next call */
    else if (context->backlog.count)
        mf_note_change(context);
}

static mf_status sweep_once(mf_context *context, unsigned duties, size_t reach)
{
    bool progress = false;
    return sweep(context, duties, reach, &progress);
}

mf_status mf_backlog_sweep(mf_context *context, bool loads)
{
    return sweep_once(context, loads ? MF_LOAD_CODE : 0, SIZE_MAX);
}

bool mf_backlog_advance(mf_context *context)
{
    if (context->watch) {
        leave_to_background(context);
        return false;
    }
    return mf_backlog_sweep(context, true) == MF_OK &&
           (context->watch || needs_flush_thread(context));
}

mf_status mf_backlog_run(mf_context *context, bool own_tasks)
{
    MF_TRY(sweep_once(context, own_tasks ? MF_RUN_OWN_TASKS : 0, SIZE_MAX));
    leave_to_background(context);
    return MF_OK;
}

mf_status mf_backlog_poll(mf_context *context, bool own_tasks)
{
    MF_TRY(sweep_once(context, own_tasks ? MF_RUN_OWN_TASKS : 0, sweep_reach(context)));
    if (!context->watch)
        leave_to_background(context);
    return MF_OK;
}

/* Waits for the job's compile or its cancel. With neither to wait for it only yields, since another
 * thread may be loading the kernel. */
static void finish_compile(mf_context *context, const mf_job *job)
{
    mf_compiling compiling = mf_job_compiling(job);
    uint64_t cancels = job->cancels;
    mf_retain(compiling.kernel);
    mf_lock_suspend(context);
    if (compiling.kernel && cancels == context->cancels)
        (void)mf_wait_for_compile(context, cancels, compiling.kernel, compiling.device);
    else
        sched_yield();
    mf_release(compiling.kernel);
    mf_lock_resume(context);
}

/* These jobs lead the backlog. */
mf_status mf_backlog_await_compiles(mf_context *context)
{
    uint64_t last = context->submissions;
    while (context->compile_jobs && mf_job_of(context->backlog.first)->submission <= last) {
        finish_compile(context, mf_job_of(context->backlog.first));
        MF_TRY(mf_context_check(context));
        MF_TRY(mf_backlog_sweep(context, true));
        leave_to_background(context);
    }
    return MF_OK;
}

/* Waits a little. If the first job only waits for the device, it blocks on that; otherwise it
 * yields or sleeps. */
static mf_status idle(mf_context *context, unsigned *spins)
{
    mf_job *job = mf_job_of(context->backlog.first);
    bool only_hope = job && !job->running && job->awaited.count &&
                     (job->reading || mf_executor_is_mine(job->list->executor));
    if (only_hope) {
        mf_mark mark = 0;
        for (size_t i = 0; i < job->awaited.count && !mark; i++)
            mark = mf_mark_reached(context, job->awaited.items[i]) ? 0 : job->awaited.items[i];
        return mf_marks_wait(context, &(mf_marks){&mark, 1, 1});
    }
    /* Not at once, since the wait may be for a later job that needs no compile. */
    if (job && !job->running && *spins >= SPINS && mf_job_compiling(job).kernel) {
        finish_compile(context, job);
        return MF_OK;
    }
    mf_lock_suspend(context);
    if (++*spins < SPINS)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    mf_lock_resume(context);
    return MF_OK;
}

/* Whether to call a polled task again at once. An MPI message can arrive faster than a yield
 * returns, so a short wait seldom yields. */
static bool polls_again(const mf_context *context, unsigned *polls, unsigned spins)
{
    const mf_job *first = mf_job_of(context->backlog.first);
    return first->called && mf_executor_is_mine(first->list->executor) &&
           spins < SPINS / POLLS_PER_SPIN && ++*polls % POLLS_PER_SPIN;
}

/* What a wait is for. It goes on while any of the set fields is unmet. */
typedef struct goal {
    uint64_t submission; /* jobs up to this one, as narrowed by the next four */
    bool all;
    bool launches; /* that no other job is in the way of */
    bool own;
    const mf_executor *executor;
    bool spare_others; /* gives up when the first job needs another thread */
    bool spare_polled; /* or has asked to be called again */
    size_t most_jobs;
    const mf_list *list;
    const mf_operand *operand;
} goal;

static bool is_pending(const mf_context *context, const goal *what)
{
    const mf_job *first = mf_job_of(context->backlog.first);
    if (!first || (what->spare_others && first->list->executor && !first->list->executor->closed &&
                   !mf_executor_is_mine(first->list->executor)))
        return false;
    if (what->spare_polled && first->called)
        return false;
    bool walks = what->all || what->launches || what->own || what->executor;
    for (mf_link *link = walks ? context->backlog.first : NULL;
         link && mf_job_of(link)->submission <= what->submission; link = link->next) {
        const mf_list *list = mf_job_of(link)->list;
        if (what->all ||
            (what->launches && list->tasks.items[0].kind < MF_TASK_EXECUTOR &&
             is_clear(mf_job_of(link))) ||
            (what->own && mf_executor_is_mine(list->executor)) ||
            (what->executor && (list->executor == what->executor || list->several_runners)))
            return true;
    }
    return (what->most_jobs && context->backlog.count > what->most_jobs) ||
           (what->list && mf_backlog_blocks(context, what->list)) ||
           (what->operand && mf_backlog_holds(context, what->operand));
}

/* A polled task may wait, through another process, for work that a failure has cancelled. A wait
 * that can report the failure then does so. */
static mf_status give_up_if_failed(mf_context *context, const goal *what, unsigned spins)
{
    const mf_job *first = mf_job_of(context->backlog.first);
    bool stuck = spins >= SPINS && first && first->called;
    return stuck && !what->executor && !(what->all && what->spare_others) ? mf_take_failure(context)
                                                                          : MF_OK;
}

static mf_status sweep_until(mf_context *context, goal what)
{
    unsigned spins = 0;
    unsigned polls = 0;
    what.submission = context->submissions;
    if (context->compile_jobs && is_pending(context, &what))
        MF_TRY(mf_backlog_await_compiles(context));
    while (is_pending(context, &what)) {
        if (mf_this_thread.in_task)
            return mf_fail(MF_INVALID_STATE,
                           "cannot wait for other tasks inside the body of a task");
        bool progress = false;
        MF_TRY(mf_check_interrupt(context));
        MF_TRY(sweep(context, MF_RUN_OWN_TASKS | MF_LOAD_CODE, sweep_reach(context), &progress));
        if (progress)
            spins = 0;
        else if (is_pending(context, &what) && !polls_again(context, &polls, spins))
            MF_TRY(idle(context, &spins));
        MF_TRY(give_up_if_failed(context, &what, spins));
    }
    return MF_OK;
}

static mf_status wait_until(mf_context *context, goal what)
{
    mf_status status = sweep_until(context, what);
    if (status == MF_OK || context->watch)
        leave_to_background(context);
    return status;
}

/* Whether all jobs of the latest submission are blocked by earlier ones, so that a sweep would find
 * nothing new to do. */
static bool latest_is_blocked(mf_context *context)
{
    mf_job *job = mf_job_of(context->backlog.last);
    for (; job && job->submission == context->submissions;
         job = mf_job_of(job->in_backlog.previous))
        if (is_clear(job) || may_fetch_early(job))
            return false;
    return true;
}

mf_status mf_backlog_relieve(mf_context *context)
{
    if (!latest_is_blocked(context))
        MF_TRY(mf_backlog_run(context, false));
    if (context->backlog.count <= MAX_JOBS || mf_this_thread.in_task)
        return MF_OK;
    return wait_until(context, (goal){.most_jobs = MAX_JOBS / 2, .spare_others = true});
}

mf_status mf_backlog_drain(mf_context *context)
{
    return wait_until(context, (goal){.all = true});
}

mf_status mf_backlog_launch_all(mf_context *context)
{
    if (!context->watch || mf_this_thread.in_task)
        return MF_OK;
    return wait_until(context, (goal){.launches = true});
}

mf_status mf_backlog_catch_up(mf_context *context)
{
    return wait_until(context, (goal){.all = true, .spare_polled = true});
}

mf_status mf_backlog_finish(mf_context *context)
{
    return wait_until(context, (goal){.all = true, .spare_others = true});
}

mf_status mf_backlog_await(mf_context *context, const mf_list *list)
{
    return wait_until(context, (goal){.list = list});
}

mf_status mf_backlog_settle(mf_context *context, const mf_operand *operand, bool own_tasks)
{
    return wait_until(context, (goal){.operand = operand, .own = own_tasks});
}

mf_status mf_executor_drain(mf_context *context, mf_executor *executor)
{
    MF_TRY(mf_lock(context));
    return mf_unlock(context, wait_until(context, (goal){.executor = executor}));
}

void mf_backlog_close(mf_context *context)
{
    while (context->backlog.first)
        mf_job_finish(context, mf_job_of(context->backlog.first));
}
