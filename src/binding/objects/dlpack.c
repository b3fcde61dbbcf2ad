#include "binding/objects/dlpack.h"

#include "binding/lifetime/call.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/head.h"
#include "binding/lifetime/pressure.h"
#include "binding/objects/elements.h"
#include "binding/support/value.h"

static void *optional_stream(lua_State *L, int index)
{
    return lua_isnil(L, index) ? NULL : mf_lua_check_address(L, index, "the stream");
}

/* d:to_dlpack([stream]) */
static int to_dlpack(lua_State *L)
{
    mf_lua_check_arity(L, 2);
    const mf_lua_handle *data = mf_lua_expect(L, 1, &mf_lua_data_class, "self");
    mf_lua_check_allowed(L, data->state, "raw pointers");
    void *stream = optional_stream(L, 2);
    struct DLManagedTensorVersioned *tensor = NULL;
    mf_lua_enter_root(L, data->context, "to_dlpack");
    mf_lua_leave(L, data->context, mf_data_to_dlpack(data->object, stream, &tensor));
    mf_lua_push_pointer(L, tensor, MF_TOKEN, false);
    return 1;
}

/* ctx:from_dlpack(pointer[, stream]) */
static int from_dlpack(lua_State *L)
{
    mf_lua_check_arity(L, 3);
    mf_lua_check_allowed(L, mf_lua_self(L)->handle.state, "raw pointers");
    void *tensor = mf_lua_check_address(L, 2, "the tensor");
    void *stream = optional_stream(L, 3);
    mf_lua_make_room(L, 0);
    mf_lua_data *data = mf_lua_derive(L, &mf_lua_data_class, &mf_lua_context_class);
    mf_context *context = mf_lua_enter_root(L, data->handle.context, "from_dlpack");
    mf_data *core;
    mf_lua_check(L, mf_data_from_dlpack(context, tensor, stream, &core));
    data->handle.object = core;
    mf_lua_declare(L, data, mf_lua_shape_bytes(mf_data_shape(core)));
    return 1;
}

void mf_lua_open_dlpack(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg context_methods[] = {{"from_dlpack", from_dlpack}, {NULL, NULL}};
    static const luaL_Reg data_methods[] = {{"to_dlpack", to_dlpack}, {NULL, NULL}};
    mf_lua_register(L, tables->context, context_methods);
    mf_lua_push_methods(L, &mf_lua_data_class);
    mf_lua_register(L, lua_gettop(L), data_methods);
    lua_pop(L, 1);
}
