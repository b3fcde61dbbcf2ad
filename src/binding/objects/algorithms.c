#include "binding/objects/algorithms.h"

#include "base/element_types.h"
#include "base/embedded.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/data_handle.h"
#include "binding/support/value.h"

static mf_data *check_data(lua_State *L, int index)
{
    return mf_lua_object(L, index, &mf_lua_data_class, "the value");
}

/* d:at(index) */
static int at(lua_State *L)
{
    mf_lua_check_arity(L, 2);
    mf_lua_handle *view = mf_lua_derive(L, &mf_lua_data_class, &mf_lua_data_class);
    uint64_t index = mf_lua_check_count(L, 2, INT64_MAX, "the entry");
    mf_data *core;
    mf_lua_check(L, mf_data_entry(check_data(L, 1), index, &core));
    view->object = core;
    return 1;
}

/* context_of(data) raises unless the data can still be used. */
static int context_of(lua_State *L)
{
    mf_lua_check(L, mf_data_check(check_data(L, 1)));
    lua_getfenv(L, 1);
    lua_rawgeti(L, -1, MF_LUA_HANDLE_SLOT);
    return 1;
}

/* data_of(access) gives the data, and "read", "write" or "rw". */
static int data_of(lua_State *L)
{
    mf_lua_handle *data = mf_lua_derive(L, &mf_lua_data_class, &mf_lua_access_class);
    const mf_lua_data *access = lua_touserdata(L, 1);
    data->object = mf_data_retain(access->handle.object);
    lua_pushstring(L, access->mode == MF_READ ? "read" : access->mode == MF_WRITE ? "write" : "rw");
    return 2;
}

/* is_plain_result(out) gives whether the core's reduce is to have this data or access: one element
 * of a type that C has too, or a token, which it refuses. It gives nil for any other value. */
static int is_plain_result(lua_State *L)
{
    mf_access out;
    if (!mf_lua_to_access(L, 1, &out) || !out.data)
        return 0;
    mf_type type = mf_data_shape(out.data)->type;
    bool is_plain = mf_type_is_number(type) && !mf_type_is_half(type);
    lua_pushboolean(L, type == MF_TOKEN || (is_plain && mf_data_count(out.data) == 1));
    return 1;
}

/* overlaps(a, b) */
static int overlaps(lua_State *L)
{
    lua_pushboolean(L, mf_data_overlaps(check_data(L, 1), check_data(L, 2)));
    return 1;
}

/* byte_offset(data), from the start of its storage. */
static int byte_offset(lua_State *L)
{
    lua_pushnumber(L, (double)mf_data_byte_offset(check_data(L, 1)));
    return 1;
}

/* has_fast_math(ctx) */
static int has_fast_math(lua_State *L)
{
    lua_pushboolean(L, mf_lua_self(L)->fast);
    return 1;
}

/* embedded_text(path) */
static int embedded_text(lua_State *L)
{
    lua_pushstring(L, mf_embedded_find(luaL_checkstring(L, 1))->text);
    return 1;
}

void mf_lua_open_algorithms(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg methods[] = {{"at", at}, {NULL, NULL}};
    static const luaL_Reg natives[] = {
        {"context_of", context_of},           {"data_of", data_of},
        {"is_plain_result", is_plain_result}, {"overlaps", overlaps},
        {"byte_offset", byte_offset},         {"has_fast_math", has_fast_math},
        {"embedded_text", embedded_text},     {NULL, NULL},
    };
    mf_lua_register(L, tables->native, natives);
    mf_lua_push_methods(L, &mf_lua_data_class);
    mf_lua_register(L, lua_gettop(L), methods);
    lua_pop(L, 1);
}
