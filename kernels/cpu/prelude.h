// Makes CUDA C compile as the host's C++. It includes no system header, to keep compiling quick,
// and declares nothing in a way that one included later would clash with.
#pragma once

#define __CUDACC__ 1
#define __CUDA_ARCH__ 750

// A worker runs one block at a time, so what a block shares is what a worker has to itself.
#define __shared__ thread_local

#ifdef MF_LISTING_ALIGNMENT
#define __global__ __attribute__((used, aligned(MF_LISTING_ALIGNMENT)))
#else
#define __global__
#endif
#define __device__
#define __host__
// The attribute marks the section, which tells the back end that no kernel changes it.
#define __constant__ __attribute__((used, retain))
#define __managed__
#define __grid_constant__
#define __inline_hint__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#define __maxnreg__(...)

// It must vanish, since system headers use the same word inside __attribute__.
#define __noinline__

#ifndef __clang__
#define __builtin_assume(condition) ((void)0)
#endif

#ifndef NULL
#define NULL __null
#endif

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef long clock_t;

namespace mf_cpu
{

// What must share a name with a system header's overloads is a template, which yields to them.
template <bool Condition, class T>
struct enable {
};
template <class T>
struct enable<true, T> {
    typedef T type;
};
template <bool Condition, class T>
using when = typename enable<Condition, T>::type;

template <class T, class... Options>
constexpr bool is_one_of = (__is_same(T, Options) || ...);

// Keeps a parameter from taking part in deduction.
template <class T>
using just = when<true, T>;

// The bytes of `from`, cut short or padded with zeros.
template <class To, class From>
inline To bits(const From &from)
{
    To to{};
    __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

} // namespace mf_cpu

// clang-format off
#include "../signature.cuh"
#include "../nvrtc/limits.h"
#include "../nvrtc/math.h"
#undef INFINITY
#undef NAN
#define INFINITY (__builtin_inff())
#define NAN (__builtin_nanf(""))
#include "abi.h"
#include "vectors.h"
#include "launch.h"
#include "library.h"
#include "functions.h"
#include "intrinsics.h"
#include "atomics.h"
#include "warp.h"
#include "unsupported.h"
// clang-format on
