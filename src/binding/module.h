/* Opening the module in a lua_State. */
#ifndef MF_BINDING_MODULE_H
#define MF_BINDING_MODULE_H

#include "binding/support/state.h"

/* The state, after opening the module if need be. */
mf_lua_state *mf_lua_open(lua_State *L);

#endif
