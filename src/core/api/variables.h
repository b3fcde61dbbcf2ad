/* A module's __device__ and __constant__ variables, as data.
 *
 * In each context, a variable that a kernel uses is data that wraps the variable's memory, and a
 * launch accesses that data as if it were an argument. So the usual analysis orders the launches.
 *
 * Each device, and each instance of a template, has a copy of the variable. Once a caller has taken
 * one copy as data, a launch that uses another is given the data's values first, and gives them
 * back if it may have changed them. */
#ifndef MF_CORE_API_VARIABLES_H
#define MF_CORE_API_VARIABLES_H

#include "core/tasks/list.h"

/* mf_submit, for a launch whose function uses variables. */
mf_status mf_submit_with_variables(mf_scope *scope, const mf_task_request *request,
                                   const mf_function *function);

#endif
