/* The jobs stand in program order, and one may go when no earlier one conflicts with it. Conflicts
 * with a job that holds its data for a while are judged by spans, because that is what moves
 * between memories. Tasks of one runner also start in order, since they may share Lua state or a
 * communicator. A loop queues each pass before itself.
 *
 * No device ever waits for the host here, so a full launch queue cannot deadlock with a Lua task.
 */
#include "core/backlog.h"

#include <sched.h>
#include <time.h>

#include "core/job.h"
#include "core/pacer.h"

enum {
    MAX_JOBS = 512,
    SHORT_SWEEP = 32,
    PASSES_PER_SWEEP = 1024,
    EXACT_USES = 256,
    EARLY_FETCHES = 8,
    POLLS_PER_SPIN = 64,
    SPINS = 2000,
    NAP_NANOSECONDS = 50000
};

static mf_job *job_of(mf_link *link)
{
    return link ? MF_MEMBER(link, mf_job, in_backlog) : NULL;
}

static bool list_holds(const mf_list *list, const mf_operand *operand, bool by_spans)
{
    const mf_slot *slot = mf_list_find(list, operand->datum);
    if (!slot || !(slot->writes || operand->mode & MF_WRITE))
        return false;
    if (!operand->region || list->uses.count > EXACT_USES)
        return true;
    for (size_t i = 0; i < list->uses.count; i++) {
        mf_operand other = mf_use_operand(list, &list->uses.items[i]);
        if (other.datum == operand->datum && (other.mode | operand->mode) & MF_WRITE &&
            (by_spans ? mf_spans_overlap : mf_regions_overlap)(other.region, operand->region))
            return true;
    }
    return false;
}

static bool shares_data(const mf_job *earlier, const mf_list *list)
{
    const mf_list *other = earlier->list;
    bool by_spans = earlier->running || other->needs_cut || list->needs_cut;
    const mf_list *few = other->uses.count < list->uses.count ? other : list;
    for (size_t i = 0; i < few->uses.count; i++) {
        mf_operand operand = mf_use_operand(few, &few->uses.items[i]);
        if (list_holds(few == list ? other : list, &operand, by_spans))
            return true;
    }
    return false;
}

static bool conflicts(const mf_job *earlier, const mf_list *list)
{
    const mf_list *other = earlier->list;
    return (!earlier->called && other->runner && list->runner &&
            (other->runner == list->runner || other->several_runners || list->several_runners)) ||
           shares_data(earlier, list);
}

/* The latest job from `link` backwards that conflicts with the list. */
static mf_job *find_conflict(mf_link *link, const mf_list *list)
{
    while (link && !conflicts(job_of(link), list))
        link = link->previous;
    return job_of(link);
}

/* Whether the data's counts alone show that no job conflicts with a list that is not queued. */
static bool is_apart(const mf_list *list)
{
    for (size_t i = 0; i < list->slots.count; i++) {
        const mf_slot *slot = &list->slots.items[i];
        if (slot->writes ? slot->datum->backlog : slot->datum->backlog_writers)
            return false;
    }
    return !list->runner;
}

bool mf_backlog_blocks(const mf_context *context, const mf_list *list)
{
    return context->backlog.count && !is_apart(list) && find_conflict(context->backlog.last, list);
}

bool mf_backlog_holds(const mf_context *context, const mf_operand *operand)
{
    for (mf_link *link = context->backlog.last; link && operand->datum->backlog;
         link = link->previous)
        if (list_holds(job_of(link)->list, operand, true))
            return true;
    return false;
}

static bool is_clear(mf_job *job)
{
    if (job->clear)
        return true;
    if (job->blocker && !job->blocker->done && !job->blocker->called)
        return false;
    mf_release(job->blocker);
    job->blocker = mf_retain(find_conflict(job->in_backlog.previous, job->list));
    job->clear = !job->blocker;
    return job->clear;
}

/* Whether a runner's task waits only for its turn, behind a few whose data is on its way. Its own
 * data then travels with theirs. */
static bool may_fetch_early(const mf_job *job)
{
    const mf_job *previous = job_of(job->in_backlog.previous);
    if (job->started || !previous || !previous->awaited.count || previous->running ||
        job->list->tasks.items[0].kind != MF_TASK_RUNNER)
        return false;
    size_t ahead = 0;
    for (mf_link *link = job->in_backlog.previous; link; link = link->previous)
        if (++ahead > EARLY_FETCHES || shares_data(job_of(link), job->list))
            return false;
    return true;
}

static void destroy_job(void *self)
{
    mf_job *job = self;
    free(job->awaited.items);
    free(job->pointers);
    free(job);
}

static void count_job(mf_context *context, const mf_list *list, size_t change)
{
    for (size_t i = 0; i < list->slots.count; i++) {
        const mf_slot *slot = &list->slots.items[i];
        slot->datum->backlog += change;
        slot->datum->backlog_writers += slot->writes ? change : 0;
    }
    context->control_jobs += list->tasks.items[0].kind == MF_TASK_CONTROL ? change : 0;
}

static mf_status insert(mf_context *context, mf_list *list, mf_place *place, mf_job *parent,
                        mf_job **out)
{
    mf_job *job;
    MF_TRY(MF_NEW(job, 1));
    mf_object_init(&job->object, destroy_job);
    job->list = mf_retain(list);
    job->place = mf_retain(place);
    job->parent = parent;
    job->submission = parent ? parent->submission : context->submissions;
    job->account = mf_retain(parent ? parent->account : mf_this_thread.account);
    job->clear = is_apart(list);
    if (parent)
        parent->children++;
    count_job(context, list, 1);
    mf_chain_insert(&context->backlog, &job->in_backlog, parent ? &parent->in_backlog : NULL);
    *out = job;
    return MF_OK;
}

void mf_job_finish(mf_context *context, mf_job *job)
{
    mf_job_let_go(job);
    count_job(context, job->list, (size_t)-1);
    if (job->parent)
        job->parent->children--;
    mf_chain_remove(&context->backlog, &job->in_backlog);
    job->done = true;
    mf_release_later(context, job->list);
    mf_release_later(context, job->place);
    mf_release(job->account);
    mf_release(job->blocker);
    mf_release(job);
}

mf_status mf_jobs_insert(mf_context *context, mf_list *list, mf_place *place, mf_job *parent)
{
    mf_job *job = NULL;
    if (list->parts.count == 0)
        return list->tasks.count ? insert(context, list, place, parent, &job) : MF_OK;
    bool unblocked = parent || !mf_backlog_blocks(context, list);
    for (size_t count = 0; count < list->parts.count; count++) {
        if (insert(context, list->parts.items[count], NULL, parent, &job) == MF_OK) {
            job->clear |= unblocked && job->list->leads;
            continue;
        }
        for (; count > 0; count--)
            mf_job_finish(context,
                          job_of(parent ? parent->in_backlog.previous : context->backlog.last));
        return MF_OUT_OF_MEMORY;
    }
    return MF_OK;
}

mf_status mf_backlog_add(mf_context *context, mf_list *list, mf_place *place)
{
    context->submissions++;
    MF_TRY(mf_jobs_insert(context, list, place, NULL));
    for (size_t i = 0; i < list->slots.count; i++)
        if (list->slots.items[i].writes)
            list->slots.items[i].datum->written = true;
    return MF_OK;
}

mf_status mf_backlog_reserve(mf_context *context, mf_list *list, mf_job **out)
{
    context->submissions++;
    MF_TRY(insert(context, list, NULL, NULL, out));
    (*out)->running = true;
    return MF_OK;
}

/* A task that has asked to be called again still uses its memory, so it goes on. */
static void cancel(mf_context *context, uint64_t submission)
{
    for (mf_link *link = context->backlog.first; link; link = link->next)
        job_of(link)->cancelled |= job_of(link)->submission == submission && !job_of(link)->called;
}

void mf_backlog_cancel_all(mf_context *context)
{
    for (mf_link *link = context->backlog.first; link; link = link->next)
        job_of(link)->cancelled |= !job_of(link)->called;
}

/* How many blocked jobs a sweep that will be repeated may pass before it stops. A long backlog
 * moves at its front, and walking all of it for each step would take quadratic time. So it is
 * walked only as often as short sweeps have paid for. */
static size_t sweep_reach(mf_context *context)
{
    context->sweep_credit += SHORT_SWEEP;
    if (context->backlog.count > MAX_JOBS + 1 && context->sweep_credit < context->backlog.count)
        return SHORT_SWEEP;
    context->sweep_credit = 0;
    return SIZE_MAX;
}

/* One sweep. Failures are deferred, since the jobs' own calls have long returned. A long loop
 * is left unfinished, so that a wait can be interrupted and the lock is not held throughout. */
static mf_status sweep(mf_context *context, bool own_tasks, size_t reach, bool *progress)
{
    mf_job *job = job_of(context->backlog.first);
    for (uint64_t passes = 0; job && reach;) {
        MF_TRY(mf_context_check(context));
        if (job->running || job->children || (job->pass && passes >= PASSES_PER_SWEEP) ||
            !(job->cancelled || is_clear(job) || may_fetch_early(job))) {
            job = job_of(job->in_backlog.next);
            reach--;
            continue;
        }
        bool over = true;
        bool was_called = job->called;
        uint64_t pass = job->pass;
        job->running = true;
        mf_account *outer = mf_use_account(job->account);
        mf_status status =
            job->cancelled ? MF_OK : mf_job_advance(context, job, own_tasks && job->clear, &over);
        mf_use_account(outer);
        job->running = false;
        if (status != MF_OK) {
            mf_charge_failure(context, job->account, mf_submission_cause(job->submission), status);
            cancel(context, job->submission);
            over = true;
        }
        passes += job->pass - pass;
        *progress |= over || job->pass != pass || job->called != was_called;
        /* A loop's new pass lies just before it. */
        mf_link *next = job->children ? &job->in_backlog : job->in_backlog.next;
        for (size_t i = 0; i < job->children; i++)
            next = next->previous;
        if (over)
            mf_job_finish(context, job);
        job = job_of(next);
    }
    return MF_OK;
}

/* Whether some loop or branch waits for its condition, which nobody may come to fetch. */
static bool needs_tending(const mf_context *context)
{
    for (mf_link *link = context->backlog.first; link && context->control_jobs; link = link->next)
        if (job_of(link)->list->tasks.items[0].kind == MF_TASK_CONTROL && job_of(link)->clear &&
            !job_of(link)->children)
            return true;
    return false;
}

static void leave_to_pacer(mf_context *context)
{
    if (needs_tending(context))
        (void)mf_pacer_wake(context); /* without it, the work moves on at the next call */
}

bool mf_backlog_tend(mf_context *context)
{
    bool progress = false;
    return sweep(context, false, SIZE_MAX, &progress) == MF_OK && needs_tending(context);
}

static mf_status run(mf_context *context, bool own_tasks, size_t reach)
{
    bool progress = false;
    MF_TRY(sweep(context, own_tasks, reach, &progress));
    leave_to_pacer(context);
    return MF_OK;
}

mf_status mf_backlog_run(mf_context *context, bool own_tasks)
{
    return run(context, own_tasks, SIZE_MAX);
}

mf_status mf_backlog_poll(mf_context *context, bool own_tasks)
{
    return run(context, own_tasks, sweep_reach(context));
}

/* Blocks on the device if one job has all that this thread waits for, and else yields. */
static mf_status idle(mf_context *context, unsigned *spins)
{
    mf_job *job = job_of(context->backlog.first);
    bool only_hope = job && !job->running && job->awaited.count &&
                     (job->reading || mf_runner_is_mine(job->list->runner));
    if (only_hope) {
        mf_mark mark = 0;
        for (size_t i = 0; i < job->awaited.count && !mark; i++)
            mark = mf_mark_reached(context, job->awaited.items[i]) ? 0 : job->awaited.items[i];
        return mf_marks_wait(context, &(mf_marks){&mark, 1, 1});
    }
    mf_step_out(context);
    if (++*spins < SPINS)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    mf_step_in(context);
    return MF_OK;
}

/* A message arrives in less time than a yield takes, so a short wait does without most of them. */
static bool polls_again(const mf_context *context, unsigned *polls, unsigned spins)
{
    const mf_job *first = job_of(context->backlog.first);
    return first->called && mf_runner_is_mine(first->list->runner) &&
           spins < SPINS / POLLS_PER_SPIN && ++*polls % POLLS_PER_SPIN;
}

/* What a wait is for: any of these that is set. */
typedef struct goal {
    uint64_t submission; /* jobs up to this one, as narrowed by the next three */
    bool all;
    bool own;
    const mf_runner *runner;
    bool spare_others; /* gives up when the first job needs another thread */
    bool spare_polled; /* or has asked to be called again */
    size_t most_jobs;
    const mf_list *list;
    const mf_operand *operand;
} goal;

static bool is_pending(const mf_context *context, const goal *what)
{
    const mf_job *first = job_of(context->backlog.first);
    if (!first || (what->spare_others && first->list->runner && !first->list->runner->closed &&
                   !mf_runner_is_mine(first->list->runner)))
        return false;
    if (what->spare_polled && first->called)
        return false;
    for (mf_link *link = what->all || what->own || what->runner ? context->backlog.first : NULL;
         link && job_of(link)->submission <= what->submission; link = link->next) {
        const mf_list *list = job_of(link)->list;
        if (what->all || (what->own && mf_runner_is_mine(list->runner)) ||
            (what->runner && (list->runner == what->runner || list->several_runners)))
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
    const mf_job *first = job_of(context->backlog.first);
    bool stuck = spins >= SPINS && first && first->called;
    return stuck && !what->runner && !(what->all && what->spare_others) ? mf_take_failure(context)
                                                                        : MF_OK;
}

static mf_status wait_until(mf_context *context, goal what)
{
    unsigned spins = 0;
    unsigned polls = 0;
    what.submission = context->submissions;
    while (is_pending(context, &what)) {
        if (mf_this_thread.in_task)
            return mf_fail(MF_INVALID_STATE,
                           "cannot wait for other tasks inside the body of a task");
        bool progress = false;
        MF_TRY(mf_check_interrupt(context));
        MF_TRY(sweep(context, true, sweep_reach(context), &progress));
        if (progress)
            spins = 0;
        else if (is_pending(context, &what) && !polls_again(context, &polls, spins))
            MF_TRY(idle(context, &spins));
        MF_TRY(give_up_if_failed(context, &what, spins));
    }
    leave_to_pacer(context);
    return MF_OK;
}

/* Whether the latest submission waits for earlier ones, so that it changes nothing for a sweep. */
static bool latest_is_blocked(mf_context *context)
{
    mf_job *job = job_of(context->backlog.last);
    for (; job && job->submission == context->submissions; job = job_of(job->in_backlog.previous))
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

mf_status mf_runner_drain(mf_context *context, mf_runner *runner)
{
    MF_TRY(mf_lock(context));
    return mf_unlock(context, wait_until(context, (goal){.runner = runner}));
}

void mf_backlog_close(mf_context *context)
{
    while (context->backlog.first)
        mf_job_finish(context, job_of(context->backlog.first));
}
