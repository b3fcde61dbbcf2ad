/* The JSON that Perfetto reads. A device is a process and a lane a thread. What runs inside a
 * lane's graphs is on a second thread, under its sections. Times are in seconds. */
#ifndef MF_CORE_STREAMS_PERFETTO_H
#define MF_CORE_STREAMS_PERFETTO_H

#include "../kernels/stamp.h"
#include "core/streams/activity.h"
#include "core/streams/lane.h"

void mf_perfetto_slice(mf_text *json, const mf_lane *lane, const mf_activity *activity,
                       double start, double length);

/* The calls of a graph that began at `start`. `nodes` are their activities. */
void mf_perfetto_calls(mf_text *json, const mf_lane *lane, mf_activity *const *nodes,
                       const mf_logged_call *calls, size_t count, double start);

/* Appends a whole file, with the slices in `json`. */
void mf_perfetto_finish(const mf_text *json, const mf_lanes *lanes, mf_text *out);

#endif
