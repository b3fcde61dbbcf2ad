/* Whether the process has the Lua that Moonflow needs. The shared objects refer to Lua weakly, so
 * they load under any Lua or none, and a function that the process lacks is null. */
#ifndef MF_BINDING_SUPPORT_INTERPRETER_H
#define MF_BINDING_SUPPORT_INTERPRETER_H

#include <stdbool.h>

#include "binding/support/state.h"

/* True under LuaJIT 2.1. Under another Lua it raises an error that says what is needed. Where no
 * function of Lua's is visible it cannot raise, so it prints that on stderr and gives false. */
bool mf_lua_check_interpreter(lua_State *L);

#endif
