/* The context's lock, which orders everything that reaches the root. Recording into a scope does
 * not take it, and it is suspended while a stream is created, a kernel compiled, a graph
 * instantiated or a wait blocks.
 *
 * Nothing that can run a caller's code is released under the lock. Releasing a handle never takes
 * it: what needs the lock is queued as a deferred free, which the next holder runs. */
#ifndef MF_CORE_STATE_LOCK_H
#define MF_CORE_STATE_LOCK_H

#include "core/state/context.h"

/* Fails, without the lock, if the context cannot be used. */
mf_status mf_lock(mf_context *context);

/* Unlocks, then makes the releases that were put off. Returns `status`, whose message is
 * preserved. */
mf_status mf_unlock(mf_context *context, mf_status status);

/* Let go of the lock in mid-call, and take it back. The context is not torn down in between. */
void mf_lock_suspend(mf_context *context);

void mf_lock_resume(mf_context *context);

/* Takes over a reference, to drop it once the lock is free. */
void mf_release_later(mf_context *context, void *object);

/* Callable on any thread, with or without the lock. */
void mf_defer_free(mf_context *context, mf_deferred_free *deferred);

/* Needs the lock. */
void mf_run_deferred_frees(mf_context *context);

#endif
