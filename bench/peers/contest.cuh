/* The baseline of a whole program: the fastest of its hand-written forms, each replayed from a
 * graph. The values come from one more launch after the timing, on fresh data. */
#pragma once

#include <functional>

#include "../inputs.cu"
#include "graph.cuh"

struct Max {
    template <typename T>
    __device__ T operator()(T a, T b) const
    {
        return a > b ? a : b;
    }
};

template <typename T, typename Fold>
__device__ T fold_warp(T value, Fold fold)
{
#pragma unroll
    for (int distance = 16; distance > 0; distance /= 2)
        value = fold(value, __shfl_xor_sync(~0U, value, distance));
    return value;
}

inline int device_attribute(cudaDeviceAttr attribute)
{
    int value;
    CHECK(cudaDeviceGetAttribute(&value, attribute, 0));
    return value;
}

template <typename T>
struct Uniform : Array<T> {
    Uniform(long count, int seed, double low, double high)
        : Array<T>(count), seed(seed), low(low), high(high)
    {
        refill();
    }

    void refill() const
    {
        launch(&fill_uniform<T>, blocks_for(this->count), TINY, this->count, seed, low, high,
               *this);
    }

    const int seed;
    const double low, high;
};

template <typename T>
class Contest
{
  public:
    /* For a program that overwrites its result. */
    Contest(const Job &job, const Array<T> &result)
        : job(job), result(result), reset([&result] { result.set_bytes(0xff); })
    {
    }

    /* For one that starts from it. */
    Contest(const Job &job, const Uniform<T> &result)
        : job(job), result(result), reset([&result] { result.refill(); })
    {
    }

    /* `steps` gives the number of steps that a launch has made, if not 1. Returns the best so far.
     */
    Result enter(const std::string &form, const std::function<void()> &submit,
                 const std::function<long()> &steps = nullptr)
    {
        wait_for_stream();
        Graph graph;
        graph.capture(submit);
        Executable executable(graph);
        double seconds = seconds_per_call(job, [&](long count) { executable.run(count); });
        reset();
        executable.run(1);
        seconds /= steps ? steps() : 1;
        std::printf("%s: %.4g us\n", form.c_str(), seconds * 1e6);
        if (seconds < best.time)
            best = {seconds, sketch()};
        return best;
    }

    Result best = {INFINITY, {}};

  private:
    std::vector<double> sketch() const
    {
        Buffer sums(SKETCH_SIZE);
        Array<unsigned> hash(1);
        launch(&summarize<T>, SKETCH_CHUNKS / TINY, TINY, result.count, result, sums, hash);
        return sums.to_host();
    }

    const Job &job;
    const Array<T> &result;
    const std::function<void()> reset;
};
