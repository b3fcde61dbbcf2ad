/* Submission at the root. Whatever touches data that a job of the backlog still has to use joins
 * the backlog; all other work passes it. A batch is flushed before anything that is not in it. */
#include "core/schedule/submit.h"

#include "core/compile/kernel.h"
#include "core/data/unwritten.h"
#include "core/device/place.h"
#include "core/execute/issue.h"
#include "core/execute/trace.h"
#include "core/schedule/backlog.h"
#include "core/schedule/batch.h"
#include "core/schedule/compiling.h"
#include "core/schedule/conflict.h"
#include "core/schedule/turns.h"
#include "core/schedule/wrapped.h"
#include "core/state/lock.h"
#include "core/tasks/account.h"
#include "core/tasks/body.h"
#include "core/tasks/cut.h"
#include "core/tasks/seal.h"

bool mf_reads_unwritten(mf_context *context, const mf_operand *operand)
{
    if (!mf_is_unwritten(operand))
        return false;
    mf_batch_flush(context);
    return mf_is_unwritten(operand) && !mf_backlog_holds(context, operand);
}

/* Only a warning, since a kernel need not read all that it is given. */
static mf_status warn_of_unwritten(mf_context *context, const mf_list *list, size_t slot)
{
    for (size_t i = 0; i < list->uses.count; i++) {
        mf_operand operand = mf_use_operand(list, &list->uses.items[i]);
        if (list->uses.items[i].slot != slot)
            continue;
        if (operand.mode & MF_WRITE)
            break;
        if (operand.needs_value && mf_reads_unwritten(context, &operand))
            return mf_warn(context, NULL,
                           "a task reads a view of %s that nothing has written; fill it first",
                           mf_datum_label(operand.datum).text);
    }
    return MF_OK;
}

mf_status mf_check_list(mf_context *context, const mf_list *list)
{
    MF_TRY(mf_check_takes_tasks(context));
    for (size_t i = 0; i < list->slots.count; i++) {
        const mf_slot *slot = &list->slots.items[i];
        if (slot->datum->detached)
            return mf_fail(MF_INVALID_STATE, "%s is detached", mf_datum_label(slot->datum).text);
        if (slot->writes && slot->datum->read_only)
            return mf_fail(MF_INVALID_VALUE, "%s is read-only", mf_datum_label(slot->datum).text);
        if (slot->needs_value)
            MF_TRY(mf_check_written(slot->datum));
        if (slot->needs_value && slot->datum->unwritten)
            MF_TRY(warn_of_unwritten(context, list, i));
    }
    return MF_OK;
}

mf_status mf_prepare_list(mf_context *context, mf_list *list, bool owns_temps)
{
    if (list->needs_cut || context->check)
        MF_TRY(mf_cut(list, context->check, context->optimize));
    for (size_t i = 0; i < list->parts.count; i++)
        if (list->parts.items[i]->direct)
            MF_TRY(mf_list_load_kernels(context, list->parts.items[i]));
    return mf_list_seal(list, owns_temps);
}

static mf_status run_or_queue(mf_context *context, mf_list *list, mf_place *place,
                              mf_graph_state *held, mf_urgency *urgency)
{
    mf_account *account = mf_retain(mf_account_for_list(context, list));
    mf_account *outer = mf_use_account(account);
    uint64_t causes = 0;
    mf_run run = {.list = list, .place = place, .held = held};
    mf_plan *plan = NULL;
    bool compiling = false;
    mf_status status = MF_OK;
    if (context->has_event_loop && !(held && held->plan && !context->backlog.count))
        status = mf_compile_in_background(context, list, place, held && held->support, &plan,
                                          &compiling);
    while (status == MF_OK && !run.done) {
        /* Each step may let go of the lock, so these are asked again. */
        mf_batch_flush(context);
        if (!compiling && mf_meets_compile(context, list)) {
            bool queued;
            status = mf_queue_or_compile(context, list, &queued);
            if (!queued)
                continue;
            causes = mf_submission_cause(context->submissions);
            break;
        }
        if (compiling || list->parts.count || list->tasks.items[0].kind == MF_TASK_EXECUTOR ||
            mf_backlog_blocks(context, list)) {
            *urgency = mf_fetch_wrapped(context, list);
            status = mf_backlog_add(context, list, place, plan);
            causes = mf_submission_cause(context->submissions);
            break;
        }
        if (list->direct) {
            status = mf_issue_all(context, list);
            break;
        }
        status = mf_run_step(context, &run);
    }
    if (status == MF_OK)
        mf_list_pass_on_suspects(context, list, account, causes);
    mf_run_end(context, &run);
    mf_release_later(context, plan);
    mf_use_account(outer);
    mf_release(account);
    return status;
}

/* Lets queued work move on. Under `check` it all runs now, so that a failure has one cause. */
static mf_status follow_up(mf_context *context, mf_urgency urgency)
{
    MF_TRY(mf_meet_urgency(context, urgency));
    if (!context->backlog.count)
        return MF_OK;
    if (!context->check || mf_this_thread.in_task)
        return mf_backlog_relieve(context);
    MF_TRY(mf_backlog_catch_up(context));
    return mf_take_failure(context);
}

mf_status mf_submit_list(mf_context *context, mf_list *list, mf_place *place, mf_graph_state *held)
{
    MF_TRY(mf_lock(context));
    mf_urgency urgency = MF_NOT_URGENT;
    mf_status status = mf_take_turns(context, list);
    if (status == MF_OK)
        status = mf_check_list(context, list);
    if (status == MF_OK && list->tasks.count)
        status = run_or_queue(context, list, place, held, &urgency);
    if (status == MF_OK) {
        context->root.task_count += list->direct ? list->tasks.count : 1;
        mf_trace_list(context, list);
        status = follow_up(context, urgency);
    }
    return mf_unlock(context, status);
}

/* Submits a task as a list of its own. This is for tasks that may have to wait in the backlog, or
 * whose release may run a caller's code. */
static mf_status submit_alone(mf_context *context, const mf_task_request *request)
{
    mf_list *list;
    MF_TRY(mf_spare_list(context, &list));
    mf_status status = mf_list_append(list, request);
    list->direct = true;
    if (status == MF_OK)
        status = mf_submit_list(context, list, NULL, NULL);
    context->tasks_recorded += status == MF_OK;
    mf_recycle_list(context, list);
    return status;
}

static mf_status issue_charged(mf_context *context, const mf_task_request *request,
                               mf_account *account)
{
    mf_account *outer = mf_use_account(account);
    mf_status status = mf_issue_request(context, request);
    mf_use_account(outer);
    return status;
}

static mf_status launch_or_batch(mf_context *context, const mf_task_request *request)
{
    MF_TRY(mf_check_takes_tasks(context));
    const mf_body *body = request->task.body;
    mf_account *account = body && body->checks ? mf_account_open(context, 0) : NULL;
    bool batched = mf_batch_offer(context, request, account);
    atomic_store_explicit(&context->batching, batched, memory_order_relaxed);
    if (!batched)
        MF_TRY(account ? issue_charged(context, request, account)
                       : mf_issue_request(context, request));
    if (context->open_accounts)
        mf_pass_on_suspects(request, account);
    return MF_OK;
}

/* Whether the access may have to wait, or be refused. */
static inline bool needs_checking(const mf_operand *operand)
{
    const mf_datum *datum = operand->datum;
    return datum->backlog || datum->barred & operand->mode ||
           (operand->needs_value && (!datum->written || mf_is_unwritten(operand)));
}

mf_status mf_submit_task(mf_context *context, const mf_task_request *request)
{
    mf_kernel *kernel = request->task.kernel;
    bool compiling = false;
    if (kernel && !mf_kernel_loaded(kernel, request->detail.place->device))
        MF_TRY(mf_load_or_request(context, kernel, request->detail.place->device, &compiling));
    if (!kernel || compiling || request->detail.place->kind != MF_PLACE_DEVICE)
        return submit_alone(context, request);

    MF_TRY(mf_lock(context));
    for (size_t i = 0; i < request->task.use_count; i++) {
        if (needs_checking(&request->operands[i])) {
            mf_unlock(context, MF_OK);
            return submit_alone(context, request);
        }
    }
    mf_status status = launch_or_batch(context, request);
    if (status == MF_OK) {
        context->stats.tasks++;
        context->root.task_count++;
        if (context->picture)
            mf_trace_request(context, request);
    }
    return mf_batch_unlock(context, status);
}

bool mf_flush_held_work(mf_context *context, bool quiet)
{
    if (quiet)
        mf_batch_end_burst(context);
    return mf_backlog_advance(context);
}
