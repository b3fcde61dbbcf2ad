/* Finds the edges between the steps of a plan. */
#ifndef MF_CORE_LOWER_LINK_H
#define MF_CORE_LOWER_LINK_H

#include "core/lower/plan.h"

mf_status mf_link_steps(mf_plan *plan, const mf_list *list, const mf_nodes *steps);

#endif
