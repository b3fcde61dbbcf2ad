/* The host's own stream and memory. */
#include "own.h"

#include <dlfcn.h>
#include <pthread.h>

enum {
    STREAM_NON_BLOCKING = 1,
    STALL_MICROSECONDS = 50000
};

static cuda_driver driver;

static void open_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(library);
#define FETCH(name, ...) CHECK((driver.name = dlsym(library, #name)) != NULL);
    CUDA_FUNCTIONS(FETCH)
#undef FETCH
    EQUAL(driver.cuInit(0), 0);
}

const cuda_driver *cuda(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_driver);
    return &driver;
}

own_stream own_open(void)
{
    own_stream stream = {0};
    if (on_gpu) {
        void *primary = NULL;
        CUDA(cuDevicePrimaryCtxRetain, &primary, 0);
        CUDA(cuCtxSetCurrent, primary);
        CUDA(cuStreamCreate, &stream.handle, STREAM_NON_BLOCKING);
        return stream;
    }
    mf_pool *pools[2] = {NULL, NULL};
    stream.other = new_context();
    OK(mf_resources_pools(mf_context_resources(stream.other), mf_current_place(stream.other),
                          &pools[0], &pools[1]));
    OK(mf_pool_next(pools[0], &stream.handle));
    OK(mf_place_stream(stream.handle, &stream.place));
    return stream;
}

void own_close(own_stream *stream)
{
    if (on_gpu)
        CUDA(cuStreamDestroy_v2, stream->handle);
    mf_place_release(stream->place);
    mf_context_release(stream->other);
}

int *own_allocate(size_t count)
{
    int *memory = NULL;
    if (on_gpu)
        CUDA(cuMemAlloc_v2, &memory, count * sizeof *memory);
    else
        memory = malloc(count * sizeof *memory);
    CHECK(memory);
    return memory;
}

void own_free(int *memory)
{
    if (on_gpu)
        CUDA(cuMemFree_v2, memory);
    else
        free(memory);
}

static void stall(void *unused)
{
    (void)unused;
    nap(STALL_MICROSECONDS);
}

static mf_status stall_as_task(void *payload, void *const *pointers)
{
    (void)pointers;
    stall(payload);
    return MF_OK;
}

void own_stall(own_stream *stream)
{
    if (on_gpu)
        CUDA(cuLaunchHostFunc, stream->handle, stall, NULL);
    else
        OK(mf_host_launch(mf_root(stream->other), stall_as_task, NULL,
                          &(mf_task_options){.place = stream->place}));
}

static void launch_on_pointers(own_stream *stream, const char *name, size_t count, int *memory,
                               mf_arg second)
{
    mf_arg args[] = {
        INTEGER((int64_t)count), {.kind = MF_ARG_POINTER, .as.pointer = memory}, second};
    mf_launch_config config = {.threads = count, .task.place = stream->place};
    OK(mf_launch(mf_root(stream->other), kernel(name), &config, args, COUNT_OF(args)));
}

void own_fill(own_stream *stream, int *memory, size_t count, int value)
{
    if (on_gpu)
        CUDA(cuMemsetD32Async, memory, (unsigned)value, count, stream->handle);
    else
        launch_on_pointers(stream, "store", count, memory, INTEGER(value));
}

int own_read(own_stream *stream, const int *element)
{
    int value = 0;
    if (on_gpu) {
        CUDA(cuMemcpyDtoHAsync_v2, &value, element, sizeof value, stream->handle);
        CUDA(cuStreamSynchronize, stream->handle);
        return value;
    }
    launch_on_pointers(stream, "accumulate", 1, &value,
                       (mf_arg){.kind = MF_ARG_POINTER, .as.pointer = element});
    OK(mf_sync(stream->other));
    return value;
}
