/* A plan as the tasks of a saved graph. Each node becomes one task, and the edges are left for the
 * loader's lowering to find again from the accesses.
 *
 * Tasks number data as the list numbers its slots. Each plan has two more: the arena, which
 * stands for all the temps, and after it the nodes' workspaces. */
#ifndef MF_CORE_SAVED_SAVE_TASKS_H
#define MF_CORE_SAVED_SAVE_TASKS_H

#include "core/lower/plan.h"
#include "core/saved/save_kernels.h"

/* Fails, and names the task, if the list has one that a file cannot hold. */
mf_status mf_check_savable(const mf_list *list);

/* Appends the plan to a description, and adds its kernels. `arena` is that datum's number. `plan`
 * is NULL for an empty list. */
mf_status mf_save_tasks(const mf_list *list, const mf_plan *plan, size_t arena,
                        mf_saved_kernels *kernels, mf_text *out);

#endif
