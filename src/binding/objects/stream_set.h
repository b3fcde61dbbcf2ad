/* Stream sets. */
#ifndef MF_BINDING_OBJECTS_STREAM_SET_H
#define MF_BINDING_OBJECTS_STREAM_SET_H

#include "binding/support/state.h"

void mf_lua_open_stream_sets(lua_State *L, const mf_lua_tables *tables);

#endif
