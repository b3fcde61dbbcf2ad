/* Describes tasks for profiles and traces. */
#ifndef MF_CORE_EXECUTE_DESCRIBE_H
#define MF_CORE_EXECUTE_DESCRIBE_H

#include "core/lower/plan.h"
#include "core/streams/activity.h"
#include "core/streams/lane.h"

/* A node that has tasks. */
mf_status mf_describe_node(const mf_plan *plan, const mf_list *list, const mf_node *node,
                           mf_activity **out);

/* Ends the lane's slice of the timeline as that of one task. Needs the lock. */
void mf_timeline_end_task(mf_context *context, mf_lane *lane, const mf_list *list, size_t task);

#endif
