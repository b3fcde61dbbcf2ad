/* Where a loop kernel's threads must wait for each other. */
#ifndef MF_CORE_LOWER_LOOP_BARRIERS_H
#define MF_CORE_LOWER_LOOP_BARRIERS_H

#include "core/lower/loop_layout.h"

/* Whether an element that both accesses reach is reached by one and the same thread. */
bool mf_same_owner(const mf_loop_layout *loop, const mf_loop_access *a, const mf_loop_access *b);

/* Sets the actions' barriers, once the data has its residences. */
mf_status mf_place_barriers(mf_loop_layout *loop);

#endif
