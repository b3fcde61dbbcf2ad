/* mf.context, and the methods of a context that wait or report. */
#ifndef MF_BINDING_OBJECTS_CONTEXT_H
#define MF_BINDING_OBJECTS_CONTEXT_H

#include "binding/support/state.h"

void mf_lua_open_contexts(lua_State *L, mf_lua_tables *tables);

/* Completes the new handle on top of the stack, whose `object` is set. */
void mf_lua_complete_context(lua_State *L, mf_lua_context *context);

#endif
