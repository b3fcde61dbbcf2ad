#ifndef MF_BINDING_OBJECTS_PROFILE_H
#define MF_BINDING_OBJECTS_PROFILE_H

#include "binding/support/state.h"

void mf_lua_open_profiles(lua_State *L, const mf_lua_tables *tables);

#endif
