/* Pins. A context that the host shares must not be collected while the core needs one of its Lua
 * values, so the registry then holds its environment. */
#ifndef MF_BINDING_LIFETIME_PIN_H
#define MF_BINDING_LIFETIME_PIN_H

#include "binding/support/state.h"

/* Pushes the environment with that serial and returns true, or pushes nothing. */
bool mf_lua_push_environment(lua_State *L, mf_lua_state *state, uint64_t serial);

/* Notes that the host can reach the context. */
void mf_lua_share(lua_State *L, mf_lua_context *context);

/* Keeps the context from the collector exactly while the host may depend on its Lua values. */
void mf_lua_update_pin(lua_State *L, mf_lua_context *context);

/* Keeps the context's environment from the collector, or lets it go. */
void mf_lua_set_pinned(lua_State *L, mf_lua_context *context, bool pinned);

#endif
