#include "binding/support/interpreter.h"

#include <luajit.h>
#include <lualib.h>
#include <stdio.h>

/* Without these the compiler takes every function's address to be set. */
#pragma weak luaL_error
#pragma weak luaJIT_setmode
#pragma weak lua_isyieldable
#pragma weak luaopen_ffi

#define NEEDED "moonflow: unsupported: Moonflow needs LuaJIT 2.1 with its FFI, and "

/* What is wrong with the interpreter, or NULL. */
static const char *shortcoming(void)
{
    if (!luaJIT_setmode)
        return "this is another Lua; run the program with luajit (for busted: busted --lua=luajit)";
    if (!lua_isyieldable)
        return "this LuaJIT is older than 2.1.0-beta3";
    return luaopen_ffi ? NULL : "this one has no luaopen_ffi, or the program does not export it";
}

bool mf_lua_check_interpreter(lua_State *L)
{
    if (!luaL_error) {
        fputs(NEEDED "this program hides its Lua functions; link it with -Wl,--export-dynamic or "
                     "to the shared LuaJIT, or link libmoonflow.a into it\n",
              stderr);
        return false;
    }
    if (shortcoming())
        luaL_error(L, NEEDED "%s", shortcoming());
    return true;
}
