/* The timeline measures what a context puts on streams, for MOONFLOW_TRACE and for profiles. It
 * exists only while one of them wants it, so otherwise each hook is one test of a pointer.
 * Everything here needs the context's lock and, unless it has a status, defers its failures. */
#ifndef MF_CORE_STREAMS_TIMELINE_H
#define MF_CORE_STREAMS_TIMELINE_H

#include "core/streams/heap.h"
#include "core/streams/profile.h"

/* What a timed graph's launch leaves to be read once it has ended. */
typedef struct mf_graph_times {
    mf_block *record;    /* in host memory, laid out as in kernels/stamp.h */
    mf_mark written;     /* when the record is */
    mf_activity **nodes; /* owned, as is each; NULL for a node that is not timed */
    size_t node_count;
} mf_graph_times;

/* Starts a timeline that keeps its slices for a file. */
mf_status mf_timeline_open(mf_context *context);

/* Appends that file's JSON, if there is one, and frees the timeline. */
mf_status mf_timeline_close(mf_context *context, mf_text *out);

bool mf_timeline_has_file(const mf_context *context);

/* The profile gets the slices that end between these two calls. If all others release it, it is
 * detached at the next slice. */
mf_status mf_timeline_attach(mf_context *context, mf_profile *profile);
void mf_timeline_detach(mf_context *context, mf_profile *profile);

bool mf_is_profiling(const mf_context *context);

void mf_timeline_start(mf_context *context, mf_lane *lane);

/* These end the lane's slice, and take over `activity` and `times`. A NULL activity drops it. */
void mf_timeline_stop(mf_context *context, mf_lane *lane, mf_activity *activity);
void mf_timeline_stop_named(mf_context *context, mf_lane *lane, const char *name,
                            const mf_graph_times *times);

void mf_graph_times_free(const mf_graph_times *times);

static inline void mf_timeline_begin(mf_context *context, mf_lane *lane)
{
    if (context->timeline)
        mf_timeline_start(context, lane);
}

static inline void mf_timeline_end(mf_context *context, mf_lane *lane, const char *name)
{
    if (context->timeline)
        mf_timeline_stop_named(context, lane, name, NULL);
}

#endif
