#include "binding/support/state.h"

/* Its address is the state's key in the registry. */
static const char state_key;

mf_lua_state *mf_lua_state_of(lua_State *L)
{
    lua_pushlightuserdata(L, (void *)&state_key);
    lua_rawget(L, LUA_REGISTRYINDEX);
    mf_lua_state *state = lua_touserdata(L, -1);
    lua_pop(L, 1);
    return state;
}

void mf_lua_register(lua_State *L, int table, const luaL_Reg *functions)
{
    for (; functions->name; functions++) {
        lua_pushcfunction(L, functions->func);
        lua_setfield(L, table, functions->name);
    }
}

mf_lua_state *mf_lua_new_state(lua_State *L, lua_CFunction finalize)
{
    lua_pushlightuserdata(L, (void *)&state_key);
    mf_lua_state *state = lua_newuserdata(L, sizeof *state);
    *state = (mf_lua_state){.module = LUA_NOREF};
    lua_newtable(L);
    lua_pushcfunction(L, finalize);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    lua_rawset(L, LUA_REGISTRYINDEX);
    return state;
}

void mf_lua_release(mf_lua_state *state, void (*release)(void *object), void *object)
{
    if (!state->holding || MF_PUSH(state->held, (mf_lua_release_later){release, object}) != MF_OK)
        release(object);
}

void mf_lua_call_holding(lua_State *L, mf_lua_state *state, int arguments, int results)
{
    state->holding++;
    int failed = lua_pcall(L, arguments, results, 0);
    state->holding--;
    if (failed)
        lua_error(L);
}
