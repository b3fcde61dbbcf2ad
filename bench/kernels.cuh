/* The CUDA C kernels that every contender shares, so that only the way of launching them differs.
 * None lets its data converge or vanish: a lost or misordered task changes the final values. */

/* Reduces a whole number modulo a prime, exactly. */
__device__ inline double wrap_around(double value)
{
    return value - floor(value * (1.0 / 1000003)) * 1000003;
}

extern "C" __global__ void fill_pattern(long long n, int seed, double *out)
{
    long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i < n)
        out[i] = 1 + (i * 37 + seed * 101LL) % 1009;
}

/* Adds a sum of squares to *total, weighted so that it depends on where each value lies. */
extern "C" __global__ void checksum(long long n, const double *data, double *total)
{
    long long step = gridDim.x * (long long)blockDim.x;
    long long first = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    double sum = 0;
    for (long long i = first; i < n; i += step)
        sum += (1 + i % 7) * data[i] * data[i];
    if (first < n)
        atomicAdd(total, sum);
}

extern "C" __global__ void axpy(int n, double a, const double *x, double *y)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] += a * x[i];
}

/* Reads another thread's element, so that two of these cannot become one kernel. */
extern "C" __global__ void axpy_mirrored(int n, double a, const double *x, double *y)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] += a * x[n - 1 - i];
}

extern "C" __global__ void blend(int n, const double *left, const double *middle,
                                 const double *right, double *out)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        out[i] = wrap_around(left[i] + 2 * middle[i] + 3 * right[i]);
}

extern "C" __global__ void accumulate(double step, double *total)
{
    *total += step;
}

/* A Task Bench task. Four independent chains a thread keep the double-precision units full. Only
 * the first block has a result; the test for a negative sum keeps the others' work alive. */
__device__ inline void work(int iterations, double input, double *out)
{
    double a = threadIdx.x;
    double b = a + 1;
    double c = a + 2;
    double d = a + 3;
#pragma unroll 8
    for (int k = 0; k < iterations; k++) {
        a = fma(a, 0.999, 0.5);
        b = fma(b, 0.999, 0.5);
        c = fma(c, 0.999, 0.5);
        d = fma(d, 0.999, 0.5);
    }
    double sum = a + b + c + d;
    if (blockIdx.x == 0 || sum < 0)
        out[threadIdx.x] = wrap_around(out[threadIdx.x] + input + floor(sum));
}

__device__ inline double input_of(const double *data)
{
    return blockIdx.x == 0 ? data[threadIdx.x] : 0;
}

extern "C" __global__ void work0(int iterations, double *out)
{
    work(iterations, 0, out);
}

extern "C" __global__ void work1(int iterations, double *out, const double *a)
{
    work(iterations, 2 * input_of(a), out);
}

extern "C" __global__ void work2(int iterations, double *out, const double *a, const double *b)
{
    work(iterations, 2 * input_of(a) + 3 * input_of(b), out);
}

extern "C" __global__ void work3(int iterations, double *out, const double *a, const double *b,
                                 const double *c)
{
    work(iterations, 2 * input_of(a) + 3 * input_of(b) + 5 * input_of(c), out);
}
