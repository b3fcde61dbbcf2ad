/* ctx:launch, and reading a launch's configuration and arguments. */
#ifndef MF_BINDING_OBJECTS_LAUNCH_H
#define MF_BINDING_OBJECTS_LAUNCH_H

#include "binding/support/state.h"

/* Converts the values from `first` to `last` to a kernel's arguments, and returns their number.
 * Bytes are borrowed from the Lua values. */
size_t mf_lua_check_arguments(lua_State *L, int first, int last, mf_arg args[MF_MAX_ARGUMENTS]);

void mf_lua_open_launch(lua_State *L, const mf_lua_tables *tables);

/* Reads a thread count or a table. What `config` points at lies in `deps` or on the Lua stack. */
void mf_lua_check_config(lua_State *L, int index, mf_launch_config *config,
                         mf_access deps[MF_MAX_ARGUMENTS]);

#endif
