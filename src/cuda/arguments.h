/* A kernel's arguments as the driver takes them. Normally that is the packed buffer as it is. But
 * the GPU aligns a parameter by its address, in a bank where the first lies at a multiple of only
 * 16, so a kernel with a stricter parameter (a CUtensorMap, say) gets a pointer to each instead.
 * So does a cooperative launch, for which a graph takes no buffer. */
#ifndef MF_CUDA_ARGUMENTS_H
#define MF_CUDA_ARGUMENTS_H

#include "cuda/driver.h"

enum {
    MF_BANK_ALIGNMENT = 16
};

/* An mf_function's handle. */
typedef struct mf_entry_point {
    CUkernel kernel;
    CUfunction function;         /* the kernel in the primary context */
    struct mf_entry_point *next; /* of the image that owns it */
    bool overaligned;
    size_t offset_count;
    uint32_t offsets[]; /* of each parameter, in the packed buffer */
} mf_entry_point;

/* Points into itself and into the call. One of `parameters` and `extra` is NULL. */
typedef struct mf_arguments {
    CUkernel kernel;
    void **parameters;
    void **extra;
    size_t size;
    void *list[MF_MAX_ARGUMENTS];
} mf_arguments;

static inline void mf_arguments_of(const mf_kernel_call *call, mf_arguments *out)
{
    const mf_entry_point *entry = call->function->handle;
    out->kernel = entry->kernel;
    bool separate = call->argument_bytes && (entry->overaligned || call->shape.cooperative);
    out->parameters = separate ? out->list : NULL;
    out->extra = !separate && call->argument_bytes ? out->list : NULL;
    /* A generated kernel has one parameter, and no offsets. */
    out->list[0] = (void *)call->arguments;
    for (size_t i = 0; separate && i < entry->offset_count; i++)
        out->list[i] = (char *)call->arguments + entry->offsets[i];
    if (out->extra) {
        out->size = call->argument_bytes;
        out->list[0] = CU_LAUNCH_PARAM_BUFFER_POINTER;
        out->list[1] = (void *)call->arguments;
        out->list[2] = CU_LAUNCH_PARAM_BUFFER_SIZE;
        out->list[3] = &out->size;
        out->list[4] = CU_LAUNCH_PARAM_END;
    }
}

#endif
