// Barriers and warp operations. Each warp operation gathers one value from every lane that takes
// part, and works its own result out from those.
#pragma once

namespace mf_cpu
{

inline unsigned barrier(int predicate)
{
    return wait(block->barrier, predicate);
}

template <class T>
inline const mf_cpu_votes &gather(unsigned mask, T value)
{
    static_assert(sizeof(T) <= 8, "a warp operation moves at most 8 bytes");
    return *wait(block->gather, mask, bits<unsigned long long>(value));
}

// The value that lane `source` brought.
template <class T>
inline T shuffle(unsigned mask, T value, unsigned source)
{
    return bits<T>(gather(mask, value).values[source % MF_CPU_WARP_SIZE]);
}

// The lanes that brought `value`.
template <class T>
inline unsigned lanes_with(const mf_cpu_votes &votes, T value)
{
    unsigned lanes = 0;
    for (unsigned i = 0; i < MF_CPU_WARP_SIZE; i++)
        lanes |= unsigned(votes.values[i] == bits<unsigned long long>(value)) << i;
    return lanes & votes.lanes;
}

template <class T, class Fold>
inline T reduce(unsigned mask, T value, Fold fold)
{
    const mf_cpu_votes &votes = gather(mask, value);
    T result = bits<T>(votes.values[__builtin_ctz(votes.lanes)]);
    for (unsigned rest = votes.lanes; rest &= rest - 1;)
        result = fold(result, bits<T>(votes.values[__builtin_ctz(rest)]));
    return result;
}

} // namespace mf_cpu

inline void __syncthreads()
{
    mf_cpu::barrier(0);
}

inline int __syncthreads_count(int predicate)
{
    return int(mf_cpu::barrier(predicate));
}

inline int __syncthreads_or(int predicate)
{
    return __syncthreads_count(predicate) != 0;
}

inline int __syncthreads_and(int predicate)
{
    return !__syncthreads_or(!predicate);
}

inline void __syncwarp(unsigned mask = ~0U)
{
    mf_cpu::gather(mask, 0);
}

// The lanes that reach the same line before the warp can go no further.
inline unsigned __activemask(int line = __builtin_LINE())
{
    return mf_cpu::lanes_with(mf_cpu::gather(0, line), line);
}

template <class T>
inline T __shfl_sync(unsigned mask, T value, int source, int width = warpSize)
{
    return mf_cpu::shuffle(mask, value, (mf_cpu::lane() & -width) | (source & (width - 1)));
}

template <class T>
inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize)
{
    unsigned lane = mf_cpu::lane();
    return mf_cpu::shuffle(mask, value, (lane & (width - 1)) >= delta ? lane - delta : lane);
}

template <class T>
inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize)
{
    unsigned lane = mf_cpu::lane();
    return mf_cpu::shuffle(mask, value, delta < width - (lane & (width - 1)) ? lane + delta : lane);
}

// A lane may read from an earlier group of `width`, but not from a later one.
template <class T>
inline T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize)
{
    unsigned lane = mf_cpu::lane();
    unsigned source = (lane ^ flip) % warpSize;
    return mf_cpu::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

inline unsigned __ballot_sync(unsigned mask, int predicate)
{
    return mf_cpu::lanes_with(mf_cpu::gather(mask, predicate != 0), true);
}

inline int __any_sync(unsigned mask, int predicate)
{
    return __ballot_sync(mask, predicate) != 0;
}

inline int __all_sync(unsigned mask, int predicate)
{
    return !__any_sync(mask, !predicate);
}

template <class T>
inline unsigned __match_any_sync(unsigned mask, T value)
{
    return mf_cpu::lanes_with(mf_cpu::gather(mask, value), value);
}

template <class T>
inline unsigned __match_all_sync(unsigned mask, T value, int *all)
{
    const mf_cpu_votes &votes = mf_cpu::gather(mask, value);
    *all = mf_cpu::lanes_with(votes, value) == votes.lanes;
    return *all ? mask : 0;
}

inline int __uni_sync(unsigned mask, int predicate)
{
    int all;
    __match_all_sync(mask, predicate != 0, &all);
    return all;
}

#define MF_REDUCE(name, T, folded)                                                                 \
    MF_LAZY T name(unsigned mask, T value)                                                         \
    {                                                                                              \
        return mf_cpu::reduce(mask, value, [](T a, T b) { return T(folded); });                    \
    }
MF_REDUCE(__reduce_add_sync, int, unsigned(a) + unsigned(b))
MF_REDUCE(__reduce_min_sync, int, min(a, b))
MF_REDUCE(__reduce_max_sync, int, max(a, b))
MF_REDUCE(__reduce_add_sync, unsigned, a + b)
MF_REDUCE(__reduce_min_sync, unsigned, min(a, b))
MF_REDUCE(__reduce_max_sync, unsigned, max(a, b))
MF_REDUCE(__reduce_and_sync, unsigned, (a & b))
MF_REDUCE(__reduce_or_sync, unsigned, a | b)
MF_REDUCE(__reduce_xor_sync, unsigned, a ^ b)
