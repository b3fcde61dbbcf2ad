/* Lua values as C values, and back. The C API cannot tell one kind of cdata from another, so that
 * is asked of moonflow.cdata; the bytes are then read here. Tables are read raw. */
#include "binding/support/value.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/element_types.h"
#include "binding/support/error.h"

/* What moonflow.cdata's `describe` gives. */
typedef enum cdata_kind {
    OTHER,
    REAL,
    SIGNED,
    UNSIGNED,
    POINTER,
    AGGREGATE,
    REFERENCE /* to an aggregate */
} cdata_kind;

typedef struct cdata {
    cdata_kind kind;
    void *payload;
    double value;        /* of a REAL */
    double size;         /* of the memory; negative if it is not known */
    size_t element_size; /* 0 unless the memory holds numbers */
    size_t struct_size;  /* 0 unless it holds structs */
    bool element_is_real;
    bool read_only;
} cdata;

void mf_lua_push_helper(lua_State *L, mf_lua_helper entry)
{
    luaL_checkstack(L, 8, NULL);
    lua_rawgeti(L, LUA_REGISTRYINDEX, mf_lua_state_of(L)->helpers);
    lua_rawgeti(L, -1, entry);
    lua_remove(L, -2);
}

static cdata describe(lua_State *L, int index)
{
    mf_lua_state *state = mf_lua_state_of(L);
    cdata found = {.payload = (void *)lua_topointer(L, index)};
    mf_lua_push_helper(L, MF_LUA_DESCRIBE);
    lua_pushvalue(L, index < 0 ? index - 1 : index);
    mf_lua_call_holding(L, state, 1, 6);
    found.kind = (cdata_kind)lua_tointeger(L, -6);
    found.size = found.value = lua_tonumber(L, -5);
    found.element_size = (size_t)lua_tointeger(L, -4);
    found.element_is_real = lua_toboolean(L, -3);
    found.read_only = lua_toboolean(L, -2);
    found.struct_size = (size_t)lua_tointeger(L, -1);
    lua_pop(L, 6);
    if (found.kind == POINTER || found.kind == REFERENCE)
        memcpy((void *)&found.payload, found.payload, sizeof found.payload);
    return found;
}

static bool cdata_to_number(const cdata *found, mf_arg *out)
{
    if (found->kind == REAL) {
        *out = (mf_arg){.kind = MF_ARG_NUMBER, .as.number = found->value};
        return true;
    }
    if (found->kind != SIGNED && found->kind != UNSIGNED)
        return false;
    *out = (mf_arg){.kind = found->kind == SIGNED ? MF_ARG_SIGNED : MF_ARG_UNSIGNED};
    memcpy(&out->as.unsigned_integer, found->payload, sizeof(uint64_t));
    return true;
}

/* ---- Numbers and strings ---- */

static bool boxed_to_number(lua_State *L, int index, mf_arg *out)
{
    cdata found = describe(L, index);
    return cdata_to_number(&found, out);
}

bool mf_lua_to_number(lua_State *L, int index, mf_arg *out)
{
    int type = lua_type(L, index);
    if (type == LUA_TNUMBER) {
        *out = (mf_arg){.kind = MF_ARG_NUMBER, .as.number = lua_tonumber(L, index)};
        return true;
    }
    return type == MF_LUA_CDATA && boxed_to_number(L, index, out);
}

static bool to_count(const mf_arg *number, uint64_t *count)
{
    if (number->kind != MF_ARG_NUMBER) {
        *count = number->as.unsigned_integer;
        return number->kind == MF_ARG_UNSIGNED || number->as.signed_integer >= 0;
    }
    if (!(number->as.number >= 0 && number->as.number < 0x1p63))
        return false;
    int64_t whole = (int64_t)number->as.number;
    *count = (uint64_t)whole;
    return (double)whole == number->as.number;
}

uint64_t mf_lua_check_count(lua_State *L, int index, uint64_t max, const char *what)
{
    mf_arg number;
    uint64_t count;
    if (mf_lua_to_number(L, index, &number) && to_count(&number, &count) && count <= max)
        return count;
    char expected[64];
    if (max == INT64_MAX)
        snprintf(expected, sizeof expected, "a whole number from 0 to 2^63 - 1");
    else
        snprintf(expected, sizeof expected, "a whole number from 0 to %" PRIu64, max);
    mf_lua_wrong(L, index, what, expected);
}

void mf_lua_push_integer(lua_State *L, uint64_t bits, bool is_signed)
{
    bool negative = is_signed && (int64_t)bits < 0;
    if ((negative ? -bits : bits) <= UINT64_C(1) << 53)
        lua_pushnumber(L, (double)(int64_t)bits);
    else
        mf_lua_push_boxed(L, bits, is_signed);
}

void mf_lua_push_boxed(lua_State *L, uint64_t bits, bool is_signed)
{
    mf_lua_push_helper(L, MF_LUA_MAKE_INTEGER);
    lua_pushboolean(L, is_signed);
    lua_call(L, 1, 1);
    memcpy((void *)lua_topointer(L, -1), &bits, sizeof bits);
}

const char *mf_lua_check_text(lua_State *L, int index, const char *what)
{
    size_t length;
    if (lua_type(L, index) != LUA_TSTRING)
        mf_lua_wrong(L, index, what, "a string");
    const char *text = lua_tolstring(L, index, &length);
    if (strlen(text) != length)
        mf_lua_fail(L, MF_INVALID_VALUE, "%s must not contain a zero byte", what);
    return text;
}

bool mf_lua_check_boolean(lua_State *L, int index, const char *what)
{
    if (!lua_isboolean(L, index))
        mf_lua_wrong(L, index, what, "true or false");
    return lua_toboolean(L, index);
}

void mf_lua_check_callable(lua_State *L, int index, const char *what)
{
    if (lua_isfunction(L, index))
        return;
    if (!lua_istable(L, index) || !luaL_getmetafield(L, index, "__call"))
        mf_lua_wrong(L, index, what, "a function");
    lua_pop(L, 1);
}

/* ---- Memory ---- */

/* Whether the memory's elements may be used as `type`. Memory of bytes is accepted for any type,
 * and signedness is ignored. A 16-bit float is an integer to the FFI. */
static bool holds_type(const cdata *found, mf_type type)
{
    if (type == MF_TOKEN || found->element_size <= 1 || mf_type_size(type) == 1)
        return true;
    const mf_type_info *info = mf_type_describe(type);
    for (size_t k = 0; k < info->field_count; k++) {
        if (!holds_type(found, info->fields[k].type))
            return false;
    }
    return info->field_count ||
           (found->element_size == mf_type_size(info->component) &&
            found->element_is_real == (info->component == MF_F32 || info->component == MF_F64));
}

bool mf_lua_to_memory(lua_State *L, int index, mf_type type, mf_lua_memory *out)
{
    if (lua_islightuserdata(L, index)) {
        *out = (mf_lua_memory){lua_touserdata(L, index), UINT64_MAX, false};
        return true;
    }
    if (lua_type(L, index) != MF_LUA_CDATA)
        return false;
    cdata found = describe(L, index);
    if (found.kind < POINTER)
        return false;
    if (!holds_type(&found, type))
        mf_lua_fail(L, MF_INVALID_VALUE,
                    "the memory holds %zu-byte %s, not %s; cast it to void * if that is meant",
                    found.element_size, found.element_is_real ? "floats" : "integers",
                    mf_type_name(type));
    if (mf_type_is_record(type) && found.struct_size && found.struct_size != mf_type_size(type))
        mf_lua_fail(L, MF_INVALID_VALUE,
                    "the memory holds %zu-byte structs, not %s; cast it to void * if that is meant",
                    found.struct_size, mf_type_name(type));
    uint64_t size = found.size < 0 ? UINT64_MAX : (uint64_t)found.size;
    *out = (mf_lua_memory){found.payload, size, found.read_only};
    return true;
}

void *mf_lua_check_address(lua_State *L, int index, const char *what)
{
    if (lua_islightuserdata(L, index))
        return lua_touserdata(L, index);
    cdata found = lua_type(L, index) == MF_LUA_CDATA ? describe(L, index) : (cdata){0};
    if (found.kind != POINTER)
        mf_lua_wrong(L, index, what, "an FFI pointer");
    return found.payload;
}

void mf_lua_push_pointer(lua_State *L, const void *address, mf_type type, bool read_only)
{
    mf_lua_push_helper(L, MF_LUA_MAKE_POINTER);
    lua_pushinteger(L, type);
    lua_pushboolean(L, read_only);
    lua_call(L, 2, 1);
    memcpy((void *)lua_topointer(L, -1), (const void *)&address, sizeof address);
}

/* ---- Arguments of kernels ---- */

static bool cdata_to_argument(lua_State *L, int index, mf_arg *out)
{
    cdata found = describe(L, index);
    if (found.kind < POINTER)
        return cdata_to_number(&found, out);
    if (found.kind == POINTER) {
        *out = (mf_arg){.kind = MF_ARG_POINTER, .as.pointer = found.payload};
        return true;
    }
    if (found.size < 0)
        return false;
    *out = (mf_arg){.kind = MF_ARG_BYTES, .size = (size_t)found.size, .as.pointer = found.payload};
    return true;
}

void mf_lua_check_rare_argument(lua_State *L, int index, size_t position, mf_arg *out)
{
    static const bool booleans[] = {false, true};
    int type = lua_type(L, index);
    if (type == LUA_TBOOLEAN) {
        *out = (mf_arg){.kind = MF_ARG_BYTES, .size = sizeof(bool)};
        out->as.pointer = &booleans[lua_toboolean(L, index)];
    } else if (type == LUA_TLIGHTUSERDATA) {
        *out = (mf_arg){.kind = MF_ARG_POINTER, .as.pointer = lua_touserdata(L, index)};
    } else if (type != MF_LUA_CDATA || !cdata_to_argument(L, index, out)) {
        char what[48];
        snprintf(what, sizeof what, "argument %zu of the kernel", position);
        mf_lua_wrong(L, index, what, "data, an access, a number, a boolean or cdata");
    }
}

/* ---- Calls and tables ---- */

void mf_lua_check_arity(lua_State *L, int count)
{
    for (int index = lua_gettop(L); index > count; index--) {
        if (!lua_isnil(L, index))
            mf_lua_fail(L, MF_INVALID_VALUE, "the call has too many arguments");
    }
    lua_settop(L, count);
}

/* The key is under its value, on top of the stack. */
_Noreturn static void unknown_option(lua_State *L, const char *const *names)
{
    if (lua_type(L, -2) != LUA_TSTRING)
        mf_lua_wrong(L, -2, "the name of an option", "a string");
    mf_set_error("unknown option '%.64s'; the options are %s", lua_tostring(L, -2), names[0]);
    for (size_t k = 1; names[k]; k++)
        mf_set_error("%s, %s", mf_last_error(), names[k]);
    mf_lua_raise(L, MF_INVALID_VALUE);
}

void mf_lua_check_options(lua_State *L, int index, const char *const *names, int *slots)
{
    for (size_t k = 0; names[k]; k++)
        slots[k] = 0;
    if (lua_isnoneornil(L, index))
        return;
    if (!lua_istable(L, index))
        mf_lua_wrong(L, index, "the options", "a table");
    lua_pushnil(L);
    while (lua_next(L, index)) {
        const char *key = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
        size_t k = 0;
        while (names[k] && (key[0] != names[k][0] || strcmp(key, names[k]) != 0))
            k++;
        if (!names[k] || strlen(key) != lua_objlen(L, -2))
            unknown_option(L, names);
        lua_insert(L, -2);
        slots[k] = lua_gettop(L) - 1;
    }
}

size_t mf_lua_check_list(lua_State *L, int index, size_t max, const char *what)
{
    if (!lua_istable(L, index))
        mf_lua_wrong(L, index, what, "a list");
    size_t length = lua_objlen(L, index);
    if (length > max)
        mf_lua_fail(L, MF_INVALID_VALUE, "%s has %zu entries, and the most is %zu", what, length,
                    max);
    size_t keys = 0;
    for (lua_pushnil(L); keys <= length && lua_next(L, index); lua_pop(L, 1))
        keys++;
    if (keys != length)
        mf_lua_fail(L, MF_INVALID_VALUE, "%s must be a list, with no holes or other keys", what);
    return length;
}
