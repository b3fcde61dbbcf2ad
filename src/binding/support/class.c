#include "binding/support/class.h"

const mf_lua_class *mf_lua_class_of(lua_State *L, int index)
{
    if (lua_type(L, index) != LUA_TUSERDATA || !luaL_getmetafield(L, index, "__moonflow"))
        return NULL;
    /* A script can forge that field, but not the registry's entry for it. */
    const mf_lua_class *class = lua_touserdata(L, -1);
    lua_rawget(L, LUA_REGISTRYINDEX);
    bool genuine = false;
    if (lua_istable(L, -1)) {
        lua_getfield(L, -1, "__moonflow");
        genuine = lua_touserdata(L, -1) == class;
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
    return genuine ? class : NULL;
}
