/* Moving elements between data and Lua, and reading shapes. */
#ifndef MF_BINDING_OBJECTS_ELEMENTS_H
#define MF_BINDING_OBJECTS_ELEMENTS_H

#include "binding/support/value.h"

/* Methods of data. */
int mf_lua_get(lua_State *L);

/* The same after an await; see mf_data_get_awaited. */
int mf_lua_get_awaited(lua_State *L);

int mf_lua_set(lua_State *L);

int mf_lua_fill(lua_State *L);

int mf_lua_copy(lua_State *L);

/* Raises unless the memory can hold the shape's elements. */
void mf_lua_check_room(lua_State *L, const mf_lua_memory *memory, const mf_shape *shape);

/* Sets the rank and the extents from the first entries of the nested tables at `index`. */
void mf_lua_measure_tables(lua_State *L, int index, mf_shape *shape);

/* The extents of a shape: the values from `first` to `last`, or one list of them. */
void mf_lua_check_extents(lua_State *L, int first, int last, mf_shape *shape);

/* The bytes of its elements, or UINT64_MAX if there are more than that. */
uint64_t mf_lua_shape_bytes(const mf_shape *shape);

#endif
