/* Recording tasks into scopes, and closing them. */
#ifndef MF_CORE_API_SCOPE_H
#define MF_CORE_API_SCOPE_H

#include "core/tasks/list.h"

extern const mf_task_options mf_no_options;

/* Fails unless the scope is open and usable. Chooses the task's place, and opens its device. */
mf_status mf_scope_admit(mf_scope *scope, const mf_task_options *options, mf_place **place);

/* Fails for a temp that is not of this scope or an enclosing one, or is read before any write. */
mf_status mf_check_temps(const mf_scope *scope, const mf_operand *operands, size_t count);

/* Whether a task recorded in the scope, or in one around it, uses an element of the access. */
bool mf_scope_uses(mf_scope *scope, const mf_operand *operand);

/* Records the task, or at the root runs it. */
mf_status mf_submit(mf_scope *scope, const mf_task_request *request);

/* Appends a list's tasks to a scope that is not the root. They add `count` to its task count, and
 * `loops` brackets enclose them. */
mf_status mf_scope_extend(mf_scope *scope, const mf_list *list, unsigned loops, uint64_t count);

/* Closes the scope and hands over its list, whose temps end here. */
mf_status mf_scope_take(mf_scope *scope, mf_list **out);

/* Closes a scope that the runtime opened for itself, and counts it as `count` tasks. At the root
 * its tasks go straight to streams, not into a graph. */
mf_status mf_scope_close_direct(mf_scope *scope, uint64_t count);

#endif
