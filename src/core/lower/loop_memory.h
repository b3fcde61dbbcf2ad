/* Which of a loop kernel's data stays on chip. */
#ifndef MF_CORE_LOWER_LOOP_MEMORY_H
#define MF_CORE_LOWER_LOOP_MEMORY_H

#include "core/lower/loop_layout.h"

/* Sets each datum's residence and each action's `by_all`. The loop lies in `depth` brackets. */
void mf_place_loop_data(mf_loop_layout *loop, size_t depth);

#endif
