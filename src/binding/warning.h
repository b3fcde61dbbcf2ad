/* Warnings for a script: "script.lua:12: moonflow: warning: text", once per line, given to
 * mf.on_warning, else to the context's C handler, else to stderr.
 *
 * These functions may run Lua, with releases held, and may raise. They leave the stack as it is. */
#ifndef MF_BINDING_WARNING_H
#define MF_BINDING_WARNING_H

#include "binding/binding.h"

/* Warns, with the remedy in the text; raises if the context's warnings are errors. `where` is
 * "script.lua:12", or NULL for the calling line. `context` may be NULL. */
__attribute__((cold, format(printf, 4, 5))) void
mf_lua_warn(lua_State *L, mf_lua_context *context, const char *where, const char *format, ...);

/* Hands a whole message to whoever listens, every time. */
void mf_lua_notify(lua_State *L, mf_lua_context *context, const char *message);

/* Reads the context option `warnings`. */
mf_warnings mf_lua_check_warnings(lua_State *L, int index);

/* Adds warn(ctx, where, text) to the table of natives. */
void mf_lua_open_warnings(lua_State *L, int natives);

#endif
