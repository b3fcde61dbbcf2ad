/* Checking Lua values and converting them to C, and pushing pointers and 64-bit integers. */
#ifndef MF_BINDING_SUPPORT_VALUE_H
#define MF_BINDING_SUPPORT_VALUE_H

#include "binding/support/state.h"

typedef struct mf_lua_memory {
    void *address;
    uint64_t size; /* UINT64_MAX if it is not known */
    bool read_only;
} mf_lua_memory;

/* What the binding needs of its Lua files: the entries of the table that moonflow.boot returns. */
typedef enum mf_lua_helper {
    MF_LUA_DESCRIBE = 1,
    MF_LUA_MAKE_POINTER,
    MF_LUA_MAKE_INTEGER,
    MF_LUA_TYPE_BY_OBJECT,
    MF_LUA_TYPE_BY_METATABLE,
    MF_LUA_OBJECT_BY_TYPE,
    MF_LUA_METATABLE_BY_TYPE,
    MF_LUA_BYTES_OF
} mf_lua_helper;

void mf_lua_push_helper(lua_State *L, mf_lua_helper entry);

/* Pushes a text that belongs to a handle. lua_pushstring would run finalizers before it copies. */
static inline void mf_lua_push_borrowed(lua_State *L, const char *text)
{
    char copy[512];
    lua_pushlstring(L, copy, strnlen(strncpy(copy, text, sizeof copy - 1), sizeof copy - 1));
}

/* These two set a field of the table on top of the stack. */
static inline void mf_lua_set_text(lua_State *L, const char *key, const char *text)
{
    lua_pushstring(L, text);
    lua_setfield(L, -2, key);
}

static inline void mf_lua_set_number(lua_State *L, const char *key, double number)
{
    lua_pushnumber(L, number);
    lua_setfield(L, -2, key);
}

/* Whether the value is a number or numeric cdata; gives MF_ARG_NUMBER, _SIGNED or _UNSIGNED. */
bool mf_lua_to_number(lua_State *L, int index, mf_arg *out);

/* A whole number from 0 to `max`, which is at most INT64_MAX. */
uint64_t mf_lua_check_count(lua_State *L, int index, uint64_t max, const char *what);

/* A string with no zero byte in it, borrowed from the Lua value. */
const char *mf_lua_check_text(lua_State *L, int index, const char *what);

/* Raises if the call has more than `count` arguments, self included, and pads it with nils. */
void mf_lua_check_arity(lua_State *L, int count);

/* Whether the value is an FFI pointer, array or struct, or a light userdata. It raises for memory
 * whose elements are numbers of another size or kind than `type`; MF_TOKEN takes any. */
bool mf_lua_to_memory(lua_State *L, int index, mf_type type, mf_lua_memory *out);

/* The address in an FFI pointer or a light userdata, such as a CUDA handle. */
void *mf_lua_check_address(lua_State *L, int index, const char *what);

/* Pushes `type *`, or `void *` for MF_TOKEN. */
void mf_lua_push_pointer(lua_State *L, const void *address, mf_type type, bool read_only);

/* Pushes a 64-bit integer: a number where that is exact, else cdata. */
void mf_lua_push_integer(lua_State *L, uint64_t bits, bool is_signed);

/* The same, always as cdata. */
void mf_lua_push_boxed(lua_State *L, uint64_t bits, bool is_signed);

bool mf_lua_check_boolean(lua_State *L, int index, const char *what);

void mf_lua_check_callable(lua_State *L, int index, const char *what);

/* Pushes the values of an options table, or of nil, and sets slots[k] to the stack index of the one
 * called names[k], or to 0. `names` ends with NULL. */
void mf_lua_check_options(lua_State *L, int index, const char *const *names, int *slots);

/* The length of a table that has the keys 1 to n and no others. */
size_t mf_lua_check_list(lua_State *L, int index, size_t max, const char *what);

/* Converts a kernel's argument that is neither a number nor data. `position` counts from 1. */
void mf_lua_check_rare_argument(lua_State *L, int index, size_t position, mf_arg *out);

#endif
