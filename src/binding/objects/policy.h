/* The options `wait` and `policy` of ctx:pop and ctx:pop_epilogue. */
#ifndef MF_BINDING_OBJECTS_POLICY_H
#define MF_BINDING_OBJECTS_POLICY_H

#include "binding/support/state.h"

/* What to do with a failure once a level is closed. */
typedef struct mf_lua_closing {
    enum {
        MF_LUA_RETHROW,
        MF_LUA_NOTIFY,
        MF_LUA_ABORT
    } policy;
    bool wait;
    int graph; /* the stack index of that option, or 0 */
} mf_lua_closing;

mf_lua_closing mf_lua_check_closing(lua_State *L, int index, bool takes_graph);

/* Waits if that was asked for, then gives the first failure to the policy. */
void mf_lua_finish_closing(lua_State *L, mf_lua_context *context, const mf_lua_closing *closing,
                           mf_status status);

#endif
