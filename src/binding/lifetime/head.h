/* Which scope the running coroutine submits to. */
#ifndef MF_BINDING_LIFETIME_HEAD_H
#define MF_BINDING_LIFETIME_HEAD_H

#include "binding/lifetime/coroutine.h"
#include "binding/support/error.h"

/* The scope that the running coroutine submits to, borrowed. Call it after the other checks. */
mf_scope *mf_lua_scope(lua_State *L, mf_lua_context *context);

/* mf_lua_scope, which also sets the section and the position of `options`. `position` is room for
 * the latter. */
mf_scope *mf_lua_task_scope(lua_State *L, mf_lua_context *context, mf_task_options *options,
                            char position[MF_LUA_POSITION_SIZE]);

/* The frame that is the running coroutine's head, or NULL. Valid until the frames change. */
mf_lua_frame *mf_lua_head(lua_State *L, mf_lua_context *context);

/* The coroutine's innermost frame. NULL if it has none, or is NULL itself. */
mf_lua_frame *mf_lua_last_frame(const mf_lua_coroutine *coroutine);

#endif
