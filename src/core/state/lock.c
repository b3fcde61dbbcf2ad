/* Taking the context's lock, and the releases and frees that wait for it. */
#include "core/state/lock.h"

#include "base/process.h"
#include "core/state/thread.h"

void mf_run_deferred_frees(mf_context *context)
{
    while (context->deferred_frees) {
        mf_deferred_free *deferred = atomic_exchange(&context->deferred_frees, NULL);
        while (deferred) {
            mf_deferred_free *next = deferred->next;
            deferred->run(context, deferred);
            deferred = next;
        }
    }
}

mf_status mf_lock(mf_context *context)
{
    MF_TRY(mf_check_process());
    if (mf_this_thread.in_host_node)
        return mf_fail(MF_INVALID_STATE, "a host task from C cannot call Moonflow");
    pthread_mutex_lock(&context->lock);
    mf_status status = mf_context_check(context);
    if (status != MF_OK)
        return mf_unlock(context, status);
    if (context->deferred_frees)
        mf_run_deferred_frees(context);
    return MF_OK;
}

mf_status mf_unlock(mf_context *context, mf_status status)
{
    /* After finalize no other thread takes the lock, so repeat for frees that were queued during
     * the unlock. */
    do {
        if (context->deferred_frees)
            mf_run_deferred_frees(context);
        mf_object *pending_releases = context->pending_releases;
        context->pending_releases = NULL;
        pthread_mutex_unlock(&context->lock);
        for (mf_object *next; pending_releases; pending_releases = next) {
            next = pending_releases->next;
            mf_release(pending_releases);
        }
    } while (context->finalized && context->deferred_frees &&
             pthread_mutex_trylock(&context->lock) == 0);
    return status;
}

void mf_lock_suspend(mf_context *context)
{
    context->suspended_calls++;
    pthread_mutex_unlock(&context->lock);
}

void mf_lock_resume(mf_context *context)
{
    pthread_mutex_lock(&context->lock);
    context->suspended_calls--;
}

void mf_release_later(mf_context *context, void *object)
{
    if (!object)
        return;
    /* Most are not the last reference, and need not wait. */
    atomic_size_t *references = &((mf_object *)object)->references;
    size_t count = atomic_load(references);
    while (count > 1)
        if (atomic_compare_exchange_weak(references, &count, count - 1))
            return;
    ((mf_object *)object)->next = context->pending_releases;
    context->pending_releases = object;
}

void mf_defer_free(mf_context *context, mf_deferred_free *deferred)
{
    if (mf_forked)
        return;
    mf_retain(context); /* running the free may drop every other reference */
    deferred->next = context->deferred_frees;
    while (!atomic_compare_exchange_weak(&context->deferred_frees, &deferred->next, deferred))
        continue;
    /* A finalized context is never locked again, so run the free now. If another thread holds the
     * lock, it runs the free when it unlocks. */
    if (context->finalized && pthread_mutex_trylock(&context->lock) == 0)
        mf_unlock(context, MF_OK);
    mf_release(context);
}
