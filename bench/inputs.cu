/* The kernels for inputs.h, which Moonflow and the CUDA workers share. */
#include "inputs.h"

template <typename T>
__global__ void fill_uniform(long long n, int seed, double low, double high, T *out)
{
    long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i < n)
        out[i] = (T)draw_uniform(i, seed, low, high);
}

/* Takes a thread for each chunk. Adds to the sketch, and to a hash of all the elements' bits. */
template <typename T>
__global__ void summarize(long long n, const T *data, double *sketch, unsigned *hash)
{
    int chunk = blockIdx.x * blockDim.x + threadIdx.x;
    long long length = chunk_length(n);
    if (chunk * length >= n)
        return;
    unsigned sum = 0;
    for (long long i = chunk * length; i < (chunk + 1) * length && i < n; i++) {
        unsigned words[2] = {};
        T element = data[i];
        memcpy(words, &element, sizeof element);
        sum += draw(draw(words[0], i) ^ words[1], 0);
    }
    atomicAdd(hash, sum);
    atomicAdd(sketch + chunk % SKETCH_SIZE, sketch_chunk(n, data, chunk));
}
