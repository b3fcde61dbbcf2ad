/* The kernels that run one body alone: one for each mapping and choice of registers, and beside it
 * those that have steady sizes compiled in. */
#ifndef MF_CORE_TASKS_VARIANTS_H
#define MF_CORE_TASKS_VARIANTS_H

#include "core/tasks/body.h"

/* What is likely to become of a call. A plan specialises its own kernels. */
typedef enum mf_launch_way {
    MF_IN_PLAN,
    MF_ON_STREAM
} mf_launch_way;

/* The kernel for a call of `body`, borrowed from it. Sizes that keep coming on a stream get a
 * specialised kernel, once that has been compiled in the background. */
mf_status mf_find_variant(mf_body *body, const mf_piece *piece, mf_device *device,
                          mf_launch_way way, mf_kernel **out);

void mf_free_variants(mf_body *body);

#endif
