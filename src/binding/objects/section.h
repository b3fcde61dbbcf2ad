/* Sections, as Lua sees them. */
#ifndef MF_BINDING_OBJECTS_SECTION_H
#define MF_BINDING_OBJECTS_SECTION_H

#include "binding/support/state.h"

void mf_lua_open_sections(lua_State *L, const mf_lua_tables *tables);

#endif
