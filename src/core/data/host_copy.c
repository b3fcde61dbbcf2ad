#include "core/data/host_copy.h"

#include "core/data/residence.h"
#include "core/data/transfer.h"
#include "core/device/device.h"
#include "core/streams/timeline.h"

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
    mf_span span = mf_span_of(operand->datum, operand->region);
    uint64_t bytes = (span.end - span.first) * operand->datum->element_size;
    char *target = instance->memory + span.first * operand->datum->element_size;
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
    mf_span span = mf_span_of(operand->datum, operand->region);
    uint64_t bytes = (span.end - span.first) * operand->datum->element_size;
    MF_TRY(MF_CALL(device_state->device, copy, lane->stream, target,
                   instance->memory + span.first * operand->datum->element_size, bytes));
    *mark = end_access(context, operand, instance, lane, bytes);
    return MF_OK;
}
