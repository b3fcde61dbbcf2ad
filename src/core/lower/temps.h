/* Places the temps of a plan in one arena. */
#ifndef MF_CORE_LOWER_TEMPS_H
#define MF_CORE_LOWER_TEMPS_H

#include "core/lower/plan.h"

/* The stages of lowering, after the list is grouped into `steps`: nodes in program order, with an
 * MF_NODE_EMPTY for each end of a bracket. */
mf_status mf_place_temps(mf_plan *plan, const mf_list *list, const mf_nodes *steps);

#endif
