#include "core/data/host_copy.h"

#include "core/data/residence.h"
#include "core/data/transfer.h"
#include "core/device/device.h"
#include "core/streams/timeline.h"

static char *address_in(const mf_instance *instance, const mf_operand *operand)
{
    mf_span span = mf_span_of(operand->datum, operand->region);
    return instance->memory + span.first * operand->datum->element_size;
}

/* Readies a lane for an access to the instance on the device state. */
static mf_status begin_access(mf_context *context, const mf_operand *operand,
                              mf_device_state *device_state, mf_instance **instance, mf_lane **lane)
{
    context->epoch++;
    MF_TRY(mf_make_present(context, operand, device_state, instance));
    context->after.count = 0;
    MF_TRY(
        mf_tracker_collect(&(*instance)->tracker, operand->region, operand->mode, &context->after));
    mf_marks_prune(context, &context->after);
    /* Following the writer on its own lane saves an event. Any other compute lane may be busy. */
    bool follows = context->after.count == 1 &&
                   mf_can_continue(context, device_state->compute.items,
                                   device_state->compute.count, context->after.items[0]);
    if (follows || operand->mode != MF_READ)
        MF_TRY(mf_device_state_lane(context, device_state, NULL, &context->after, lane));
    else
        MF_TRY(mf_choose_data_lane(context, device_state, true, lane));
    MF_TRY(mf_lane_follow(context, *lane, &context->after));
    mf_timeline_begin(context, *lane);
    return MF_OK;
}

static mf_mark end_access(mf_context *context, const mf_operand *operand, mf_instance *instance,
                          mf_lane *lane, uint64_t bytes)
{
    mf_timeline_end(context, lane, operand->mode == MF_READ ? "get" : "set");
    mf_mark mark = mf_lane_finish(context, lane, NULL);
    mf_track(context, instance, operand, mark, true);
    mf_note_access(operand, instance);
    context->stats.bytes_copied += bytes;
    return mark;
}

mf_status mf_store(mf_context *context, const mf_operand *operand, mf_device_state *device_state,
                   const void *source, mf_mark *mark)
{
    mf_instance *instance;
    mf_lane *lane;
    MF_TRY(begin_access(context, operand, device_state, &instance, &lane));
    uint64_t bytes = mf_contiguous_bytes(operand);
    char *target = address_in(instance, operand);
    if (bytes <= MF_STAGED_BYTES)
        MF_TRY(mf_upload_staged(context, device_state, lane, target, source, bytes));
    else
        MF_TRY(MF_CALL(device_state->device, copy, lane->stream, target, source, bytes));
    *mark = end_access(context, operand, instance, lane, bytes);
    return MF_OK;
}

mf_status mf_load(mf_context *context, const mf_operand *operand, mf_device_state *device_state,
                  void *target, mf_mark *mark)
{
    mf_instance *instance;
    mf_lane *lane;
    MF_TRY(begin_access(context, operand, device_state, &instance, &lane));
    uint64_t bytes = mf_contiguous_bytes(operand);
    MF_TRY(MF_CALL(device_state->device, copy, lane->stream, target, address_in(instance, operand),
                   bytes));
    *mark = end_access(context, operand, instance, lane, bytes);
    return MF_OK;
}

mf_status mf_read_from_device(mf_context *context, const mf_operand *operand,
                              mf_device_state *device_state, void *target)
{
    uint64_t bytes = mf_contiguous_bytes(operand);
    mf_block *block = NULL;
    mf_mark mark = 0;
    if (bytes <= MF_STAGED_BYTES)
        MF_TRY(mf_heap_take_idle(context, &device_state->staging, bytes, &block));
    mf_status status =
        mf_load(context, operand, device_state, block ? block->memory : target, &mark);
    if (status == MF_OK)
        status = mf_marks_wait(context, &(mf_marks){&mark, 1, 1});
    if (status == MF_OK && block)
        memcpy(target, block->memory, bytes);
    if (block)
        mf_heap_give_after(block, mark);
    else if (status != MF_OK)
        mf_lanes_block(context); /* the caller is about to reuse `target` */
    return status;
}

mf_status mf_read_in_place(mf_context *context, const mf_operand *operand,
                           const mf_instance *instance, void *target)
{
    uint64_t bytes = target ? mf_contiguous_bytes(operand) : 0;
    context->after.count = 0;
    MF_TRY(mf_tracker_collect(&instance->tracker, operand->region, operand->mode, &context->after));
    MF_TRY(mf_marks_block(context, &context->after));
    if (bytes)
        memmove(target, address_in(instance, operand), bytes);
    return MF_OK;
}
