/* Launches at the root whose kernels are still being compiled. Such a launch waits in the backlog,
 * and so do the launches that must follow it, while the script goes on to its next kernels. So
 * those compile side by side.
 *
 * A script must not be able to tell. So the launch takes its memory at the call, and any other work
 * that must follow it waits at its own call.
 *
 * Under an event loop no call should wait. There any list whose code is not loaded becomes an
 * ordinary job, as if it followed a host task. The watch's threads load it, and it takes its memory
 * when it runs. */
#ifndef MF_CORE_SCHEDULE_COMPILING_H
#define MF_CORE_SCHEDULE_COMPILING_H

#include "core/lower/plan.h"

/* Loads the kernel, or leaves it *compiling in the background. The lock must not be held. */
mf_status mf_load_or_request(const mf_context *context, mf_kernel *kernel, mf_device *device,
                             bool *compiling);

/* Whether a compile may stand in the list's way. Needs the lock. */
bool mf_meets_compile(const mf_context *context, const mf_list *list);

/* For such a list: adds it to the backlog, or else suspends the lock until that compile has ended.
 */
mf_status mf_queue_or_compile(mf_context *context, mf_list *list, bool *queued);

/* For a context with an event loop: starts the list's compiles, and tells whether to queue it for
 * them. *plan is as for mf_request_compiles. It may suspend the lock. `place` may be NULL, and
 * `exposed` says that the caller has the stream that the list will run on. */
mf_status mf_compile_in_background(mf_context *context, const mf_list *list, const mf_place *place,
                                   bool exposed, mf_plan **plan, bool *compiling);

#endif
