/* mf.resources and its stream pools. */
#ifndef MF_BINDING_OBJECTS_RESOURCES_H
#define MF_BINDING_OBJECTS_RESOURCES_H

#include "binding/support/class.h"

void mf_lua_open_resources(lua_State *L, const mf_lua_tables *tables);

extern const mf_lua_class mf_lua_resources_class;

#endif
