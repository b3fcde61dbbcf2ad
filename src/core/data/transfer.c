/* Copies. The driver reads and writes pageable memory during the call and not in stream order, so
 * an upload from it waits for its writers first, and a download passes through page-locked memory.
 */
#include "core/data/transfer.h"

#include "core/device/device.h"
#include "core/streams/timeline.h"

enum {
    RELAY_BYTES = 16 << 20
};

/* The host's part of a download to pageable memory, one piece per call. */
typedef struct relay {
    mf_object object;
    char *target;
    const char *source;
    uint64_t left;
} relay;

static void relay_piece(void *argument)
{
    relay *self = argument;
    uint64_t size = mf_min(self->left, RELAY_BYTES);
    memcpy(self->target, self->source, size);
    self->target += size;
    self->left -= size;
}

static mf_status relay_pieces(mf_lane *lane, relay *self, mf_block *block, const char *source,
                              uint64_t bytes)
{
    for (uint64_t done = 0; done < bytes; done += RELAY_BYTES) {
        MF_TRY(MF_CALL(lane->device, copy, lane->stream, block->memory, source + done,
                       mf_min(bytes - done, RELAY_BYTES)));
        MF_TRY(MF_CALL(lane->device, call_host, lane->stream, relay_piece, self));
    }
    return MF_OK;
}

static mf_status download_by_relay(mf_context *context, mf_device_state *device_state,
                                   mf_lane *lane, char *target, const char *source, uint64_t bytes)
{
    relay *self;
    mf_block *block;
    MF_TRY(MF_NEW(self, 1));
    mf_object_init(&self->object, free);
    mf_status status =
        mf_heap_take_idle(context, &device_state->staging, mf_min(bytes, RELAY_BYTES), &block);
    if (status == MF_OK) {
        self->target = target;
        self->source = block->memory;
        self->left = bytes;
        status = relay_pieces(lane, self, block, source, bytes);
        mf_mark mark = mf_lane_finish(context, lane, NULL);
        mf_heap_give_after(block, mark);
        mf_keep_until(context, mark, self);
        if (status != MF_OK)
            mf_lanes_block(context);
    }
    mf_release(self);
    return status;
}

static bool on_gpu(const mf_instance *instance)
{
    return instance->device_state && !instance->device_state->device->backend->host_addressable;
}

static bool is_pageable(const mf_instance *instance)
{
    return !on_gpu(instance) &&
           (!instance->block || instance->block->heap->device->backend->host_addressable);
}

mf_status mf_choose_data_lane(mf_context *context, const mf_device_state *device_state,
                              bool download, mf_lane **out)
{
    size_t half = (device_state->transfer.count + 1) / 2;
    mf_lane *const *lanes =
        device_state->transfer.items + (download ? device_state->transfer.count - half : 0);
    return mf_choose_lane(context, lanes, half, &context->after, out);
}

mf_status mf_upload_staged(mf_context *context, mf_device_state *device_state, mf_lane *lane,
                           void *target, const void *source, uint64_t bytes)
{
    mf_block *block;
    MF_TRY(mf_heap_take_idle(context, &device_state->staging, bytes, &block));
    mf_status status = MF_CALL(device_state->device, copy, lane->stream, target,
                               memcpy(block->memory, source, bytes), bytes);
    mf_heap_give_after(block, status == MF_OK ? mf_lane_finish(context, lane, NULL) : 0);
    return status;
}

/* Whether the instance is the caller's own host memory, and not page-locked. */
static bool is_wrapped_pageable(const mf_instance *instance, mf_device *device)
{
    return !instance->device_state && !instance->block &&
           !(device->backend->is_page_locked &&
             device->backend->is_page_locked(device, instance->memory));
}

mf_status mf_transfer(mf_context *context, mf_instance *to, mf_instance *from, mf_span span,
                      mf_transfer_kind kind)
{
    bool download = !to->device_state || (on_gpu(from) && !on_gpu(to));
    mf_device_state *device_state = download ? from->device_state : to->device_state;
    mf_region region = mf_region_of_span(span);
    mf_operand read = {.region = span.end - span.first < to->datum->count ? &region : NULL,
                       .mode = MF_READ};
    mf_operand write = {.region = read.region, .mode = MF_WRITE};
    uint64_t offset = span.first * to->datum->element_size;
    uint64_t bytes = (span.end - span.first) * to->datum->element_size;
    bool at_once = (!download || kind == MF_FOR_EVICTION) &&
                   is_wrapped_pageable(download ? to : from, device_state->device);
    bool staged = at_once && !download && bytes <= MF_STAGED_BYTES;
    mf_marks *after = &context->after;
    after->count = 0;
    MF_TRY(mf_tracker_collect(&from->tracker, read.region, MF_READ, after));
    if (staged || (on_gpu(to) && is_pageable(from)))
        MF_TRY(mf_marks_block(context, after));
    MF_TRY(mf_tracker_collect(&to->tracker, write.region, MF_WRITE, after));
    mf_marks_prune(context, after);

    mf_lane *lane;
    MF_TRY(mf_choose_data_lane(context, device_state, download, &lane));
    MF_TRY(mf_lane_follow(context, lane, after));

    mf_timeline_begin(context, lane);
    if (staged)
        MF_TRY(mf_upload_staged(context, device_state, lane, to->memory + offset,
                                from->memory + offset, bytes));
    else if (on_gpu(from) && is_pageable(to) && !context->caller_waits && !at_once)
        MF_TRY(download_by_relay(context, device_state, lane, to->memory + offset,
                                 from->memory + offset, bytes));
    else
        MF_TRY(MF_CALL(device_state->device, copy, lane->stream, to->memory + offset,
                       from->memory + offset, bytes));
    mf_timeline_end(context, lane, download ? "download" : "upload");
    mf_mark mark = mf_lane_finish(context, lane, NULL);
    if (!staged)
        mf_track(context, from, &read, mark, false);
    mf_track(context, to, &write, mark, true);
    context->stats.bytes_copied += bytes;
    return at_once && !staged ? mf_marks_block(context, &(mf_marks){&mark, 1, 1}) : MF_OK;
}
