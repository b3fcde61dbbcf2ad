/* d:to_dlpack and ctx:from_dlpack. */
#ifndef MF_BINDING_OBJECTS_DLPACK_H
#define MF_BINDING_OBJECTS_DLPACK_H

#include "binding/support/class.h"

/* Adds the two methods. Contexts and data must have been opened. */
void mf_lua_open_dlpack(lua_State *L, const mf_lua_tables *tables);

#endif
