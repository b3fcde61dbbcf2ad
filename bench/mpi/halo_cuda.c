/* The exchange on a GPU, staged through pinned memory: one stream, and one wait a step. The kernel
 * is PTX so that the benchmark starts without nvcc. */
#include <cuda.h>
#include <stdio.h>
#include <string.h>

#include "halo.h"

enum {
    BLOCK = 256
};

/* update(grid, width): grid[TOP][j] = grid[TOP_GHOST][j] + 1, and the same at the bottom. */
static const char source[] = ".version 7.0\n"
                             ".target sm_75\n"
                             ".address_size 64\n"
                             ".visible .entry update(.param .u64 grid, .param .u32 width)\n"
                             "{\n"
                             "    .reg .pred beyond;\n"
                             "    .reg .u32 count, block, size, j;\n"
                             "    .reg .u64 top_ghost, top, bottom, bottom_ghost;\n"
                             "    .reg .f64 above, below;\n"
                             "    ld.param.u64 top_ghost, [grid];\n"
                             "    ld.param.u32 count, [width];\n"
                             "    mov.u32 block, %ctaid.x;\n"
                             "    mov.u32 size, %ntid.x;\n"
                             "    mov.u32 j, %tid.x;\n"
                             "    mad.lo.u32 j, block, size, j;\n"
                             "    setp.ge.u32 beyond, j, count;\n"
                             "    @beyond ret;\n"
                             "    cvta.to.global.u64 top_ghost, top_ghost;\n"
                             "    mad.wide.u32 top_ghost, j, 8, top_ghost;\n"
                             "    mad.wide.u32 top, count, 8, top_ghost;\n"
                             "    mad.wide.u32 bottom, count, 24, top_ghost;\n"
                             "    mad.wide.u32 bottom_ghost, count, 32, top_ghost;\n"
                             "    ld.global.f64 above, [top_ghost];\n"
                             "    ld.global.f64 below, [bottom_ghost];\n"
                             "    add.f64 above, above, 1.0;\n"
                             "    add.f64 below, below, 1.0;\n"
                             "    st.global.f64 [top], above;\n"
                             "    st.global.f64 [bottom], below;\n"
                             "    ret;\n"
                             "}\n";

#define CHECK(call) check((call), #call)

static void check(CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS)
        return;
    fprintf(stderr, "halo_cuda.c: %s gave the error %d\n", call, (int)result);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* What lasts from run to run, since allocating takes longer than a run. */
static struct {
    CUcontext context;
    CUfunction update;
    CUstream stream;
    CUdeviceptr grid;
    double *staging;
    size_t bytes;
} gpu;

static void enter(int ordinal, size_t bytes)
{
    if (!gpu.context) {
        CUdevice device;
        CHECK(cuDeviceGet(&device, ordinal));
        CHECK(cuDevicePrimaryCtxRetain(&gpu.context, device));
    }
    CHECK(cuCtxPushCurrent(gpu.context));
    if (!gpu.update) {
        CUmodule module;
        CHECK(cuModuleLoadData(&module, source));
        CHECK(cuModuleGetFunction(&gpu.update, module, "update"));
        CHECK(cuStreamCreate(&gpu.stream, CU_STREAM_NON_BLOCKING));
    }
    if (bytes <= gpu.bytes)
        return;
    if (gpu.bytes) {
        CHECK(cuMemFree(gpu.grid));
        CHECK(cuMemFreeHost(gpu.staging));
    }
    CHECK(cuMemAlloc(&gpu.grid, bytes));
    CHECK(cuMemAllocHost((void **)&gpu.staging, bytes));
    gpu.bytes = bytes;
}

static void download(size_t row, size_t rows, size_t width)
{
    CHECK(cuMemcpyDtoHAsync(gpu.staging + row * width, gpu.grid + row * width * sizeof(double),
                            rows * width * sizeof(double), gpu.stream));
}

static void upload(size_t row, size_t rows, size_t width)
{
    CHECK(cuMemcpyHtoDAsync(gpu.grid + row * width * sizeof(double), gpu.staging + row * width,
                            rows * width * sizeof(double), gpu.stream));
}

static void take_step(int width, bool update)
{
    void *arguments[] = {&gpu.grid, &width};
    size_t row = (size_t)width;
    download(TOP, 1, row);
    download(BOTTOM, 1, row);
    CHECK(cuStreamSynchronize(gpu.stream));
    exchange(gpu.staging, width);
    upload(TOP_GHOST, 1, row);
    upload(BOTTOM_GHOST, 1, row);
    if (update)
        CHECK(cuLaunchKernel(gpu.update, (unsigned)(width + BLOCK - 1) / BLOCK, 1, 1, BLOCK, 1, 1,
                             0, gpu.stream, arguments, NULL));
}

double halo_run(double *grid, int device, int width, int steps, bool update)
{
    size_t bytes = ROWS * (size_t)width * sizeof *grid;
    enter(device, bytes);
    memcpy(gpu.staging, grid, bytes);
    upload(0, ROWS, (size_t)width);
    CHECK(cuStreamSynchronize(gpu.stream));
    MPI_Barrier(MPI_COMM_WORLD);
    double started = MPI_Wtime();
    for (int step = 0; step < steps; step++)
        take_step(width, update);
    CHECK(cuStreamSynchronize(gpu.stream));
    double seconds = MPI_Wtime() - started;
    download(0, ROWS, (size_t)width);
    CHECK(cuStreamSynchronize(gpu.stream));
    memcpy(grid, gpu.staging, bytes);
    CUcontext popped;
    CHECK(cuCtxPopCurrent(&popped));
    return seconds;
}
