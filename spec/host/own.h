/* A stream and device memory that belong to the host. On a GPU they come straight from the driver,
 * in its primary context; on the CPU a second context plays the host's part. */
#ifndef HOST_OWN_H
#define HOST_OWN_H

#include "harness.h"

typedef struct own_stream {
    void *handle;
    mf_context *other; /* on the CPU */
    mf_place *place;   /* likewise */
} own_stream;

/* On a GPU this makes the primary context current on the thread. */
own_stream own_open(void);
void own_close(own_stream *stream);

int *own_allocate(size_t count);
void own_free(int *memory);

/* Work on the stream. Only own_read waits. */
void own_stall(own_stream *stream);
void own_fill(own_stream *stream, int *memory, size_t count, int value);
int own_read(own_stream *stream, const int *element);

/* The driver, opened at run time so that the host builds without CUDA. */
#define CUDA_FUNCTIONS(ENTRY)                                                                      \
    ENTRY(cuInit, unsigned)                                                                        \
    ENTRY(cuDevicePrimaryCtxRetain, void **, int)                                                  \
    ENTRY(cuCtxCreate_v2, void **, unsigned, int)                                                  \
    ENTRY(cuCtxDestroy_v2, void *)                                                                 \
    ENTRY(cuCtxGetCurrent, void **)                                                                \
    ENTRY(cuCtxSetCurrent, void *)                                                                 \
    ENTRY(cuStreamCreate, void **, unsigned)                                                       \
    ENTRY(cuStreamDestroy_v2, void *)                                                              \
    ENTRY(cuStreamSynchronize, void *)                                                             \
    ENTRY(cuLaunchHostFunc, void *, void (*)(void *), void *)                                      \
    ENTRY(cuGraphLaunch, void *, void *)                                                           \
    ENTRY(cuMemAlloc_v2, int **, size_t)                                                           \
    ENTRY(cuMemFree_v2, int *)                                                                     \
    ENTRY(cuMemsetD32Async, int *, unsigned, size_t, void *)                                       \
    ENTRY(cuMemcpyDtoHAsync_v2, int *, const int *, size_t, void *)

typedef struct cuda_driver {
#define DECLARE(name, ...) int (*(name))(__VA_ARGS__);
    CUDA_FUNCTIONS(DECLARE)
#undef DECLARE
} cuda_driver;

const cuda_driver *cuda(void);

#define CUDA(name, ...) check_equal(__FILE__, __LINE__, #name, cuda()->name(__VA_ARGS__), 0)

#endif
