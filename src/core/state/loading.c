#include "core/state/loading.h"

#include "core/compile/kernel.h"

enum {
    PATIENCE_NANOSECONDS = 5000000
};

mf_status mf_wait_for_compile(const mf_context *context, uint64_t cancels, const mf_kernel *kernel,
                              const mf_device *device)
{
    mf_work *work = kernel->unit->compilations[device->index];
    if (work && !context->restricted)
        mf_work_finish(work);
    while (mf_kernel_is_compiling(kernel, device)) {
        if (context->cancels != cancels)
            return mf_fail_cancelled();
        (void)mf_work_wait(kernel->unit->compilations[device->index], PATIENCE_NANOSECONDS);
    }
    return MF_OK;
}

void mf_await_compiles(const mf_context *context)
{
    uint64_t cancels = context->cancels;
    while (!mf_work_wait(NULL, PATIENCE_NANOSECONDS) && context->cancels == cancels)
        continue;
}

mf_status mf_load_kernel(const mf_context *context, mf_kernel *kernel, mf_device *device)
{
    const mf_function *function;
    if (context->restricted && !mf_kernel_loaded(kernel, device)) {
        uint64_t cancels = context->cancels;
        MF_TRY(mf_kernel_request(kernel, device, true));
        MF_TRY(mf_wait_for_compile(context, cancels, kernel, device));
    }
    return mf_kernel_function(kernel, device, &function);
}
