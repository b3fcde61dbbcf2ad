/* Devices, places and a context's affinity. */
#include "binding/objects/place.h"

#include "binding/lifetime/context_handle.h"
#include "binding/support/value.h"

#define MOST_DEVICES 65

MF_LUA_RELEASER(release_place, mf_place_release)

const mf_lua_class mf_lua_place_class = {"moonflow.place", "a place", sizeof(mf_lua_handle),
                                         release_place, NULL};

mf_place *mf_lua_optional_place(lua_State *L, int index)
{
    if (!index || lua_isnoneornil(L, index))
        return NULL;
    return mf_lua_object(L, index, &mf_lua_place_class, "the place");
}

static int devices(lua_State *L)
{
    mf_lua_check_arity(L, 0);
    mf_device_info infos[MOST_DEVICES] = {0};
    size_t count = 0;
    mf_lua_check(L, mf_devices(infos, MOST_DEVICES, &count));
    lua_newtable(L);
    for (size_t k = 0; k < mf_min(count, MOST_DEVICES); k++) {
        lua_newtable(L);
        mf_lua_set_text(L, "name", infos[k].name);
        mf_lua_set_text(L, "model", infos[k].model);
        mf_lua_set_number(L, "memory_bytes", (double)infos[k].memory_bytes);
        mf_lua_set_number(L, "multiprocessors", infos[k].multiprocessors);
        mf_lua_set_number(L, "capability", infos[k].capability);
        lua_rawseti(L, -2, (int)k + 1);
    }
    return 1;
}

/* passes_over_gpu() gives whether "auto" takes the CPU although there is a GPU. */
static int passes_over_gpu(lua_State *L)
{
    lua_pushboolean(L, mf_device_passed_over("auto") != NULL);
    return 1;
}

/* ---- Places ---- */

static mf_lua_handle *new_place(lua_State *L, int arity)
{
    mf_lua_check_arity(L, arity);
    return mf_lua_new(L, &mf_lua_place_class);
}

/* Ends a constructor. `place` is a pointer so that it is read after the call that sets it. */
static int made(lua_State *L, mf_lua_handle *handle, mf_status status, mf_place *const *place)
{
    mf_lua_check(L, status);
    handle->object = *place;
    return 1;
}

static const char *check_device(lua_State *L)
{
    return lua_isnil(L, 1) ? NULL : mf_lua_check_text(L, 1, "the device's name");
}

static int device(lua_State *L)
{
    mf_lua_handle *handle = new_place(L, 1);
    mf_place *place = NULL;
    return made(L, handle, mf_place_device(check_device(L), &place), &place);
}

static int host(lua_State *L)
{
    mf_lua_handle *handle = new_place(L, 0);
    mf_place *place = NULL;
    return made(L, handle, mf_place_host(&place), &place);
}

static int stream(lua_State *L)
{
    mf_lua_check_allowed(L, mf_lua_state_of(L), "raw streams");
    mf_lua_handle *handle = new_place(L, 1);
    void *address = mf_lua_check_address(L, 1, "the stream");
    mf_place *place = NULL;
    return made(L, handle, mf_place_stream(address, &place), &place);
}

static int green(lua_State *L)
{
    mf_lua_check_allowed(L, mf_lua_state_of(L), "green contexts");
    mf_lua_handle *handle = new_place(L, 2);
    mf_place *place = NULL;
    if (lua_isnil(L, 2) && !lua_isstring(L, 1)) {
        void *address = mf_lua_check_address(L, 1, "the green context");
        return made(L, handle, mf_place_green_handle(address, &place), &place);
    }
    uint32_t count = (uint32_t)mf_lua_check_count(L, 2, INT32_MAX, "sm_count");
    return made(L, handle, mf_place_green(check_device(L), count, &place), &place);
}

static int index_place(lua_State *L)
{
    const mf_place *place = mf_lua_object(L, 1, &mf_lua_place_class, "self");
    if (mf_lua_key_is(L, "kind"))
        lua_pushstring(L, mf_place_kind(place));
    else if (mf_lua_key_is(L, "device"))
        mf_lua_push_borrowed(L, mf_place_device_name(place));
    else
        lua_pushnil(L);
    return 1;
}

static int equal(lua_State *L)
{
    const mf_lua_handle *a = mf_lua_test(L, 1, &mf_lua_place_class);
    const mf_lua_handle *b = mf_lua_test(L, 2, &mf_lua_place_class);
    lua_pushboolean(L, a && b && mf_place_equal(a->object, b->object));
    return 1;
}

/* ---- Affinity ---- */

static mf_context *usable_self(lua_State *L)
{
    mf_context *context = mf_lua_enter(L, mf_lua_self(L));
    mf_lua_check(L, mf_context_check(context));
    return context;
}

static int push_affinity(lua_State *L)
{
    mf_context *context = usable_self(L);
    int count = lua_gettop(L) - 1;
    if (count < 1 || count > MF_MAX_STREAMS)
        mf_lua_fail(L, MF_INVALID_VALUE, "an affinity has 1 to %d places", MF_MAX_STREAMS);
    mf_place *places[MF_MAX_STREAMS];
    for (int k = 0; k < count; k++)
        places[k] = mf_lua_object(L, k + 2, &mf_lua_place_class, "an argument");
    mf_lua_check(L, mf_push_affinity(context, places, (size_t)count));
    return 0;
}

static int pop_affinity(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    mf_lua_check(L, mf_pop_affinity(usable_self(L)));
    return 0;
}

static int current_affinity(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    lua_newtable(L);
    for (size_t k = 0;; k++) {
        /* The list is fetched anew after each allocation, as a finalizer may have popped it. */
        mf_lua_handle *handle = mf_lua_new(L, &mf_lua_place_class);
        size_t count = 0;
        mf_place *const *places = mf_current_affinity(usable_self(L), &count);
        if (k >= count)
            break;
        handle->object = mf_place_retain(places[k]);
        lua_rawseti(L, 2, (int)k + 1);
    }
    lua_settop(L, 2);
    return 1;
}

static int current_place(lua_State *L)
{
    mf_lua_handle *handle = new_place(L, 1);
    handle->object = mf_place_retain(mf_current_place(usable_self(L)));
    return 1;
}

void mf_lua_open_places(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg methods[] = {{"__index", index_place}, {"__eq", equal}, {NULL, NULL}};
    static const luaL_Reg constructors[] = {
        {"device", device}, {"host", host}, {"stream", stream}, {"green", green}, {NULL, NULL},
    };
    static const luaL_Reg functions[] = {{"devices", devices}, {NULL, NULL}};
    static const luaL_Reg natives[] = {{"passes_over_gpu", passes_over_gpu}, {NULL, NULL}};
    static const luaL_Reg context_methods[] = {
        {"push_affinity", push_affinity},
        {"pop_affinity", pop_affinity},
        {"current_affinity", current_affinity},
        {"current_place", current_place},
        {NULL, NULL},
    };
    mf_lua_define(L, &mf_lua_place_class, methods);
    mf_lua_register(L, tables->module, functions);
    mf_lua_register(L, tables->native, natives);
    mf_lua_register(L, tables->context, context_methods);
    lua_newtable(L);
    mf_lua_register(L, lua_gettop(L), constructors);
    lua_setfield(L, tables->module, "place");
}
