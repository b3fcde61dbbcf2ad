#include "binding/objects/policy.h"

#include <stdio.h>

#include "base/interrupt.h"
#include "binding/lifetime/call.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/head.h"
#include "binding/support/interrupt.h"
#include "binding/support/value.h"

mf_lua_closing mf_lua_check_closing(lua_State *L, int index, bool takes_graph)
{
    static const char *const policies[] = {"rethrow", "notify", "abort"};
    const char *const names[] = {"wait", "policy", takes_graph ? "graph" : NULL, NULL};
    int slots[3] = {0};
    mf_lua_check_options(L, index, names, slots);
    mf_lua_closing closing = {.graph = slots[2]};
    closing.wait = slots[0] && mf_lua_check_boolean(L, slots[0], "wait");
    if (!slots[1])
        return closing;
    const char *policy = mf_lua_check_text(L, slots[1], "policy");
    while (strcmp(policy, policies[closing.policy]) != 0) {
        if (closing.policy++ == MF_LUA_ABORT)
            mf_lua_fail(L, MF_INVALID_VALUE,
                        "unknown policy '%.64s'; the policies are rethrow, notify and abort",
                        policy);
    }
    if (closing.policy == MF_LUA_ABORT)
        mf_lua_check_allowed(L, mf_lua_state_of(L), "the policy 'abort'");
    return closing;
}

void mf_lua_finish_closing(lua_State *L, mf_lua_context *context, const mf_lua_closing *closing,
                           mf_status status)
{
    if (status == MF_OK && closing->wait) {
        status = mf_lua_scope(L, context) == context->root
                     ? mf_sync(mf_lua_enter_root(L, context, "pop"))
                     : mf_fail(MF_INVALID_STATE, "a pop into an open scope cannot wait");
    }
    if (status == MF_OK || closing->policy == MF_LUA_RETHROW || mf_interrupted()) {
        mf_lua_leave(L, context, status);
        return;
    }
    mf_lua_forbid_interrupt();
    const char *message = mf_lua_push_message(L, mf_status_name(status), mf_last_error());
    if (closing->policy == MF_LUA_ABORT) {
        fprintf(stderr, "%s\n", message);
        abort();
    }
    mf_lua_notify(L, context, message);
}
