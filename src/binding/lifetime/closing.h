/* Closing a context when its handle or guard is collected, and running what was put off. */
#ifndef MF_BINDING_LIFETIME_CLOSING_H
#define MF_BINDING_LIFETIME_CLOSING_H

#include "binding/support/state.h"

/* The work of mf_lua_settle: closes the contexts and makes the releases that were put off, and
 * empties the mailbox. */
void mf_lua_run_deferred(lua_State *L, mf_lua_state *state);

void mf_lua_open_closing(lua_State *L);

/* Drops the open scopes, runs the host tasks that are left and lets go of every Lua value. */
void mf_lua_close_context(lua_State *L, mf_lua_context *context);

/* A full collection, unless the collector is stopped or running a finalizer. */
bool mf_lua_collect(lua_State *L, mf_lua_state *state);

#endif
