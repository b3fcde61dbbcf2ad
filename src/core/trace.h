/* Seeing what happened. While tracing is off, each hook is one test of a pointer. Unless it says
 * otherwise, everything here needs the context's lock and defers its failures. */
#ifndef MF_CORE_TRACE_H
#define MF_CORE_TRACE_H

#include "core/list.h"

mf_status mf_trace_open(mf_context *context, bool wanted);

/* Writes the files that the environment names. The devices are idle. */
mf_status mf_trace_close(mf_context *context);

void mf_trace_list(mf_context *context, const mf_list *list);
void mf_trace_draft(mf_context *context, const mf_draft *draft);

/* Graphviz text of a sealed list as it runs when repeated. It needs no lock. */
mf_status mf_draw_list(const mf_list *list, bool optimize, char **out);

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
