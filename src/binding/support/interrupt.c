#include "binding/support/interrupt.h"

#include "base/interrupt.h"

static _Thread_local struct {
    lua_State *thread; /* any of the state's: LuaJIT has one hook for them all */
    lua_Hook hook;     /* when the call began */
} waiting;

static bool has_new_hook(void)
{
    return lua_gethook(waiting.thread) != waiting.hook &&
           lua_gethookmask(waiting.thread) & LUA_MASKCOUNT;
}

void mf_lua_allow_interrupt(const mf_lua_state *state)
{
    waiting.thread = state->spare;
    waiting.hook = lua_gethook(state->spare);
    mf_interrupt_watch(has_new_hook);
}

void mf_lua_forbid_interrupt(void)
{
    mf_interrupt_watch(NULL);
}

static int do_nothing(lua_State *L)
{
    (void)L;
    return 0;
}

void mf_lua_serve_interrupt(lua_State *L)
{
    bool interrupted = mf_interrupted();
    mf_lua_forbid_interrupt();
    if (interrupted) {
        lua_pushcfunction(L, do_nothing);
        lua_call(L, 0, 0);
    }
}
