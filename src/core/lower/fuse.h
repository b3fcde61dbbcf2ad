/* Fusion of neighbouring generated kernels. */
#ifndef MF_CORE_LOWER_FUSE_H
#define MF_CORE_LOWER_FUSE_H

#include "core/lower/plan.h"

/* Merges steps, of which each task or loop kernel has one, and marks the temps that need no memory
 * any more.
 */
mf_status mf_fuse(mf_plan *plan, const mf_list *list, bool specialise, mf_nodes *steps);

/* Whether the plan needs no more compiles than its tasks would unfused. */
bool mf_fusion_is_free(const mf_plan *plan, const mf_list *list);

#endif
