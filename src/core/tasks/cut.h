/* Cuts a list that cannot be one graph into parts that the backlog runs in order. */
#ifndef MF_CORE_TASKS_CUT_H
#define MF_CORE_TASKS_CUT_H

#include "core/tasks/list.h"

/* With `singly`, each task is a part. With `overlap`, work that does not depend on the host's tasks
 * next to it gets a part of its own, so that it can run meanwhile. */
mf_status mf_cut(mf_list *list, bool singly, bool overlap);

#endif
