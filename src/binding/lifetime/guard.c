#include "binding/lifetime/guard.h"

#include "binding/lifetime/closing.h"
#include "binding/lifetime/context_handle.h"

static void finalize_guard(lua_State *L, mf_lua_handle *guard)
{
    if (guard->context && guard->context->guard == guard)
        mf_lua_close_context(L, guard->context);
}

static const mf_lua_class guard_class = {"moonflow.guard", "a guard", sizeof(mf_lua_handle), NULL,
                                         finalize_guard};

void mf_lua_renew_guard(lua_State *L)
{
    mf_lua_handle *guard = mf_lua_derive(L, &guard_class, &mf_lua_context_class);
    lua_getfenv(L, 1);
    lua_insert(L, -2);
    lua_rawseti(L, -2, MF_LUA_GUARD_SLOT);
    lua_pop(L, 1);
    guard->context->guard = guard;
}

void mf_lua_open_guards(lua_State *L)
{
    mf_lua_define(L, &guard_class, NULL);
}
