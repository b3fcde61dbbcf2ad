/* A device loop as one kernel. */
#ifndef MF_CORE_LOWER_LOOP_KERNEL_H
#define MF_CORE_LOWER_LOOP_KERNEL_H

#include "core/lower/group.h"

/* If task `first` starts a loop that is to be one kernel, gives the number of its tasks; else 0. */
size_t mf_loop_kernel_tasks(const mf_list *list, size_t first);

/* Gives the step of such a loop, which lies in `depth` brackets, its kernel, shape and words. */
mf_status mf_make_loop_kernel(mf_grouping *grouping, size_t depth, mf_node *step);

#endif
