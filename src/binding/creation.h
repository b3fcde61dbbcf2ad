/* The arguments of the calls that make data. */
#ifndef MF_BINDING_CREATION_H
#define MF_BINDING_CREATION_H

#include "binding/binding.h"

/* The shape of `(ctx, type, dims...)`, whose last dimension stands at index `last`. */
mf_shape mf_lua_check_shape(lua_State *L, int last);

#endif
