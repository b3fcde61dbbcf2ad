/* A vector, a matrix or a complex number is a table whose `parts` are its components, from 0, and
 * whose metatable tells its type. A struct is a table by field name. All are read raw. */
#include "binding/support/types.h"

#include <stdio.h>

#include "base/element_types.h"
#include "binding/support/error.h"

#define LISTED(enumerator, name, ...) " " #name

/* Types last as long as the process, so a restricted state may not use them all up. */
#define MOST_RESTRICTED_TYPES 64

/* ---- Types ---- */

/* Pops a type object or a metatable of values. */
static mf_type pop_known(lua_State *L, mf_lua_helper table)
{
    mf_lua_push_helper(L, table);
    lua_insert(L, -2);
    lua_rawget(L, -2);
    mf_type type = lua_isnil(L, -1) ? MF_TOKEN : (mf_type)lua_tointeger(L, -1);
    lua_pop(L, 2);
    return type;
}

static void push_known(lua_State *L, mf_lua_helper table, mf_type type)
{
    mf_lua_push_helper(L, table);
    lua_pushinteger(L, type);
    lua_gettable(L, -2);
    lua_remove(L, -2);
}

mf_type mf_lua_check_type(lua_State *L, int index, const char *what)
{
    if (lua_istable(L, index)) {
        lua_pushvalue(L, index);
        mf_type type = pop_known(L, MF_LUA_TYPE_BY_OBJECT);
        if (type != MF_TOKEN)
            return type;
    }
    if (lua_type(L, index) != LUA_TSTRING)
        mf_lua_wrong(L, index, what, "a string or a type such as mf.vec3f");
    const char *name = mf_lua_check_text(L, index, what);
    mf_type type = mf_type_find(name);
    if (type == MF_TOKEN)
        mf_lua_fail(L, MF_INVALID_VALUE,
                    "unknown type '%.64s'; the types are" MF_ELEMENT_TYPES(
                        LISTED) " f16 bf16, the complex types, vectors, matrices and structs",
                    name);
    return type;
}

void mf_lua_push_type(lua_State *L, mf_type type)
{
    if (mf_type_is_record(type))
        push_known(L, MF_LUA_OBJECT_BY_TYPE, type);
    else
        lua_pushstring(L, mf_type_name(type));
}

/* The type of a vector, a matrix, a complex number, or a struct that its type has made. MF_TOKEN
 * for any other value. */
static mf_type type_of_value(lua_State *L, int index)
{
    if (!lua_istable(L, index) || !lua_getmetatable(L, index))
        return MF_TOKEN;
    return pop_known(L, MF_LUA_TYPE_BY_METATABLE);
}

/* ---- To Lua ---- */

static void push_number(lua_State *L, mf_type type, const void *element, bool boxed)
{
    if (type != MF_I64 && type != MF_U64) {
        lua_pushnumber(L, mf_number_at(type, element));
        return;
    }
    uint64_t bits;
    memcpy(&bits, element, sizeof bits);
    (boxed ? mf_lua_push_boxed : mf_lua_push_integer)(L, bits, type == MF_I64);
}

void mf_lua_push_element(lua_State *L, mf_type type, const void *element)
{
    if (!mf_type_is_record(type)) {
        push_number(L, type, element, false);
        return;
    }
    const mf_type_info *info = mf_type_describe(type);
    luaL_checkstack(L, 8, NULL);
    if (info->kind == MF_TYPE_STRUCT) {
        lua_createtable(L, 0, (int)info->field_count);
        for (size_t k = 0; k < info->field_count; k++) {
            const mf_field *field = &info->fields[k];
            mf_lua_push_element(L, field->type, (const char *)element + field->offset);
            lua_setfield(L, -2, field->name);
        }
        return;
    }
    int count = (int)(info->rows * info->columns);
    lua_createtable(L, 0, 1);
    lua_createtable(L, count - 1, 0);
    for (int k = 0; k < count; k++) {
        /* Components compute as they do in a kernel, so 64-bit integers stay boxed. */
        push_number(L, info->component, (const char *)element + k * info->size / count, true);
        lua_rawseti(L, -2, k);
    }
    lua_setfield(L, -2, "parts");
    push_known(L, MF_LUA_METATABLE_BY_TYPE, type);
    lua_setmetatable(L, -2);
}

/* ---- From Lua. Each function takes the value on top of the stack, and leaves it there. ---- */

static mf_status mismatch(lua_State *L, const char *expected)
{
    char found[MF_LUA_DESCRIPTION_SIZE];
    mf_type type = type_of_value(L, -1);
    return mf_fail(MF_INVALID_VALUE, " must be %.200s, not %.200s", expected,
                   type == MF_TOKEN ? mf_lua_describe(L, -1, found) : mf_type_name(type));
}

static mf_status to_number(lua_State *L, mf_type type, void *element)
{
    mf_arg number;
    if (!mf_lua_to_number(L, -1, &number))
        return mismatch(L, "a number");
    mf_status status = mf_convert(&number, type, element);
    return status == MF_OK ? MF_OK : mf_fail(status, ": %s", mf_last_error());
}

static mf_status to_numbers(lua_State *L, mf_type type, int first, int count, char *element)
{
    for (int k = 0; k < count; k++) {
        lua_rawgeti(L, -1, first + k);
        mf_status status = mf_lua_pop_element(L, type, element + k * mf_type_size(type));
        if (status != MF_OK)
            return mf_fail(status, "[%d]%s", first + k, mf_last_error());
    }
    return MF_OK;
}

static bool is_list(lua_State *L, size_t length)
{
    return lua_istable(L, -1) && lua_objlen(L, -1) == length;
}

static void push_field(lua_State *L, const char *name)
{
    lua_pushstring(L, name);
    lua_rawget(L, -2);
}

/* A vector may also be a list of numbers, a matrix a list of rows, and a complex number a real. */
static mf_status to_components(lua_State *L, mf_type type, char *element)
{
    const mf_type_info *info = mf_type_describe(type);
    int rows = (int)info->rows;
    int columns = (int)info->columns;
    const mf_type_info *own = mf_type_describe(type_of_value(L, -1));
    if (own->kind == info->kind && own->rows == info->rows && own->columns == info->columns) {
        push_field(L, "parts");
        mf_status status = lua_istable(L, -1)
                               ? to_numbers(L, info->component, 0, rows * columns, element)
                               : mismatch(L, info->name);
        lua_pop(L, 1);
        return status;
    }
    if (info->kind == MF_TYPE_COMPLEX && !lua_istable(L, -1))
        return to_number(L, info->component, element);
    if (info->kind == MF_TYPE_COMPLEX || !is_list(L, info->rows))
        return mismatch(L, info->name);
    if (info->kind == MF_TYPE_VECTOR)
        return to_numbers(L, info->component, 1, rows, element);
    for (int row = 0; row < rows; row++) {
        lua_rawgeti(L, -1, row + 1);
        mf_status status =
            is_list(L, info->columns)
                ? to_numbers(L, info->component, 1, columns, element + row * info->size / rows)
                : mf_fail(MF_INVALID_VALUE, " must be a list of %d numbers", columns);
        lua_pop(L, 1);
        if (status != MF_OK)
            return mf_fail(status, "[%d]%s", row + 1, mf_last_error());
    }
    return MF_OK;
}

static mf_status to_struct(lua_State *L, const mf_type_info *info, char *element)
{
    if (!lua_istable(L, -1))
        return mismatch(L, "a table of fields");
    for (const mf_field *field = info->fields; field < info->fields + info->field_count; field++) {
        push_field(L, field->name);
        mf_status status = mf_lua_pop_element(L, field->type, element + field->offset);
        if (status != MF_OK)
            return mf_fail(status, ".%s%s", field->name, mf_last_error());
    }
    size_t keys = 0;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        keys++;
    if (keys > info->field_count)
        return mf_fail(MF_INVALID_VALUE, " has a key that is no field of %.200s", info->name);
    return MF_OK;
}

mf_status mf_lua_pop_element(lua_State *L, mf_type type, void *element)
{
    mf_status status;
    if (mf_type_is_record(type)) {
        const mf_type_info *info = mf_type_describe(type);
        luaL_checkstack(L, 8, NULL);
        memset(element, 0, info->size);
        status = info->kind == MF_TYPE_STRUCT ? to_struct(L, info, element)
                                              : to_components(L, type, element);
    } else {
        status = to_number(L, type, element);
    }
    lua_pop(L, 1);
    return status;
}

/* bytes_of(value) gives a userdata. */
static int bytes_of(lua_State *L)
{
    mf_type type = type_of_value(L, 1);
    if (type == MF_TOKEN)
        mf_lua_wrong(L, 1, "the value", "a vector, a matrix, a complex number or a struct");
    void *element = lua_newuserdata(L, mf_type_size(type));
    lua_pushvalue(L, 1);
    mf_status status = mf_lua_pop_element(L, type, element);
    if (status != MF_OK)
        mf_lua_fail(L, status, "the value%s", mf_last_error());
    return 1;
}

bool mf_lua_value_to_argument(lua_State *L, int index, mf_arg *out)
{
    if (type_of_value(L, index) == MF_TOKEN)
        return false;
    mf_lua_push_helper(L, MF_LUA_BYTES_OF);
    lua_pushvalue(L, index);
    mf_lua_call_holding(L, mf_lua_state_of(L), 1, 1);
    *out = (mf_arg){.kind = MF_ARG_BYTES, .size = lua_objlen(L, -1)};
    out->as.pointer = lua_touserdata(L, -1);
    lua_replace(L, index);
    return true;
}

/* ---- Natives, which take and give an mf_type as a number ---- */

/* describe_type(name or number) gives a table like mf_type_info, or nothing. */
static int describe_type(lua_State *L)
{
    static const char *const kinds[] = {"number", "token", "complex", "vector", "matrix", "struct"};
    mf_type type = lua_type(L, 1) == LUA_TNUMBER ? (mf_type)lua_tointeger(L, 1)
                                                 : mf_type_find(lua_tostring(L, 1));
    if (!mf_type_size(type))
        return 0;
    const mf_type_info *info = mf_type_describe(type);
    lua_newtable(L);
    mf_lua_set_number(L, "code", type);
    mf_lua_set_text(L, "name", info->name);
    mf_lua_set_text(L, "device_name", mf_type_device_name(type));
    mf_lua_set_text(L, "kind", kinds[info->kind]);
    mf_lua_set_number(L, "size", (double)info->size);
    mf_lua_set_number(L, "alignment", (double)info->alignment);
    if (info->kind != MF_TYPE_STRUCT) {
        mf_lua_set_text(L, "component", mf_type_name(info->component));
        mf_lua_set_number(L, "rows", info->rows);
        mf_lua_set_number(L, "columns", info->columns);
        mf_lua_set_number(L, "count", (double)info->rows * info->columns);
        return 1;
    }
    lua_newtable(L);
    for (size_t k = 0; k < info->field_count; k++) {
        lua_newtable(L);
        mf_lua_set_text(L, "name", info->fields[k].name);
        mf_lua_set_number(L, "code", info->fields[k].type);
        mf_lua_set_number(L, "offset", (double)info->fields[k].offset);
        lua_rawseti(L, -2, (int)k + 1);
    }
    lua_setfield(L, -2, "fields");
    return 1;
}

static int intern(lua_State *L, const mf_type_info *wanted)
{
    mf_lua_state *state = mf_lua_state_of(L);
    bool added = false;
    bool capped = state->restricted && state->added_types >= MOST_RESTRICTED_TYPES;
    mf_type type;
    mf_status status = mf_type_intern(wanted, capped ? NULL : &added, &type);
    if (status == MF_FORBIDDEN)
        mf_lua_fail(L, status, "the host does not allow more than %d new types",
                    MOST_RESTRICTED_TYPES);
    mf_lua_check(L, status);
    state->added_types += added;
    lua_pushinteger(L, type);
    return 1;
}

/* vector_type(component, length) */
static int vector_type(lua_State *L)
{
    mf_lua_check_arity(L, 2);
    mf_type component = mf_lua_check_type(L, 1, "the type of the components");
    size_t length = mf_lua_check_count(L, 2, INT32_MAX, "the length");
    return intern(L, &(mf_type_info){.kind = MF_TYPE_VECTOR,
                                     .component = component,
                                     .rows = (uint32_t)length,
                                     .columns = 1});
}

/* matrix_type(component, rows, columns) */
static int matrix_type(lua_State *L)
{
    mf_lua_check_arity(L, 3);
    mf_type component = mf_lua_check_type(L, 1, "the type of the components");
    size_t rows = mf_lua_check_count(L, 2, INT32_MAX, "the number of rows");
    size_t columns = mf_lua_check_count(L, 3, INT32_MAX, "the number of columns");
    return intern(L, &(mf_type_info){.kind = MF_TYPE_MATRIX,
                                     .component = component,
                                     .rows = (uint32_t)rows,
                                     .columns = (uint32_t)columns});
}

/* struct_type{{name, type}, ...} */
static int struct_type(lua_State *L)
{
    mf_field fields[MF_MAX_COMPONENTS];
    mf_lua_check_arity(L, 1);
    size_t count = mf_lua_check_list(L, 1, MF_MAX_COMPONENTS, "the list of fields");
    luaL_checkstack(L, 3 * (int)count + LUA_MINSTACK, NULL); /* the names stay on it */
    for (size_t k = 0; k < count; k++) {
        lua_rawgeti(L, 1, (int)k + 1);
        int field = lua_gettop(L);
        if (!is_list(L, 2))
            mf_lua_fail(L, MF_INVALID_VALUE, "field %zu must be {name, type}", k + 1);
        lua_rawgeti(L, field, 1);
        lua_rawgeti(L, field, 2);
        fields[k] = (mf_field){.name = mf_lua_check_text(L, field + 1, "the name of a field"),
                               .type = mf_lua_check_type(L, field + 2, "the type of a field")};
    }
    return intern(L,
                  &(mf_type_info){.kind = MF_TYPE_STRUCT, .fields = fields, .field_count = count});
}

static mf_type check_half(lua_State *L)
{
    static const char *const names[] = {"f16", "bf16", NULL};
    return MF_F16 + luaL_checkoption(L, 1, NULL, names);
}

/* half_to_bits(type, number) */
static int half_to_bits(lua_State *L)
{
    lua_pushinteger(L, mf_half_from(check_half(L), luaL_checknumber(L, 2)));
    return 1;
}

/* half_from_bits(type, bits) */
static int half_from_bits(lua_State *L)
{
    uint16_t bits = (uint16_t)luaL_checkinteger(L, 2);
    lua_pushnumber(L, mf_number_at(check_half(L), &bits));
    return 1;
}

void mf_lua_open_types(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg natives[] = {
        {"describe_type", describe_type},
        {"vector_type", vector_type},
        {"matrix_type", matrix_type},
        {"struct_type", struct_type},
        {"bytes_of", bytes_of},
        {"half_to_bits", half_to_bits},
        {"half_from_bits", half_from_bits},
        {NULL, NULL},
    };
    mf_lua_register(L, tables->native, natives);
}
