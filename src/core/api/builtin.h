/* The runtime's own small tasks. They are bodies, so they fuse and overlap like any Lua kernel. */
#ifndef MF_CORE_API_BUILTIN_H
#define MF_CORE_API_BUILTIN_H

#include "moonflow.h"

/* `place` is NULL for a caller's fill or copy, which a cancel may end (mf_context_restrict). The
 * data of a copy do not overlap, and have as many elements. */
mf_status mf_fill(mf_scope *scope, mf_place *place, mf_data *data, const void *value);
mf_status mf_copy(mf_scope *scope, mf_place *place, mf_data *target, mf_data *source);

/* mf_copy, but it is no error if the source has never been written. */
mf_status mf_copy_unchecked(mf_scope *scope, mf_place *place, mf_data *target, mf_data *source);

/* Starts or advances a loop's counter, and sets the condition of its bracket. If the loop ends, it
 * zeroes `gates`, which may be NULL. */
mf_status mf_loop_step(mf_scope *scope, mf_place *place, const mf_loop *loop, bool first,
                       mf_data *gates);

/* Copies whether `condition` is true to `flag`, and sets the next bracket's condition to that, or
 * with `invert` to the opposite. */
mf_status mf_branch_step(mf_scope *scope, mf_place *place, mf_data *flag, mf_data *condition,
                         bool invert);

#endif
