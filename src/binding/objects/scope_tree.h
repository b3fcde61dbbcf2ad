/* Scopes as Lua values. */
#ifndef MF_BINDING_OBJECTS_SCOPE_TREE_H
#define MF_BINDING_OBJECTS_SCOPE_TREE_H

#include "binding/support/state.h"

void mf_lua_open_scope_tree(lua_State *L, const mf_lua_tables *tables);

#endif
