/* Loading a kernel for a context's work, in a way that a cancel can end. */
#ifndef MF_CORE_STATE_LOADING_H
#define MF_CORE_STATE_LOADING_H

#include "core/state/context.h"

/* None may be called with the lock held. */

/* Waits for the compile that was requested. In a context that a restricted state uses, it gives
 * MF_CANCELLED as soon as the count of cancels is no longer `cancels`, and the compile goes on. */
mf_status mf_wait_for_compile(const mf_context *context, uint64_t cancels, const mf_kernel *kernel,
                              const mf_device *device);

/* Waits until nothing is being compiled in the background, or until a cancel. */
void mf_await_compiles(const mf_context *context);

/* mf_kernel_function, whose wait for the compiler is such a one. */
mf_status mf_load_kernel(const mf_context *context, mf_kernel *kernel, mf_device *device);

#endif
