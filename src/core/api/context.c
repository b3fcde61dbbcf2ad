/* Creating, finalizing and releasing contexts, and reading their statistics. */
#include <sched.h>

#include "base/interrupt.h"
#include "base/process.h"
#include "core/api/shutdown.h"
#include "core/api/thread_state.h"
#include "core/api/wait.h"
#include "core/compile/unit.h"
#include "core/data/residence.h"
#include "core/device/place.h"
#include "core/execute/trace.h"
#include "core/schedule/backlog.h"
#include "core/schedule/batch.h"
#include "core/schedule/flush_thread.h"
#include "core/schedule/submit.h"
#include "core/schedule/watch.h"
#include "core/state/lock.h"
#include "core/streams/fault.h"
#include "core/tasks/account.h"

enum {
    DEFAULT_CACHE_BYTES = 256 << 20
};

static void destroy_context(void *self)
{
    mf_context *context = self;
    for (size_t i = 0; i < context->accounts.count; i++)
        mf_release(context->accounts.items[i]);
    free(context->accounts.items);
    for (size_t i = 0; i < MF_MAX_DEVICES; i++)
        free(context->device_states[i]);
    mf_release(context->place);
    mf_release(context->resources);
    free(context->after.items);
    free(context->graph_after.items);
    free(context->issued.items);
    free(context->bound.items);
    free(context->flush_thread);
    free(context->watch);
    for (size_t i = 0; i < MF_COUNT_OF(context->spare_lists); i++)
        mf_release(context->spare_lists[i]);
    free(context->thread_states.items);
    mf_warning_log_close(&context->warnings);
    pthread_mutex_destroy(&context->lock);
    pthread_mutex_destroy(&context->small_lock);
    free(context);
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value && strcmp(value, "0") != 0;
}

static mf_status configure(mf_context *context, const mf_context_options *options)
{
    context->check = options->check || is_set("MOONFLOW_CHECK");
    context->host_loops = options->host_loops || is_set("MOONFLOW_HOST_LOOPS");
    context->fast_math = options->fast_math;
    context->optimize = !options->no_optimize;
    context->memory_limit = options->memory_bytes;
    context->flush_held_work = mf_flush_held_work;
    context->cache.context = context;
    context->cache.budget = options->cache_bytes ? options->cache_bytes : DEFAULT_CACHE_BYTES;
    context->resources = mf_retain(options->resources);
    if (!context->resources)
        MF_TRY(mf_resources_create(0, 0, &context->resources));
    MF_TRY(mf_list_create(&context->single));
    MF_TRY(mf_trace_open(context, options->trace));
    if (context->optimize && !context->check && !context->timeline)
        MF_TRY(mf_batch_open(context));
    return MF_OK;
}

/* Frees everything on the devices, which are idle. The structs stay allocated, since other threads
 * may still read them before they see that the context is finalized. */
static void free_everything(mf_context *context)
{
    mf_backlog_close(context);
    mf_batch_close(context);
    mf_cache_close(&context->cache);
    mf_residence_close(context);
    mf_release_later(context, context->single);
    for (size_t i = 0; i < context->lanes.count; i++)
        mf_lane_destroy(context, context->lanes.items[i]);
    free(context->lanes.items);
    context->lanes = (mf_lanes){0};
    for (size_t i = 0; i < MF_MAX_DEVICES; i++)
        if (context->device_states[i])
            mf_device_state_close(context->device_states[i]);
}

/* Waits for the other threads' calls, then for the devices. */
static void quiesce(mf_context *context)
{
    while (context->suspended_calls) {
        pthread_mutex_unlock(&context->lock);
        sched_yield();
        pthread_mutex_lock(&context->lock);
    }
    mf_batch_flush(context);
    mf_lanes_block(context);
}

/* A call that had let go of the lock before the context began to close may still add its task. */
static mf_status wait_for_last_task(mf_context *context)
{
    uint64_t tasks;
    context->closing = true;
    do {
        tasks = context->root.task_count;
        MF_TRY(mf_wait_for_all(context));
    } while (context->root.task_count != tasks && !context->finalized);
    return MF_OK;
}

static mf_status tear_down(mf_context *context, bool write_back)
{
    pthread_mutex_lock(&context->lock);
    if (context->finalized)
        return mf_unlock(context, MF_OK);
    mf_status status = mf_context_check(context);
    if (status == MF_OK)
        status = write_back ? wait_for_last_task(context) : mf_backlog_finish(context);
    if (status != MF_OK && write_back && mf_interrupted()) {
        context->closing = false;
        return mf_unlock(context, status);
    }
    if (atomic_exchange(&context->finalized, true))
        return mf_unlock(context, MF_OK);
    if (status != MF_OK)
        mf_defer_failure(context, status);

    mf_watch_close(context);
    mf_flush_thread_stop(context);
    quiesce(context);
    status = mf_trace_close(context);
    if (status != MF_OK)
        mf_defer_failure(context, status);
    status = mf_take_all_failures(context);
    mf_close_faults(context);
    free_everything(context);
    mf_unlock(context, status);
    mf_kernels_collect();
    return status;
}

/* The machine is the same for every context, so one warning does for the process. */
static mf_status warn_of_unused_gpu(mf_context *context, const char *device)
{
    static atomic_bool warned;
    const char *cause = mf_device_passed_over(device);
    if (!cause || (context->warnings.mode == MF_WARNINGS_ON && atomic_exchange(&warned, true)))
        return MF_OK;
    return mf_warn(context, NULL,
                   "running on the CPU, not the GPU: %s. To choose the CPU, name the device "
                   "\"cpu\" or set MOONFLOW_DEVICE=cpu",
                   cause);
}

static mf_status create(const mf_context_options *options, bool holds_warnings, mf_context **out)
{
    options = options ? options : &(const mf_context_options){0};
    MF_TRY(MF_CHECK_RESERVED(options));
    mf_place *place;
    MF_TRY(mf_place_device(options->device, &place));
    mf_context *context;
    if (MF_NEW(context, 1) != MF_OK) {
        mf_release(place);
        return MF_OUT_OF_MEMORY;
    }
    mf_object_init(&context->root.object, destroy_context);
    context->root.context = context;
    context->root.open = true;
    context->users = 1;
    context->place = place;
    context->exit_handler = mf_print_at_exit;
    pthread_mutex_init(&context->lock, NULL);
    pthread_mutex_init(&context->small_lock, NULL);
    mf_status status = mf_warning_log_open(&context->warnings, options);
    mf_warnings_hold(context, true);
    mf_exit_watch(context);
    if (status == MF_OK)
        status = mf_context_check(context);
    if (status == MF_OK)
        status = warn_of_unused_gpu(context, options->device);
    if (status == MF_OK)
        status = configure(context, options);
    if (status != MF_OK || !holds_warnings)
        mf_warnings_hold(context, false);
    if (status == MF_OK)
        *out = context;
    else
        mf_context_release(context);
    return status;
}

mf_status mf_context_create(const mf_context_options *options, mf_context **out)
{
    return create(options, false, out);
}

mf_status mf_context_create_holding(const mf_context_options *options, mf_context **out)
{
    return create(options, true, out);
}

mf_status mf_finalize(mf_context *context)
{
    MF_TRY(mf_check_process());
    if (context->finalized)
        return MF_OK;
    MF_TRY(mf_check_may_wait(context, "finalize"));
    /* A loss that an earlier call has reported does not stand in the way of closing. */
    bool reported = context->place->device->lost && context->failure.status == MF_OK;
    mf_status status = tear_down(context, true);
    return reported && status == MF_DEVICE_LOST ? MF_OK : status;
}

mf_context *mf_context_retain(mf_context *context)
{
    if (context)
        context->users++;
    return mf_retain(context);
}

void mf_context_release(mf_context *context)
{
    if (!context || mf_forked)
        return;
    if (--context->users == 0) {
        mf_exit_unwatch(context);
        (void)tear_down(context, false);
        mf_thread_states_close(context);
    }
    mf_release(context);
}

const char *mf_context_device(const mf_context *context)
{
    return context->place->device->info.name;
}

mf_resources *mf_context_resources(const mf_context *context)
{
    return context->resources;
}

uint64_t mf_context_capacity(const mf_context *context)
{
    uint64_t memory = context->place->device->info.memory_bytes;
    return context->memory_limit ? mf_min(context->memory_limit, memory) : memory;
}

bool mf_context_is_finalized(const mf_context *context)
{
    return context->finalized;
}

bool mf_context_has_fast_math(const mf_context *context)
{
    return context->fast_math;
}

bool mf_context_wants_positions(const mf_context *context)
{
    return context->check;
}

mf_status mf_context_stats(mf_context *context, mf_stats *stats)
{
    MF_TRY(mf_lock(context));
    mf_status status = mf_backlog_await_compiles(context);
    if (status != MF_OK)
        return mf_unlock(context, status);
    mf_batch_flush(context);
    mf_run_deferred_frees(context);
    *stats = context->stats;
    stats->tasks += context->tasks_recorded;
    stats->unrolled_loops = context->loops_unrolled;
    stats->cache_bytes = context->cache.bytes;
    for (size_t i = 0; i < MF_MAX_DEVICES; i++) {
        const mf_device_state *device_state = context->device_states[i];
        if (!device_state)
            continue;
        stats->bytes_in_use += device_state->memory.in_use;
        stats->bytes_peak += device_state->memory.peak;
        stats->bytes_reserved += device_state->memory.reserved;
    }
    return mf_unlock(context, MF_OK);
}
