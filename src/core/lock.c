/* The context's lock, and the releases that wait for it. */
#include "base/interrupt.h"
#include "base/process.h"
#include "core/context.h"

_Thread_local mf_thread_state mf_this_thread;

uint64_t mf_thread_number(void)
{
    static atomic_uint_least64_t threads;
    if (!mf_this_thread.number)
        mf_this_thread.number = ++threads;
    return mf_this_thread.number;
}

mf_status mf_context_check(const mf_context *context)
{
    MF_TRY(mf_check_process());
    if (atomic_load_explicit(&context->finalized, memory_order_relaxed))
        return mf_fail(MF_INVALID_STATE, "the context is finalized");
    const mf_device *device = context->place->device;
    if (atomic_load_explicit(&device->lost, memory_order_relaxed))
        return mf_fail(MF_DEVICE_LOST, "%s has failed and is unusable in this process",
                       device->info.name);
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

void mf_empty_graveyard(mf_context *context)
{
    while (context->graveyard) {
        mf_grave *grave = atomic_exchange(&context->graveyard, NULL);
        while (grave) {
            mf_grave *next = grave->next;
            grave->bury(context, grave);
            grave = next;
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
    if (context->graveyard)
        mf_empty_graveyard(context);
    return MF_OK;
}

mf_status mf_unlock(mf_context *context, mf_status status)
{
    /* After finalize nobody else comes for a grave that arrives as the lock is let go. */
    do {
        if (context->graveyard)
            mf_empty_graveyard(context);
        mf_object *trash = context->trash;
        context->trash = NULL;
        pthread_mutex_unlock(&context->lock);
        for (mf_object *next; trash; trash = next) {
            next = trash->next;
            mf_release(trash);
        }
    } while (context->finalized && context->graveyard &&
             pthread_mutex_trylock(&context->lock) == 0);
    return status;
}

void mf_step_out(mf_context *context)
{
    context->stepped_out++;
    pthread_mutex_unlock(&context->lock);
}

void mf_step_in(mf_context *context)
{
    pthread_mutex_lock(&context->lock);
    context->stepped_out--;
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
    ((mf_object *)object)->next = context->trash;
    context->trash = object;
}

void mf_send_to_graveyard(mf_context *context, mf_grave *grave)
{
    if (mf_forked)
        return;
    mf_retain(context); /* whoever buries the grave may drop the last reference but this */
    grave->next = context->graveyard;
    while (!atomic_compare_exchange_weak(&context->graveyard, &grave->next, grave))
        continue;
    /* Nobody else will come. A holder of the lock empties the graveyard as it leaves. */
    if (context->finalized && pthread_mutex_trylock(&context->lock) == 0)
        mf_unlock(context, MF_OK);
    mf_release(context);
}
