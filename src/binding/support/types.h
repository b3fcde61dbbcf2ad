/* Element types, and single elements, between Lua and C. A number type is its name in Lua. Any
 * other is an object of moonflow.values. */
#ifndef MF_BINDING_SUPPORT_TYPES_H
#define MF_BINDING_SUPPORT_TYPES_H

#include "binding/support/value.h"

/* The type that a name or a type object stands for. Raises for any other value. */
mf_type mf_lua_check_type(lua_State *L, int index, const char *what);

void mf_lua_push_type(lua_State *L, mf_type type);

void mf_lua_push_element(lua_State *L, mf_type type, const void *element);

/* Converts the value on top of the stack, and pops it. After a failure, mf_last_error() is to
 * follow a name for the value: " must be ...", ".mass must be ..." or ": 300 does not fit u8".
 * It may run finalizers if the type is a struct. */
mf_status mf_lua_pop_element(lua_State *L, mf_type type, void *element);

/* If the value at `index` has a type of its own, replaces it by its bytes and gives those. */
bool mf_lua_value_to_argument(lua_State *L, int index, mf_arg *out);

void mf_lua_open_types(lua_State *L, const mf_lua_tables *tables);

#endif
