/* Submission at the root. Whatever touches data that a job of the backlog still has to use joins
 * the backlog; all other work passes it. A batch is flushed before anything that is not in it. */
#include "core/submit.h"

#include "core/backlog.h"
#include "core/body.h"
#include "core/cut.h"
#include "core/issue.h"
#include "core/passes/batch.h"
#include "core/trace.h"

mf_status mf_check_list(const mf_context *context, const mf_list *list)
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
    }
    return MF_OK;
}

mf_status mf_prepare_list(mf_context *context, mf_list *list, bool owns_temps)
{
    if (list->needs_cut || context->check)
        MF_TRY(mf_cut(list, context->check, context->optimize));
    return mf_list_seal(list, owns_temps);
}

static mf_status run_or_queue(mf_context *context, mf_list *list, mf_place *place, mf_held *held)
{
    mf_account *account = mf_retain(mf_account_for_list(context, list));
    mf_account *outer = mf_use_account(account);
    uint64_t causes = 0;
    mf_run run = {.list = list, .place = place, .held = held};
    mf_status status = MF_OK;
    while (status == MF_OK && !run.done) {
        /* Each step may let go of the lock, so these are asked again. */
        mf_batch_flush(context);
        if (list->parts.count || list->tasks.items[0].kind == MF_TASK_RUNNER ||
            mf_backlog_blocks(context, list)) {
            status = mf_backlog_add(context, list, place);
            causes = mf_cause(context->submissions);
            break;
        }
        if (list->direct) {
            status = mf_issue_all(context, list);
            break;
        }
        status = mf_run_step(context, &run);
    }
    if (status == MF_OK)
        mf_track_list(context, list, account, causes);
    mf_run_end(context, &run);
    mf_use_account(outer);
    mf_release(account);
    return status;
}

/* Lets queued work move on. Under `check` it all runs now, so that a failure has one cause. */
static mf_status follow_up(mf_context *context)
{
    if (!context->backlog.count)
        return MF_OK;
    if (!context->check || mf_this_thread.in_task)
        return mf_backlog_relieve(context);
    MF_TRY(mf_backlog_catch_up(context));
    return mf_take_failure(context);
}

mf_status mf_submit_list(mf_context *context, mf_list *list, mf_place *place, mf_held *held)
{
    MF_TRY(mf_lock(context));
    mf_status status = mf_check_list(context, list);
    if (status == MF_OK && list->tasks.count)
        status = run_or_queue(context, list, place, held);
    if (status == MF_OK) {
        context->root.task_count += list->direct ? list->tasks.count : 1;
        mf_trace_list(context, list);
        status = follow_up(context);
    }
    return mf_unlock(context, status);
}

/* For a task that may outlive the call or run a caller's code when it is released. */
static mf_status submit_alone(mf_context *context, const mf_draft *draft)
{
    mf_list *list;
    MF_TRY(mf_spare_list(context, &list));
    mf_status status = mf_list_append(list, draft);
    list->direct = true;
    if (status == MF_OK)
        status = mf_submit_list(context, list, NULL, NULL);
    context->tasks_recorded += status == MF_OK;
    mf_recycle_list(context, list);
    return status;
}

static mf_status issue_charged(mf_context *context, const mf_draft *draft, mf_account *account)
{
    mf_account *outer = mf_use_account(mf_retain(account));
    mf_status status = mf_issue_draft(context, draft);
    mf_use_account(outer);
    mf_release(account);
    return status;
}

static mf_status launch_or_batch(mf_context *context, const mf_draft *draft)
{
    MF_TRY(mf_check_takes_tasks(context));
    const mf_body *body = draft->task.body;
    mf_account *account = body && body->checks ? mf_account_open(context, 0) : NULL;
    if (!mf_batch_offer(context, draft, account))
        MF_TRY(account ? issue_charged(context, draft, account) : mf_issue_draft(context, draft));
    if (context->open_accounts)
        mf_track_draft(draft, account);
    return MF_OK;
}

mf_status mf_submit_task(mf_context *context, const mf_draft *draft)
{
    if (draft->task.kernel) {
        const mf_function *function;
        MF_TRY(mf_kernel_function(draft->task.kernel, draft->detail.place->device, &function));
    }
    if (!draft->task.kernel || draft->detail.place->kind != MF_PLACE_DEVICE)
        return submit_alone(context, draft);

    MF_TRY(mf_lock(context));
    for (size_t i = 0; i < draft->task.use_count; i++) {
        const mf_datum *datum = draft->operands[i].datum;
        if (datum->backlog || (draft->operands[i].needs_value && !datum->written)) {
            mf_unlock(context, MF_OK);
            return submit_alone(context, draft);
        }
    }
    mf_status status = launch_or_batch(context, draft);
    if (status == MF_OK) {
        context->stats.tasks++;
        context->root.task_count++;
        if (context->picture)
            mf_trace_draft(context, draft);
    }
    return mf_batch_unlock(context, status);
}
