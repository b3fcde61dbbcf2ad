/* Whether a context can still be used, and whether a wait on it must give up. */
#include "core/state/context.h"

#include "base/interrupt.h"
#include "base/process.h"
#include "core/device/place.h"

mf_status mf_context_check(const mf_context *context)
{
    MF_TRY(mf_check_process());
    if (atomic_load_explicit(&context->finalized, memory_order_relaxed))
        return mf_fail(MF_INVALID_STATE, "the context is finalized");
    const mf_device *device = context->place->device;
    if (atomic_load_explicit(&device->lost, memory_order_relaxed))
        return mf_fail(MF_DEVICE_LOST, "%s has failed and is unusable in this process: %s",
                       device->info.name, device->lost);
    return MF_OK;
}

mf_status mf_check_interrupt(mf_context *context)
{
    if (!mf_interrupted())
        return MF_OK;
    context->interrupted = true;
    context->interrupted_at = context->root.task_count;
    return mf_fail_interrupted();
}
