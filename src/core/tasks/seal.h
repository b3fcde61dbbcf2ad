/* Sealing a list, which ends its recording and gives it a plan key. */
#ifndef MF_CORE_TASKS_SEAL_H
#define MF_CORE_TASKS_SEAL_H

#include "core/tasks/list.h"

/* Ends the recording. With `owns_temps`, no other list that runs with it shares its temps. */
mf_status mf_list_seal(mf_list *list, bool owns_temps);

/* The plan key of a sealed list. It borrows from the list. */
mf_key mf_plan_key(const mf_list *list);

#endif
