/* The registry of stream pools, and its pools. */
#include "binding/objects/resources.h"

#include "binding/lifetime/context_handle.h"
#include "binding/objects/place.h"
#include "binding/support/value.h"

MF_LUA_RELEASER(release_resources, mf_resources_release)
MF_LUA_RELEASER(release_place, mf_place_release)

const mf_lua_class mf_lua_resources_class = {"moonflow.resources", "a registry",
                                             sizeof(mf_lua_handle), release_resources, NULL};

/* A pool belongs to its registry or to its place, so the handle holds both. */
typedef struct pool_handle {
    mf_lua_handle handle; /* of the mf_resources */
    mf_place *place;      /* one reference */
    mf_pool *pool;        /* borrowed */
} pool_handle;

static void finalize_pool(lua_State *L, mf_lua_handle *handle)
{
    (void)L;
    mf_lua_release(handle->state, release_place, ((pool_handle *)handle)->place);
}

static const mf_lua_class pool_class = {"moonflow.pool", "a pool", sizeof(pool_handle),
                                        release_resources, finalize_pool};

static uint32_t check_pool_size(lua_State *L, int index, const char *what)
{
    if (!index)
        return 0;
    uint32_t size = (uint32_t)mf_lua_check_count(L, index, MF_MAX_STREAMS, what);
    if (size == 0)
        mf_lua_fail(L, MF_INVALID_VALUE, "the %s pool needs at least one stream", what);
    return size;
}

/* mf.resources([options]) */
static int new_resources(lua_State *L)
{
    static const char *const names[] = {"compute", "data", NULL};
    mf_lua_check_arity(L, 1);
    mf_lua_handle *handle = mf_lua_new(L, &mf_lua_resources_class);
    int at[2];
    mf_lua_check_options(L, 1, names, at);
    uint32_t compute = check_pool_size(L, at[0], names[0]);
    uint32_t data = check_pool_size(L, at[1], names[1]);
    mf_resources *resources;
    mf_lua_check(L, mf_resources_create(compute, data, &resources));
    handle->object = resources;
    lua_settop(L, 2);
    return 1;
}

static int context_resources(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    mf_lua_handle *handle = mf_lua_new(L, &mf_lua_resources_class);
    const mf_context *context = mf_lua_enter(L, mf_lua_self(L));
    mf_lua_check(L, mf_context_check(context));
    handle->object = mf_resources_retain(mf_context_resources(context));
    return 1;
}

static mf_resources *self(lua_State *L)
{
    return mf_lua_object(L, 1, &mf_lua_resources_class, "self");
}

static int size(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    lua_pushnumber(L, (double)mf_resources_size(self(L)));
    return 1;
}

/* r:pools(place) gives {compute = pool, data = pool}. */
static int pools(lua_State *L)
{
    mf_lua_check_arity(L, 2);
    lua_createtable(L, 0, 2);
    pool_handle *compute = mf_lua_new(L, &pool_class);
    pool_handle *data = mf_lua_new(L, &pool_class);
    mf_resources *resources = self(L);
    mf_place *place = mf_lua_object(L, 2, &mf_lua_place_class, "the place");
    mf_lua_check(L, mf_resources_pools(resources, place, &compute->pool, &data->pool));
    compute->handle.object = mf_resources_retain(resources);
    compute->place = mf_place_retain(place);
    data->handle.object = mf_resources_retain(resources);
    data->place = mf_place_retain(place);
    lua_setfield(L, 3, "data");
    lua_setfield(L, 3, "compute");
    return 1;
}

static int same_resources(lua_State *L)
{
    return mf_lua_same_object(L, &mf_lua_resources_class);
}

static int next_stream(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    const pool_handle *pool = mf_lua_expect(L, 1, &pool_class, "self");
    mf_lua_check_allowed(L, pool->handle.state, "raw streams");
    void *stream = NULL;
    mf_lua_check(L, mf_pool_next(pool->pool, &stream));
    mf_lua_push_pointer(L, stream, MF_TOKEN, false);
    return 1;
}

static int pool_size(lua_State *L)
{
    const pool_handle *pool = mf_lua_expect(L, 1, &pool_class, "self");
    lua_pushnumber(L, (double)mf_pool_size(pool->pool));
    return 1;
}

static int same_pool(lua_State *L)
{
    const pool_handle *a = mf_lua_test(L, 1, &pool_class);
    const pool_handle *b = mf_lua_test(L, 2, &pool_class);
    lua_pushboolean(L, a && b && a->pool == b->pool);
    return 1;
}

void mf_lua_open_resources(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg methods[] = {
        {"size", size},
        {"pools", pools},
        {"__eq", same_resources},
        {NULL, NULL},
    };
    static const luaL_Reg pool_methods[] = {
        {"next", next_stream},
        {"__len", pool_size},
        {"__eq", same_pool},
        {NULL, NULL},
    };
    static const luaL_Reg functions[] = {{"resources", new_resources}, {NULL, NULL}};
    static const luaL_Reg context_methods[] = {{"resources", context_resources}, {NULL, NULL}};
    mf_lua_define(L, &mf_lua_resources_class, methods);
    mf_lua_define(L, &pool_class, pool_methods);
    mf_lua_register(L, tables->module, functions);
    mf_lua_register(L, tables->context, context_methods);
}
