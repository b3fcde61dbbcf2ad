#include "binding/lifetime/warning.h"

#include <stdio.h>

#include "binding/lifetime/context_handle.h"

static mf_context *core_of(const mf_lua_context *context)
{
    return context ? context->handle.object : NULL;
}

/* (module, message) gives whether mf.on_warning took the message. */
static int call_listener(lua_State *L)
{
    lua_getfield(L, 1, "on_warning");
    bool listens = !lua_isnil(L, -1);
    if (listens) {
        lua_pushvalue(L, 2);
        lua_call(L, 1, 0);
    }
    lua_pushboolean(L, listens);
    return 1;
}

void mf_lua_notify(lua_State *L, mf_lua_context *context, const char *message)
{
    mf_lua_state *state = mf_lua_state_of(L);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_pushcfunction(L, call_listener);
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->module);
    lua_pushstring(L, message);
    mf_lua_call_holding(L, state, 2, 1);
    if (!lua_toboolean(L, -1))
        mf_warning_print(core_of(context), message);
    lua_pop(L, 1);
}

static void give(lua_State *L, mf_lua_context *context, mf_warning *warning)
{
    _Static_assert(sizeof warning->where >= MF_LUA_POSITION_SIZE, "a position must fit");
    char message[MF_WARNING_MESSAGE_SIZE];
    if (!warning->where[0])
        mf_lua_position(L, warning->where);
    if (!mf_warning_is_new(core_of(context), warning))
        return;
    mf_warning_format(warning, message);
    mf_lua_notify(L, context, message);
}

void mf_lua_warn(lua_State *L, mf_lua_context *context, const char *where, const char *text)
{
    mf_warning warning;
    snprintf(warning.where, sizeof warning.where, "%s", where ? where : "");
    snprintf(warning.text, sizeof warning.text, "%s", text);
    bool wanted;
    mf_lua_check(L, mf_warning_check(core_of(context), &warning, &wanted));
    if (wanted)
        give(L, context, &warning);
}

void mf_lua_give_warnings(lua_State *L, mf_lua_context *context)
{
    if (!context) {
        const mf_lua_class *class = mf_lua_class_of(L, 1);
        const mf_lua_handle *self = class ? mf_lua_test(L, 1, class) : NULL;
        context = self ? self->context : NULL;
    }
    for (mf_warning warning;
         context && context->root && mf_warning_take(core_of(context), &warning);)
        give(L, context, &warning);
}
