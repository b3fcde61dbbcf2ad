/* Host tasks and library tasks. */
#ifndef MF_BINDING_OBJECTS_TASK_H
#define MF_BINDING_OBJECTS_TASK_H

#include "binding/support/state.h"

void mf_lua_open_tasks(lua_State *L, const mf_lua_tables *tables);

#endif
