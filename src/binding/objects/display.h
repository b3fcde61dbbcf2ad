#ifndef MF_BINDING_OBJECTS_DISPLAY_H
#define MF_BINDING_OBJECTS_DISPLAY_H

#include "binding/support/state.h"

void mf_lua_open_display(lua_State *L, const mf_lua_tables *tables);

#endif
