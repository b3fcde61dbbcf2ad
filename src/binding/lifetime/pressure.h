/* Collecting garbage when data takes much memory, and the cap of a restricted state. */
#ifndef MF_BINDING_LIFETIME_PRESSURE_H
#define MF_BINDING_LIFETIME_PRESSURE_H

#include "binding/lifetime/data_handle.h"

/* Collects as the creation of `bytes` of data on self, a context, calls for; enforces the cap. */
void mf_lua_make_room(lua_State *L, uint64_t bytes);

/* Counts new data, and stops counting it. */
void mf_lua_declare(lua_State *L, mf_lua_data *data, uint64_t bytes);

void mf_lua_undeclare(mf_lua_data *data);

#endif
