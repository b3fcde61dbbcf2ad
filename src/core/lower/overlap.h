/* Overlapped edges between generated kernels. */
#ifndef MF_CORE_LOWER_OVERLAP_H
#define MF_CORE_LOWER_OVERLAP_H

#include "core/lower/plan.h"

void mf_overlap(mf_plan *plan, const mf_list *list);

#endif
