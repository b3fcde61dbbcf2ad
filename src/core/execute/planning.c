#include "core/execute/planning.h"

#include "core/compile/kernel.h"
#include "core/lower/fuse.h"
#include "core/state/loading.h"
#include "core/state/lock.h"
#include "core/tasks/seal.h"

enum {
    AUTOMATIC_RUNS = 16,
    OPENING_LAUNCHES = 2
};

/* They compile side by side. */
static mf_status request_kernels(const mf_plan *plan, bool urgent)
{
    for (size_t i = 0; i < plan->nodes.count; i++)
        if (plan->nodes.items[i].kernel)
            MF_TRY(mf_kernel_request(plan->nodes.items[i].kernel, plan->device, urgent));
    return MF_OK;
}

static mf_status load_kernels(const mf_context *context, const mf_plan *plan)
{
    for (size_t i = 0; i < plan->nodes.count; i++)
        if (plan->nodes.items[i].kernel)
            MF_TRY(mf_load_kernel(context, plan->nodes.items[i].kernel, plan->device));
    return MF_OK;
}

static bool is_compiling(mf_plan *plan)
{
    for (; plan->compiled_nodes < plan->nodes.count; plan->compiled_nodes++) {
        const mf_kernel *kernel = plan->nodes.items[plan->compiled_nodes].kernel;
        if (kernel && mf_kernel_is_compiling(kernel, plan->device))
            return true;
    }
    return false;
}

static const mf_kernel *find_failed(const mf_plan *plan)
{
    for (size_t i = 0; i < plan->nodes.count; i++) {
        const mf_kernel *kernel = plan->nodes.items[i].kernel;
        if (kernel && mf_kernel_has_failed(kernel, plan->device))
            return kernel;
    }
    return NULL;
}

static mf_plan *cached_plan(mf_context *context, const mf_list *list)
{
    mf_key key = mf_plan_key(list);
    return (mf_plan *)mf_cache_find(&context->cache, &key, NULL);
}

mf_plan *mf_find_plan(mf_context *context, const mf_list *list, mf_demand demand, bool *improvable)
{
    mf_plan *plan = cached_plan(context, list);
    *improvable = !plan;
    if (!plan)
        return NULL;
    if (plan->provisional && demand == MF_FINAL_PLAN)
        *improvable = true;
    else if (plan->provisional && plan->successor)
        *improvable = !is_compiling(plan->successor);
    else if (plan->provisional)
        *improvable = plan->runs >= (demand == MF_AUTOMATIC_PLAN ? AUTOMATIC_RUNS : 1);
    mf_chain_move_last(&context->cache.entries, &plan->entry.by_age);
    return mf_retain(plan);
}

static mf_status lower(const mf_list *list, bool optimize, bool repeats, mf_plan **out)
{
    MF_TRY(mf_plan_create(list, optimize,
                          !optimize ? MF_PLAIN
                          : repeats ? MF_SPECIALISED
                                    : MF_FUSED,
                          out));
    if (!repeats && !(*out)->has_loop && !(*out)->fused_loops && !mf_fusion_is_free(*out, list)) {
        mf_release(*out);
        *out = NULL;
        MF_TRY(mf_plan_create(list, optimize, MF_PLAIN, out));
        (*out)->provisional = true;
    }
    return request_kernels(*out, !repeats);
}

static mf_status lower_unlocked(mf_context *context, const mf_list *list, bool repeats,
                                mf_plan **out)
{
    mf_lock_suspend(context);
    mf_status status = lower(list, context->optimize && !context->check, repeats, out);
    mf_lock_resume(context);
    return status;
}

/* A context's opening launches wait for fusion. They are among the script's first frames, and a
 * script that launches twice and reads the statistics finds the same whatever the disk cache holds.
 */
static bool waits_for(const mf_context *context, mf_demand demand, const mf_plan *old,
                      const mf_plan *better)
{
    return !old || demand == MF_FINAL_PLAN ||
           (demand == MF_REQUESTED_PLAN && !context->has_event_loop &&
            context->stats.graph_launches < OPENING_LAUNCHES &&
            better->fused_tasks > old->fused_tasks);
}

/* Loads the kernels of `better`, and puts it in the cache and in *plan. */
static mf_status adopt(mf_context *context, const mf_list *list, mf_plan *better, mf_plan **plan)
{
    mf_lock_suspend(context);
    mf_status status = load_kernels(context, better);
    mf_lock_resume(context);
    MF_TRY(status);
    mf_release_later(context, *plan);
    *plan = mf_retain(better);
    mf_plan *cached = cached_plan(context, list);
    if (cached) {
        mf_cache_remove(&context->cache, &cached->entry);
        mf_release_later(context, cached);
    }
    mf_retain(better);
    mf_cache_add(&context->cache, &better->entry);
    return MF_OK;
}

/* The old plan stays for good if its successor does not compile. */
static mf_status choose(mf_context *context, const mf_list *list, mf_demand demand, mf_plan *better,
                        mf_plan **plan)
{
    mf_plan *old = *plan;
    if (waits_for(context, demand, old, better))
        return adopt(context, list, better, plan);
    if (is_compiling(better)) {
        old->successor = old->successor ? old->successor : mf_retain(better);
        return MF_OK;
    }
    const mf_kernel *failed = find_failed(better);
    if (!failed)
        return adopt(context, list, better, plan);
    old->provisional = false;
    return mf_warn(context, NULL,
                   "a fused or specialised form of %s did not compile; the plain kernels stay",
                   failed->name);
}

mf_status mf_improve_plan(mf_context *context, const mf_list *list, mf_demand demand,
                          mf_plan **plan)
{
    mf_plan *better = *plan ? mf_retain((*plan)->successor) : NULL;
    bool repeats = *plan || demand == MF_FINAL_PLAN;
    mf_status status = better ? MF_OK : lower_unlocked(context, list, repeats, &better);
    if (status == MF_OK)
        status = choose(context, list, demand, better, plan);
    mf_release_later(context, better);
    return status;
}

mf_status mf_request_plan(mf_context *context, const mf_list *list, mf_plan **out)
{
    if (cached_plan(context, list))
        return MF_OK;
    MF_TRY(lower_unlocked(context, list, false, out));
    return mf_context_check(context);
}
