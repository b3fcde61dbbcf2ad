/* The CUDA back end's table, and NVTX ranges where the toolkit has their header. */
#include "cuda/table.h"

#include "cuda/toolkit.h"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

static uint64_t begin_range(const char *name)
{
    return nvtxRangeStartA(name);
}

static void end_range(uint64_t range)
{
    nvtxRangeEnd(range);
}
#else
#define begin_range NULL
#define end_range NULL
#endif

static mf_status check_usable(void)
{
    mf_device_info first;
    if (mf_cuda_describe(0, &first) != MF_OK)
        return mf_driver.sees_no_gpu ? MF_NO_DEVICE : MF_UNSUPPORTED;
    return mf_toolkit_check(&first);
}

const mf_backend mf_cuda_backend = {
    .name = "cuda",
    .count = mf_cuda_count,
    .describe = mf_cuda_describe,
    .open = mf_cuda_open,
    .check_usable = check_usable,
    .enter = mf_cuda_enter,
    .leave = mf_cuda_leave,
    .allocate = mf_cuda_allocate,
    .deallocate = mf_cuda_deallocate,
    .stream_owner = mf_cuda_stream_owner,
    .green_create = mf_cuda_green_create,
    .green_destroy = mf_cuda_green_destroy,
    .green_owner = mf_cuda_green_owner,
    .stream_create = mf_cuda_stream_create,
    .stream_destroy = mf_cuda_stream_destroy,
    .stream_synchronize = mf_cuda_stream_synchronize,
    .event_create = mf_cuda_event_create,
    .event_destroy = mf_cuda_event_destroy,
    .event_record = mf_cuda_event_record,
    .event_query = mf_cuda_event_query,
    .event_synchronize = mf_cuda_event_synchronize,
    .event_sleep = mf_cuda_event_synchronize, /* a kernel's failure stays for good */
    .event_elapsed = mf_cuda_event_elapsed,
    .stream_wait = mf_cuda_stream_wait,
    .is_page_locked = mf_cuda_is_page_locked,
    .copy = mf_cuda_copy,
    .zero = mf_cuda_zero,
    .launch = mf_cuda_launch,
    .call_host = mf_cuda_call_host,
    .identify = mf_cuda_identify,
    .list_kernels = mf_cuda_list_kernels,
    .compile = mf_cuda_compile,
    .load = mf_cuda_load,
    .unload = mf_cuda_unload,
    .symbols = mf_cuda_symbols,
    .function = mf_cuda_function,
    .load_foreign = mf_cuda_load_foreign,
    .portable_forms = MF_OLDEST_PTX,
    .extract = mf_cuda_extract,
    .load_saved = mf_cuda_load_saved,
    .function_named = mf_cuda_function_named,
    .check_residency = mf_cuda_check_residency,
    .count_resident = mf_cuda_count_resident,
    .dag_create = mf_cuda_dag_create,
    .dag_destroy = mf_cuda_dag_destroy,
    .dag_confine = mf_cuda_dag_confine,
    .dag_condition = mf_cuda_dag_condition,
    .dag_add = mf_cuda_dag_add,
    .dag_instantiate = mf_cuda_dag_instantiate,
    .dag_patch = mf_cuda_dag_patch,
    .dag_launch = mf_cuda_dag_launch,
    .dag_handles = mf_cuda_dag_handles,
    .capture_begin = mf_cuda_capture_begin,
    .capture_end = mf_cuda_capture_end,
    .capture_destroy = mf_cuda_capture_destroy,
    .range_begin = begin_range,
    .range_end = end_range,
};
