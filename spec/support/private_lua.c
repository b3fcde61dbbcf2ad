/* A host that hides its Lua: it loads the library that is its argument privately, and then requires
 * Moonflow. */
#include <dlfcn.h>

int main(int count, char **arguments)
{
    void *lua = count == 2 ? dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL) : 0;
    if (!lua)
        return 2;
    void *(*new_state)(void) = dlsym(lua, "luaL_newstate");
    void (*open_libraries)(void *) = dlsym(lua, "luaL_openlibs");
    int (*load)(void *, const char *) = dlsym(lua, "luaL_loadstring");
    int (*call)(void *, int, int, int) = dlsym(lua, "lua_pcall");
    void *state = new_state();
    open_libraries(state);
    return load(state, "require 'moonflow' io.write 'alive'") || call(state, 0, 0, 0);
}
