/* mf.fast(fn) and mf.exact(fn) give a closure that holds the function and its rule. Called from
 * plain Lua, it calls the function. */
#include "binding/kernels/arithmetic.h"

#include <math.h>

#include "binding/support/error.h"
#include "binding/support/value.h"

enum {
    FUNCTION = 1,
    IS_FAST
};

static int call_wrapped(lua_State *L)
{
    lua_pushvalue(L, lua_upvalueindex(FUNCTION));
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    return lua_gettop(L);
}

bool mf_lua_unwrap_kernel(lua_State *L, int index, bool by_default)
{
    if (lua_tocfunction(L, index) != call_wrapped)
        return by_default;
    lua_getupvalue(L, index, IS_FAST);
    bool fast = lua_toboolean(L, -1);
    lua_getupvalue(L, index, FUNCTION);
    lua_replace(L, index);
    lua_pop(L, 1);
    return fast;
}

static int wrap(lua_State *L, bool fast)
{
    mf_lua_check_arity(L, 1);
    lua_settop(L, 1);
    mf_lua_unwrap_kernel(L, 1, false);
    if (!lua_isfunction(L, 1) || lua_iscfunction(L, 1))
        mf_lua_wrong(L, 1, "the kernel", "a Lua function");
    lua_pushboolean(L, fast);
    lua_pushcclosure(L, call_wrapped, IS_FAST);
    return 1;
}

static int wrap_fast(lua_State *L)
{
    return wrap(L, true);
}

static int wrap_exact(lua_State *L)
{
    return wrap(L, false);
}

/* unwrap(fn) gives the function, and whether it is fast. */
static int unwrap(lua_State *L)
{
    lua_settop(L, 1);
    lua_pushboolean(L, mf_lua_unwrap_kernel(L, 1, false));
    return 2;
}

/* ---- mf.fma and mf.f32, outside kernels ---- */

static double check_real(lua_State *L, int index, const char *what)
{
    if (lua_type(L, index) != LUA_TNUMBER)
        mf_lua_wrong(L, index, what, "a number");
    return lua_tonumber(L, index);
}

static int plain_fma(lua_State *L)
{
    const char *what = "an argument of fma";
    lua_pushnumber(L, fma(check_real(L, 1, what), check_real(L, 2, what), check_real(L, 3, what)));
    return 1;
}

static int plain_f32(lua_State *L)
{
    mf_arg wide;
    if (lua_type(L, 1) == MF_LUA_CDATA && mf_lua_to_number(L, 1, &wide) &&
        wide.kind != MF_ARG_NUMBER) {
        lua_pushnumber(L, wide.kind == MF_ARG_SIGNED ? (double)wide.as.signed_integer
                                                     : (double)wide.as.unsigned_integer);
        lua_replace(L, 1);
    }
    lua_pushnumber(L, (float)check_real(L, 1, "the argument of f32"));
    return 1;
}

void mf_lua_open_arithmetic(lua_State *L)
{
    static const luaL_Reg functions[] = {{"fast", wrap_fast}, {"exact", wrap_exact},
                                         {"unwrap", unwrap},  {"fma", plain_fma},
                                         {"f32", plain_f32},  {NULL, NULL}};
    mf_lua_register(L, lua_gettop(L), functions);
}
