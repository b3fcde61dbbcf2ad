/* Warnings for a script: "script.lua:12: moonflow: warning: text", once per line, given to
 * mf.on_warning, else to the context's C handler, else to stderr.
 *
 * These functions may run Lua, with releases held, and may raise. They leave the stack as it is. */
#ifndef MF_BINDING_LIFETIME_WARNING_H
#define MF_BINDING_LIFETIME_WARNING_H

#include "binding/support/state.h"

/* Warns, with the remedy in the text; raises if the context's warnings are errors. `where` is
 * "script.lua:12", or NULL for the calling line. `context` may be NULL. */
__attribute__((cold)) void mf_lua_warn(lua_State *L, mf_lua_context *context, const char *where,
                                       const char *text);

/* Hands a whole message to whoever listens, every time. */
void mf_lua_notify(lua_State *L, mf_lua_context *context, const char *message);

/* Gives the calling line the warnings that the core holds from mf_warn, as in warning.h. A NULL
 * context means that of the call's first argument. mf_lua_try and mf_lua_leave end with this. */
__attribute__((cold)) void mf_lua_give_warnings(lua_State *L, mf_lua_context *context);

#endif
