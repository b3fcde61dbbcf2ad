/* Fills and copies that need no compiler. The data of a saved graph has a mover (kernels/mover.h),
 * which takes the place of the built-in bodies. */
#ifndef MF_CORE_API_MOVER_H
#define MF_CORE_API_MOVER_H

#include "moonflow.h"

/* The mover as source, for a file to carry. */
mf_status mf_mover_generate(mf_kernel **out);

/* Whether a kernel from a file takes a mover's arguments. */
bool mf_is_mover(const mf_kernel *kernel);

/* mf_fill and mf_copy at the current place, by a mover if the data has one that runs there. */
mf_status mf_fill_here(mf_scope *scope, mf_data *data, const void *value);
mf_status mf_copy_here(mf_scope *scope, mf_data *target, mf_data *source);

#endif
