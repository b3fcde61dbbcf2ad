/* The one error path. Every failure leaves as "script.lua:12: moonflow: code: message", at the
 * innermost caller that is neither C nor one of the embedded Lua files. */
#include "binding/support/error.h"

#include <stdio.h>

#include "binding/support/class.h"
#include "binding/support/interrupt.h"

#define MOST_MESSAGE_BYTES 32768

static const char embedded_prefix[] = "=moonflow.";

void mf_lua_position(lua_State *L, char position[MF_LUA_POSITION_SIZE])
{
    lua_Debug frame;
    position[0] = '\0';
    for (int level = 1; lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sl", &frame);
        if (frame.currentline > 0 &&
            strncmp(frame.source, embedded_prefix, sizeof embedded_prefix - 1) != 0) {
            snprintf(position, MF_LUA_POSITION_SIZE, "%s:%d", frame.short_src, frame.currentline);
            return;
        }
    }
}

/* lua_pushfstring may run finalizers before it formats, and they may replace mf_last_error(). */
const char *mf_lua_push_message(lua_State *L, const char *code, const char *text)
{
    char position[MF_LUA_POSITION_SIZE];
    mf_lua_position(L, position);
    char copy[MOST_MESSAGE_BYTES];
    snprintf(copy, sizeof copy, "%s", text);
    return lua_pushfstring(L, "%s%smoonflow: %s: %s", position, position[0] ? ": " : "", code,
                           copy);
}

void mf_lua_raise(lua_State *L, mf_status status)
{
    lua_settop(L, 0);
    mf_lua_serve_interrupt(L);
    mf_lua_push_message(L, mf_status_name(status), mf_last_error());
    lua_error(L);
    __builtin_unreachable();
}

bool mf_lua_is_expression(lua_State *L, int index)
{
    if (lua_type(L, index) != LUA_TUSERDATA || !luaL_getmetafield(L, index, "__metatable"))
        return false;
    bool is =
        lua_type(L, -1) == LUA_TSTRING && strcmp(lua_tostring(L, -1), "moonflow.expression") == 0;
    lua_pop(L, 1);
    return is;
}

static const char *describe_userdata(lua_State *L, int index)
{
    const mf_lua_class *class = mf_lua_class_of(L, index);
    if (!class)
        return mf_lua_is_expression(L, index) ? "an expression (eval makes it data)"
                                              : "a foreign userdata";
    return mf_lua_test(L, index, class) ? class->noun : "a collected handle";
}

const char *mf_lua_describe(lua_State *L, int index, char text[MF_LUA_DESCRIPTION_SIZE])
{
    switch (lua_type(L, index)) {
    case LUA_TNONE:
    case LUA_TNIL:
        return "nil";
    case LUA_TNUMBER:
        snprintf(text, MF_LUA_DESCRIPTION_SIZE, "%.14g", lua_tonumber(L, index));
        return text;
    case LUA_TUSERDATA:
        return describe_userdata(L, index);
    case LUA_TFUNCTION:
        return lua_iscfunction(L, index) ? "a C function" : "a function";
    case MF_LUA_CDATA:
        return "this cdata";
    default:
        snprintf(text, MF_LUA_DESCRIPTION_SIZE, "a %s", luaL_typename(L, index));
        return text;
    }
}

void mf_lua_wrong(lua_State *L, int index, const char *what, const char *expected)
{
    char found[MF_LUA_DESCRIPTION_SIZE];
    mf_lua_fail(L, MF_INVALID_VALUE, "%s must be %s, not %s", what, expected,
                mf_lua_describe(L, index, found));
}

void mf_lua_check_allowed(lua_State *L, const mf_lua_state *state, const char *what)
{
    if (state->restricted)
        mf_lua_fail(L, MF_FORBIDDEN, "the host does not allow %s", what);
}

/* ---- Natives ---- */

/* fail(code, message) */
static int fail(lua_State *L)
{
    mf_lua_push_message(L, luaL_checkstring(L, 1), luaL_checkstring(L, 2));
    return lua_error(L);
}

/* wrong(value, what, expected) */
static int wrong(lua_State *L)
{
    mf_lua_wrong(L, 1, luaL_checkstring(L, 2), luaL_checkstring(L, 3));
}

/* position() gives "script.lua:12", or "". */
static int position(lua_State *L)
{
    char text[MF_LUA_POSITION_SIZE];
    mf_lua_position(L, text);
    lua_pushstring(L, text);
    return 1;
}

/* allow(what) */
static int allow(lua_State *L)
{
    mf_lua_check_allowed(L, mf_lua_state_of(L), luaL_checkstring(L, 1));
    return 0;
}

void mf_lua_open_errors(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg natives[] = {
        {"fail", fail}, {"wrong", wrong}, {"position", position}, {"allow", allow}, {NULL, NULL},
    };
    mf_lua_register(L, tables->native, natives);
}
