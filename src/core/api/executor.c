/* Host executors, which stand for the Lua states that run host tasks, and recording their tasks.
 * The backlog runs them. */
#include "core/api/scope.h"
#include "core/data/data.h"
#include "core/device/place.h"
#include "core/state/thread.h"
#include "core/tasks/task_objects.h"

mf_status mf_executor_create(mf_executor **out)
{
    MF_TRY(MF_NEW(*out, 1));
    mf_object_init(&(*out)->object, free);
    mf_executor_claim(*out);
    return MF_OK;
}

void mf_executor_claim(mf_executor *executor)
{
    atomic_store_explicit(&executor->thread, mf_thread_number(), memory_order_relaxed);
}

void mf_executor_close(mf_executor *executor)
{
    if (executor)
        executor->closed = true;
    mf_release(executor);
}

static void destroy_task(void *self)
{
    mf_executor_task *task = self;
    mf_payload_release(&task->holder.payload);
    mf_release(task->executor);
    free(task);
}

static mf_status record(mf_scope *scope, mf_executor_task *task, const mf_task_options *options)
{
    uint64_t offsets[MF_MAX_ARGUMENTS];
    mf_operand operands[MF_MAX_ARGUMENTS];
    mf_task_request request = {
        .detail.object = task, .options = options, .operands = operands, .arguments = offsets};
    mf_task_options placed = {.place = task->on_host ? scope->context->place : options->place};
    MF_TRY(mf_scope_admit(scope, &placed, &request.detail.place));
    MF_TRY(mf_operands_of_deps(scope->context, options, operands, offsets, 0));
    request.task = (mf_task){.kind = MF_TASK_EXECUTOR,
                             .use_count = (uint32_t)options->dep_count,
                             .byte_count = (uint16_t)(options->dep_count * sizeof *offsets)};
    return mf_submit(scope, &request);
}

mf_status mf_executor_launch(mf_scope *scope, mf_executor *executor, mf_executor_function function,
                             const mf_payload *payload, const mf_task_options *options)
{
    mf_executor_task *task;
    MF_TRY(mf_payload_object(payload, sizeof *task, &task));
    task->holder.object.destroy = destroy_task;
    task->executor = mf_retain(executor);
    task->function = function;
    task->on_host = !options->place || options->place->kind == MF_PLACE_HOST;
    mf_status status = record(scope, task, options);
    mf_release(task);
    return status;
}
