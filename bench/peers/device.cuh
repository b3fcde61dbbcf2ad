/* What the CUDA workers share: checked calls, one stream, buffers, and the data of the chain and
 * the stencil. Buffers are made and read in the order of that stream. */
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include "../kernels.cuh"
#include "job.hpp"

/* Every CUDA library reports success as 0. */
#define CHECK(call) check_status(static_cast<int>(call), #call)

inline void check_status(int status, const char *call)
{
    if (status != 0)
        fail(std::string(call) + " failed with status " + std::to_string(status));
}

constexpr int TINY = 256;     /* elements of a tiny kernel, and threads of any block */
constexpr int WIDTH = 8;      /* columns of the stencil and of Task Bench */
constexpr double RATE = 0.01; /* the chain's `a` */

inline cudaStream_t stream()
{
    static cudaStream_t only = nullptr;
    if (only == nullptr)
        CHECK(cudaStreamCreateWithFlags(&only, cudaStreamNonBlocking));
    return only;
}

inline void wait_for_stream()
{
    CHECK(cudaStreamSynchronize(stream()));
}

/* Keeps an argument out of template deduction, so that it converts to the parameter's type. */
template <typename T>
using Exactly = typename std::enable_if<true, T>::type;

template <typename... Parameters>
void launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, Exactly<Parameters>... arguments)
{
    void *pointers[] = {&arguments...};
    CHECK(cudaLaunchKernel((const void *)kernel, grid, block, pointers, 0, stream()));
}

inline unsigned blocks_for(long threads)
{
    return (threads + TINY - 1) / TINY;
}

struct Add {
    template <typename T>
    __device__ T operator()(T a, T b) const
    {
        return a + b;
    }
};

/* The result is valid in the block's first thread. Each use in a kernel needs its own SLOT. */
template <int SLOT, typename Fold>
__device__ double fold_block(double value, Fold fold)
{
    __shared__ double of_warp[TINY / 32];
    for (int distance = 16; distance > 0; distance /= 2)
        value = fold(value, __shfl_down_sync(~0U, value, distance));
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int warp = 1; warp < TINY / 32; warp++)
            value = fold(value, of_warp[warp]);
    }
    return value;
}

template <typename T>
class Array
{
  public:
    explicit Array(long count) : count(count)
    {
        CHECK(cudaMalloc((void **)&pointer, count * sizeof(T)));
        set_bytes(0);
    }

    explicit Array(const std::vector<T> &host) : Array(host.size())
    {
        CHECK(
            cudaMemcpyAsync(pointer, host.data(), count * sizeof(T), cudaMemcpyDefault, stream()));
        wait_for_stream();
    }

    Array(Array &&other) : count(other.count), pointer(other.pointer)
    {
        other.pointer = nullptr;
    }

    ~Array()
    {
        CHECK(cudaFree(pointer));
    }

    operator T *() const
    {
        return pointer;
    }

    void set_bytes(int byte) const
    {
        CHECK(cudaMemsetAsync(pointer, byte, count * sizeof(T), stream()));
    }

    std::vector<T> to_host() const
    {
        std::vector<T> host(count);
        CHECK(
            cudaMemcpyAsync(host.data(), pointer, count * sizeof(T), cudaMemcpyDefault, stream()));
        wait_for_stream();
        return host;
    }

    T first() const
    {
        return to_host()[0];
    }

    const long count;

  private:
    T *pointer = nullptr; /* owned */
};

using Buffer = Array<double>;

inline Buffer patterned(long count, int seed)
{
    Buffer buffer(count);
    launch(fill_pattern, blocks_for(count), TINY, count, seed, buffer);
    wait_for_stream();
    return buffer;
}

inline double checksum_of(const Buffer &buffer)
{
    Buffer total(1);
    launch(checksum, std::min(blocks_for(buffer.count), 256U), TINY, buffer.count, buffer, total);
    return total.first();
}

/* Tiny buffers with the seeds 0, 1, ...: two for a chain, two rows of WIDTH for a stencil. */
struct TinyBuffers : std::vector<Buffer> {
    explicit TinyBuffers(int count)
    {
        for (int seed = 0; seed < count; seed++)
            push_back(patterned(TINY, seed));
    }

    std::vector<double> checksums() const
    {
        std::vector<double> values;
        for (const Buffer &buffer : *this)
            values.push_back(checksum_of(buffer));
        return values;
    }
};

/* The buffer that holds a column's value before `step`. */
inline int cell(long step, int column)
{
    return step % 2 * WIDTH + (column + WIDTH) % WIDTH;
}

/* The chain's `a` for a task; with `drift`, no two pairs of tasks have the same. */
inline double chain_rate(long task, bool drift)
{
    double a = drift ? RATE + 1e-9 * (task / 2) : RATE;
    return task % 2 == 0 ? a : -a;
}

/* The "minimal standard" generator, which doubles can also compute exactly. */
struct Random {
    long state = 1;

    long next()
    {
        state = state * 48271 % 2147483647;
        return state;
    }
};
