/* A plan as the tasks of a saved graph. Each node becomes one task, and the edges are left for the
 * loader's lowering to find again from the accesses.
 *
 * Tasks number data as the list numbers its slots. Two more follow: the arena, which stands for all
 * the temps, and the nodes' workspaces. */
#ifndef MF_CORE_SAVED_SAVE_TASKS_H
#define MF_CORE_SAVED_SAVE_TASKS_H

#include "core/lower/plan.h"
#include "core/saved/save_kernels.h"

/* Fails, and names the task, if the list has one that a file cannot hold. */
mf_status mf_check_savable(const mf_list *list);

/* Appends the lists of sites and tasks to a description, and adds their kernels. `plan` is NULL for
 * an empty list. */
mf_status mf_save_tasks(const mf_list *list, const mf_plan *plan, mf_saved_kernels *kernels,
                        mf_text *out);

#endif
