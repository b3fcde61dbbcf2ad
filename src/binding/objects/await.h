/* ctx:fd, and the natives under ctx:await and mf.scheduler. */
#ifndef MF_BINDING_OBJECTS_AWAIT_H
#define MF_BINDING_OBJECTS_AWAIT_H

#include "binding/support/state.h"

void mf_lua_open_awaiters(lua_State *L, const mf_lua_tables *tables);

#endif
