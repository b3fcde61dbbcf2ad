/* Runners, and recording their tasks. The backlog runs them. */
#include "core/backlog.h"

mf_status mf_runner_create(mf_runner **out)
{
    MF_TRY(MF_NEW(*out, 1));
    mf_object_init(&(*out)->object, free);
    mf_runner_claim(*out);
    return MF_OK;
}

void mf_runner_claim(mf_runner *runner)
{
    atomic_store_explicit(&runner->thread, mf_thread_number(), memory_order_relaxed);
}

void mf_runner_close(mf_runner *runner)
{
    if (runner)
        runner->closed = true;
    mf_release(runner);
}

static void destroy_task(void *self)
{
    mf_runner_task *task = self;
    mf_payload_release(&task->holder.payload);
    mf_release(task->runner);
    free(task);
}

static mf_status record(mf_scope *scope, mf_runner_task *task, const mf_task_options *options)
{
    uint64_t offsets[MF_MAX_ARGUMENTS];
    mf_operand operands[MF_MAX_ARGUMENTS];
    mf_draft draft = {
        .detail.object = task, .options = options, .operands = operands, .arguments = offsets};
    mf_task_options placed = {.place = task->on_host ? scope->context->place : options->place};
    MF_TRY(mf_scope_admit(scope, &placed, &draft.detail.place));
    MF_TRY(mf_operands_of_deps(scope->context, options, operands, offsets, 0));
    draft.task = (mf_task){.kind = MF_TASK_RUNNER,
                           .use_count = (uint32_t)options->dep_count,
                           .byte_count = (uint16_t)(options->dep_count * sizeof *offsets)};
    return mf_submit(scope, &draft);
}

mf_status mf_runner_launch(mf_scope *scope, mf_runner *runner, mf_runner_function function,
                           const mf_payload *payload, const mf_task_options *options)
{
    mf_runner_task *task;
    MF_TRY(mf_payload_object(payload, sizeof *task, &task));
    task->holder.object.destroy = destroy_task;
    task->runner = mf_retain(runner);
    task->function = function;
    task->on_host = !options->place || options->place->kind == MF_PLACE_HOST;
    mf_status status = record(scope, task, options);
    mf_release(task);
    return status;
}
