/* Rounding sizes, mostly to powers of two. Each takes 0 for 1. */
#ifndef MF_BASE_POWERS_H
#define MF_BASE_POWERS_H

#include "base/alloc.h"

static inline unsigned mf_log2_down(uint64_t n)
{
    return n > 1 ? 63 - (unsigned)__builtin_clzll(n) : 0;
}

static inline unsigned mf_log2_up(uint64_t n)
{
    return n > 1 ? mf_log2_down(n - 1) + 1 : 0;
}

static inline uint64_t mf_power_below(uint64_t n)
{
    return (uint64_t)1 << mf_log2_down(n);
}

static inline uint64_t mf_power_above(uint64_t n)
{
    return (uint64_t)1 << mf_log2_up(n);
}

static inline uint64_t mf_divide_up(uint64_t n, uint64_t by)
{
    return (n + by - 1) / by;
}

static inline uint64_t mf_clamp(uint64_t n, uint64_t least, uint64_t most)
{
    return mf_max(mf_min(n, most), least);
}

#endif
