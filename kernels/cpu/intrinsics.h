// Integer, conversion, rounding and load intrinsics. The fast approximate ones are exact here.
#pragma once

namespace mf_cpu
{

enum rounding {
    rn, // to the nearest
    rz, // towards zero
    ru, // up
    rd  // down
};

// Corrects a result that was rounded to the nearest, given the sign of the exact one's excess.
template <rounding Mode, class T, class Error>
inline T directed(T nearest, Error excess)
{
    bool up = excess > 0 && (Mode == ru || (Mode == rz && nearest < 0));
    bool down = excess < 0 && (Mode == rd || (Mode == rz && nearest > 0));
    return up || down ? nextafter(nearest, T(up ? INFINITY : -INFINITY)) : nearest;
}

// Hides a value from the optimiser, so that it is not contracted into an FMA.
template <class T>
inline T alone(T value)
{
#ifdef __x86_64__
    __asm__("" : "+x"(value));
#else
    __asm__("" : "+w"(value));
#endif
    return value;
}

template <rounding Mode, class T>
inline T add(T a, T b)
{
    T sum = alone(a) + alone(b);
    T part = sum - a;
    return directed<Mode>(sum, (a - (sum - part)) + (b - part));
}

template <rounding Mode, class T>
inline T multiply(T a, T b)
{
    T product = alone(a * b);
    return directed<Mode>(product, fma(a, b, -product));
}

template <rounding Mode, class T>
inline T divide(T a, T b)
{
    T quotient = a / b;
    return directed<Mode>(quotient, fma(-quotient, b, a) * (b < 0 ? -1 : 1));
}

template <rounding Mode, class T>
inline T root(T a)
{
    T result = sqrt(a);
    return directed<Mode>(result, fma(-result, result, a));
}

// A long double holds every float, double and 64-bit integer.
template <rounding Mode, class To, class From>
inline To narrow(From from)
{
    return directed<Mode>(To(from), (long double)from - To(from));
}

// Saturates, and takes NaN for 0.
template <rounding Mode, class To, class From>
inline To to_integer(From from)
{
    constexpr To least = To(-1) < 0 ? To(To(1) << (8 * sizeof(To) - 1)) : 0;
    constexpr To greatest = To(~least);
    From whole = Mode == rn   ? rint(from)
                 : Mode == ru ? ceil(from)
                 : Mode == rd ? floor(from)
                              : from;
    if (isnan(whole))
        return 0;
    return whole <= From(least) ? least : whole >= From(greatest) ? greatest : To(whole);
}

} // namespace mf_cpu

// clang-format off

// Each is a template so that it costs nothing to compile unless it is used.
#define MF_LAZY template <class = void> inline
#define MF_ARITHMETIC(T, prefix, mode)                                                             \
    MF_LAZY T prefix##add_##mode(T a, T b) { return mf_cpu::add<mf_cpu::mode>(a, b); }             \
    MF_LAZY T prefix##sub_##mode(T a, T b) { return mf_cpu::add<mf_cpu::mode>(a, -b); }            \
    MF_LAZY T prefix##mul_##mode(T a, T b) { return mf_cpu::multiply<mf_cpu::mode>(a, b); }        \
    MF_LAZY T prefix##div_##mode(T a, T b) { return mf_cpu::divide<mf_cpu::mode>(a, b); }          \
    MF_LAZY T prefix##rcp_##mode(T a) { return mf_cpu::divide<mf_cpu::mode>(T(1), a); }            \
    MF_LAZY T prefix##sqrt_##mode(T a) { return mf_cpu::root<mf_cpu::mode>(a); }
#define MF_CONVERSIONS(Real, Integer, name, mode)                                                  \
    MF_LAZY Integer __##Real##2##name##_##mode(Real x)                                             \
    { return mf_cpu::to_integer<mf_cpu::mode, Integer>(x); }                                       \
    MF_LAZY Real __##name##2##Real##_##mode(Integer x)                                             \
    { return mf_cpu::narrow<mf_cpu::mode, Real>(x); }
#define MF_ROUNDED_FOR(Real, prefix, mode)                                                         \
    MF_ARITHMETIC(Real, prefix, mode)                                                              \
    MF_CONVERSIONS(Real, int, int, mode) MF_CONVERSIONS(Real, unsigned, uint, mode)                \
    MF_CONVERSIONS(Real, long long, ll, mode) MF_CONVERSIONS(Real, unsigned long long, ull, mode)
#define MF_ROUNDED(mode)                                                                           \
    MF_ROUNDED_FOR(float, __f, mode) MF_ROUNDED_FOR(double, __d, mode)                             \
    MF_LAZY float __double2float_##mode(double x) { return mf_cpu::narrow<mf_cpu::mode, float>(x); }
MF_ROUNDED(rn) MF_ROUNDED(rz) MF_ROUNDED(ru) MF_ROUNDED(rd)

inline float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
inline float __fmaf_ieee_rn(float x, float y, float z) { return fmaf(x, y, z); }
inline double __fma_rn(double x, double y, double z) { return fma(x, y, z); }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __fdividef(float x, float y) { return x / y; }
inline float __saturatef(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }

// The C library declares these names too.
#define MF_FAST(name) extern "C" inline float __##name(float x) noexcept { return name(x); }
MF_FAST(sinf) MF_FAST(cosf) MF_FAST(tanf) MF_FAST(tanhf) MF_FAST(expf) MF_FAST(exp10f)
MF_FAST(logf) MF_FAST(log2f) MF_FAST(log10f)
extern "C" inline float __powf(float x, float y) noexcept { return powf(x, y); }
extern "C" inline void __sincosf(float x, float *s, float *c) noexcept { sincosf(x, s, c); }

#define MF_REINTERPRET(To, name, From) MF_LAZY To name(From x) { return mf_cpu::bits<To>(x); }
MF_REINTERPRET(int, __float_as_int, float)
MF_REINTERPRET(unsigned, __float_as_uint, float)
MF_REINTERPRET(float, __int_as_float, int)
MF_REINTERPRET(float, __uint_as_float, unsigned)
MF_REINTERPRET(long long, __double_as_longlong, double)
MF_REINTERPRET(double, __longlong_as_double, long long)
MF_REINTERPRET(int, __double2loint, double)
MF_LAZY int __double2hiint(double x) { return mf_cpu::bits<int2>(x).y; }
MF_LAZY double __hiloint2double(int high, int low) { return mf_cpu::bits<double>(int2{low, high}); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __mulhi(int a, int b) { return int(1LL * a * b >> 32); }
inline unsigned __umulhi(unsigned a, unsigned b) { return unsigned(1ULL * a * b >> 32); }
inline long long __mul64hi(long long a, long long b)
{
    return (long long)(__int128_t(a) * b >> 64);
}
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b)
{
    return __uint128_t(a) * b >> 64;
}
inline int __mul24(int a, int b)
{
    return int(1LL * (int(unsigned(a) << 8) >> 8) * (int(unsigned(b) << 8) >> 8));
}
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __hadd(int a, int b) { return int((0LL + a + b) >> 1); }
inline int __rhadd(int a, int b) { return int((1LL + a + b) >> 1); }
inline unsigned __uhadd(unsigned a, unsigned b) { return unsigned((0ULL + a + b) >> 1); }
inline unsigned __urhadd(unsigned a, unsigned b) { return unsigned((1ULL + a + b) >> 1); }
inline unsigned __sad(int a, int b, unsigned c) { return c + max(a, b) - min(a, b); }
inline unsigned __usad(unsigned a, unsigned b, unsigned c) { return c + max(a, b) - min(a, b); }

#define MF_FUNNEL(name, amount, extract)                                                           \
    inline unsigned name(unsigned low, unsigned high, unsigned shift)                              \
    {                                                                                              \
        unsigned long long both = 1ULL * high << 32 | low;                                         \
        shift = amount;                                                                            \
        return unsigned(extract);                                                                  \
    }
MF_FUNNEL(__funnelshift_l, shift % 32, both << shift >> 32)
MF_FUNNEL(__funnelshift_lc, min(shift, 32U), both << shift >> 32)
MF_FUNNEL(__funnelshift_r, shift % 32, both >> shift)
MF_FUNNEL(__funnelshift_rc, min(shift, 32U), both >> shift)

#define MF_DOT_PRODUCT(T, Bytes)                                                                   \
    inline T __dp4a(Bytes a, Bytes b, T c)                                                         \
    { return T(unsigned(c) + (a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w)); }                   \
    MF_LAZY T __dp4a(T a, T b, T c)                                                                \
    { return __dp4a(mf_cpu::bits<Bytes>(a), mf_cpu::bits<Bytes>(b), c); }
MF_DOT_PRODUCT(int, char4)
MF_DOT_PRODUCT(unsigned, uchar4)

#define MF_LOAD(name) template <class T> inline T name(const T *address) { return *address; }
#define MF_STORE(name)                                                                             \
    template <class T> inline void name(T *address, mf_cpu::just<T> value) { *address = value; }
MF_LOAD(__ldg) MF_LOAD(__ldca) MF_LOAD(__ldcg) MF_LOAD(__ldcs) MF_LOAD(__ldlu) MF_LOAD(__ldcv)
MF_STORE(__stwb) MF_STORE(__stcg) MF_STORE(__stcs) MF_STORE(__stwt)
    // clang-format on

    inline unsigned long long __brevll(unsigned long long x)
{
    x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
    x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
    x = (x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f);
    return __builtin_bswap64(x);
}

inline unsigned __brev(unsigned x)
{
    return unsigned(__brevll(x) >> 32);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector)
{
    unsigned long long both = 1ULL * high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++)
        result |= unsigned(both >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

// The position of the offset-th set bit, counting from `base` upwards or downwards.
inline unsigned __fns(unsigned mask, unsigned base, int offset)
{
    if (offset == 0)
        return mask >> base & 1 ? base : ~0U;
    int step = offset > 0 ? 1 : -1;
    for (unsigned at = base; at < 32; at += step) {
        if ((mask >> at & 1) && (offset -= step) == 0)
            return at;
    }
    return ~0U;
}
