/* The timeline of MOONFLOW_TRACE. While it is off, each hook is one test of a pointer. Everything
 * here needs the context's lock and defers its failures. */
#ifndef MF_CORE_STREAMS_TIMELINE_H
#define MF_CORE_STREAMS_TIMELINE_H

#include "core/streams/lane.h"

mf_status mf_timeline_open(mf_context *context);

void mf_timeline_start(mf_context *context, mf_lane *lane);

void mf_timeline_stop(mf_context *context, mf_lane *lane, const char *name);

/* Appends the JSON, and frees the timeline. */
mf_status mf_timeline_close(mf_context *context, mf_text *out);

static inline void mf_timeline_begin(mf_context *context, mf_lane *lane)
{
    if (context->timeline)
        mf_timeline_start(context, lane);
}

static inline void mf_timeline_end(mf_context *context, mf_lane *lane, const char *name)
{
    if (context->timeline)
        mf_timeline_stop(context, lane, name);
}

#endif
