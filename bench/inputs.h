/* The random inputs of the whole programs, and the sketch by which their results are compared.
 * Each value depends on its index and a seed alone, so every contender makes the same in parallel.
 * workloads/inputs.lua and peers/programs.py have the same functions. */
#pragma once

#if !defined(__CUDACC__) && !defined(__device__)
#define __host__
#define __device__
#endif

constexpr int SKETCH_SIZE = 64;
constexpr int SKETCH_CHUNKS = 65536;

__host__ __device__ inline unsigned draw(unsigned index, unsigned seed)
{
    unsigned bits = index + seed * 0x9e3779b9U;
    bits = (bits ^ bits >> 16) * 0x7feb352dU;
    bits = (bits ^ bits >> 15) * 0x846ca68bU;
    return bits ^ bits >> 16;
}

__host__ __device__ inline double draw_uniform(unsigned index, unsigned seed, double low,
                                               double high)
{
    return low + (high - low) * (draw(index, seed) >> 8) / (1 << 24);
}

__host__ __device__ inline long long chunk_length(long long n)
{
    return (n + SKETCH_CHUNKS - 1) / SKETCH_CHUNKS;
}

/* A sketch adds up all elements with random signs, chunk c going to sum c % SKETCH_SIZE. Two
 * sketches are about as far apart as the arrays are. This is one chunk's share. */
template <typename T>
__host__ __device__ double sketch_chunk(long long n, const T *data, int chunk)
{
    long long length = chunk_length(n);
    double sum = 0;
    for (long long i = chunk * length; i < (chunk + 1) * length && i < n; i++)
        sum += draw(i, 0) % 2 ? -(double)data[i] : (double)data[i];
    return sum;
}
