/* What tasks other than kernels carry in their detail's `object`. The functions that make them are
 * in api/. */
#ifndef MF_CORE_TASKS_TASK_OBJECTS_H
#define MF_CORE_TASKS_TASK_OBJECTS_H

#include "core/data/payload.h"
#include "core/tasks/list.h"

/* The object of an MF_TASK_LIBRARY in a scope. */
typedef struct mf_captured {
    mf_object object;
    mf_device *device;
    mf_capture *capture; /* owned */
    size_t node_count;
    size_t locked_count;
    mf_datum *locked[]; /* retained: the data whose addresses the capture holds */
} mf_captured;

struct mf_executor {
    mf_object object;
    atomic_uint_least64_t thread;
    atomic_bool closed;
};

/* The object of an MF_TASK_EXECUTOR. With no executor, the task only brings its data to its place.
 */
typedef struct mf_executor_task {
    mf_payload_holder holder;
    mf_executor *executor; /* retained */
    mf_executor_function function;
    bool on_host;
} mf_executor_task;

/* The object of an MF_TASK_CONTROL. The list that holds the task keeps its data alive. */
typedef struct mf_control {
    mf_object object;
    mf_list
        *bodies[2];   /* retained: a loop's body, or a branch's arms, of which either may be NULL */
    mf_data *counter; /* retained; NULL for a branch */
    mf_data *condition; /* retained; NULL for a fixed loop */
    uint64_t max;
    bool until;
} mf_control;

#endif
