/* Getting values into data and out of it. */
#include "core/api/values.h"

#include <inttypes.h>

#include "core/api/mover.h"
#include "core/api/scope.h"
#include "core/api/wait.h"
#include "core/api/wrap.h"
#include "core/data/data.h"
#include "core/data/host_copy.h"
#include "core/data/residence.h"
#include "core/data/transfer.h"
#include "core/data/unwritten.h"
#include "core/device/place.h"
#include "core/execute/trace.h"
#include "core/schedule/backlog.h"
#include "core/schedule/batch.h"
#include "core/schedule/conflict.h"
#include "core/schedule/submit.h"
#include "core/schedule/turns.h"
#include "core/state/lock.h"
#include "core/tasks/account.h"

static mf_status check_values(const mf_context *context, const mf_data *data, mf_mode mode,
                              mf_operand *operand)
{
    MF_TRY(mf_operand_of(context, data, mode, MF_NO_ARGUMENT, operand));
    return data->shape.type == MF_TOKEN ? mf_fail(MF_INVALID_VALUE, "a token has no values")
                                        : MF_OK;
}

/* A cancel may leave the temp unwritten, and a restricted state must not see what its memory held.
 */
static mf_status create_like(mf_scope *scope, const mf_data *data, mf_data **out)
{
    MF_TRY(mf_data_temp(
        scope, &(mf_shape){.type = data->shape.type, .rank = 1, .extents = {data->count}}, out));
    if (scope->context->restricted)
        mf_data_scrub(*out);
    return MF_OK;
}

mf_status mf_data_fill(mf_scope *scope, mf_data *data, const void *value)
{
    mf_operand operand;
    MF_TRY(check_values(scope->context, data, MF_WRITE, &operand));
    if (!value)
        return mf_fail(MF_INVALID_VALUE, "the value is NULL");
    return mf_fill_here(scope, data, value);
}

static mf_status copy_through_temp(mf_scope *parent, mf_data *target, mf_data *source)
{
    mf_scope *scope;
    mf_data *between = NULL;
    MF_TRY(mf_scope_open(parent, &scope));
    mf_status status = create_like(scope, source, &between);
    if (status == MF_OK)
        status = mf_copy_here(scope, between, source);
    if (status == MF_OK)
        status = mf_copy_here(scope, target, between);
    if (status == MF_OK)
        status = mf_scope_close_direct(scope, 1);
    mf_release(between);
    mf_release(scope);
    return status;
}

mf_status mf_data_copy(mf_scope *scope, mf_data *data, mf_data *source)
{
    mf_operand to;
    mf_operand from;
    MF_TRY(check_values(scope->context, data, MF_WRITE, &to));
    MF_TRY(check_values(scope->context, source, MF_READ, &from));
    if (data->shape.type != source->shape.type || data->count != source->count)
        return mf_fail(MF_INVALID_VALUE,
                       "cannot copy %" PRIu64 " elements of %s into %" PRIu64 " of %s",
                       source->count, mf_type_name(source->shape.type), data->count,
                       mf_type_name(data->shape.type));
    bool one_range =
        mf_is_contiguous(to.region) || mf_is_contiguous(from.region) ||
        memcmp(data->shape.extents, source->shape.extents, sizeof data->shape.extents) == 0;
    if (!one_range || (to.datum == from.datum && mf_regions_overlap(to.region, from.region)))
        return copy_through_temp(scope, data, source);
    return mf_copy_here(scope, data, source);
}

/* A copy from page-locked memory that holds the values, which a graph can repeat. */
static mf_status set_by_task(mf_scope *scope, mf_device_state *device_state, mf_data *data,
                             const void *source)
{
    mf_data *values;
    mf_allotment allotment;
    MF_TRY(mf_datum_allot(data->datum, MF_QUOTA_COPY_BYTES, data->count * data->datum->element_size,
                          &allotment));
    mf_status status = mf_data_staging(scope->context, device_state, data->shape.type, data->count,
                                       source, &values);
    if (status != MF_OK) {
        mf_allotment_close(&allotment);
        return status;
    }
    values->datum->allotment = allotment;
    status = mf_copy_here(scope, data, values);
    mf_release(values);
    return status;
}

static mf_status set_now(mf_context *context, mf_device_state *device_state,
                         const mf_operand *operand, const void *source, uint64_t bytes)
{
    mf_mark mark;
    MF_TRY(mf_check_takes_tasks(context));
    mf_batch_flush(context);
    MF_TRY(mf_store(context, operand, device_state, source, &mark));
    context->stats.tasks++;
    context->root.task_count++;
    if (context->picture)
        mf_trace_request(
            context,
            &(mf_task_request){
                .task = {.kind = MF_TASK_LIBRARY, .use_count = 1},
                .detail.place = context->place,
                .options = &(mf_task_options){.name = "set", .section = mf_this_thread.section},
                .operands = operand});
    if (bytes <= MF_STAGED_BYTES)
        return MF_OK;
    mf_status status = mf_marks_wait(context, &(mf_marks){&mark, 1, 1});
    if (status != MF_OK)
        mf_lanes_block(context); /* the caller is about to reuse `source` */
    return status;
}

mf_status mf_datum_set(mf_datum *datum, const void *source, mf_span span)
{
    mf_context *context = datum->context;
    mf_region region = mf_region_of_span(span);
    uint64_t count = span.end - span.first;
    mf_operand operand = {datum, count < datum->count ? &region : NULL, MF_NO_ARGUMENT, MF_WRITE,
                          false};
    MF_TRY(mf_lock(context));
    return mf_unlock(context,
                     set_now(context, context->device_states[context->place->device->index],
                             &operand, source, count * datum->element_size));
}

mf_status mf_data_set(mf_scope *scope, mf_data *data, const void *source)
{
    mf_operand operand;
    mf_place *place;
    mf_context *context = scope->context;
    MF_TRY(mf_scope_admit(scope, &mf_no_options, &place));
    MF_TRY(check_values(context, data, MF_WRITE, &operand));
    if (data->count && !source)
        return mf_fail(MF_INVALID_VALUE, "the values are NULL");
    if (data->count <= 1)
        return data->count ? mf_fill_here(scope, data, source) : MF_OK;
    mf_device_state *device_state = context->device_states[place->device->index];
    if (scope->depth > 0 || !mf_is_contiguous(operand.region) || operand.datum->temp)
        return set_by_task(scope, device_state, data, source);
    MF_TRY(mf_lock(context));
    mf_status status = operand.datum->backlog ? mf_backlog_await_compiles(context) : MF_OK;
    if (status != MF_OK)
        return mf_unlock(context, status);
    if (!operand.datum->barred && !mf_backlog_holds(context, &operand))
        return mf_unlock(context, set_now(context, device_state, &operand, source,
                                          data->count * operand.datum->element_size));
    mf_unlock(context, MF_OK);
    return set_by_task(scope, device_state, data, source);
}

static mf_status wait_for_access(mf_context *context, const mf_instance *instance,
                                 const mf_operand *operand)
{
    mf_marks marks = {0};
    mf_status status =
        mf_tracker_collect(&instance->tracker, operand->region, operand->mode, &marks);
    if (status == MF_OK)
        status = mf_marks_wait(context, &marks);
    free(marks.items);
    return status;
}

/* Finds an instance that holds the values, and starts the copies into it that are needed. */
static mf_status locate(mf_context *context, const mf_operand *operand, mf_instance **out)
{
    mf_datum *datum = operand->datum;
    MF_TRY(mf_take_turn(context, datum, MF_READ));
    MF_TRY(mf_backlog_settle(context, operand, false));
    MF_TRY(mf_check_written(datum));
    mf_batch_flush(context);
    if (mf_is_unwritten(operand))
        return mf_refuse_unwritten(operand);
    context->epoch++;
    *out = datum->home || !datum->instances
               ? datum->home
               : mf_instance_holding(datum, mf_span_of(datum, operand->region));
    mf_device_state *device_state =
        *out ? (*out)->device_state : context->device_states[context->place->device->index];
    return mf_make_present(context, operand, device_state, out);
}

/* The lock is suspended while the device works, so another thread may submit a write before the
 * values are read. So they are read either by a copy on a lane, which is ordered, or with the lock
 * held. */
static mf_status get(mf_context *context, const mf_operand *operand, void *target)
{
    uint64_t bytes = target ? mf_contiguous_bytes(operand) : 0;
    for (bool waited = false;; waited = true) {
        mf_instance *instance;
        MF_TRY(locate(context, operand, &instance));
        /* A copy on the CPU's workers would wait for the kernels of the event loop's others. */
        bool by_lane =
            instance->device_state &&
            !(context->has_event_loop && instance->device_state->device->backend->host_addressable);
        if (by_lane && bytes && (waited || bytes <= MF_STAGED_BYTES))
            return mf_read_from_device(context, operand, instance->device_state, target);
        if (waited)
            return mf_read_in_place(context, operand, instance, target);
        MF_TRY(wait_for_access(context, instance, operand));
    }
}

static mf_status get_values(mf_data *data, void *target, bool own_tasks);

static mf_status get_tile(mf_context *context, mf_data *data, const mf_operand *operand,
                          void *target)
{
    mf_data *packed;
    MF_TRY(mf_lock(context));
    bool unwritten = mf_reads_unwritten(context, operand);
    MF_TRY(mf_unlock(context, unwritten ? mf_refuse_unwritten(operand) : MF_OK));
    MF_TRY(create_like(&context->root, data, &packed));
    mf_status status = mf_copy_here(&context->root, packed, data);
    if (status == MF_OK)
        status = get_values(packed, target, false);
    mf_release(packed);
    return status;
}

static mf_status wait_and_get(mf_context *context, const mf_operand *operand, void *target,
                              bool own_tasks)
{
    MF_TRY(mf_lock(context));
    mf_batch_end_burst(context);
    mf_status status = mf_backlog_settle(context, operand, own_tasks);
    if (status == MF_OK)
        status = get(context, operand, target);
    return mf_batch_unlock(context,
                           status == MF_OK ? mf_take_failure_of(context, operand) : status);
}

mf_status mf_datum_get(mf_datum *datum, void *target, mf_span span)
{
    mf_region region = mf_region_of_span(span);
    mf_operand operand = {datum, &region, MF_NO_ARGUMENT, MF_READ, true};
    MF_TRY(mf_lock(datum->context));
    bool unwritten = mf_reads_unwritten(datum->context, &operand);
    mf_unlock(datum->context, MF_OK);
    if (!unwritten)
        return wait_and_get(datum->context, &operand, target, true);
    memset(target, 0, mf_contiguous_bytes(&operand));
    return MF_OK;
}

static mf_status get_values(mf_data *data, void *target, bool own_tasks)
{
    mf_operand operand;
    mf_device_state *device_state;
    mf_context *context = data->datum->context;
    MF_TRY(mf_check_may_wait(context, "get"));
    MF_TRY(mf_operand_of(context, data, MF_READ, MF_NO_ARGUMENT, &operand));
    MF_TRY(mf_check_temps(&context->root, &operand, 1));
    MF_TRY(mf_device_state_open(context, context->place, &device_state));
    bool gathered = target && !mf_is_contiguous(operand.region);
    if (gathered)
        MF_TRY(get_tile(context, data, &operand, target));
    if (data->shape.type == MF_TOKEN)
        operand.mode = MF_READ_WRITE;
    return wait_and_get(context, &operand, gathered ? NULL : target, own_tasks);
}

mf_status mf_data_get(mf_data *data, void *target)
{
    return get_values(data, target, true);
}

mf_status mf_data_get_awaited(mf_data *data, void *target)
{
    return get_values(data, target, false);
}
