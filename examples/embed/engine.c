/* The driver is opened at run time only so that this example builds and runs without CUDA. A real
 * engine would include cuda.h and link to it. */
#include "engine.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    STREAM_NON_BLOCKING = 1
};

static void require(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "embed: %s failed\n", what);
        exit(EXIT_FAILURE);
    }
}

static void *driver_function(const char *name)
{
    static void *driver;
    if (!driver)
        driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *function = driver ? dlsym(driver, name) : NULL;
    require(function != NULL, name);
    return function;
}

/* Calls the driver's function `name`, whose parameter list is `types`. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `types` brings its own */
#define CU(name, types, ...)                                                                       \
    require(((int(*) types)driver_function(#name))(__VA_ARGS__) == 0, #name)

/* The primary context is the one that Moonflow and the CUDA runtime use. */
static void open_gpu(engine *self, int gpu, const void *initial)
{
    void *context = NULL;
    CU(cuInit, (unsigned), 0);
    CU(cuDeviceGet, (int *, int), &self->device, gpu);
    CU(cuDevicePrimaryCtxRetain, (void **, int), &context, self->device);
    CU(cuCtxSetCurrent, (void *), context);
    CU(cuStreamCreate, (void **, unsigned), &self->stream, STREAM_NON_BLOCKING);
    CU(cuMemAlloc_v2, (void **, size_t), &self->buffer, self->bytes);
    CU(cuMemAllocHost_v2, (void **, size_t), &self->screen, self->bytes);
    CU(cuMemcpyHtoDAsync_v2, (void *, const void *, size_t, void *), self->buffer, initial,
       self->bytes, self->stream);
}

void engine_open(engine *self, int gpu, const void *initial, size_t bytes)
{
    *self = (engine){.bytes = bytes};
    if (gpu >= 0) {
        open_gpu(self, gpu, initial);
        return;
    }
    self->buffer = malloc(bytes);
    require(self->buffer != NULL, "malloc");
    self->screen = memcpy(self->buffer, initial, bytes);
}

void engine_draw(engine *self)
{
    if (self->stream)
        CU(cuMemcpyDtoHAsync_v2, (void *, void *, size_t, void *), self->screen, self->buffer,
           self->bytes, self->stream);
}

void engine_wait(engine *self)
{
    if (self->stream)
        CU(cuStreamSynchronize, (void *), self->stream);
}

void engine_close(engine *self)
{
    if (!self->stream) {
        free(self->buffer);
        return;
    }
    CU(cuMemFreeHost, (void *), self->screen);
    CU(cuMemFree_v2, (void *), self->buffer);
    CU(cuStreamDestroy_v2, (void *), self->stream);
    CU(cuDevicePrimaryCtxRelease_v2, (int), self->device);
}
