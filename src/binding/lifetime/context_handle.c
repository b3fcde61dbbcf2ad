#include "binding/lifetime/context_handle.h"

#include "binding/lifetime/closing.h"

MF_LUA_RELEASER(release_context, mf_context_release)

static void finalize_handle(lua_State *L, mf_lua_handle *handle)
{
    mf_lua_context *context = (mf_lua_context *)handle;
    /* If it is waiting to be closed, that must happen while its reference is still there. */
    mf_lua_settle(L, handle->state);
    if (context->root)
        mf_lua_close_context(L, context);
}

const mf_lua_class mf_lua_context_class = {"moonflow.context", "a context", sizeof(mf_lua_context),
                                           release_context, finalize_handle};
