/* A client of the installed library that runs a script. */
#include <stdio.h>

#include <lauxlib.h>
#include <lualib.h>
#include <moonflow.h>

int main(void)
{
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_register(L, "open", luaopen_moonflow);
    int failed = luaL_dostring(L, "assert(open().context():scalar('f64', 42):get() == 42)");
    if (failed)
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
    lua_close(L);
    return failed;
}
