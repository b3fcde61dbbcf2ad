/* Collecting garbage when data takes much memory, and the cap of a restricted state. */
#ifndef MF_BINDING_LIFETIME_PRESSURE_H
#define MF_BINDING_LIFETIME_PRESSURE_H

#include "binding/lifetime/data_handle.h"

/* Call before creating `bytes` of data on self, a context. Collects garbage if that is due, and
 * raises if the cap would be passed. */
void mf_lua_make_room(lua_State *L, uint64_t bytes);

/* Counts new data, and stops counting it. */
void mf_lua_declare(lua_State *L, mf_lua_data *data, uint64_t bytes);

void mf_lua_undeclare(mf_lua_data *data);

/* The same for another handle that holds memory, and keeps its share in *share. No cap sees it. */
void mf_lua_declare_bytes(mf_lua_state *state, uint64_t *share, uint64_t bytes);

void mf_lua_undeclare_bytes(mf_lua_state *state, uint64_t *share);

#endif
