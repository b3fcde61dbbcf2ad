/* The context option `warnings`, and the native through which the embedded Lua files warn. */
#ifndef MF_BINDING_OBJECTS_WARNING_H
#define MF_BINDING_OBJECTS_WARNING_H

#include "binding/support/state.h"

/* Reads the context option `warnings`. */
mf_warnings mf_lua_check_warnings(lua_State *L, int index);

/* Adds warn(ctx, where, text) to the table of natives. */
void mf_lua_open_warnings(lua_State *L, int natives);

#endif
