/* The natives under tostring(data). None of them raises, short of Lua's memory. */
#include "binding/objects/display.h"

#include <stdalign.h>

#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/data_handle.h"
#include "binding/lifetime/head.h"
#include "binding/support/interrupt.h"
#include "binding/support/types.h"

/* identify(data) gives its class and address; and, unless it has been collected, its name or "". */
static int identify(lua_State *L)
{
    const mf_lua_handle *handle = mf_lua_test(L, 1, &mf_lua_data_class);
    lua_pushfstring(L, "%s: %p", mf_lua_data_class.name, lua_touserdata(L, 1));
    if (!handle || !handle->object)
        return 1;
    const char *name = mf_data_name(handle->object);
    lua_pushstring(L, name ? name : "");
    return 2;
}

/* peek(data, offset) gives the element that far from its first, or nothing. */
static int peek(lua_State *L)
{
    const mf_lua_handle *handle = mf_lua_test(L, 1, &mf_lua_data_class);
    if (!handle || handle->state->in_task || !handle->context->root ||
        mf_lua_scope(L, handle->context) != handle->context->root)
        return 0;
    alignas(16) char element[MF_MAX_ELEMENT_BYTES];
    mf_lua_allow_interrupt(handle->state);
    mf_status status = mf_data_peek(handle->object, (uint64_t)lua_tonumber(L, 2), element);
    mf_lua_forbid_interrupt();
    if (status != MF_OK)
        return 0;
    mf_lua_push_element(L, mf_data_shape(handle->object)->type, element);
    return 1;
}

void mf_lua_open_display(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg natives[] = {
        {"identify", identify},
        {"peek", peek},
        {NULL, NULL},
    };
    mf_lua_register(L, tables->native, natives);
}
