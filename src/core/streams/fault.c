#include "core/streams/fault.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>

#include "base/process.h"
#include "core/state/sites.h"
#include "core/state/thread.h"
#include "core/streams/output.h"

/* Longer than a GPU remembers that a record has said to stop; see kernels/stop.cuh. */
#define STOP_MEMORY_NANOSECONDS 200000

static mf_status open_records(mf_context *context, mf_device_state *device_state)
{
    mf_block *block;
    size_t size = MF_RECORD_COUNT * sizeof(mf_fault) + sizeof(mf_output);
    MF_TRY(mf_heap_take_idle(context, &device_state->staging, size, &block));
    mf_fault *faults = memset(block->memory, 0, size);
    for (size_t record = 0; record < MF_RECORD_COUNT; record++)
        faults[record].output = (mf_output *)(faults + MF_RECORD_COUNT);
    pthread_mutex_lock(&context->small_lock);
    device_state->faults = faults;
    context->faulting_devices |= (uint64_t)1 << device_state->device->index;
    pthread_mutex_unlock(&context->small_lock);
    return MF_OK;
}

/* Hands an idle record to work that began when the context's count was `cancels`. */
static void restart(mf_context *context, const mf_device *device, volatile mf_fault *fault,
                    uint64_t cancels)
{
    if (fault->serves && !device->backend->host_addressable)
        for (uint64_t since = mf_nanoseconds(); mf_nanoseconds() - since < STOP_MEMORY_NANOSECONDS;)
            sched_yield();
    pthread_mutex_lock(&context->small_lock);
    __atomic_store_n(&fault->stop, cancels != context->cancels, __ATOMIC_RELAXED);
    fault->serves = cancels + 1;
    pthread_mutex_unlock(&context->small_lock);
}

void mf_restart_common_record(mf_context *context)
{
    uint64_t cancels = context->cancels;
    for (uint64_t devices = context->faulting_devices; devices; devices &= devices - 1) {
        const mf_device_state *device_state = context->device_states[__builtin_ctzll(devices)];
        volatile mf_fault *fault = &device_state->faults[MF_COMMON_RECORD];
        if (!fault->serves || fault->serves == cancels + 1)
            continue;
        mf_lanes_block(context);
        fault->site = 0;
        restart(context, device_state->device, fault, cancels);
    }
}

mf_status mf_select_fault(mf_context *context, mf_device_state *device_state)
{
    if (!device_state->faults)
        MF_TRY(open_records(context, device_state));
    const mf_account *account = mf_this_thread.account;
    volatile mf_fault *fault = &device_state->faults[account ? account->record : MF_COMMON_RECORD];
    uint64_t cancels = account ? account->cancels : context->cancels;
    if (fault->serves != cancels + 1 && fault->serves && !account)
        mf_restart_common_record(context);
    else if (fault->serves != cancels + 1)
        restart(context, device_state->device, fault, cancels);
    device_state->fault = fault;
    return MF_OK;
}

volatile mf_fault *mf_find_fault(const mf_context *context, size_t record, uint64_t causes)
{
    for (uint64_t devices = context->faulting_devices; devices; devices &= devices - 1) {
        volatile mf_fault *fault =
            &context->device_states[__builtin_ctzll(devices)]->faults[record];
        uint64_t site = __atomic_load_n(&fault->site, __ATOMIC_ACQUIRE);
        if (site && mf_kernel_cause(site >> 32) & causes)
            return fault;
    }
    return NULL;
}

void mf_flush_outputs(const mf_context *context)
{
    for (uint64_t devices = context->faulting_devices; devices; devices &= devices - 1)
        mf_flush_output(context->device_states[__builtin_ctzll(devices)]->faults->output);
}

static mf_status describe_assertion(const volatile mf_fault *fault, int length, const char *site)
{
    char place[MF_MAX_RANK * sizeof ", -9223372036854775808" + sizeof " (at index )"] = "";
    size_t used = 0;
    for (int k = 0; k < MF_MAX_RANK && k < fault->index; k++)
        used += (size_t)snprintf(place + used, sizeof place - used, "%s%" PRId64,
                                 k ? ", " : " (at index ", fault->point[k]);
    return mf_fail(MF_TASK_FAILED, "%.*s%s%s", length, site, place, used ? ")" : "");
}

mf_status mf_describe_fault(const volatile mf_fault *fault)
{
    int length;
    const char *site = mf_site_text(fault->site, &length);
    double index = fault->index;
    int64_t extent = fault->extent;
    if (extent == MF_FAULT_ASSERTION)
        return describe_assertion(fault, length, site);
    if (extent == MF_FAULT_NO_ENTRY)
        return mf_fail(MF_OUT_OF_BOUNDS, "%.*s has no entry %.17g", length, site, index);
    if (extent < 0)
        return mf_fail(MF_FORBIDDEN, "%.*s: a loop passed the host's limit of %.0f passes", length,
                       site, index);
    return mf_fail(MF_OUT_OF_BOUNDS, "%.*s: index %.17g is outside [0, %" PRId64 ")", length, site,
                   index, extent);
}

void mf_stop_work(mf_context *context)
{
    pthread_mutex_lock(&context->small_lock);
    context->cancels++;
    for (uint64_t devices = context->faulting_devices; devices; devices &= devices - 1) {
        volatile mf_fault *faults = context->device_states[__builtin_ctzll(devices)]->faults;
        for (size_t record = 0; record < MF_RECORD_COUNT; record++)
            __atomic_store_n(&faults[record].stop, 1, __ATOMIC_RELAXED);
    }
    pthread_mutex_unlock(&context->small_lock);
}

void mf_close_faults(mf_context *context)
{
    pthread_mutex_lock(&context->small_lock);
    context->faulting_devices = 0;
    pthread_mutex_unlock(&context->small_lock);
}

mf_status mf_device_state_open_fault(mf_context *context, mf_device_state *device_state)
{
    return device_state->fault ? MF_OK : mf_select_fault(context, device_state);
}
