/* Ticks, lazy events and what lanes keep alive. */
#include "core/streams/lane.h"

#include <time.h>

#include "base/interrupt.h"
#include "base/process.h"
#include "core/device/device.h"
#include "core/state/lock.h"

enum {
    SWEEP_EVERY = 64,
    RECENTLY_KEPT = 4,
    SPIN_NANOSECONDS = 20000000,
    NAP_NANOSECONDS = 50000,
    FRESH_EVENT_NANOSECONDS = 100000
};

static mf_status add_mark(void *self, mf_marks *set, mf_mark mark)
{
    (void)self;
    return mf_marks_add(set, mark);
}

const mf_mark_policy mf_lane_policy = {add_mark, NULL};

void mf_marks_prune(const mf_context *context, mf_marks *marks)
{
    size_t count = marks->count;
    marks->count = 0;
    for (size_t i = 0; i < count; i++)
        if (!mf_mark_reached(context, marks->items[i]))
            (void)mf_marks_add(marks, marks->items[i]); /* cannot fail: the set only shrinks */
}

mf_status mf_lane_create(mf_context *context, mf_device *device, mf_stream *stream, mf_lane **out)
{
    if (context->lanes.count == MF_MAX_LANES)
        return mf_fail(MF_INVALID_STATE, "a context uses at most %d streams", MF_MAX_LANES);
    mf_lane *lane;
    MF_TRY(MF_RESERVE(context->lanes, 1));
    MF_TRY(MF_NEW(lane, 1));
    lane->index = context->lanes.count;
    lane->device = device;
    lane->stream = stream;
    lane->sleeps = context->has_event_loop;
    lane->sweep_at = SWEEP_EVERY;
    context->lanes.items[context->lanes.count++] = lane;
    *out = lane;
    return MF_OK;
}

static void note_completed(mf_context *context, mf_lane *lane, uint64_t tick)
{
    if (lane->exposed)
        return;
    lane->completed = mf_max(lane->completed, tick);
    size_t left = 0;
    for (size_t i = 0; i < lane->kept.count; i++) {
        if (lane->kept.items[i].tick <= lane->completed)
            mf_release_later(context, lane->kept.items[i].object);
        else
            lane->kept.items[left++] = lane->kept.items[i];
    }
    lane->kept.count = left;
}

void mf_lane_destroy(mf_context *context, mf_lane *lane)
{
    lane->exposed = false;
    note_completed(context, lane, UINT64_MAX);
    for (size_t i = 0; i < MF_LANE_EVENTS; i++)
        for (size_t kind = 0; kind < 2; kind++)
            if (lane->events[i][kind])
                MF_CALL(lane->device, event_destroy, lane->events[i][kind]);
    if (lane->owns_stream)
        MF_CALL(lane->device, stream_destroy, lane->stream);
    free(lane->kept.items);
    free(lane);
}

/* The earliest record at or after the tick, or NULL. */
static mf_record *find_record(mf_lane *lane, uint64_t tick)
{
    mf_record *found = NULL;
    for (uint64_t i = lane->end_record; i > lane->first_record && !lane->exposed; i--) {
        mf_record *record = &lane->records[(i - 1) % MF_LANE_EVENTS];
        if (record->tick < tick)
            break;
        found = record;
    }
    return found;
}

static mf_status add_record(mf_lane *lane, bool sleeps, mf_record *out)
{
    size_t slot = lane->end_record % MF_LANE_EVENTS;
    mf_event *event = lane->events[slot][sleeps];
    if (!event)
        MF_TRY(MF_CALL(lane->device, event_create, sleeps ? MF_SLEEPING_EVENT : MF_PLAIN_EVENT,
                       &event));
    lane->events[slot][sleeps] = event;
    MF_TRY(MF_CALL(lane->device, event_record, event, lane->stream));
    *out = lane->records[slot] = (mf_record){lane->submitted, event, sleeps};
    if (++lane->end_record - lane->first_record > MF_LANE_EVENTS)
        lane->first_record++;
    return MF_OK;
}

static mf_status record_for(mf_lane *lane, uint64_t tick, mf_record *out)
{
    const mf_record *record = find_record(lane, tick);
    if (!record)
        return add_record(lane, lane->sleeps, out);
    *out = *record;
    return MF_OK;
}

/* A foreign lane's stream may be gone, so there a plain record has to do. */
mf_status mf_lane_sleeping_record(mf_lane *lane, uint64_t tick, mf_record *out)
{
    for (uint64_t i = lane->first_record; i < lane->end_record && !lane->exposed; i++) {
        *out = lane->records[i % MF_LANE_EVENTS];
        if (out->tick >= tick && (out->sleeps || lane->foreign))
            return MF_OK;
    }
    return add_record(lane, true, out);
}

mf_status mf_lane_note_reached(mf_context *context, mf_lane *lane, const mf_record *record)
{
    bool done; /* false if the event has been recorded again since */
    note_completed(context, lane, record->tick);
    return MF_CALL(lane->device, event_query, record->event, &done);
}

mf_status mf_lane_record(mf_lane *lane)
{
    mf_record record;
    return lane->submitted > lane->completed ? record_for(lane, lane->submitted, &record) : MF_OK;
}

bool mf_mark_is_last(const mf_context *context, mf_mark mark)
{
    mf_lane *lane = mf_mark_lane(context, mark);
    const mf_record *record = find_record(lane, mf_mark_tick(mark));
    return !record || record->tick == lane->submitted;
}

/* A wait inside a GPU's driver cannot be interrupted. Like that wait this one spins, until it has
 * lasted so long that a nap adds little. */
static mf_status poll_event(mf_device *device, mf_event *event)
{
    for (uint64_t since = mf_nanoseconds();;) {
        bool done;
        MF_TRY(MF_CALL(device, event_query, event, &done));
        if (done)
            return MF_OK;
        if (mf_interrupted())
            return mf_fail_interrupted();
        if (mf_nanoseconds() - since > SPIN_NANOSECONDS)
            nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    }
}

/* Only a wait that lets go of the lock can be interrupted. */
static mf_status wait_for(mf_context *context, mf_mark mark, bool unlock)
{
    if (mf_mark_reached(context, mark))
        return MF_OK;
    mf_lane *lane = mf_mark_lane(context, mark);
    mf_stream *stream = lane->stream;
    mf_record record = {.tick = lane->submitted};
    bool polls = unlock && !lane->device->backend->host_addressable && mf_interruptible();
    bool whole_stream = !polls && !lane->foreign && !find_record(lane, mf_mark_tick(mark));
    if (!whole_stream)
        MF_TRY(record_for(lane, mf_mark_tick(mark), &record));
    mf_interrupt_test suspended = unlock ? NULL : mf_interrupt_watch(NULL);
    if (unlock)
        mf_lock_suspend(context);
    mf_status status = polls          ? poll_event(lane->device, record.event)
                       : whole_stream ? MF_CALL(lane->device, stream_synchronize, stream)
                                      : MF_CALL(lane->device, event_synchronize, record.event);
    if (unlock)
        mf_lock_resume(context);
    else
        mf_interrupt_watch(suspended);
    if (status == MF_INVALID_STATE)
        MF_TRY(mf_check_interrupt(context));
    if (status == MF_OK)
        note_completed(context, lane, record.tick);
    return status;
}

mf_status mf_marks_block(mf_context *context, const mf_marks *marks)
{
    for (size_t i = 0; i < marks->count; i++)
        MF_TRY(wait_for(context, marks->items[i], false));
    return MF_OK;
}

void mf_lanes_block(mf_context *context)
{
    for (size_t i = 0; i < context->lanes.count; i++) {
        mf_mark tail = mf_lane_tail(context->lanes.items[i]);
        mf_status status = wait_for(context, tail, false);
        if (status == MF_OK)
            continue;
        /* The failure may be an earlier task's, reported once; memory must not be freed under work.
         */
        mf_defer_failure(context, status);
        (void)wait_for(context, tail, false);
    }
}

mf_status mf_marks_wait(mf_context *context, const mf_marks *marks)
{
    for (size_t i = 0; i < marks->count; i++)
        MF_TRY(wait_for(context, marks->items[i], true));
    return MF_OK;
}

static mf_status follow(mf_context *context, mf_lane *lane, mf_mark mark)
{
    if (mf_mark_reached(context, mark))
        return MF_OK;
    mf_lane *other = mf_mark_lane(context, mark);
    uint64_t tick = mf_mark_tick(mark);
    if (other == lane ? !lane->foreign : !other->exposed && lane->seen[other->index] >= tick)
        return MF_OK;
    if (other->device->backend != lane->device->backend)
        return wait_for(context, mark, false);
    mf_record record;
    MF_TRY(record_for(other, tick, &record));
    MF_TRY(MF_CALL(lane->device, stream_wait, lane->stream, record.event));
    /* A foreign lane may be given another stream before its next event, so its waits are not
     * remembered. */
    if (!other->exposed && !lane->foreign)
        lane->seen[other->index] = record.tick;
    return MF_OK;
}

mf_status mf_lane_follow(mf_context *context, mf_lane *lane, const mf_marks *marks)
{
    /* The handle may name another stream by now, and the lane's ticks must stay in order. */
    if (lane->foreign)
        MF_TRY(follow(context, lane, mf_lane_tail(lane)));
    for (size_t i = 0; i < marks->count; i++)
        MF_TRY(follow(context, lane, marks->items[i]));
    return MF_OK;
}

static mf_status query(mf_context *context, mf_mark mark, bool *reached)
{
    *reached = mf_mark_reached(context, mark);
    if (*reached)
        return MF_OK;
    mf_lane *lane = mf_mark_lane(context, mark);
    mf_record record;
    MF_TRY(record_for(lane, mf_mark_tick(mark), &record));
    /* An exposed lane's event is always fresh, and needs a moment even on an idle stream. */
    bool waits = lane->exposed && !lane->device->repeats;
    uint64_t deadline = waits ? mf_nanoseconds() + FRESH_EVENT_NANOSECONDS : 0;
    do
        MF_TRY(MF_CALL(lane->device, event_query, record.event, reached));
    while (!*reached && deadline && mf_nanoseconds() < deadline);
    if (*reached)
        note_completed(context, lane, record.tick);
    return MF_OK;
}

mf_status mf_marks_query(mf_context *context, const mf_marks *marks, bool *reached)
{
    *reached = true;
    for (size_t i = 0; i < marks->count && *reached; i++)
        MF_TRY(query(context, marks->items[i], reached));
    return MF_OK;
}

mf_status mf_lanes_tails(mf_context *context, mf_marks *out)
{
    for (size_t i = 0; i < context->lanes.count; i++) {
        const mf_lane *lane = context->lanes.items[i];
        if (lane->submitted > lane->completed)
            MF_TRY(MF_PUSH(*out, mf_lane_tail(lane)));
    }
    return MF_OK;
}

/* Releases the objects that finished work kept alive. A script that never waits depends on this. */
static void sweep(mf_context *context, mf_lane *lane)
{
    mf_status status = lane->foreign || lane->exposed ? MF_OK : mf_lane_record(lane);
    for (uint64_t i = lane->first_record; i < lane->end_record && status == MF_OK && !lane->exposed;
         i++) {
        bool reached;
        uint64_t tick = lane->records[i % MF_LANE_EVENTS].tick;
        status = query(context, (mf_mark)lane->index << MF_TICK_BITS | tick, &reached);
        if (status == MF_OK && !reached)
            break;
    }
    if (status != MF_OK)
        mf_defer_failure(context, status);
    lane->sweep_at = lane->kept.count + SWEEP_EVERY;
}

void mf_keep_until(mf_context *context, mf_mark mark, void *object)
{
    if (mf_mark_reached(context, mark))
        return;
    mf_lane *lane = mf_mark_lane(context, mark);
    for (size_t back = 1; back <= mf_min(RECENTLY_KEPT, lane->kept.count); back++) {
        mf_kept *kept = &lane->kept.items[lane->kept.count - back];
        if (kept->object == object) {
            kept->tick = mf_max(kept->tick, mf_mark_tick(mark));
            return;
        }
    }
    /* Without memory to note the object, wait for the mark. If that fails too, leak the object. */
    if (MF_PUSH(lane->kept, (mf_kept){mf_mark_tick(mark), object}) == MF_OK ||
        mf_keep_device_error(context, wait_for(context, mark, false)) != MF_OK)
        mf_retain(object);
    if (lane->kept.count >= lane->sweep_at)
        sweep(context, lane);
}
