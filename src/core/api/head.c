/* Push and pop: opening and closing scopes at the calling thread's head. */
#include "core/api/thread_state.h"
#include "core/state/scope.h"

mf_status mf_push(mf_context *context)
{
    mf_scope *scope;
    MF_TRY(mf_scope_open(mf_head(context), &scope));
    mf_status status = mf_set_head(context, scope);
    mf_release(scope);
    return status;
}

mf_status mf_pop(mf_context *context)
{
    mf_scope *scope = mf_leave_head(context);
    mf_status status = mf_scope_close(scope);
    mf_release(scope);
    return status;
}

mf_status mf_discard(mf_context *context)
{
    mf_scope *scope = mf_leave_head(context);
    mf_status status = mf_scope_discard(scope);
    mf_release(scope);
    return status;
}

mf_status mf_pop_graph(mf_context *context, mf_graph **out)
{
    if (mf_head(context)->depth > 1)
        return mf_scope_to_graph(mf_head(context), out); /* which refuses, and changes nothing */
    mf_scope *scope = mf_leave_head(context);
    mf_status status = mf_scope_to_graph(scope, out);
    mf_release(scope);
    return status;
}
