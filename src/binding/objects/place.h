/* mf.devices, mf.place and affinity. */
#ifndef MF_BINDING_OBJECTS_PLACE_H
#define MF_BINDING_OBJECTS_PLACE_H

#include "binding/support/class.h"

void mf_lua_open_places(lua_State *L, const mf_lua_tables *tables);

extern const mf_lua_class mf_lua_place_class;

/* The place at `index`, borrowed; NULL if that is 0 or holds nil. */
mf_place *mf_lua_optional_place(lua_State *L, int index);

#endif
