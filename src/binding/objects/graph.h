/* Launchable graphs. */
#ifndef MF_BINDING_OBJECTS_GRAPH_H
#define MF_BINDING_OBJECTS_GRAPH_H

#include "binding/support/class.h"

extern const mf_lua_class mf_lua_graph_class;

void mf_lua_open_graphs(lua_State *L, const mf_lua_tables *tables);

#endif
