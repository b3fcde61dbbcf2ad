/* The functions of the CUDA back end's table, by file. core/device/backend.h says what each must
 * do. */
#ifndef MF_CUDA_TABLE_H
#define MF_CUDA_TABLE_H

#include "cuda/driver.h"

/* Declares mf_cuda_<entry> with the type of the table's entry. */
#define MF_ENTRY(entry) __typeof__(*mf_cuda_backend.entry) mf_cuda_##entry

/* The portable forms of code: PTX for the device's architecture, and for the oldest that NVRTC
 * knows and Moonflow runs on. */
enum {
    MF_OWN_PTX = 1,
    MF_OLDEST_PTX
};

/* device.c */
MF_ENTRY(count);
MF_ENTRY(describe);
MF_ENTRY(open);
MF_ENTRY(enter);
MF_ENTRY(leave);
MF_ENTRY(allocate);
MF_ENTRY(deallocate);
MF_ENTRY(stream_owner);
MF_ENTRY(green_create);
MF_ENTRY(green_destroy);
MF_ENTRY(green_owner);

/* The context of `green`, or the device's primary one for NULL. */
mf_status mf_context_for(mf_device *device, mf_green *green, CUcontext *out);

/* stream.c */
MF_ENTRY(stream_create);
MF_ENTRY(stream_destroy);
MF_ENTRY(stream_synchronize);
MF_ENTRY(event_create);
MF_ENTRY(event_destroy);
MF_ENTRY(event_record);
MF_ENTRY(event_query);
MF_ENTRY(event_synchronize);
MF_ENTRY(event_elapsed);
MF_ENTRY(stream_wait);
MF_ENTRY(is_page_locked);
MF_ENTRY(copy);
MF_ENTRY(zero);
MF_ENTRY(launch);
MF_ENTRY(call_host);

/* compile.c */
MF_ENTRY(identify);
MF_ENTRY(list_kernels);
MF_ENTRY(compile);

/* image.c */
MF_ENTRY(load);
MF_ENTRY(unload);
MF_ENTRY(symbols);
MF_ENTRY(function);
MF_ENTRY(load_foreign);
MF_ENTRY(function_named);

/* saved.c */
MF_ENTRY(extract);
MF_ENTRY(load_saved);

/* residency.c */
MF_ENTRY(check_residency);
MF_ENTRY(count_resident);

/* graph.c */
MF_ENTRY(dag_create);
MF_ENTRY(dag_destroy);
MF_ENTRY(dag_confine);
MF_ENTRY(dag_condition);
MF_ENTRY(dag_add);
MF_ENTRY(dag_instantiate);
MF_ENTRY(dag_patch);
MF_ENTRY(dag_launch);
MF_ENTRY(dag_handles);

/* capture.c */
MF_ENTRY(capture_begin);
MF_ENTRY(capture_end);
MF_ENTRY(capture_destroy);

#endif
