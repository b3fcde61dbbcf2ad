#include "core/streams/fault.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/state/sites.h"
#include "core/state/thread.h"
#include "core/streams/output.h"

mf_status mf_select_fault(mf_context *context, mf_device_state *device_state, bool reports)
{
    if (!device_state->faults) {
        mf_block *block;
        size_t size = MF_RECORD_COUNT * sizeof(mf_fault) + sizeof(mf_output);
        MF_TRY(mf_heap_take_idle(context, &device_state->staging, size, &block));
        mf_fault *faults = memset(block->memory, 0, size);
        for (size_t record = 0; record < MF_RECORD_COUNT; record++)
            faults[record].output = (mf_output *)(faults + MF_RECORD_COUNT);
        device_state->faults = faults;
        context->faulting_devices |= (uint64_t)1 << device_state->device->index;
    }
    const mf_account *account = mf_this_thread.account;
    device_state->fault = device_state->faults + (!reports  ? MF_QUIET_RECORD
                                                  : account ? account->record
                                                            : MF_COMMON_RECORD);
    return MF_OK;
}

volatile mf_fault *mf_find_fault(const mf_context *context, size_t record, uint64_t causes)
{
    for (uint64_t devices = context->faulting_devices; devices; devices &= devices - 1) {
        volatile mf_fault *fault =
            &context->device_states[__builtin_ctzll(devices)]->faults[record];
        uint64_t site = __atomic_load_n(&fault->site, __ATOMIC_ACQUIRE);
        if (site && site != MF_SITE_STOP && mf_kernel_cause(site >> 32) & causes)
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

void mf_stop_loops(mf_context *context)
{
    for (uint64_t devices = context->faulting_devices; devices; devices &= devices - 1)
        for (size_t record = 0; record < MF_RECORD_COUNT; record++)
            context->device_states[__builtin_ctzll(devices)]->faults[record].site = MF_SITE_STOP;
}

mf_status mf_device_state_open_fault(mf_context *context, mf_device_state *device_state)
{
    return device_state->fault ? MF_OK : mf_select_fault(context, device_state, true);
}
