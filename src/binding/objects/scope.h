/* ctx:push and ctx:pop, and the natives that open and close scopes. */
#ifndef MF_BINDING_OBJECTS_SCOPE_H
#define MF_BINDING_OBJECTS_SCOPE_H

#include "binding/support/state.h"

void mf_lua_open_scopes(lua_State *L, const mf_lua_tables *tables);

/* Closes the head, or the frame whose id is at `index` unless that is 0, into a graph. */
mf_graph *mf_lua_close_graph(lua_State *L, mf_lua_context *context, int index,
                             uint64_t *iterations);

/* Notes that a task of the scope runs up to `iterations` times per launch. */
void mf_lua_note_iterations(mf_lua_context *context, const mf_scope *scope, uint64_t iterations);

#endif
