/* The CPU cases as C loops with OpenMP. Each page is first touched by the thread that uses it. */
#include <memory>

#include "job.hpp"

namespace
{

using Buffer = std::unique_ptr<double[]>;

/* These two compute what fill_pattern and checksum of kernels.cuh do. */
Buffer patterned(long n, int seed)
{
    Buffer buffer(new double[n]);
#pragma omp parallel for
    for (long i = 0; i < n; i++)
        buffer[i] = 1 + (i * 37 + seed * 101L) % 1009;
    return buffer;
}

double checksum(long n, const Buffer &data)
{
    double sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (long i = 0; i < n; i++)
        sum += (1 + i % 7) * data[i] * data[i];
    return sum;
}

void triad_once(long n, const double *__restrict b, const double *__restrict c,
                double *__restrict a)
{
#pragma omp parallel for simd
    for (long i = 0; i < n; i++)
        a[i] = b[i] + 3 * c[i];
}

void sweep_once(long n, const double *__restrict a, double *__restrict b)
{
#pragma omp parallel for
    for (long i = 1; i < n - 1; i++) {
#pragma omp simd
        for (long at = i * n + 1; at < i * n + n - 1; at++)
            b[at] = 0.25 * (a[at - n] + a[at + n] + a[at - 1] + a[at + 1]);
    }
}

Result triad(const Job &job)
{
    long n = job.number("n");
    long repeats = job.number("repeats");
    Buffer a = patterned(n, 2);
    Buffer b = patterned(n, 0);
    Buffer c = patterned(n, 1);
    double seconds = median_seconds(job, [&] {
        for (long k = 0; k < repeats; k++)
            triad_once(n, b.get(), c.get(), a.get());
    });
    return {seconds / repeats / (3 * n * sizeof(double) / 1e9), {checksum(n, a)}};
}

Result sweeps(const Job &job)
{
    long n = job.number("n");
    long repeats = job.number("repeats");
    Buffer a = patterned(n * n, 0);
    Buffer b = patterned(n * n, 0);
    double seconds = median_seconds(job, [&] {
        for (long k = 0; k < repeats; k++) {
            sweep_once(n, a.get(), b.get());
            sweep_once(n, b.get(), a.get());
        }
    });
    return {seconds / (2 * repeats), {checksum(n * n, a)}};
}

} // namespace

int main(int count, char **arguments)
{
    return serve(count, arguments, {{"triad", triad}, {"sweeps", sweeps}});
}
