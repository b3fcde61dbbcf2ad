#include "binding/objects/warning.h"

#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/warning.h"
#include "binding/support/value.h"

mf_warnings mf_lua_check_warnings(lua_State *L, int index)
{
    static const char *const modes[] = {
        [MF_WARNINGS_ON] = "on", [MF_WARNINGS_OFF] = "off", [MF_WARNINGS_ERROR] = "error"};
    const char *mode = mf_lua_check_text(L, index, "warnings");
    for (size_t k = 0; k < MF_COUNT_OF(modes); k++)
        if (strcmp(mode, modes[k]) == 0)
            return (mf_warnings)k;
    mf_lua_fail(L, MF_INVALID_VALUE, "warnings must be 'on', 'off' or 'error', not '%.64s'", mode);
}

/* warn(ctx, where, text); the first two may be nil. */
static int warn(lua_State *L)
{
    mf_lua_context *context = lua_isnil(L, 1) ? NULL : mf_lua_self(L);
    mf_lua_warn(L, context, luaL_optstring(L, 2, NULL), luaL_checkstring(L, 3));
    return 0;
}

void mf_lua_open_warnings(lua_State *L, int natives)
{
    static const luaL_Reg functions[] = {{"warn", warn}, {NULL, NULL}};
    mf_lua_register(L, natives, functions);
}
