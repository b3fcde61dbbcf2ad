/* The programs of workloads/library.lua, by CUB and cuFFT. */
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <cufft.h>

#include "contest.cuh"

namespace
{

/* `call` tells the size of its workspace when it is given none. */
template <typename T, typename Call>
Result enter_with_workspace(Contest<T> contest, Call call)
{
    size_t bytes = 0;
    CHECK(call(nullptr, bytes));
    Array<char> workspace(bytes + 1);
    return contest.enter("CUB", [&] { CHECK(call((char *)workspace, bytes)); });
}

Result scan(const Job &job)
{
    int n = job.number("n");
    Uniform<int> x(n, 1, 0, 16);
    Array<int> sums(n);
    return enter_with_workspace(Contest<int>(job, sums), [&](void *workspace, size_t &bytes) {
        return cub::DeviceScan::InclusiveSum(workspace, bytes, (int *)x, (int *)sums, n, stream());
    });
}

struct AboveHalf {
    __device__ bool operator()(float value) const
    {
        return value > 0.5F;
    }
};

Result keep_half(const Job &job)
{
    int n = job.number("n");
    Uniform<float> x(n, 1, 0, 1), kept(n, 2, 0, 1);
    Array<int> count(1);
    return enter_with_workspace(Contest<float>(job, kept), [&](void *workspace, size_t &bytes) {
        return cub::DeviceSelect::If(workspace, bytes, (float *)x, (float *)kept, (int *)count, n,
                                     AboveHalf(), stream());
    });
}

/* Four passes leave the keys in the buffer that they started in. */
Result sort(const Job &job)
{
    int n = job.number("n");
    Uniform<float> x(n, 1, -1, 1);
    Array<float> keys(n), spare(n);
    return enter_with_workspace(Contest<float>(job, keys), [&](void *workspace, size_t &bytes) {
        cub::DoubleBuffer<float> buffers(keys, spare);
        CHECK(cudaMemcpyAsync(keys, x, n * sizeof(float), cudaMemcpyDefault, stream()));
        return cub::DeviceRadixSort::SortKeys(workspace, bytes, buffers, n, 0, 32, stream());
    });
}

Result fft(const Job &job)
{
    int n = job.number("n");
    int m = job.number("m");
    Uniform<float> x(2L * n * m, 1, -1, 1), spectra(2L * n * m, 2, -1, 1);
    cufftHandle plan;
    CHECK(cufftPlanMany(&plan, 1, &m, nullptr, 1, m, nullptr, 1, m, CUFFT_C2C, n));
    CHECK(cufftSetStream(plan, stream()));
    Result result = Contest<float>(job, spectra).enter("cuFFT", [&] {
        CHECK(cufftExecC2C(plan, (float2 *)(float *)x, (float2 *)(float *)spectra, CUFFT_FORWARD));
    });
    CHECK(cufftDestroy(plan));
    return result;
}

} // namespace

int main(int count, char **arguments)
{
    return serve(count, arguments,
                 {{"scan", scan}, {"select", keep_half}, {"sort", sort}, {"fft", fft}});
}
