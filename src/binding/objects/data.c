/* Logical data and accesses: their fields, views and the methods that move no elements. */
#include "binding/objects/data.h"

#include "binding/lifetime/call.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/head.h"
#include "binding/lifetime/pin.h"
#include "binding/lifetime/pressure.h"
#include "binding/objects/elements.h"
#include "binding/objects/place.h"
#include "binding/support/types.h"

#define MOST_PARTS (1 << 20)

static mf_lua_data *self_handle(lua_State *L)
{
    return mf_lua_expect(L, 1, &mf_lua_data_class, "self");
}

static mf_data *self(lua_State *L)
{
    return self_handle(L)->handle.object;
}

mf_data *mf_lua_check_data(lua_State *L, int index)
{
    mf_lua_handle *handle = mf_lua_expect(L, index, &mf_lua_data_class, "the value");
    mf_lua_share(L, handle->context);
    return handle->object;
}

/* ---- Fields ---- */

static int push_list(lua_State *L, const uint64_t *values, uint32_t count)
{
    lua_createtable(L, (int)count, 0);
    for (uint32_t k = 0; k < count; k++) {
        lua_pushnumber(L, (double)values[k]);
        lua_rawseti(L, -2, (int)k + 1);
    }
    return 1;
}

static int index_data(lua_State *L)
{
    lua_pushvalue(L, 2);
    lua_rawget(L, lua_upvalueindex(1));
    if (!lua_isnil(L, -1))
        return 1;
    mf_shape shape = *mf_data_shape(self(L));
    if (mf_lua_key_is(L, "shape"))
        return push_list(L, shape.extents, shape.rank);
    if (mf_lua_key_is(L, "strides"))
        return push_list(L, shape.strides, shape.rank);
    if (mf_lua_key_is(L, "type"))
        mf_lua_push_type(L, shape.type);
    else if (lua_type(L, 2) == LUA_TNUMBER)
        mf_lua_fail(L, MF_INVALID_VALUE, "data is indexed only inside a kernel; use get");
    return 1;
}

static int assign(lua_State *L)
{
    mf_lua_fail(L, MF_INVALID_VALUE, "data is assigned to only inside a kernel; use set");
}

static int length(lua_State *L)
{
    lua_pushnumber(L, (double)mf_data_count(self(L)));
    return 1;
}

static int equal(lua_State *L)
{
    return mf_lua_same_object(L, &mf_lua_data_class);
}

/* ---- Accesses ---- */

static int new_access(lua_State *L, mf_mode mode)
{
    mf_lua_check_arity(L, 1);
    mf_lua_data *access = mf_lua_derive(L, &mf_lua_access_class, &mf_lua_data_class);
    access->handle.object = mf_data_retain(self(L));
    access->mode = mode;
    return 1;
}

static int for_reading(lua_State *L)
{
    return new_access(L, MF_READ);
}

static int for_writing(lua_State *L)
{
    return new_access(L, MF_WRITE);
}

static int for_updating(lua_State *L)
{
    return new_access(L, MF_READ_WRITE);
}

/* ---- Views ---- */

static int push_view(lua_State *L, size_t rank, const uint64_t *first, const uint64_t *count)
{
    mf_lua_handle *view = mf_lua_derive(L, &mf_lua_data_class, &mf_lua_data_class);
    mf_data *core;
    mf_lua_check(L, mf_data_view(self(L), rank, first, count, &core));
    view->object = core;
    return 1;
}

static int slice(lua_State *L)
{
    mf_lua_check_arity(L, 3);
    self(L);
    uint64_t first = mf_lua_check_count(L, 2, INT64_MAX, "first");
    uint64_t count = mf_lua_check_count(L, 3, INT64_MAX, "count");
    return push_view(L, 1, &first, &count);
}

static int split(lua_State *L)
{
    mf_lua_check_arity(L, 2);
    uint64_t extent = mf_data_shape(self(L))->extents[0];
    uint64_t parts = mf_lua_check_count(L, 2, MOST_PARTS, "the number of parts");
    if (parts == 0)
        mf_lua_fail(L, MF_INVALID_VALUE, "the number of parts must be at least 1");
    lua_createtable(L, (int)parts, 0);
    for (uint64_t k = 0, first = 0; k < parts; k++) {
        uint64_t count = extent / parts + (k < extent % parts);
        push_view(L, 1, &first, &count);
        lua_rawseti(L, -2, (int)k + 1);
        first += count;
    }
    return 1;
}

/* d:view({first, count}, ...) */
static int view(lua_State *L)
{
    self(L);
    int rank = lua_gettop(L) - 1;
    if (rank < 1 || rank > MF_MAX_RANK)
        mf_lua_fail(L, MF_INVALID_VALUE, "a view takes 1 to %d ranges, not %d", MF_MAX_RANK, rank);
    uint64_t first[MF_MAX_RANK];
    uint64_t count[MF_MAX_RANK];
    for (int k = 0; k < rank; k++) {
        if (mf_lua_check_list(L, k + 2, INT32_MAX, "a range") != 2)
            mf_lua_fail(L, MF_INVALID_VALUE, "a range must be {first, count}");
        lua_rawgeti(L, k + 2, 1);
        lua_rawgeti(L, k + 2, 2);
        first[k] = mf_lua_check_count(L, -2, INT64_MAX, "first");
        count[k] = mf_lua_check_count(L, -1, INT64_MAX, "count");
        lua_pop(L, 2);
    }
    return push_view(L, (size_t)rank, first, count);
}

static int reshape(lua_State *L)
{
    mf_shape shape;
    self(L);
    mf_lua_check_extents(L, 2, lua_gettop(L), &shape);
    mf_lua_handle *view = mf_lua_derive(L, &mf_lua_data_class, &mf_lua_data_class);
    mf_data *core;
    mf_lua_check(L, mf_data_reshape(self(L), shape.rank, shape.extents, &core));
    view->object = core;
    return 1;
}

/* ---- Other methods ---- */

/* Self, for a method with `arity` arguments. `fence` names it if it is an error in a scope. */
static mf_data *enter(lua_State *L, int arity, const char *fence)
{
    mf_lua_check_arity(L, arity);
    const mf_lua_handle *handle = &self_handle(L)->handle;
    if (fence)
        mf_lua_enter_root(L, handle->context, fence);
    else
        mf_lua_enter(L, handle->context);
    return handle->object;
}

static int return_self(lua_State *L, mf_status status)
{
    mf_lua_leave(L, self_handle(L)->handle.context, status);
    lua_settop(L, 1);
    return 1;
}

static int named(lua_State *L)
{
    mf_data *data = enter(L, 2, NULL);
    return return_self(L, mf_data_set_name(data, mf_lua_check_text(L, 2, "the name")));
}

static int read_only(lua_State *L)
{
    return return_self(L, mf_data_set_read_only(enter(L, 1, NULL)));
}

static int free_data(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    mf_lua_data *data = self_handle(L);
    mf_data_free(data->handle.object);
    mf_lua_undeclare(data);
    return 0;
}

static int touch(lua_State *L)
{
    mf_data *data = enter(L, 1, NULL);
    return return_self(L,
                       mf_data_touch_from(mf_lua_scope(L, self_handle(L)->handle.context), data));
}

static int detach(lua_State *L)
{
    return_self(L, mf_data_detach(enter(L, 1, "detach")));
    return 0;
}

static int order_with_stream(lua_State *L, const char *call,
                             mf_status (*order)(mf_data *data, void *stream))
{
    mf_lua_check_allowed(L, self_handle(L)->handle.state, "raw streams");
    void *stream = mf_lua_check_address(L, 2, "the stream");
    return return_self(L, order(enter(L, 2, call), stream));
}

static int acquire(lua_State *L)
{
    return order_with_stream(L, "acquire", mf_data_acquire_stream);
}

static int release(lua_State *L)
{
    return order_with_stream(L, "release", mf_data_release_stream);
}

static int prefetch(lua_State *L)
{
    mf_data *data = enter(L, 2, NULL);
    return return_self(L, mf_data_prefetch(data, mf_lua_optional_place(L, 2)));
}

static int flush(lua_State *L)
{
    return return_self(L, mf_data_flush(enter(L, 1, "the flush of data")));
}

static int ready(lua_State *L)
{
    bool idle = false;
    return_self(L, mf_data_ready(enter(L, 1, NULL), &idle));
    lua_pushboolean(L, idle);
    return 1;
}

/* set_data_metamethod(name, fn) */
static int set_data_metamethod(lua_State *L)
{
    lua_settop(L, 2);
    lua_pushlightuserdata(L, (void *)&mf_lua_data_class);
    lua_rawget(L, LUA_REGISTRYINDEX);
    lua_insert(L, 1);
    lua_rawset(L, 1);
    return 0;
}

void mf_lua_open_data(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg methods[] = {
        {"get", mf_lua_get},    {"set", mf_lua_set},
        {"fill", mf_lua_fill},  {"copy", mf_lua_copy},
        {"read", for_reading},  {"write", for_writing},
        {"rw", for_updating},   {"slice", slice},
        {"split", split},       {"view", view},
        {"reshape", reshape},   {"named", named},
        {"free", free_data},    {"read_only", read_only},
        {"touch", touch},       {"detach", detach},
        {"acquire", acquire},   {"release", release},
        {"prefetch", prefetch}, {"flush", flush},
        {"ready", ready},       {"__index", index_data},
        {"__newindex", assign}, {"__len", length},
        {"__eq", equal},        {NULL, NULL},
    };
    static const luaL_Reg natives[] = {{"set_data_metamethod", set_data_metamethod}, {NULL, NULL}};
    mf_lua_register(L, tables->native, natives);
    mf_lua_define(L, &mf_lua_access_class, NULL);
    mf_lua_define(L, &mf_lua_data_class, methods);
    mf_lua_push_methods(L, &mf_lua_data_class);
    lua_setfield(L, tables->native, "Data");
}
