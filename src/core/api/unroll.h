/* Unrolling of loops. */
#ifndef MF_CORE_API_UNROLL_H
#define MF_CORE_API_UNROLL_H

#include "core/tasks/list.h"

/* For a body that a conditional node could hold. */
bool mf_can_unroll(const mf_list *body, const mf_loop *loop);
mf_status mf_unroll(mf_scope *scope, mf_place *place, const mf_list *body, const mf_loop *loop);

/* Whether unrolling leaves no conditional node. */
bool mf_unrolls_whole(const mf_list *body, const mf_loop *loop);

#endif
