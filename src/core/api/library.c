/* Library tasks, in which the caller puts the work on a stream. At the root the stream is a lane's,
 * and a job in the backlog keeps conflicting work out until the task ends. In a scope it is a
 * private stream under capture. */
#include "base/process.h"
#include "core/api/scope.h"
#include "core/data/data.h"
#include "core/data/residence.h"
#include "core/device/device.h"
#include "core/device/place.h"
#include "core/execute/describe.h"
#include "core/execute/issue.h"
#include "core/execute/trace.h"
#include "core/schedule/backlog.h"
#include "core/schedule/batch.h"
#include "core/schedule/submit.h"
#include "core/schedule/turns.h"
#include "core/state/lock.h"
#include "core/tasks/account.h"

struct mf_library_task {
    mf_scope *scope;       /* retained */
    mf_list *list;         /* retained: holds the task alone */
    mf_data *scratch;      /* retained */
    mf_captured *captured; /* retained, in a scope */
    mf_job *job;           /* at the root */
    mf_lane *lane;         /* likewise */
    mf_device_state *device_state;
    mf_stream *stream;
    bool entered;
    void *pointers[MF_MAX_ARGUMENTS + 1];
};

static void destroy_captured(void *self)
{
    mf_captured *captured = self;
    if (captured->capture && !mf_forked)
        MF_CALL(captured->device, capture_destroy, captured->capture);
    for (size_t i = 0; i < captured->locked_count; i++) {
        captured->locked[i]->eviction_locks--;
        mf_release(captured->locked[i]);
    }
    free(captured);
}

static mf_status describe(mf_library_task *task, const mf_task_options *options,
                          uint64_t scratch_bytes)
{
    mf_context *context = task->scope->context;
    uint64_t offsets[MF_MAX_ARGUMENTS + 1];
    mf_operand operands[MF_MAX_ARGUMENTS + 1];
    mf_task_request request = {.options = options, .operands = operands, .arguments = offsets};
    MF_TRY(mf_scope_admit(task->scope, options, &request.detail.place));
    task->device_state = context->device_states[request.detail.place->device->index];
    MF_TRY(mf_operands_of_deps(context, options, operands, offsets, 0));
    size_t count = options->dep_count;
    if (scratch_bytes) {
        MF_TRY(mf_data_create(context,
                              &(mf_shape){.type = MF_U8, .rank = 1, .extents = {scratch_bytes}},
                              &task->scratch));
        MF_TRY(mf_operand_of(context, task->scratch, MF_WRITE, count * sizeof *offsets,
                             &operands[count]));
        offsets[count++] = 0;
    }
    request.task = (mf_task){.kind = MF_TASK_LIBRARY,
                             .use_count = (uint32_t)count,
                             .byte_count = (uint16_t)(count * sizeof *offsets)};
    MF_TRY(mf_check_temps(task->scope, operands, count));
    MF_TRY(mf_list_create(&task->list));
    return mf_list_append(task->list, &request);
}

static mf_status begin_on_lane(mf_context *context, mf_library_task *task)
{
    MF_TRY(mf_take_turns(context, task->list));
    MF_TRY(mf_backlog_await(context, task->list));
    MF_TRY(mf_check_list(context, task->list));
    mf_batch_flush(context);
    /* The data counts as written once the task is issued, so nothing may fail after that. */
    mf_job *job;
    MF_TRY(mf_backlog_reserve(context, task->list, &job));
    mf_status status = mf_issue(context, task->list, 0, 1, &task->lane);
    if (status != MF_OK) {
        mf_job_finish(context, job);
        return status;
    }
    task->job = job;
    mf_compose(context, task->list, task->list->tasks.items, (char *)task->pointers);
    task->stream = task->lane->stream;
    mf_list_lock_eviction(task->list, 1);
    if (!task->device_state->device->backend->host_addressable)
        return MF_OK;
    mf_mark tail = mf_lane_tail(task->lane);
    if (mf_keep_device_error(context, mf_marks_wait(context, &(mf_marks){&tail, 1, 1})) != MF_OK)
        mf_lanes_block(context);
    return MF_OK;
}

/* Fixes the data's device addresses for the capture, and locks them against eviction. Copies
 * nothing. */
static mf_status lock_data(mf_context *context, mf_library_task *task)
{
    const mf_list *list = task->list;
    mf_region nothing = mf_region_of_span((mf_span){0, 0});
    MF_TRY(MF_RESERVE(context->bound, list->slots.count));
    mf_batch_flush(context);
    context->epoch++;
    for (size_t i = 0; i < list->slots.count; i++) {
        mf_datum *datum = list->slots.items[i].datum;
        mf_instance *instance;
        MF_TRY(mf_make_present(context,
                               &(mf_operand){.datum = datum, .region = &nothing, .mode = MF_READ},
                               task->device_state, &instance));
        context->bound.items[i].address = (uintptr_t)instance->memory;
        datum->eviction_locks++;
        task->captured->locked[task->captured->locked_count++] = mf_retain(datum);
    }
    mf_compose(context, list, list->tasks.items, (char *)task->pointers);
    task->stream = task->device_state->capturing;
    task->device_state->capturing = NULL;
    return MF_OK;
}

static mf_status begin_capture(mf_context *context, mf_library_task *task)
{
    mf_device *device = task->device_state->device;
    if (!device->backend->capture_begin)
        return mf_fail(MF_UNSUPPORTED,
                       "%s cannot capture a library task in a scope; use a host task",
                       device->info.name);
    task->captured =
        mf_allocate(1, sizeof *task->captured + task->list->slots.count * sizeof(mf_datum *));
    if (!task->captured)
        return MF_OUT_OF_MEMORY;
    mf_object_init(&task->captured->object, destroy_captured);
    task->captured->device = device;
    MF_TRY(mf_lock(context));
    MF_TRY(mf_unlock(context, lock_data(context, task)));
    mf_stream *stream = task->stream;
    task->stream = NULL;
    if (!stream)
        MF_TRY(MF_CALL(device, stream_create, NULL, &stream));
    mf_status status = MF_CALL(device, capture_begin, stream);
    if (status == MF_OK)
        task->stream = stream;
    else
        MF_CALL(device, stream_destroy, stream);
    return status;
}

static mf_status begin(mf_library_task *task, const mf_task_options *options,
                       uint64_t scratch_bytes)
{
    mf_context *context = task->scope->context;
    MF_TRY(describe(task, options, scratch_bytes));
    if (task->scope->depth > 0) {
        MF_TRY(begin_capture(context, task));
    } else {
        MF_TRY(mf_lock(context));
        MF_TRY(mf_unlock(context, begin_on_lane(context, task)));
    }
    mf_device *device = task->device_state->device;
    if (device->backend->enter)
        MF_TRY(device->backend->enter(device));
    task->entered = true;
    mf_this_thread.in_task++;
    return MF_OK;
}

/* Work that the caller has put on the lane cannot be taken back, so it is tracked even if the task
 * failed. */
static mf_status end_on_lane(mf_context *context, mf_library_task *task)
{
    const mf_list *list = task->list;
    mf_list_lock_eviction(list, -1);
    mf_status status = task->lane->foreign
                           ? mf_foreign_lane(context, task->device_state, task->stream, &task->lane)
                           : MF_OK;
    if (status == MF_OK && task->lane->foreign)
        status = mf_lane_follow(context, task->lane, &(mf_marks){0});
    if (status != MF_OK)
        (void)MF_CALL(task->device_state->device, stream_synchronize, task->stream);
    mf_timeline_end_task(context, task->lane, list, 0);
    mf_mark mark = status == MF_OK ? mf_lane_finish(context, task->lane, list->place) : 0;
    if (mark)
        (void)mf_lane_record(task->lane); /* such work is long, and often has several readers */
    for (size_t i = 0; i < list->uses.count; i++) {
        mf_operand operand = mf_use_operand(list, &list->uses.items[i]);
        mf_track(context, mf_instance_on(operand.datum, task->device_state), &operand, mark, false);
    }
    mf_job_finish(context, task->job);
    context->stats.tasks++;
    context->root.task_count++;
    mf_list_pass_on_suspects(context, list, NULL, 0);
    mf_trace_list(context, list);
    if (status == MF_OK && context->check)
        status = mf_check_task(context, list, 0, mark);
    return status == MF_OK && context->backlog.count ? mf_backlog_run(context, false) : status;
}

static mf_status end_capture(mf_context *context, mf_library_task *task, bool keep)
{
    static atomic_uint_least64_t captures;
    mf_captured *captured = task->captured;
    bool fits_loop = false;
    mf_status status = MF_CALL(captured->device, capture_end, task->stream, &captured->capture,
                               &captured->node_count, &fits_loop);
    pthread_mutex_lock(&context->lock);
    if (!context->finalized && !task->device_state->capturing)
        task->device_state->capturing = task->stream;
    else
        MF_CALL(captured->device, stream_destroy, task->stream);
    if (mf_unlock(context, status) != MF_OK || !keep)
        return keep ? status : MF_OK;

    /* The task's one argument is a fresh number, so that a cached graph sees a change and takes the
     * new capture. */
    const mf_list *list = task->list;
    mf_operand operands[MF_MAX_ARGUMENTS + 1];
    for (size_t i = 0; i < list->uses.count; i++) {
        operands[i] = mf_use_operand(list, &list->uses.items[i]);
        operands[i].argument = MF_NO_ARGUMENT;
    }
    uint64_t number = ++captures;
    mf_task_text text = mf_list_text(list, 0);
    mf_task record = {.kind = MF_TASK_LIBRARY,
                      .flags = fits_loop ? 0 : MF_TASK_NOT_IN_LOOP,
                      .use_count = (uint32_t)list->uses.count,
                      .byte_count = sizeof number};
    mf_task_options options = {
        .name = text.name, .section = text.section, .position = text.position};
    return mf_submit(
        task->scope,
        &(mf_task_request){
            record, {.place = list->place, .object = captured}, &options, operands, &number});
}

mf_status mf_library_end(mf_library_task *task, bool keep)
{
    mf_context *context = task->scope->context;
    mf_status status = MF_OK;
    if (task->entered) {
        mf_this_thread.in_task--;
        if (task->device_state->device->backend->leave)
            task->device_state->device->backend->leave(task->device_state->device);
    }
    if (task->job) {
        /* Not mf_lock: the job must end even if the device is lost. */
        pthread_mutex_lock(&context->lock);
        status = mf_unlock(context, context->lanes.count ? end_on_lane(context, task)
                                                         : mf_context_check(context));
    } else if (task->captured && task->stream) {
        status = end_capture(context, task, keep);
    }
    mf_release(task->captured);
    mf_release(task->scratch);
    mf_release(task->list);
    mf_release(task->scope);
    free(task);
    return status;
}

mf_status mf_library_begin(mf_scope *scope, const mf_task_options *options, uint64_t scratch_bytes,
                           mf_library_task **out)
{
    mf_library_task *task;
    MF_TRY(MF_NEW(task, 1));
    task->scope = mf_retain(scope);
    mf_status status = begin(task, options ? options : &mf_no_options, scratch_bytes);
    if (status == MF_OK)
        *out = task;
    else
        (void)mf_library_end(task, false);
    return status;
}

void *mf_library_stream(const mf_library_task *task)
{
    return task->device_state->device->backend->host_addressable ? NULL : task->stream;
}

void *const *mf_library_pointers(const mf_library_task *task)
{
    return task->pointers;
}
