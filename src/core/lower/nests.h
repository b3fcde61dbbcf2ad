/* Orders nested conditional nodes, to avoid a hang in the driver. */
#ifndef MF_CORE_LOWER_NESTS_H
#define MF_CORE_LOWER_NESTS_H

#include "core/lower/plan.h"

mf_status mf_isolate_nests(mf_plan *plan);

#endif
