/* The tasks of a saved graph, as an ordinary list. Its kernels are compiled and have no bodies, so
 * lowering only links them. */
#ifndef MF_CORE_SAVED_LOAD_TASKS_H
#define MF_CORE_SAVED_LOAD_TASKS_H

#include "core/saved/encoding.h"
#include "core/tasks/list.h"

/* What tasks refer to by number. All are retained. */
typedef struct mf_loaded {
    MF_ARRAY(mf_kernel *) kernels;
    MF_ARRAY(mf_data *) data;
} mf_loaded;

/* Reads a plan, and appends its tasks to `list`, on the context's device. It
 * checks all that lowering relies on. */
mf_status mf_load_tasks(mf_context *context, mf_cursor *cursor, const mf_loaded *loaded,
                        mf_list *list);

#endif
