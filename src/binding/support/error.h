/* Raising errors. A function of the binding that fails raises through these, and does not return.
 */
#ifndef MF_BINDING_SUPPORT_ERROR_H
#define MF_BINDING_SUPPORT_ERROR_H

#include "binding/support/state.h"

#define MF_LUA_POSITION_SIZE (LUA_IDSIZE + 16)
#define MF_LUA_DESCRIPTION_SIZE 48

/* The same with a printf format. */
#define mf_lua_fail(L, status, ...) mf_lua_raise((L), mf_fail((status), __VA_ARGS__))

/* Raises "script.lua:12: moonflow: code: " and mf_last_error(). */
__attribute__((cold)) _Noreturn void mf_lua_raise(lua_State *L, mf_status status);

static inline void mf_lua_check(lua_State *L, mf_status status)
{
    if (status != MF_OK)
        mf_lua_raise(L, status);
}

/* Raises `forbidden` in a restricted state. `what` reads as in "CUDA C is not allowed". */
void mf_lua_check_allowed(lua_State *L, const mf_lua_state *state, const char *what);

/* Writes "script.lua:12" for the innermost caller that is not part of Moonflow, or "". */
void mf_lua_position(lua_State *L, char position[MF_LUA_POSITION_SIZE]);

/* Whether a value is an expression of data, whose fields a kernel reads as it does a table's. */
bool mf_lua_is_expression(lua_State *L, int index);

/* Gives "a string", "nil" and so on, for a message. It may use `text`. */
const char *mf_lua_describe(lua_State *L, int index, char text[MF_LUA_DESCRIPTION_SIZE]);

/* Raises "`what` must be `expected`, not a string", describing the value at `index`. */
__attribute__((cold)) _Noreturn void mf_lua_wrong(lua_State *L, int index, const char *what,
                                                  const char *expected);

void mf_lua_open_errors(lua_State *L, const mf_lua_tables *tables);

/* Pushes "script.lua:12: moonflow: code: text" and returns it. */
const char *mf_lua_push_message(lua_State *L, const char *code, const char *text);

#endif
