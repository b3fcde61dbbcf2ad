/* The methods of a context that make data. */
#ifndef MF_BINDING_OBJECTS_CREATION_H
#define MF_BINDING_OBJECTS_CREATION_H

#include "binding/support/state.h"

/* The shape of `(ctx, type, dims...)`, whose last dimension stands at index `last`. */
mf_shape mf_lua_check_shape(lua_State *L, int last);

void mf_lua_open_creation(lua_State *L, const mf_lua_tables *tables);

#endif
