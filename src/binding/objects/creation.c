/* The methods of a context that make data. Each works out the shape, makes room for it, and only
 * then makes the handle, because making room may run finalizers. */
#include "binding/objects/creation.h"

#include "binding/lifetime/anchor.h"
#include "binding/lifetime/call.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/guard.h"
#include "binding/lifetime/head.h"
#include "binding/lifetime/pressure.h"
#include "binding/objects/elements.h"
#include "binding/objects/place.h"
#include "binding/support/types.h"

static mf_shape check_type(lua_State *L)
{
    mf_lua_self(L);
    return (mf_shape){.type = mf_lua_check_type(L, 2, "the type")};
}

mf_shape mf_lua_check_shape(lua_State *L, int last)
{
    mf_shape shape = check_type(L);
    mf_lua_check_extents(L, 3, last, &shape);
    if (mf_lua_shape_bytes(&shape) > INT64_MAX)
        mf_lua_fail(L, MF_INVALID_VALUE, "the data is too large: its size overflows 63 bits");
    return shape;
}

static mf_lua_data *new_handle(lua_State *L, uint64_t bytes)
{
    mf_lua_make_room(L, bytes);
    return mf_lua_derive(L, &mf_lua_data_class, &mf_lua_context_class);
}

static int create(lua_State *L, const mf_shape *shape)
{
    uint64_t bytes = mf_lua_shape_bytes(shape);
    mf_lua_data *data = new_handle(L, bytes);
    mf_data *core;
    mf_lua_check(L, mf_data_create(mf_lua_enter(L, data->handle.context), shape, &core));
    data->handle.object = core;
    mf_lua_declare(L, data, bytes);
    return 1;
}

/* Creates data and calls `method` on it, with the value on top of the stack. */
static int create_with(lua_State *L, const mf_shape *shape, lua_CFunction method)
{
    create(L, shape);
    lua_replace(L, 1);
    lua_replace(L, 2);
    lua_settop(L, 2);
    return method(L);
}

static int data(lua_State *L)
{
    mf_shape shape = mf_lua_check_shape(L, lua_gettop(L));
    return create(L, &shape);
}

static int token(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    return create(L, &(mf_shape){.type = MF_TOKEN});
}

static int zeros(lua_State *L)
{
    mf_shape shape = mf_lua_check_shape(L, lua_gettop(L));
    lua_pushinteger(L, 0);
    return create_with(L, &shape, mf_lua_fill);
}

static int scalar(lua_State *L)
{
    mf_lua_check_arity(L, 3);
    mf_shape shape = check_type(L);
    if (lua_isnil(L, 3))
        lua_pushinteger(L, 0);
    return create_with(L, &shape, mf_lua_fill);
}

static int from(lua_State *L)
{
    mf_lua_check_arity(L, 3);
    mf_shape shape = check_type(L);
    mf_lua_measure_tables(L, 3, &shape);
    return create_with(L, &shape, mf_lua_set);
}

static int temp(lua_State *L)
{
    mf_shape shape = mf_lua_check_shape(L, lua_gettop(L));
    uint64_t bytes = mf_lua_shape_bytes(&shape);
    /* A scope's temps are freed with the scope, not by the collector, so they count only against a
     * cap. */
    mf_lua_context *context = mf_lua_self(L);
    if (mf_lua_scope(L, context) != context->root && !context->handle.state->limits.memory_bytes)
        bytes = 0;
    mf_lua_data *data = new_handle(L, bytes);
    mf_data *core;
    mf_lua_check(L, mf_data_temp(mf_lua_scope(L, context), &shape, &core));
    data->handle.object = core;
    mf_lua_declare(L, data, bytes);
    return 1;
}

static mf_status try_pinned(lua_State *L)
{
    mf_shape shape = mf_lua_check_shape(L, lua_gettop(L));
    mf_lua_check_allowed(L, mf_lua_state_of(L), "raw pointers");
    uint64_t bytes = mf_lua_shape_bytes(&shape);
    mf_lua_data *data = new_handle(L, bytes);
    mf_data *core;
    void *pointer;
    MF_TRY(mf_data_pinned(mf_lua_enter(L, data->handle.context), &shape, &core, &pointer));
    data->handle.object = core;
    mf_lua_declare(L, data, bytes);
    mf_lua_push_pointer(L, pointer, shape.type, false);
    return MF_OK;
}

static int pinned(lua_State *L)
{
    mf_lua_try(L, try_pinned);
    return 2;
}

/* ---- Wrapping ---- */

/* Leaves the stack as `(ctx, type, dims..., pointer, options)`, and gives the shape. */
static mf_shape arrange_wrap(lua_State *L)
{
    if (lua_gettop(L) < 3)
        lua_settop(L, 3);
    int last = lua_gettop(L);
    bool is_shape = last == 4 && lua_istable(L, last) && lua_objlen(L, last) > 0;
    bool has_options =
        last > 3 && ((lua_istable(L, last) && !is_shape) || (last > 4 && lua_isnil(L, last)));
    if (!has_options)
        lua_pushnil(L);
    lua_pushvalue(L, 3);
    lua_remove(L, 3);
    lua_insert(L, -2);
    return mf_lua_check_shape(L, lua_gettop(L) - 2);
}

static mf_lua_memory check_wrapped(lua_State *L, int index, const mf_shape *shape, bool placed)
{
    mf_lua_memory memory = {.size = UINT64_MAX};
    mf_arg address;
    if (!mf_lua_to_memory(L, index, shape->type, &memory)) {
        /* A CUdeviceptr is an integer. */
        if (!placed || !mf_lua_to_number(L, index, &address) || address.kind != MF_ARG_UNSIGNED)
            mf_lua_wrong(L, index, "the memory", "an FFI array or pointer");
        memcpy((void *)&memory.address, &address.as.unsigned_integer, sizeof memory.address);
    }
    mf_lua_check_room(L, &memory, shape);
    return memory;
}

/* ctx:wrap(type, pointer, dims...[, options]) */
static int wrap(lua_State *L)
{
    static const char *const names[] = {"place", "owner", NULL};
    mf_lua_check_allowed(L, mf_lua_self(L)->handle.state, "raw pointers");
    mf_shape shape = arrange_wrap(L);
    int pointer = lua_gettop(L) - 1;
    int at[2];
    mf_lua_check_options(L, pointer + 1, names, at);

    lua_createtable(L, 2, 0);
    int kept = lua_gettop(L);
    lua_pushvalue(L, pointer);
    lua_rawseti(L, kept, 1);
    lua_pushvalue(L, at[1] ? at[1] : pointer);
    lua_rawseti(L, kept, 2);
    mf_lua_renew_guard(L);
    uint64_t bytes = mf_lua_shape_bytes(&shape);
    mf_lua_data *data = new_handle(L, bytes);

    mf_place *place = mf_lua_optional_place(L, at[0]);
    bool on_device = place && strcmp(mf_place_kind(place), "host") != 0;
    mf_lua_memory memory = check_wrapped(L, pointer, &shape, on_device);
    mf_context *context = mf_lua_enter(L, data->handle.context);
    mf_payload owner = mf_lua_anchor_value(L, data->handle.context, kept, sizeof(mf_lua_anchor));
    mf_data *core;
    mf_lua_check(L, mf_data_wrap(context, &shape, memory.address, place, &owner, &core));
    data->handle.object = core;
    if (memory.read_only)
        mf_lua_check(L, mf_data_set_read_only(core));
    mf_lua_declare(L, data, bytes);
    return 1;
}

void mf_lua_open_creation(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg methods[] = {
        {"data", data}, {"token", token}, {"zeros", zeros}, {"scalar", scalar},
        {"from", from}, {"temp", temp},   {"wrap", wrap},   {NULL, NULL},
    };
    static const luaL_Reg natives[] = {{"pinned", pinned}, {NULL, NULL}};
    mf_lua_register(L, tables->context, methods);
    mf_lua_register(L, tables->native, natives);
}
