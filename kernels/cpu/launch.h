// A thread's place in the grid, and the loop that calls a kernel for the threads of a block.
//
// The variables are static and their addresses never escape. So where a kernel calls nothing
// outside, the compiler keeps them in registers and is left with a plain loop.
#pragma once

// The alignment also keeps LeakSanitizer from misreading the image's thread-local storage.
alignas(64) static __thread uint3 threadIdx;
static __thread uint3 blockIdx;
static __thread dim3 blockDim(0, 0, 0);
static __thread dim3 gridDim(0, 0, 0);
constexpr int warpSize = MF_CPU_WARP_SIZE;

namespace mf_cpu
{

static __thread mf_cpu_block *block;
static __thread bool interleaved;

inline unsigned rank()
{
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

inline unsigned lane()
{
    return rank() % MF_CPU_WARP_SIZE;
}

// Makes one of the block's calls, during which other threads may run.
template <class Call, class... Arguments>
inline auto wait(Call call, Arguments... arguments)
{
    uint3 self = threadIdx;
    auto result = call(block, rank(), arguments...);
    threadIdx = self;
    interleaved = true;
    return result;
}

[[noreturn]] inline void fail(const char *cause)
{
    block->fail(block, rank(), cause);
    __builtin_unreachable();
}

template <class... Parameters>
struct list {
};

template <auto Kernel, class... Arguments>
__attribute__((always_inline)) inline void run_threads(list<>, const char *, size_t,
                                                       const Arguments &...arguments)
{
    const unsigned *first = block->first_thread;
    uint3 size = blockDim;
    for (unsigned z = first[2], y = first[1], x = first[0]; z < size.z; z++, y = 0) {
        for (; y < size.y; y++, x = 0) {
            for (; x < size.x; x++) {
                threadIdx = {x, y, z};
                Kernel(arguments...);
                if (interleaved)
                    return;
            }
        }
    }
}

// Unpacks the next argument.
template <auto Kernel, class Next, class... Rest, class... Arguments>
__attribute__((always_inline)) inline void run_threads(list<Next, Rest...>, const char *packed,
                                                       size_t offset, const Arguments &...arguments)
{
    alignas(Next) char next[sizeof(Next)];
    offset = (offset + alignof(Next) - 1) / alignof(Next) * alignof(Next);
    __builtin_memcpy(next, packed + offset, sizeof next);
    run_threads<Kernel>(list<Rest...>(), packed, offset + sizeof next, arguments...,
                        *reinterpret_cast<const Next *>(next));
}

template <class... Parameters>
list<Parameters...> parameters_of(void (*)(Parameters...));

template <auto Kernel>
void run(mf_cpu_block *next)
{
    block = next;
    blockIdx = {next->index[0], next->index[1], next->index[2]};
    blockDim = {next->size[0], next->size[1], next->size[2]};
    gridDim = {next->grid_size[0], next->grid_size[1], next->grid_size[2]};
    interleaved = next->interleaved;
    run_threads<Kernel>(decltype(parameters_of(Kernel))(),
                        static_cast<const char *>(next->arguments), 0);
}

template <unsigned long long... Codes>
constexpr unsigned long long codes[] = {Codes..., 0};

template <auto Kernel, unsigned long long... Codes>
constexpr mf_cpu_kernel describe(const char *name, mf_codes<Codes...>)
{
    return {name, run<Kernel>, codes<Codes...>, sizeof...(Codes), MF_CPU_MAX_THREADS};
}

} // namespace mf_cpu

// The back end appends a table made of these to the source.
#define MF_CPU_KERNELS                                                                             \
    extern "C" __attribute__((visibility("default"))) const mf_cpu_kernel mf_cpu_kernels[]
#define MF_CPU_KERNEL(name, ...)                                                                   \
    mf_cpu::describe<&__VA_ARGS__>(name, mf_signature_of<decltype(&__VA_ARGS__)>())
