/* mf_cancel. It takes no context lock, whose holder may be blocked behind the very work that is to
 * end. It only counts the cancel and stops the fault records. Jobs and accounts carry the count
 * from when they began, so whoever has the lock next sees which of them are cancelled. */
#include "base/process.h"
#include "core/schedule/watch.h"
#include "core/streams/fault.h"

mf_status mf_cancel(mf_context *context)
{
    MF_TRY(mf_check_process());
    mf_stop_work(context);
    mf_watch_knock(context);
    return MF_OK;
}

void mf_context_restrict(mf_context *context)
{
    if (!atomic_load_explicit(&context->restricted, memory_order_relaxed))
        context->restricted = true;
}
