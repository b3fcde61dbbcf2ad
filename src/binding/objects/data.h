/* The fields, views and methods of data. */
#ifndef MF_BINDING_OBJECTS_DATA_H
#define MF_BINDING_OBJECTS_DATA_H

#include "binding/support/state.h"

void mf_lua_open_data(lua_State *L, const mf_lua_tables *tables);

#endif
