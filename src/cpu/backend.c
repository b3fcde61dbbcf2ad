/* The CPU back end's table. Its devices have memory and loaded code of their own, and share the
 * host's cores. */
#include <stdio.h>

#include "cpu/cpu.h"
#include "cpu/hostile.h"
#include "cpu/machine.h"
#include "cpu/scheduler.h"

static atomic_bool seeded;

static unsigned count(void)
{
    return MF_DEVICES_PER_BACKEND;
}

static mf_status describe(unsigned ordinal, mf_device_info *info)
{
    (void)ordinal;
    snprintf(info->model, sizeof info->model, "%s", mf_cpu_model());
    info->memory_bytes = mf_cpu_capacity();
    info->multiprocessors = mf_cpu_cores();
    info->capability = 0;
    return MF_OK;
}

static mf_status open_device(mf_device *device)
{
    device->overlaps_launches = false;
    const char *text = getenv("MOONFLOW_CPU_SEED");
    if (!text || !*text)
        return MF_OK;
    if (text[strspn(text, "0123456789")])
        return mf_fail(MF_INVALID_VALUE, "MOONFLOW_CPU_SEED must be a whole number, not '%s'",
                       text);
    uint64_t seed = strtoull(text, NULL, 10);
    device->repeats = seed != 0;
    if (!atomic_exchange(&seeded, true))
        mf_cpu_set_seed(seed);
    return MF_OK;
}

#ifdef MF_TESTING
void mf_testing_cpu_seed(unsigned long seed)
{
    atomic_store(&seeded, true);
    mf_cpu_set_seed(seed);
}
#endif

const mf_backend mf_cpu_backend = {
    .name = "cpu",
    .host_addressable = true,
    .count = count,
    .describe = describe,
    .open = open_device,
    .allocate = mf_cpu_allocate,
    .deallocate = mf_cpu_deallocate,
    .stream_create = mf_cpu_stream_create,
    .stream_destroy = mf_cpu_stream_destroy,
    .stream_owner = mf_cpu_stream_owner,
    .stream_synchronize = mf_cpu_stream_synchronize,
    .event_create = mf_cpu_event_create,
    .event_destroy = mf_cpu_event_destroy,
    .event_record = mf_cpu_event_record,
    .event_query = mf_cpu_event_query,
    .event_synchronize = mf_cpu_event_synchronize,
    .event_sleep = mf_cpu_event_sleep,
    .event_elapsed = mf_cpu_event_elapsed,
    .stream_wait = mf_cpu_stream_wait,
    .copy = mf_cpu_copy,
    .launch = mf_cpu_launch,
    .call_host = mf_cpu_call_host,
    .identify = mf_cpu_identify,
    .list_kernels = mf_cpu_list_kernels,
    .compile = mf_cpu_compile,
    .load = mf_cpu_load,
    .unload = mf_cpu_unload,
    .symbols = mf_cpu_symbols,
    .function = mf_cpu_image_function,
    .extract = mf_cpu_extract,
    .load_saved = mf_cpu_load_saved,
    .function_named = mf_cpu_function_named,
    .dag_create = mf_cpu_dag_create,
    .dag_destroy = mf_cpu_dag_destroy,
    .dag_condition = mf_cpu_dag_condition,
    .dag_add = mf_cpu_dag_add,
    .dag_instantiate = mf_cpu_dag_instantiate,
    .dag_patch = mf_cpu_dag_patch,
    .dag_launch = mf_cpu_dag_launch,
};
