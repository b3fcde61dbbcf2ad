/* Places the temps of a plan in one arena. */
#ifndef MF_CORE_LOWER_TEMPS_H
#define MF_CORE_LOWER_TEMPS_H

#include "core/lower/plan.h"

/* Sets the plan's placements and the size of its arena. */
mf_status mf_place_temps(mf_plan *plan, const mf_list *list, const mf_nodes *steps);

#endif
