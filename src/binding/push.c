/* The mf_lua_push_* calls of moonflow.h, with which a host hands its objects to a script. Each
 * opens the module if need be, so they are in the top layer. */
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/data_handle.h"
#include "binding/lifetime/pin.h"
#include "binding/module.h"
#include "binding/objects/context.h"
#include "binding/objects/graph.h"

void mf_lua_push_context(lua_State *L, mf_context *core)
{
    mf_lua_open(L);
    if (!core)
        mf_lua_fail(L, MF_INVALID_VALUE, "the host pushed a null context");
    mf_lua_context *context = mf_lua_find(L, &mf_lua_context_class, core);
    if (!context) {
        context = mf_lua_new(L, &mf_lua_context_class);
        context->handle.object = mf_context_retain(core);
        mf_lua_complete_context(L, context);
        mf_warnings_hold(core, true);
    }
    mf_lua_share(L, context);
}

/* Pushes a new handle that keeps alive a context which the host holds. */
static void *adopt(lua_State *L, const mf_lua_class *class, mf_context *context)
{
    mf_lua_push_context(L, context);
    mf_lua_handle *handle = mf_lua_new(L, class);
    mf_lua_inherit(L, handle, -2);
    lua_remove(L, -2);
    return handle;
}

void mf_lua_push_data(lua_State *L, mf_data *data)
{
    mf_lua_open(L);
    if (!data)
        mf_lua_fail(L, MF_INVALID_VALUE, "the host pushed null data");
    mf_lua_handle *handle = adopt(L, &mf_lua_data_class, mf_data_context(data));
    handle->object = mf_data_retain(data);
    mf_data_set_quota(data, handle->state->quota);
}

void mf_lua_push_graph(lua_State *L, mf_graph *graph)
{
    mf_lua_open(L);
    if (!graph)
        mf_lua_fail(L, MF_INVALID_VALUE, "the host pushed a null graph");
    mf_lua_handle *handle = adopt(L, &mf_lua_graph_class, mf_graph_context(graph));
    handle->object = mf_graph_retain(graph);
}
