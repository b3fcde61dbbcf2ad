/* Opening device states, and choosing among their lanes. */
#include "core/streams/device_state.h"

#include "base/process.h"
#include "core/device/device.h"
#include "core/device/place.h"
#include "core/device/pool.h"
#include "core/state/lock.h"

enum {
    FOREIGN_LANES = 2 * MF_MAX_STREAMS,
    LONG_WORK_NANOSECONDS = 200000,
    CLOCK_EVERY = 16
};

static mf_status add_pool_lanes(mf_context *context, mf_pool *pool, mf_lanes *lanes)
{
    MF_TRY(MF_RESERVE(*lanes, pool->size));
    for (; lanes->count < pool->size; lanes->count++)
        MF_TRY(mf_lane_create(context, pool->device, pool->streams[lanes->count],
                              &lanes->items[lanes->count]));
    return MF_OK;
}

static mf_status initialize(mf_context *context, mf_device_state *device_state, mf_pool *pair)
{
    mf_device *device = pair->device;
    uint64_t limit = context->memory_limit ? context->memory_limit : UINT64_MAX;
    device_state->device = device;
    device_state->memory = (mf_heap){.device = device, .kind = MF_DEVICE_MEMORY, .limit = limit};
    device_state->internal =
        (mf_heap){.device = device, .kind = MF_DEVICE_MEMORY, .limit = UINT64_MAX};
    device_state->staging =
        (mf_heap){.device = device, .kind = MF_PINNED_MEMORY, .limit = UINT64_MAX};
    MF_TRY(add_pool_lanes(context, &pair[0], &device_state->compute));
    MF_TRY(add_pool_lanes(context, &pair[1], &device_state->transfer));
    for (size_t i = 0; i < device_state->compute.count; i++)
        device_state->members[i] = device_state->compute.items[i];
    return MF_OK;
}

/* Handlers run newest first. One that is registered after the device's driver has started thus runs
 * while the driver still works. */
static void register_exit_handler(const mf_context *context, const mf_device *device)
{
    static atomic_bool registered[MF_MAX_DEVICES];
    if (!atomic_exchange(&registered[device->index], true))
        (void)atexit(context->exit_handler);
}

/* Needs the lock, and lets go of it meanwhile. */
static mf_status open_device(mf_context *context, mf_device *device)
{
    mf_pool *pair;
    MF_TRY(mf_resources_entry(context->resources, device, &pair));
    mf_status status = MF_OK;
    mf_lock_suspend(context);
    for (size_t k = 0; k < 2; k++) {
        mf_stream *stream;
        for (size_t i = 0; i < pair[k].size && status == MF_OK; i++)
            status = mf_pool_stream(&pair[k], i, &stream);
    }
    mf_lock_resume(context);
    if (status != MF_OK || context->device_states[device->index])
        return status;

    mf_device_state *device_state;
    MF_TRY(MF_NEW(device_state, 1));
    status = initialize(context, device_state, pair);
    if (status == MF_OK) {
        context->device_states[device->index] = device_state;
        register_exit_handler(context, device);
        return MF_OK;
    }
    mf_device_state_close(device_state);
    free(device_state);
    return status;
}

mf_status mf_device_state_add_lane(mf_context *context, mf_device_state *device_state,
                                   mf_lane **out)
{
    mf_stream *stream;
    mf_lock_suspend(context);
    mf_status status = MF_CALL(device_state->device, stream_create, NULL, &stream);
    mf_lock_resume(context);
    MF_TRY(status);
    status = mf_lane_create(context, device_state->device, stream, out);
    if (status == MF_OK)
        (*out)->owns_stream = true;
    else
        MF_CALL(device_state->device, stream_destroy, stream);
    return status;
}

static bool lacks_member(const mf_device_state *device_state, const mf_place *place)
{
    return place->member >= 0 && !place->whole && !device_state->members[place->member];
}

static mf_status open_place(mf_context *context, mf_place *place)
{
    if (!context->device_states[place->device->index])
        MF_TRY(open_device(context, place->device));
    mf_device_state *device_state = context->device_states[place->device->index];
    mf_lane *lane;
    if (!lacks_member(device_state, place))
        return MF_OK;
    MF_TRY(mf_device_state_add_lane(context, device_state, &lane));
    device_state->members[place->member] = lane;
    return MF_OK;
}

mf_status mf_device_state_open(mf_context *context, mf_place *place, mf_device_state **out)
{
    mf_pool *pool = mf_place_pool(place);
    mf_stream *stream;
    for (size_t i = 0; pool && i < pool->size; i++)
        MF_TRY(mf_pool_stream(pool, i, &stream));
    *out = context->device_states[place->device->index];
    if (*out && !lacks_member(*out, place))
        return MF_OK;
    MF_TRY(mf_lock(context));
    mf_status status = open_place(context, place);
    *out = context->device_states[place->device->index];
    return mf_unlock(context, status);
}

void mf_device_state_close(mf_device_state *device_state)
{
    mf_heap_close(&device_state->memory);
    mf_heap_close(&device_state->staging);
    mf_heap_close(&device_state->internal);
    if (device_state->capturing)
        MF_CALL(device_state->device, stream_destroy, device_state->capturing);
    free(device_state->compute.items);
    free(device_state->transfer.items);
    free(device_state->foreign.items);
    free(device_state->support.items);
}

static mf_lane *least_recently_used(mf_lane *const *lanes, size_t count)
{
    mf_lane *oldest = lanes[0];
    for (size_t i = 0; i < count; i++) {
        if (lanes[i]->completed == lanes[i]->submitted)
            return lanes[i];
        if (lanes[i]->used_at < oldest->used_at)
            oldest = lanes[i];
    }
    return oldest;
}

/* Chooses a lane for work that is not the continuation of any. An event is recorded on it first, so
 * that those who wait for its earlier work do not wait for the new work too. */
static mf_status start_afresh(mf_context *context, mf_lane *const *lanes, size_t count,
                              uint64_t now, mf_lane **out)
{
    bool idle = false;
    *out = lanes[0];
    for (size_t tries = 0; tries < count && !idle; tries++) {
        *out = least_recently_used(lanes, count);
        mf_mark tail = mf_lane_tail(*out);
        MF_TRY(mf_lane_record(*out));
        if ((*out)->device->repeats || now - (*out)->used_at < LONG_WORK_NANOSECONDS)
            break;
        /* A lane that is still busy after this long will probably stay busy, so try another. */
        MF_TRY(mf_marks_query(context, &(mf_marks){&tail, 1, 1}, &idle));
        (*out)->used_at = now;
    }
    return MF_OK;
}

bool mf_can_continue(const mf_context *context, mf_lane *const *lanes, size_t count, mf_mark mark)
{
    /* A pool's lanes are consecutive. */
    return mf_mark_lane(context, mark)->index - lanes[0]->index < count &&
           mf_mark_is_last(context, mark);
}

mf_status mf_choose_lane(mf_context *context, mf_lane *const *lanes, size_t count,
                         const mf_marks *after, mf_lane **out)
{
    *out = NULL;
    for (size_t i = 0; i < after->count; i++) {
        mf_lane *lane = mf_mark_lane(context, after->items[i]);
        if ((!*out || lane->used_at > (*out)->used_at) &&
            mf_can_continue(context, lanes, count, after->items[i]))
            *out = lane;
    }
    /* A chain reads the clock only now and then; a stale time costs one query at worst. */
    if (*out && (*out)->submitted % CLOCK_EVERY != 0)
        return MF_OK;
    uint64_t now = mf_nanoseconds();
    if (!*out)
        MF_TRY(start_afresh(context, lanes, count, now, out));
    (*out)->used_at = now;
    return MF_OK;
}

mf_status mf_foreign_lane(mf_context *context, mf_device_state *device_state, mf_stream *stream,
                          mf_lane **out)
{
    mf_lanes *lanes = &device_state->foreign;
    *out = NULL;
    for (size_t i = 0; i < lanes->count && !*out; i++)
        if (lanes->items[i]->stream == stream)
            *out = lanes->items[i];
    if (!*out && lanes->count > 0) {
        *out = least_recently_used(lanes->items, lanes->count);
        if ((*out)->completed < (*out)->submitted && lanes->count < FOREIGN_LANES)
            *out = NULL;
    }
    if (!*out) {
        MF_TRY(MF_RESERVE(*lanes, 1));
        MF_TRY(mf_lane_create(context, device_state->device, stream, out));
        lanes->items[lanes->count++] = *out;
    }
    (*out)->foreign = true;
    (*out)->stream = stream;
    (*out)->used_at = mf_nanoseconds();
    return MF_OK;
}

mf_status mf_device_state_lane(mf_context *context, mf_device_state *device_state, mf_place *place,
                               const mf_marks *after, mf_lane **out)
{
    mf_pool *pool = place ? mf_place_pool(place) : NULL;
    if (pool) {
        size_t index = place->member >= 0 ? (size_t)place->member
                                          : atomic_fetch_add(&pool->turn, 1) % pool->size;
        return mf_foreign_lane(context, device_state, pool->streams[index], out);
    }
    if (place && place->member >= 0) {
        mf_lane *member = device_state->members[place->member];
        return mf_choose_lane(context, &member, 1, after, out);
    }
    return mf_choose_lane(context, device_state->compute.items, device_state->compute.count, after,
                          out);
}

mf_mark mf_lane_finish(mf_context *context, mf_lane *lane, mf_place *place)
{
    mf_mark mark = mf_lane_advance(lane);
    mf_note_change(context);
    if (!lane->foreign)
        return mark;
    if (mf_lane_record(lane) != MF_OK) {
        mf_status status = MF_CALL(lane->device, stream_synchronize, lane->stream);
        if (status != MF_OK)
            mf_defer_failure(context, status);
        lane->completed = lane->submitted;
    }
    if (place && place->kind == MF_PLACE_GREEN)
        mf_keep_until(context, mark, place);
    return mark;
}

mf_status mf_lane_zero(mf_context *context, mf_lane *lane, mf_block *block, uint64_t bytes)
{
    if (lane->device->backend->host_addressable) {
        memset(block->memory, 0, bytes);
        return MF_OK;
    }
    MF_TRY(MF_CALL(lane->device, zero, lane->stream, block->memory, bytes));
    mf_lane_finish(context, lane, NULL);
    return MF_OK;
}
