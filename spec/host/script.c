/* Making Lua states. */
#include "script.h"

_Thread_local long lua_allocations_left;

/* Through malloc, so that the sanitizers and heap_bytes see what a state holds. */
static void *allocate(void *unused, void *memory, size_t old_size, size_t size)
{
    (void)unused;
    if (size > old_size && lua_allocations_left > 0 && --lua_allocations_left == 0)
        return NULL;
    if (size)
        return realloc(memory, size);
    free(memory);
    return NULL;
}

lua_State *new_state(void)
{
    lua_State *L = lua_newstate(allocate, NULL);
    if (!L) /* a LuaJIT without GC64 takes no allocator */
        L = luaL_newstate();
    CHECK(L);
    luaL_openlibs(L);
    RUN(L, "package.path, package.cpath = '', ''");
    luaL_findtable(L, LUA_GLOBALSINDEX, "package.preload", 0);
    lua_pushcfunction(L, luaopen_moonflow);
    lua_setfield(L, -2, "moonflow");
    lua_pop(L, 1);
    return L;
}

void share(lua_State *L, mf_context *context, mf_data *data)
{
    mf_lua_push_context(L, context);
    lua_setglobal(L, "ctx");
    if (!data)
        return;
    mf_lua_push_data(L, data);
    lua_setglobal(L, "x");
}

void check_lua(const char *file, int line, lua_State *L, int status)
{
    if (status != 0)
        fail(file, line, "%s", lua_tostring(L, -1));
}
