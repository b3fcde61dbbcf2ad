/* The two solvers of workloads/natural.lua, each a whole loop in one kernel. Vectors stay in global
 * memory, with a barrier wherever a kernel would have ended. The barrier spans a block, a cluster
 * or a cooperative grid, and every shape of launch that fits the device is tried. */
#include <cooperative_groups.h>

#include "contest.cuh"
#include "matrix.hpp"

namespace
{

enum Scope {
    BLOCK,
    CLUSTER,
    GRID
};

constexpr int MOST_BLOCKS = 256;
constexpr int PARTS = 4 * MOST_BLOCKS; /* doubles through which blocks exchange their folds */

__device__ int first_index()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ int all_threads()
{
    return gridDim.x * blockDim.x;
}

template <Scope SCOPE>
__device__ void barrier()
{
    if (SCOPE == BLOCK)
        __syncthreads();
    if (SCOPE == GRID)
        cooperative_groups::this_grid().sync();
#if __CUDA_ARCH__ >= 900
    if (SCOPE == CLUSTER)
        cooperative_groups::this_cluster().sync();
#endif
}

/* A barrier that also gives every thread the folds of `values`, whose identity is 0. */
template <Scope SCOPE, int COUNT, typename Fold>
__device__ void fold_all(double (&values)[COUNT], double *parts, Fold fold)
{
    __shared__ double of_warp[COUNT][32], total[COUNT];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
#pragma unroll
    for (int c = 0; c < COUNT; c++)
        of_warp[c][warp] = fold_warp(values[c], fold);
    __syncthreads();
    if (warp < COUNT) {
        double &of_block = SCOPE == BLOCK ? total[warp] : parts[warp * MOST_BLOCKS + blockIdx.x];
        of_block = fold_warp(lane < blockDim.x / 32 ? of_warp[warp][lane] : 0., fold);
    }
    barrier<SCOPE>();
    if (SCOPE != BLOCK) {
        if (warp < COUNT) {
            double value = 0;
            for (int block = lane; block < gridDim.x; block += 32)
                value = fold(value, parts[warp * MOST_BLOCKS + block]);
            total[warp] = fold_warp(value, fold);
        }
        __syncthreads();
    }
#pragma unroll
    for (int c = 0; c < COUNT; c++)
        values[c] = total[c];
}

struct System {
    int n;
    const int *starts, *columns;
    const double *values, *diagonal;
};

template <Scope SCOPE>
__global__ void __launch_bounds__(1024)
    solve(System a, double *x, double *work, int limit, int *steps)
{
    double *parts = work, *r = work + PARTS, *p = r + a.n, *q = p + a.n, *z = q + a.n;
    double sums[2] = {}; /* r z and r r */
    for (int i = first_index(); i < a.n; i += all_threads()) {
        x[i] = 0;
        r[i] = 1;
        sums[0] += p[i] = 1 / a.diagonal[i];
        sums[1] += 1;
    }
    fold_all<SCOPE>(sums, parts, Add());
    int step = 0;
    for (; step < limit && sums[1] > 1e-16 * a.n; step++) {
        double old = sums[0], pq[1] = {};
        for (int i = first_index(); i < a.n; i += all_threads()) {
            double sum = 0;
            for (int k = __ldg(a.starts + i), end = __ldg(a.starts + i + 1); k < end; k++)
                sum += __ldg(a.values + k) * p[__ldg(a.columns + k)];
            pq[0] += p[i] * sum;
            q[i] = sum;
        }
        fold_all<SCOPE>(pq, parts + PARTS / 2, Add());
        double alpha = old / pq[0];
        sums[0] = sums[1] = 0;
        for (int i = first_index(); i < a.n; i += all_threads()) {
            double xi = x[i] + alpha * p[i];
            double ri = r[i] - alpha * q[i];
            double zi = ri / __ldg(a.diagonal + i);
            x[i] = xi;
            r[i] = ri;
            z[i] = zi;
            sums[0] += ri * zi;
            sums[1] += ri * ri;
        }
        fold_all<SCOPE>(sums, parts, Add());
        double beta = sums[0] / old;
        for (int i = first_index(); i < a.n; i += all_threads()) {
            p[i] = z[i] + beta * p[i];
        }
        barrier<SCOPE>();
    }
    *steps = step;
}

constexpr int SIDE = 256;

template <Scope SCOPE>
__global__ void __launch_bounds__(1024)
    relax(const double *start, double *u, double *work, int limit, int *steps)
{
    constexpr int n = SIDE;
    double *v = work + PARTS, change[1] = {1};
    auto is_inner = [](int i) { return i >= n && i < n * n - n && i % n > 0 && i % n < n - 1; };
    for (int i = first_index(); i < n * n; i += all_threads()) {
        u[i] = start[i];
    }
    barrier<SCOPE>();
    int step = 0;
    for (; step < limit && change[0] > 1e-12; step++) {
        change[0] = 0;
        for (int i = first_index(); i < n * n; i += all_threads()) {
            if (is_inner(i)) {
                double next = 0.25 * (u[i - n] + u[i + n] + u[i - 1] + u[i + 1]);
                change[0] = fmax(change[0], fabs(next - u[i]));
                v[i] = next;
            }
        }
        fold_all<SCOPE>(change, work, Max());
        for (int i = first_index(); i < n * n; i += all_threads()) {
            if (is_inner(i))
                u[i] = v[i];
        }
        barrier<SCOPE>();
    }
    *steps = step;
}

struct Shape {
    Scope scope;
    int blocks, threads;
};

bool fits(const Shape &shape, const void *kernel, const cudaLaunchConfig_t &config)
{
    int count = 0;
    if (shape.scope != CLUSTER) {
        CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, kernel, shape.threads, 0));
        return shape.blocks <= count * device_attribute(cudaDevAttrMultiProcessorCount);
    }
    if (!device_attribute(cudaDevAttrClusterLaunch))
        return false;
    CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    return cudaOccupancyMaxActiveClusters(&count, kernel, &config) == cudaSuccess && count > 0;
}

template <typename Input>
using Kernel = void (*)(Input input, double *result, double *work, int limit, int *steps);

/* `kernels` has one for each Scope. */
template <typename Input>
Result best_shape(const Job &job, const std::vector<Kernel<Input>> &kernels, Input input,
                  long unknowns, long work_size)
{
    int all = std::min(device_attribute(cudaDevAttrMultiProcessorCount), MOST_BLOCKS);
    const Shape shapes[] = {{BLOCK, 1, 256},     {BLOCK, 1, 1024},   {CLUSTER, 8, 256},
                            {CLUSTER, 8, 512},   {CLUSTER, 8, 1024}, {CLUSTER, 16, 256},
                            {CLUSTER, 16, 1024}, {GRID, 16, 256},    {GRID, 64, 256},
                            {GRID, 64, 1024},    {GRID, all, 256},   {GRID, all, 512}};
    const std::string names[] = {"block", "cluster", "grid"};
    Buffer result(unknowns), work(PARTS + work_size);
    Array<int> steps(1);
    Contest<double> contest(job, result);
    for (const Shape &shape : shapes) {
        cudaLaunchAttribute attribute = {};
        if (shape.scope == CLUSTER) {
            attribute.id = cudaLaunchAttributeClusterDimension;
            attribute.val.clusterDim = {(unsigned)shape.blocks, 1, 1};
        } else {
            attribute.id = cudaLaunchAttributeCooperative;
            attribute.val.cooperative = 1;
        }
        cudaLaunchConfig_t config = {dim3(shape.blocks), dim3(shape.threads), 0,
                                     stream(),           &attribute,          shape.scope != BLOCK};
        Kernel<Input> kernel = kernels[shape.scope];
        auto submit = [&] {
            CHECK(cudaLaunchKernelEx(&config, kernel, input, (double *)result, (double *)work,
                                     (int)job.number("limit"), (int *)steps));
        };
        std::string size = std::to_string(shape.blocks) + " x " + std::to_string(shape.threads);
        if (fits(shape, (const void *)kernel, config))
            contest.enter(names[shape.scope] + " of " + size, submit,
                          [&] { return steps.first(); });
    }
    return contest.best;
}

Result conjugate(const Job &job)
{
    Matrix matrix = linear_system(job);
    Array<int> starts(matrix.starts), columns(matrix.columns);
    Buffer values(matrix.values), diagonal(matrix.diagonal);
    System a = {matrix.rows(), starts, columns, values, diagonal};
    return best_shape<System>(job, {&solve<BLOCK>, &solve<CLUSTER>, &solve<GRID>}, a, a.n, 4 * a.n);
}

Result plate(const Job &job)
{
    if (job.number("n") != SIDE)
        fail("the kernel is written for a side of " + std::to_string(SIDE));
    Uniform<double> start(SIDE * SIDE, 1, 0, 1);
    return best_shape<const double *>(job, {&relax<BLOCK>, &relax<CLUSTER>, &relax<GRID>}, start,
                                      start.count, start.count);
}

} // namespace

int main(int count, char **arguments)
{
    return serve(count, arguments, {{"conjugate", conjugate}, {"plate", plate}});
}
