/* The whole programs of workloads/natural.lua in hand-written CUDA, cuBLAS, cuSPARSE and CUB. Those
 * that loop on the device are in solvers.cu. */
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_reduce.cuh>
#include <cublas_v2.h>
#include <cusparse.h>

#include "matrix.hpp"
#include "programs.cuh"
#include "tracer.cuh"

namespace
{

using Floats = Array<float>;
using Input = Uniform<float>;

const float ONE = 1;
const float ZERO = 0;

float4 *quads(float *floats)
{
    return (float4 *)floats;
}

Result nbody(const Job &job)
{
    int n = job.number("n");
    Input p(4 * n, 1, 0, 2);
    Floats a(3 * n);
    return Contest<float>(job, a).enter("tiles", [&] {
        a.set_bytes(0);
        launch(pull_bodies, dim3(n / 1024, n / 256), 256, quads(p), a, n);
    });
}

Result scholes(const Job &job)
{
    int n = job.number("n");
    Input spot(n, 1, 5, 30), strike(n, 2, 1, 100), years(n, 3, 0.25, 10);
    Floats prices(2 * n);
    return Contest<float>(job, prices).enter("quads", [&] {
        launch(price_options, n / 1024, 256, quads(spot), quads(strike), quads(years),
               quads(prices), quads(prices) + n / 4);
    });
}

Result mandel(const Job &job)
{
    int n = job.number("n");
    Array<int> out(n * n);
    return Contest<int>(job, out).enter(
        "patches", [&] { launch(escape, dim3(n / 8, n / 16), dim3(8, 16), out, n); });
}

/* Steps from the contest's result `a` to `b` and back. */
template <typename Step>
Result enter_steps(const Job &job, Contest<float> &contest, const std::string &form, float *a,
                   float *b, Step step)
{
    long steps = job.number("steps");
    auto submit = [&] {
        for (long k = 0; k < steps; k += 2) {
            step(a, b);
            step(b, a);
        }
    };
    return contest.enter(form, submit, [&] { return steps; });
}

Result lbm(const Job &job)
{
    int n = job.number("n");
    Input a(9 * n * n, 1, 0.0625, 0.15625);
    Floats b(a.count);
    Contest<float> contest(job, a);
    return enter_steps(job, contest, "rows", a, b, [&](float *f, float *g) {
        launch(stream_and_collide, dim3(n / 256, n), 256, f, g, n);
    });
}

Result stencil(const Job &job)
{
    int n = job.number("n");
    Input a(n * n * n, 1, -1, 1), b(n * n * n, 1, -1, 1);
    Contest<float> contest(job, a);
    for (int depth : {1, 4, 8}) {
        auto kernel = depth == 1 ? &diffuse<1> : depth == 4 ? &diffuse<4> : &diffuse<8>;
        dim3 block(n / 4, 1024 / n), grid(n / block.y, (n - 3) / depth + 1);
        enter_steps(job, contest, "depth " + std::to_string(depth), a, b, [&](float *u, float *v) {
            launch(kernel, grid, block, quads(u), quads(v), n);
        });
    }
    return contest.best;
}

template <bool NORM>
Result rows(const Job &job)
{
    int n = job.number("n");
    if (job.number("m") != ROW)
        fail("the kernel is written for rows of " + std::to_string(ROW));
    Input x(n * ROW, 1, -4, 5), gain(ROW, 2, 0.5, 1.5), bias(ROW, 3, -1, 1);
    Floats y(x.count);
    return Contest<float>(job, y).enter("registers", [&] {
        launch(&normalize_rows<NORM>, n, 256, quads(x), quads(y), quads(gain), quads(bias));
    });
}

Result colsum(const Job &job)
{
    int n = job.number("n");
    Input a(n * n, 1, 0, 1);
    Floats out(n);
    return Contest<float>(job, out).enter("quads", [&] {
        out.set_bytes(0);
        launch(add_columns, dim3(n / 1024, n / 64), 256, quads(a), quads(out), n);
    });
}

Result transpose(const Job &job)
{
    int n = job.number("n");
    Input a(n * n, 1, 0, 1);
    Floats b(a.count);
    return Contest<float>(job, b).enter(
        "tiles", [&] { launch(transpose_tiles, dim3(n / 64, n / 64), dim3(64, 8), a, b, n); });
}

struct Blas {
    cublasHandle_t handle; /* owned */
    Array<char> workspace{32 << 20};

    Blas()
    {
        CHECK(cublasCreate(&handle));
        CHECK(cublasSetStream(handle, stream()));
        CHECK(cublasSetWorkspace(handle, workspace, workspace.count));
    }

    ~Blas()
    {
        CHECK(cublasDestroy(handle));
    }
};

Result gemv(const Job &job)
{
    int n = job.number("n");
    Input a(n * n, 1, 0, 1), x(n, 2, -1, 1);
    Floats y(n);
    Blas blas;
    Contest<float> contest(job, y);
    contest.enter("cuBLAS", [&] {
        CHECK(cublasSgemv(blas.handle, CUBLAS_OP_T, n, n, &ONE, a, n, x, 1, &ZERO, y, 1));
    });
    return contest.enter("a block a row", [&] { launch(multiply_rows, n, 256, a, x, y, n); });
}

Result matmul(const Job &job)
{
    int n = job.number("n");
    Input a(n * n, 1, -1, 1), b(n * n, 2, -1, 1);
    Floats c(a.count);
    Blas blas;
    return Contest<float>(job, c).enter("cuBLAS", [&] {
        CHECK(cublasSgemm(blas.handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &ONE, b, n, a, n, &ZERO,
                          c, n));
    });
}

Result spmv(const Job &job)
{
    int n = job.number("n");
    Matrix matrix = power_law(n);
    Array<int> starts(matrix.starts), columns(matrix.columns);
    Input values(columns.count, 1, 0, 1), x(n, 2, 0, 1);
    Floats y(n);
    cusparseHandle_t handle;
    cusparseSpMatDescr_t a;
    cusparseDnVecDescr_t x_vector, y_vector;
    CHECK(cusparseCreate(&handle));
    CHECK(cusparseSetStream(handle, stream()));
    CHECK(cusparseCreateCsr(&a, n, n, values.count, starts, columns, values, CUSPARSE_INDEX_32I,
                            CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
    CHECK(cusparseCreateDnVec(&x_vector, n, x, CUDA_R_32F));
    CHECK(cusparseCreateDnVec(&y_vector, n, y, CUDA_R_32F));
    auto call = [&](auto function, auto last) {
        CHECK(function(handle, CUSPARSE_OPERATION_NON_TRANSPOSE, &ONE, a, x_vector, &ZERO, y_vector,
                       CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, last));
    };
    size_t bytes = 0;
    call(cusparseSpMV_bufferSize, &bytes);
    Array<char> workspace(bytes + 1);
    call(cusparseSpMV_preprocess, (char *)workspace);
    Result result =
        Contest<float>(job, y).enter("cuSPARSE", [&] { call(cusparseSpMV, (char *)workspace); });
    CHECK(cusparseDestroyDnVec(x_vector));
    CHECK(cusparseDestroyDnVec(y_vector));
    CHECK(cusparseDestroySpMat(a));
    CHECK(cusparseDestroy(handle));
    return result;
}

/* `call` takes a workspace and its size, as CUB's algorithms do. */
template <typename T, typename Call>
Result enter_cub(Contest<T> &contest, Call call)
{
    size_t bytes = 0;
    CHECK(call(nullptr, bytes));
    Array<char> workspace(bytes);
    return contest.enter("CUB", [&] { CHECK(call(workspace, bytes)); });
}

Result histogram(const Job &job)
{
    int n = job.number("n");
    Uniform<unsigned char> x(n, 1, 0, 256);
    Array<int> bins(256);
    Contest<int> contest(job, bins);
    enter_cub(contest, [&](void *workspace, size_t &bytes) {
        return cub::DeviceHistogram::HistogramEven(workspace, bytes, (unsigned char *)x,
                                                   (int *)bins, 257, 0, 256, n, stream());
    });
    int blocks = 8 * device_attribute(cudaDevAttrMultiProcessorCount);
    return contest.enter("bins per block", [&] {
        bins.set_bytes(0);
        launch(count_bytes, blocks, 256, x, bins, n);
    });
}

Result sum(const Job &job)
{
    int n = job.number("n");
    Input x(n, 1, 0, 1);
    Floats total(1);
    Contest<float> contest(job, total);
    return enter_cub(contest, [&](void *workspace, size_t &bytes) {
        return cub::DeviceReduce::Sum(workspace, bytes, (float *)x, (float *)total, n, stream());
    });
}

Result argmax(const Job &job)
{
#if CUB_VERSION >= 200800
    long n = job.number("n");
    Input x(n, 1, 0, 1);
    launch(&fill_uniform<float>, 1, 1, 1, 0, 2, 2, (float *)x + n * 5 / 7);
    Floats top(1);
    Array<long> where(1);
    Contest<long> contest(job, where);
    return enter_cub(contest, [&](void *workspace, size_t &bytes) {
        return cub::DeviceReduce::ArgMax(workspace, bytes, (float *)x, (float *)top, (long *)where,
                                         n, stream());
    });
#else
    fail("argmax needs CUB 2.8");
#endif
}

Result trace_paths(const Job &job)
{
    int width = job.number("n"), samples = job.number("samples");
    tracer::Scene scene(32);
    Array<tracer::Sphere> spheres(scene.spheres);
    Array<tracer::Box> boxes(scene.boxes);
    tracer::View view = {spheres, boxes, (int)spheres.count};
    Floats light(3L * width * width / 2);
    Contest<float> contest(job, light);
    for (dim3 block : {dim3(8, 8), dim3(8, 16), dim3(8, 32), dim3(32, 4)}) {
        contest.enter(std::to_string(block.x) + " x " + std::to_string(block.y), [&] {
            launch(tracer::render, dim3(width / block.x, width / 2 / block.y), block, view,
                   (float3 *)(float *)light, width, samples);
        });
    }
    return contest.best;
}

} // namespace

int main(int count, char **arguments)
{
    return serve(count, arguments,
                 {{"nbody", nbody},
                  {"scholes", scholes},
                  {"mandel", mandel},
                  {"lbm", lbm},
                  {"stencil", stencil},
                  {"softmax", rows<false>},
                  {"layernorm", rows<true>},
                  {"colsum", colsum},
                  {"transpose", transpose},
                  {"gemv", gemv},
                  {"matmul", matmul},
                  {"spmv", spmv},
                  {"histogram", histogram},
                  {"sum", sum},
                  {"tracer", trace_paths},
                  {"argmax", argmax}});
}
