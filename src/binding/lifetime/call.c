#include "binding/lifetime/call.h"

#include "binding/lifetime/closing.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/head.h"
#include "binding/support/interrupt.h"

void mf_lua_check_at_root(lua_State *L, mf_lua_context *context, const char *call)
{
    if (mf_lua_scope(L, context) != context->root)
        mf_lua_fail(L, MF_INVALID_STATE, "%s is not allowed inside an open scope", call);
}

mf_context *mf_lua_enter_root(lua_State *L, mf_lua_context *context, const char *call)
{
    mf_lua_check_at_root(L, context, call);
    mf_lua_allow_interrupt(context->handle.state);
    return context->handle.object;
}

void mf_lua_leave(lua_State *L, mf_lua_context *context, mf_status status)
{
    mf_lua_check(L, status);
    mf_lua_forbid_interrupt();
    if (mf_held_warnings)
        mf_lua_give_warnings(L, context);
    mf_lua_settle(L, context->handle.state);
}

void mf_lua_recover(lua_State *L, mf_lua_attempt attempt, int top, mf_status status)
{
    if (status == MF_OUT_OF_MEMORY) {
        lua_settop(L, top);
        if (mf_lua_collect(L, mf_lua_state_of(L)))
            status = attempt(L);
    }
    mf_lua_check(L, status);
}
