/* Writes the source of a loop kernel. */
#ifndef MF_CORE_LOWER_LOOP_SOURCE_H
#define MF_CORE_LOWER_LOOP_SOURCE_H

#include "core/lower/loop_layout.h"

/* Appends to the plan's words those that the kernel takes after its tasks'. */
mf_status mf_generate_loop(const mf_loop_layout *loop, mf_plan *plan, mf_kernel **out);

#endif
