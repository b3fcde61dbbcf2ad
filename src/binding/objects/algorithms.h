/* The natives that lua/moonflow/algorithms rests on, and d:at. */
#ifndef MF_BINDING_OBJECTS_ALGORITHMS_H
#define MF_BINDING_OBJECTS_ALGORITHMS_H

#include "binding/support/state.h"

/* After mf_lua_open_data. */
void mf_lua_open_algorithms(lua_State *L, const mf_lua_tables *tables);

#endif
