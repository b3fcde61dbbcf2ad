/* What follows a Lua kernel in a call is passed to it, so launch options there would do nothing. */
#ifndef MF_BINDING_KERNELS_IGNORED_OPTIONS_H
#define MF_BINDING_KERNELS_IGNORED_OPTIONS_H

#include "binding/support/state.h"

/* Warns if the table at `last` has a launch option, and the kernel at `function`, whose first
 * `rank` parameters are indices, has no parameter for it. Self is a context. It may run Lua. */
void mf_lua_warn_of_ignored_options(lua_State *L, int function, uint32_t rank, int last);

#endif
