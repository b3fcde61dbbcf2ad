/* What one context has on one device: lanes, memory, and the data that is resident there. */
#ifndef MF_CORE_STREAMS_DEVICE_STATE_H
#define MF_CORE_STREAMS_DEVICE_STATE_H

#include "core/streams/heap.h"

typedef struct mf_device_state {
    mf_device *device;
    mf_lanes compute;
    mf_lanes transfer; /* uploads use the first half, downloads the second */
    mf_lanes foreign;  /* for the caller's streams */
    mf_lanes support;  /* the streams that launchable graphs hand to the caller */
    _Atomic(mf_lane *) members[MF_MAX_STREAMS]; /* of stream sets; the compute lanes come first */
    mf_heap memory;                             /* data */
    mf_heap staging;                            /* page-locked host memory */
    mf_heap internal;                           /* workspaces, which no cap or statistic counts */
    mf_chain residents;                         /* instances, least recently used first */
    volatile struct mf_fault
        *faults; /* in `staging`; NULL until a kernel with checks or a loop runs */
    volatile struct mf_fault *fault; /* the one of those that mf_select_fault chose last */
    mf_stream *capturing;            /* owned: a spare stream for captures */
} mf_device_state;

/* Opens whatever a task at this place needs. It creates streams, so the lock must not be held. */
mf_status mf_device_state_open(mf_context *context, mf_place *place, mf_device_state **out);

/* A lane with a new stream of its own. It lets go of the lock meanwhile. */
mf_status mf_device_state_add_lane(mf_context *context, mf_device_state *device_state,
                                   mf_lane **out);

/* This and the following functions need the lock. */

void mf_device_state_close(mf_device_state *device_state);

/* Whether the mark's lane is one of `lanes`, and work placed there would wait no longer than it
 * must wait for the mark anyway. */
bool mf_can_continue(const mf_context *context, mf_lane *const *lanes, size_t count, mf_mark mark);

/* The one of `count` lanes where work that follows `after` waits least. */
mf_status mf_choose_lane(mf_context *context, mf_lane *const *lanes, size_t count,
                         const mf_marks *after, mf_lane **out);

/* The same for a place, which may be NULL. */
mf_status mf_device_state_lane(mf_context *context, mf_device_state *device_state, mf_place *place,
                               const mf_marks *after, mf_lane **out);

/* The lane for one of the caller's streams. */
mf_status mf_foreign_lane(mf_context *context, mf_device_state *device_state, mf_stream *stream,
                          mf_lane **out);

/* Gives a tick to the work that was just put on the lane. */
mf_mark mf_lane_finish(mf_context *context, mf_lane *lane, mf_place *place);

/* Zeroes the start of an idle block, before the lane's next work. */
mf_status mf_lane_zero(mf_context *context, mf_lane *lane, mf_block *block, uint64_t bytes);

#endif
