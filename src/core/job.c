/* What each kind of job does when nothing is in its way. */
#include "core/job.h"

#include "core/issue.h"
#include "core/run.h"
#include "core/transfer.h"

/* The data is present from here on, and counts as written. Only on a device does it need an anchor:
 * host memory stays where it is, and eviction brings there nothing that the task uses. */
static mf_status start_task(mf_context *context, mf_job *job, const mf_runner_task *task)
{
    const mf_list *list = job->list;
    mf_uses uses = mf_uses_of(list, 0, 1);
    mf_station *station = task->on_host ? NULL : context->stations[list->place->device->index];
    MF_TRY(MF_NEW(job->pointers, uses.count + 1));
    MF_TRY(mf_bind(context, list, uses, station));
    MF_TRY(mf_collect(context, list, uses, &job->awaited));
    mf_compose(context, list, list->tasks.items, (char *)job->pointers);
    mf_commit(context, list, uses, 0);
    job->anchored = !task->on_host;
    if (job->anchored)
        mf_list_anchor(list, 1);
    job->started = true;
    return MF_OK;
}

static mf_status advance_task(mf_context *context, mf_job *job, bool own_tasks, bool *over)
{
    const mf_runner_task *task = job->list->details.items[0].object;
    if (task->runner && task->runner->closed)
        return mf_fail(MF_INVALID_STATE, "the Lua state of a host task is closed");
    if (!job->started)
        MF_TRY(start_task(context, job, task));
    *over = !task->runner;
    bool ready = false;
    if (own_tasks && mf_runner_is_mine(task->runner))
        MF_TRY(mf_marks_query(context, &job->awaited, &ready));
    if (!ready)
        return MF_OK;
    job->awaited.count = 0;
    *over = true;
    mf_step_out(context);
    mf_account *account = mf_use_account(NULL);
    const void *coroutine = mf_this_thread.coroutine;
    mf_this_thread.in_task++;
    mf_status status = task->function(task->holder.payload.pointer, job->pointers, over);
    mf_this_thread.in_task--;
    mf_this_thread.coroutine = coroutine;
    mf_use_account(account);
    mf_step_in(context);
    job->called = true;
    return status;
}

static bool is_true(const void *value, mf_type type)
{
    uint64_t bits = 0;
    size_t size = mf_type_size(type);
    memcpy(&bits, value, size);
    /* A float's sign does not count. */
    return (type >= MF_F32 ? bits << (65 - 8 * size) : bits) != 0;
}

/* Clears *known while the value is on its way. */
static mf_status read_condition(mf_context *context, mf_job *job, mf_station *station, bool *known,
                                bool *value)
{
    const mf_data *condition = ((const mf_control *)job->list->details.items[0].object)->condition;
    if (!job->reading) {
        mf_operand operand = {
            .datum = condition->datum, .region = condition->region, .mode = MF_READ};
        job->awaited.count = 0;
        MF_TRY(MF_PUSH(job->awaited, 0));
        MF_TRY(mf_heap_take_idle(context, &station->staging, sizeof(uint64_t), &job->reading));
        MF_TRY(mf_load(context, &operand, station, job->reading->memory, job->awaited.items));
    }
    MF_TRY(mf_marks_query(context, &job->awaited, known));
    if (*known) {
        *value = is_true(job->reading->memory, condition->datum->type);
        mf_job_let_go(job);
    }
    return MF_OK;
}

static mf_status store_counter(mf_context *context, const mf_job *job, mf_station *station,
                               const mf_data *counter)
{
    mf_mark mark;
    mf_operand operand = {.datum = counter->datum, .region = counter->region, .mode = MF_WRITE};
    return mf_store(context, &operand, station, &job->pass, &mark);
}

static mf_status advance_control(mf_context *context, mf_job *job, bool *over)
{
    const mf_control *control = job->list->details.items[0].object;
    mf_station *station = context->stations[job->list->place->device->index];
    bool go = control->counter ? job->pass < control->max : !job->started;
    bool value = !control->until;
    /* After a failure the condition may never change again. */
    go =
        go && !(control->counter && control->condition && mf_account_failed(context, job->account));
    if (go && control->condition && !(control->until && job->pass == 0)) {
        bool known;
        MF_TRY(read_condition(context, job, station, &known, &value));
        if (!known)
            return MF_OK;
    }
    mf_list *body = control->bodies[!control->counter && !value];
    go = go && body && (!control->counter || value != control->until);
    if (control->counter && (!go || mf_list_find(body, control->counter->datum)))
        MF_TRY(store_counter(context, job, station, control->counter));
    *over = !go;
    job->started = true;
    job->pass++;
    return go ? mf_jobs_insert(context, body, NULL, job) : MF_OK;
}

mf_status mf_job_advance(mf_context *context, mf_job *job, bool own_tasks, bool *over)
{
    const mf_list *list = job->list;
    *over = false;
    if (list->tasks.items[0].kind == MF_TASK_RUNNER)
        return advance_task(context, job, own_tasks, over);
    if (list->tasks.items[0].kind == MF_TASK_CONTROL)
        return advance_control(context, job, over);
    *over = true;
    if (list->direct)
        return mf_issue_all(context, list);
    mf_place *place = mf_place_pool(list->place) ? list->place : job->place;
    return mf_run_all(context, &(mf_run){.list = list, .place = place});
}

void mf_job_let_go(mf_job *job)
{
    if (job->reading)
        mf_heap_give_after(job->reading, job->awaited.items[0]);
    if (job->anchored)
        mf_list_anchor(job->list, -1);
    job->anchored = false;
    job->reading = NULL;
    job->awaited.count = 0;
}
