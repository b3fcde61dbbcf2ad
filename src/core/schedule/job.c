/* Queuing and finishing jobs, and what each kind does once no earlier job conflicts with it. */
#include "core/schedule/job.h"

#include "base/element_types.h"
#include "core/compile/kernel.h"
#include "core/data/data.h"
#include "core/data/host_copy.h"
#include "core/device/place.h"
#include "core/execute/issue.h"
#include "core/execute/planning.h"
#include "core/execute/run.h"
#include "core/schedule/conflict.h"
#include "core/state/lock.h"
#include "core/tasks/account.h"

/* Makes the task's data present; from here on it counts as written. Only device memory needs an
 * eviction lock: host memory never moves, and eviction never writes to the part that the task
 * uses. */
static mf_status start_task(mf_context *context, mf_job *job, const mf_executor_task *task)
{
    const mf_list *list = job->list;
    mf_uses uses = mf_uses_of(list, 0, 1);
    mf_device_state *device_state =
        task->on_host ? NULL : context->device_states[list->place->device->index];
    MF_TRY(MF_NEW(job->pointers, uses.count + 1));
    MF_TRY(mf_bind(context, list, uses, device_state));
    MF_TRY(mf_collect(context, list, uses, &job->awaited));
    mf_compose(context, list, list->tasks.items, (char *)job->pointers);
    mf_commit(context, list, uses, 0);
    job->locked = !task->on_host;
    if (job->locked)
        mf_list_lock_eviction(list, 1);
    job->started = true;
    return MF_OK;
}

static mf_status advance_task(mf_context *context, mf_job *job, bool own_tasks, bool *over)
{
    const mf_executor_task *task = job->list->details.items[0].object;
    if (task->executor && task->executor->closed)
        return mf_fail(MF_INVALID_STATE, "the Lua state of a host task is closed");
    if (!job->started)
        MF_TRY(start_task(context, job, task));
    *over = !task->executor;
    bool ready = false;
    if (own_tasks && mf_executor_is_mine(task->executor))
        MF_TRY(mf_marks_query(context, &job->awaited, &ready));
    if (!ready)
        return MF_OK;
    job->awaited.count = 0;
    *over = true;
    mf_lock_suspend(context);
    mf_account *account = mf_use_account(NULL);
    const void *coroutine = mf_this_thread.coroutine;
    mf_this_thread.in_task++;
    mf_status status = task->function(task->holder.payload.pointer, job->pointers, over);
    mf_this_thread.in_task--;
    mf_this_thread.coroutine = coroutine;
    mf_use_account(account);
    mf_lock_resume(context);
    job->called = true;
    return status;
}

static bool is_true(const void *value, mf_type type)
{
    uint64_t bits = 0;
    size_t size = mf_type_size(type);
    memcpy(&bits, value, size);
    /* A float's sign does not count. */
    return (mf_type_is_float(type) ? bits << (65 - 8 * size) : bits) != 0;
}

/* Gives up the memory and the eviction locks that mf_job_advance took. */
static void let_go(mf_job *job)
{
    if (job->reading)
        mf_heap_give_after(job->reading, job->awaited.items[0]);
    if (job->locked)
        mf_list_lock_eviction(job->list, -1);
    job->locked = false;
    job->reading = NULL;
    job->awaited.count = 0;
}

/* Reads the condition from the device. Sets *known to false until the copy has arrived. */
static mf_status read_condition(mf_context *context, mf_job *job, mf_device_state *device_state,
                                bool *known, bool *value)
{
    const mf_data *condition = ((const mf_control *)job->list->details.items[0].object)->condition;
    if (!job->reading) {
        mf_operand operand = {
            .datum = condition->datum, .region = condition->region, .mode = MF_READ};
        job->awaited.count = 0;
        MF_TRY(MF_PUSH(job->awaited, 0));
        MF_TRY(mf_heap_take_idle(context, &device_state->staging, sizeof(uint64_t), &job->reading));
        MF_TRY(mf_load(context, &operand, device_state, job->reading->memory, job->awaited.items));
    }
    MF_TRY(mf_marks_query(context, &job->awaited, known));
    if (*known) {
        *value = is_true(job->reading->memory, condition->datum->type);
        let_go(job);
    }
    return MF_OK;
}

static mf_status store_counter(mf_context *context, const mf_job *job,
                               mf_device_state *device_state, const mf_data *counter)
{
    mf_mark mark;
    mf_operand operand = {.datum = counter->datum, .region = counter->region, .mode = MF_WRITE};
    return mf_store(context, &operand, device_state, &job->iteration, &mark);
}

static mf_status advance_control(mf_context *context, mf_job *job, bool *over)
{
    const mf_control *control = job->list->details.items[0].object;
    mf_device_state *device_state = context->device_states[job->list->place->device->index];
    bool go = control->counter ? job->iteration < control->max : !job->started;
    bool value = !control->until;
    /* After a failure the condition may never change again. */
    go =
        go && !(control->counter && control->condition && mf_account_failed(context, job->account));
    if (go && control->condition && !(control->until && job->iteration == 0)) {
        bool known;
        MF_TRY(read_condition(context, job, device_state, &known, &value));
        if (!known)
            return MF_OK;
    }
    mf_list *body = control->bodies[!control->counter && !value];
    go = go && body && (!control->counter || value != control->until);
    if (control->counter && (!go || mf_list_find(body, control->counter->datum)))
        MF_TRY(store_counter(context, job, device_state, control->counter));
    *over = !go;
    job->started = true;
    job->iteration++;
    return go ? mf_jobs_insert(context, body, NULL, job) : MF_OK;
}

static bool is_loaded(const mf_list *list)
{
    for (size_t i = 0; i < list->tasks.count; i++) {
        mf_kernel *kernel = list->tasks.items[i].kernel;
        if (kernel && !mf_kernel_loaded(kernel, list->details.items[i].place->device))
            return false;
    }
    return true;
}

mf_status mf_request_compiles(mf_context *context, const mf_list *list, mf_plan **plan)
{
    if (!list->direct)
        return mf_request_plan(context, list, plan);
    if (is_loaded(list))
        return MF_OK;
    mf_status status = MF_OK;
    mf_lock_suspend(context);
    for (size_t i = 0; i < list->tasks.count && status == MF_OK; i++)
        if (list->tasks.items[i].kernel)
            status = mf_kernel_request(list->tasks.items[i].kernel,
                                       list->details.items[i].place->device, true);
    mf_lock_resume(context);
    return status == MF_OK ? mf_context_check(context) : status;
}

bool mf_needs_loading(const mf_list *list, const mf_plan *plan)
{
    return list->direct ? !is_loaded(list) : plan != NULL;
}

mf_compiling mf_job_compiling(const mf_job *job)
{
    const mf_list *list = job->list;
    const mf_plan *plan = job->plan;
    size_t count = list->direct ? list->tasks.count : plan ? plan->nodes.count : 0;
    for (size_t i = 0; i < count; i++) {
        mf_compiling each =
            list->direct
                ? (mf_compiling){list->tasks.items[i].kernel, list->details.items[i].place->device}
                : (mf_compiling){plan->nodes.items[i].kernel, plan->device};
        if (each.kernel && mf_kernel_is_compiling(each.kernel, each.device))
            return each;
    }
    return (mf_compiling){0};
}

mf_status mf_load_unlocked(mf_context *context, const mf_list *list)
{
    if (is_loaded(list))
        return MF_OK;
    mf_lock_suspend(context);
    mf_status status = mf_list_load_kernels(context, list);
    mf_lock_resume(context);
    return status == MF_OK ? mf_context_check(context) : status;
}

mf_status mf_job_advance(mf_context *context, mf_job *job, unsigned duties, bool *over)
{
    const mf_list *list = job->list;
    *over = false;
    if (list->tasks.items[0].kind == MF_TASK_EXECUTOR)
        return advance_task(context, job, job->clear && duties & MF_RUN_OWN_TASKS, over);
    if (list->tasks.items[0].kind == MF_TASK_CONTROL)
        return advance_control(context, job, over);
    if (context->watch && !job->requested)
        MF_TRY(mf_request_compiles(context, list, &job->plan));
    job->requested = true;
    if (mf_job_compiling(job).kernel ||
        (context->has_event_loop && !(duties & MF_LOAD_CODE) && mf_needs_loading(list, job->plan)))
        return MF_OK;
    *over = true;
    if (list->direct) {
        MF_TRY(mf_load_unlocked(context, list));
        return mf_issue_all(context, list);
    }
    mf_place *place = mf_place_pool(list->place) ? list->place : job->place;
    return mf_run_all(context, &(mf_run){.list = list, .place = place});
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

mf_status mf_job_insert(mf_context *context, mf_list *list, mf_place *place, mf_job *parent,
                        mf_job **out)
{
    mf_job *job;
    MF_TRY(MF_NEW(job, 1));
    mf_object_init(&job->object, destroy_job);
    job->list = mf_retain(list);
    job->place = mf_retain(place);
    job->parent = parent;
    job->submission = parent ? parent->submission : context->submissions;
    job->cancels = parent ? parent->cancels : context->cancels;
    job->account = mf_retain(parent ? parent->account : mf_this_thread.account);
    job->clear = mf_is_apart(list);
    if (parent)
        parent->children++;
    count_job(context, list, 1);
    mf_chain_insert(&context->backlog, &job->in_backlog, parent ? &parent->in_backlog : NULL);
    *out = job;
    return MF_OK;
}

void mf_job_finish(mf_context *context, mf_job *job)
{
    let_go(job);
    count_job(context, job->list, (size_t)-1);
    context->compile_jobs -= job->compiles;
    if (job->parent)
        job->parent->children--;
    mf_chain_remove(&context->backlog, &job->in_backlog);
    job->done = true;
    mf_release_later(context, job->list);
    mf_release_later(context, job->place);
    mf_release_later(context, job->plan);
    mf_release(job->account);
    mf_release(job->blocker);
    mf_release(job);
    mf_note_change(context);
}

mf_status mf_jobs_insert(mf_context *context, mf_list *list, mf_place *place, mf_job *parent)
{
    mf_job *job = NULL;
    if (list->parts.count == 0)
        return list->tasks.count ? mf_job_insert(context, list, place, parent, &job) : MF_OK;
    bool unblocked = parent || !mf_backlog_blocks(context, list);
    for (size_t count = 0; count < list->parts.count; count++) {
        if (mf_job_insert(context, list->parts.items[count], NULL, parent, &job) == MF_OK) {
            job->clear |= unblocked && job->list->leads;
            continue;
        }
        for (; count > 0; count--)
            mf_job_finish(context,
                          mf_job_of(parent ? parent->in_backlog.previous : context->backlog.last));
        return MF_OUT_OF_MEMORY;
    }
    return MF_OK;
}
