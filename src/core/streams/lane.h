/* Lanes: a context's view of its streams.
 *
 * Each piece of work on a lane gets the next tick, and a mark is a lane and a tick. Events are
 * recorded only when somebody needs to wait, so a chain that stays on one lane records none.
 * Everything here needs the context's lock. */
#ifndef MF_CORE_STREAMS_LANE_H
#define MF_CORE_STREAMS_LANE_H

#include "core/state/context.h"

enum {
    MF_MAX_LANES = 1024,
    MF_LANE_EVENTS = 32,
    MF_TICK_BITS = 48
};

/* An object that must live until the lane reaches a tick. */
typedef struct mf_kept {
    uint64_t tick;
    mf_object *object; /* retained */
} mf_kept;

/* An event that follows a tick of its lane. */
typedef struct mf_record {
    uint64_t tick;
    mf_event *event; /* the lane's */
    bool sleeps;     /* it is an MF_SLEEPING_EVENT */
} mf_record;

typedef struct mf_lane {
    size_t index;
    mf_device *device;
    mf_stream *stream;
    bool owns_stream;
    /* The stream is the caller's and may be destroyed after the call, so an event follows each
     * task. */
    bool foreign;
    /* The caller has the stream and may add work that we cannot see, so its marks never count as
     * reached. */
    bool exposed;
    bool claimed; /* by a graph, as its support stream */
    bool sleeps;  /* a thread may sleep on any of its new records */
    uint64_t submitted;
    uint64_t completed; /* as far as is known */
    uint64_t used_at;   /* nanoseconds */

    /* A ring of the latest records. An event never moves to another lane, so a thread that waits
     * for one without the lock waits too long at worst. */
    mf_record records[MF_LANE_EVENTS];
    mf_event *events[MF_LANE_EVENTS][2]; /* owned: for each record, a plain and a sleeping one */
    uint64_t first_record;
    uint64_t end_record;

    MF_ARRAY(mf_kept) kept;      /* what work in flight needs */
    size_t sweep_at;             /* when `kept` has this many, finished ones are released */
    struct mf_block *workspace;  /* for reductions outside graphs, */
    struct mf_block *ledger;     /* and for a GPU's scans */
    uint64_t seen[MF_MAX_LANES]; /* the tick of each lane that this one has waited for */
} mf_lane;

/* The policy with which trackers add marks of lanes: mf_marks_add. */
extern const mf_mark_policy mf_lane_policy;

/* The mark of the lane's latest work. Mark 0 is always reached. */
static inline mf_mark mf_lane_tail(const mf_lane *lane)
{
    return (mf_mark)lane->index << MF_TICK_BITS | lane->submitted;
}

static inline mf_mark mf_lane_advance(mf_lane *lane)
{
    lane->submitted++;
    return mf_lane_tail(lane);
}

static inline uint64_t mf_mark_tick(mf_mark mark)
{
    return mark & (((mf_mark)1 << MF_TICK_BITS) - 1);
}

/* Adds a mark to a set that has one per lane. */
static inline mf_status mf_marks_add(mf_marks *set, mf_mark mark)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->items[i] >> MF_TICK_BITS == mark >> MF_TICK_BITS) {
            set->items[i] = mf_max(set->items[i], mark);
            return MF_OK;
        }
    }
    return MF_PUSH(*set, mark);
}

/* Drops the marks that are reached, and those implied by a later one of their lane. */
void mf_marks_prune(const mf_context *context, mf_marks *marks);

mf_status mf_lane_create(mf_context *context, mf_device *device, mf_stream *stream, mf_lane **out);
void mf_lane_destroy(mf_context *context, mf_lane *lane);

/* Records an event after the lane's latest work, unless there is one already. */
mf_status mf_lane_record(mf_lane *lane);

/* A record at or after the tick, for the back end's event_sleep. */
mf_status mf_lane_sleeping_record(mf_lane *lane, uint64_t tick, mf_record *out);

/* To be called when that sleep has ended. Returns the device's failure, if it has one. */
mf_status mf_lane_note_reached(mf_context *context, mf_lane *lane, const mf_record *record);

/* Whether waiting for the mark means waiting for all that is on its lane. */
bool mf_mark_is_last(const mf_context *context, mf_mark mark);

/* Orders the lane's next work after the marks. Across back ends the host has to wait. */
mf_status mf_lane_follow(mf_context *context, mf_lane *lane, const mf_marks *marks);

mf_status mf_marks_query(mf_context *context, const mf_marks *marks, bool *reached);

/* Waits for the marks with the lock held. For callers that cannot let other threads in. */
mf_status mf_marks_block(mf_context *context, const mf_marks *marks);

/* Waits for the marks with the lock suspended, so `marks` must not be the context's scratch
 * space. */
mf_status mf_marks_wait(mf_context *context, const mf_marks *marks);

/* Blocks until every lane is idle. This is the fallback when there is no memory to record a
 * mark. */
void mf_lanes_block(mf_context *context);

/* Appends the mark of each lane's latest work, unless it is known to be done. */
mf_status mf_lanes_tails(mf_context *context, mf_marks *out);

/* Retains the object until the mark is reached. Short of memory it blocks instead of failing. */
void mf_keep_until(mf_context *context, mf_mark mark, void *object);

static inline mf_lane *mf_mark_lane(const mf_context *context, mf_mark mark)
{
    return context->lanes.items[mark >> MF_TICK_BITS];
}

/* Whether the mark is known to be reached, without asking the device. */
static inline bool mf_mark_reached(const mf_context *context, mf_mark mark)
{
    return mark == 0 || mf_mark_tick(mark) <= mf_mark_lane(context, mark)->completed;
}

#endif
