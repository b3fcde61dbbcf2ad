/* Handles: userdata that hold one reference to an object of the core. Their metatables are hidden
 * from scripts and filed in the registry under the address of their class. */
#include "binding/support/handle.h"

const mf_lua_class mf_lua_buffer_class = {"moonflow.buffer", "a buffer", sizeof(mf_lua_handle),
                                          free, NULL};

MF_LUA_RELEASER(release_text, mf_string_release)

const mf_lua_class mf_lua_text_class = {"moonflow.text", "a text", sizeof(mf_lua_handle),
                                        release_text, NULL};

static void push_metatable(lua_State *L, const mf_lua_class *class)
{
    lua_pushlightuserdata(L, (void *)class);
    lua_rawget(L, LUA_REGISTRYINDEX);
}

static int collect_handle(lua_State *L)
{
    const mf_lua_class *class = lua_touserdata(L, lua_upvalueindex(1));
    mf_lua_handle *handle = mf_lua_test(L, 1, class);
    if (!handle)
        return 0;
    handle->tag = 0;
    if (class->finalize)
        class->finalize(L, handle);
    if (class->release && handle->object)
        mf_lua_release(handle->state, class->release, handle->object);
    mf_lua_settle(L, handle->state);
    return 0;
}

static int show_handle(lua_State *L)
{
    const mf_lua_class *class = lua_touserdata(L, lua_upvalueindex(1));
    lua_pushfstring(L, "%s: %p", class->name, lua_touserdata(L, 1));
    return 1;
}

static void set_class_function(lua_State *L, const mf_lua_class *class, const char *name,
                               lua_CFunction function)
{
    lua_pushlightuserdata(L, (void *)class);
    lua_pushcclosure(L, function, 1);
    lua_setfield(L, -2, name);
}

void mf_lua_define(lua_State *L, const mf_lua_class *class, const luaL_Reg *methods)
{
    lua_pushlightuserdata(L, (void *)class);
    lua_newtable(L);
    int metatable = lua_gettop(L);
    set_class_function(L, class, "__gc", collect_handle);
    set_class_function(L, class, "__tostring", show_handle);
    lua_pushstring(L, class->name);
    lua_setfield(L, metatable, "__metatable");
    lua_pushlightuserdata(L, (void *)class);
    lua_setfield(L, metatable, "__moonflow");

    lua_newtable(L);
    int table = lua_gettop(L);
    lua_pushvalue(L, table);
    lua_setfield(L, metatable, "__index");
    lua_pushvalue(L, table);
    lua_setfield(L, metatable, "methods");
    for (; methods && methods->name; methods++) {
        bool is_index = strcmp(methods->name, "__index") == 0;
        if (is_index)
            lua_pushvalue(L, table);
        lua_pushcclosure(L, methods->func, is_index);
        lua_setfield(L, methods->name[0] == '_' ? metatable : table, methods->name);
    }
    lua_pop(L, 1);
    lua_rawset(L, LUA_REGISTRYINDEX);
}

void mf_lua_push_methods(lua_State *L, const mf_lua_class *class)
{
    push_metatable(L, class);
    lua_getfield(L, -1, "methods");
    lua_remove(L, -2);
}

int mf_lua_find_method(lua_State *L)
{
    lua_settop(L, 2);
    lua_rawget(L, lua_upvalueindex(1));
    return 1;
}

bool mf_lua_key_is(lua_State *L, const char *key)
{
    return lua_type(L, 2) == LUA_TSTRING && strcmp(lua_tostring(L, 2), key) == 0;
}

void *mf_lua_new(lua_State *L, const mf_lua_class *class)
{
    mf_lua_state *state = mf_lua_state_of(L);
    if (state->closed)
        mf_lua_fail(L, MF_INVALID_STATE, "the Lua state is being closed");
    mf_lua_settle(L, state);
    mf_lua_handle *handle = lua_newuserdata(L, class->size);
    memset(handle, 0, class->size);
    handle->tag = (uintptr_t)handle ^ (uintptr_t) class;
    handle->state = state;
    push_metatable(L, class);
    lua_setmetatable(L, -2);
    return handle;
}

void mf_lua_inherit(lua_State *L, mf_lua_handle *handle, int index)
{
    handle->context = ((mf_lua_handle *)lua_touserdata(L, index))->context;
    lua_getfenv(L, index);
    lua_setfenv(L, -2);
}

void *mf_lua_derive(lua_State *L, const mf_lua_class *class, const mf_lua_class *parent)
{
    if (lua_gettop(L) == 0)
        lua_pushnil(L);
    mf_lua_handle *handle = mf_lua_new(L, class);
    mf_lua_expect(L, 1, parent, "self");
    mf_lua_inherit(L, handle, 1);
    return handle;
}

int mf_lua_same_object(lua_State *L, const mf_lua_class *class)
{
    const mf_lua_handle *a = mf_lua_test(L, 1, class);
    const mf_lua_handle *b = mf_lua_test(L, 2, class);
    lua_pushboolean(L, a && b && a->object && a->object == b->object);
    return 1;
}

void *mf_lua_find(lua_State *L, const mf_lua_class *class, void *object)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, mf_lua_state_of(L)->weak);
    lua_pushlightuserdata(L, object);
    lua_rawget(L, -2);
    lua_remove(L, -2);
    void *handle = mf_lua_test(L, -1, class);
    if (!handle)
        lua_pop(L, 1);
    return handle;
}

void mf_lua_intern(lua_State *L, mf_lua_handle *top)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, top->state->weak);
    lua_pushlightuserdata(L, top->object);
    lua_pushvalue(L, -3);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}
