/* Lua states as a host makes them: the module comes from the static library, and nothing can be
 * loaded from disk. */
#ifndef HOST_SCRIPT_H
#define HOST_SCRIPT_H

#include <lauxlib.h>
#include <lualib.h>

#include "harness.h"

lua_State *new_state(void);

/* The states' allocation that counts this down to 0 fails. */
extern _Thread_local long lua_allocations_left;

/* Sets the globals `ctx` and, unless `data` is NULL, `x`. */
void share(lua_State *L, mf_context *context, mf_data *data);

/* Fails unless `status`, from loading or calling Lua, is success. */
void check_lua(const char *file, int line, lua_State *L, int status);

/* These leave the chunk's results on the stack. */
#define RUN(L, text) check_lua(__FILE__, __LINE__, (L), luaL_dostring((L), (text)))
#define RUN_FILE(L, path) check_lua(__FILE__, __LINE__, (L), luaL_dofile((L), (path)))

#endif
