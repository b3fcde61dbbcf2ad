/* What happens around a call of the core: refusing waits inside a scope, trying again after a
 * collection, and delivering warnings. */
#ifndef MF_BINDING_LIFETIME_CALL_H
#define MF_BINDING_LIFETIME_CALL_H

#include "binding/lifetime/warning.h"

/* Checks its arguments and makes one call of the core, which changes nothing if it fails. */
typedef mf_status (*mf_lua_attempt)(lua_State *L);

__attribute__((cold)) void mf_lua_recover(lua_State *L, mf_lua_attempt attempt, int top,
                                          mf_status status);

/* Runs `attempt` and raises its failure. Out of memory, it collects garbage and runs it again. */
static inline void mf_lua_try(lua_State *L, mf_lua_attempt attempt)
{
    int top = lua_gettop(L);
    mf_status status = attempt(L);
    if (status != MF_OK)
        mf_lua_recover(L, attempt, top, status);
    if (mf_held_warnings)
        mf_lua_give_warnings(L, NULL);
}

/* mf_lua_enter for a call that waits or fences, which is an error inside an open scope. */
mf_context *mf_lua_enter_root(lua_State *L, mf_lua_context *context, const char *call);

/* Ends a call that may have run host tasks. */
void mf_lua_leave(lua_State *L, mf_lua_context *context, mf_status status);

/* Raises if the running coroutine has a scope open. `call` names the call in the message. */
void mf_lua_check_at_root(lua_State *L, mf_lua_context *context, const char *call);

#endif
