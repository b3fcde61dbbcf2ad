#include "binding/lifetime/pin.h"

#include "binding/lifetime/context_handle.h"

bool mf_lua_push_environment(lua_State *L, mf_lua_state *state, uint64_t serial)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->weak);
    lua_pushnumber(L, (double)serial);
    lua_rawget(L, -2);
    lua_remove(L, -2);
    if (lua_istable(L, -1))
        return true;
    lua_pop(L, 1);
    return false;
}

void mf_lua_set_pinned(lua_State *L, mf_lua_context *context, bool pinned)
{
    mf_lua_state *state = context->handle.state;
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->pinned);
    lua_pushnumber(L, (double)context->serial);
    if (!pinned || !mf_lua_push_environment(L, state, context->serial))
        lua_pushnil(L);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

void mf_lua_update_pin(lua_State *L, mf_lua_context *context)
{
    if (context->shared && context->root)
        mf_lua_set_pinned(L, context, context->anchors > 0);
}

void mf_lua_share(lua_State *L, mf_lua_context *context)
{
    if (context->shared)
        return;
    context->shared = true;
    mf_lua_update_pin(L, context);
}
