/* Launching a graph so that each of its nodes is timed. No event can be recorded inside a device
 * loop, so an executable gets a twin: the same kernels, arguments and conditional nodes in one
 * chain, with a kernel that reads the device's clock (kernels/stamp.cuh) between them. */
#ifndef MF_CORE_EXECUTE_TIMED_H
#define MF_CORE_EXECUTE_TIMED_H

#include "core/execute/exec.h"

/* Launches the twin in place of `exec`, as a slice of the timeline. The list's data is bound. Needs
 * the lock, and keeps it even while it builds the twin. */
mf_status mf_launch_timed(mf_context *context, mf_exec *exec, const mf_plan *plan,
                          const mf_list *list, mf_lane *lane);

#endif
