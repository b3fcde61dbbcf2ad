// Lua's arithmetic and library, for the bodies that the Lua compiler writes. It follows range.cuh.
// Nothing here is undefined for any operand, and the device and the host agree on every integer.

#ifndef MF_PTX
#define MF_LIBM(name) __builtin_##name
#define MF_TABLE static const
#else
#define MF_LIBM(name) name
#define MF_TABLE static __device__ const
#endif

// ---- Conversions ----

MF_INLINE f64 mf_infinity()
{
    return mf_bits<f64>(0x7ff0000000000000ULL);
}

MF_INLINE f64 mf_nan()
{
    return mf_bits<f64>(0x7ff8000000000000ULL);
}

// What LuaJIT gives for a 64-bit result that does not exist.
constexpr u64 mf_undefined = 1ULL << 63;

// A whole number on its way to an integer. GCC 12 drops a conversion to an integer and back, which
// would keep the sign of a zero.
template <class T>
MF_INLINE T mf_whole(T x)
{
#ifdef MF_PTX
    return x;
#else
    return x + 0;
#endif
}

MF_INLINE i64 mf_to_i64(f64 x)
{
    return MF_LIBM(fabs)(x) < 0x1p63 ? i64(mf_whole(MF_LIBM(trunc)(x))) : i64(mf_undefined);
}

MF_INLINE u64 mf_to_u64(f64 x)
{
    return x >= 0x1p63 && x < 0x1p64 ? u64(x) : u64(mf_to_i64(x));
}

// Adding 2^52 + 2^51 rounds to an integer and leaves it in the low bits.
MF_INLINE i32 mf_to_bits(f64 x)
{
    // A GPU's NaN may have other low bits than the host's, which are zero.
    return x == x ? i32(mf_bits<u64>(x + 0x1.8p52)) : 0;
}

// ---- Comparisons ----

// The left operand of < or <=. When reals are compared with a constant and one of the two is then
// chosen, NVRTC 13.0 takes that for a minimum or maximum, and loses NaN and the sign of zero. A
// copy that it cannot see through hides the pattern, and the assembler drops it again.
template <class T>
MF_INLINE T mf_compared(T x)
{
    return x;
}

#ifdef MF_PTX

MF_INLINE f64 mf_compared(f64 x)
{
    asm("" : "+d"(x));
    return x;
}

MF_INLINE f32 mf_compared(f32 x)
{
    asm("" : "+f"(x));
    return x;
}

#endif

// Whether a minimum or maximum that meets x depends on the order of its operands.
MF_INLINE bool mf_is_unordered(f32 x)
{
    return (x != x) | (mf_bits<u32>(x) == 1U << 31);
}

MF_INLINE bool mf_is_unordered(f64 x)
{
    return (x != x) | (mf_bits<u64>(x) == 1ULL << 63);
}

// A sum under a condition. GCC 12 would add 0 where the condition fails, which turns -0 into 0.
template <class T>
MF_INLINE T mf_conditional(T sum)
{
#if !defined MF_PTX && !defined __clang__ && __GNUC__ >= 12
    return __builtin_assoc_barrier(sum);
#else
    return sum;
#endif
}

// ---- Indices and loops ----

template <class Index, class Extent>
MF_INLINE bool mf_inside(Index index, Extent extent)
{
    if constexpr (Index(0.5) != 0) // the FFI truncates an index towards zero
        return MF_LIKELY(index > -1 && index < f64(extent) && extent > 0);
    else if constexpr (sizeof index == 4 && sizeof extent == 4)
        return MF_LIKELY(u32(index) < u32(extent));
    else
        return MF_LIKELY(u64(index) < u64(extent));
}

MF_INLINE bool mf_all_inside(i64 low, i64 high, i64 extent)
{
    return MF_LIKELY(low > high || (low >= 0 && high < extent));
}

// An index that was out of range, to be reported once its loop has ended.
template <class T>
struct mf_stray {
    T index;
    bool seen;

    template <class Extent>
    MF_INLINE bool probe(const mf_guard &guard, T candidate, Extent extent)
    {
        const bool inside = mf_inside(candidate, extent);
        index = inside ? index : candidate;
        seen |= !inside;
        guard.strayed |= !inside;
        return inside;
    }
};

// Failures other than a bad index. Their negative extents are those of src/core/streams/fault.h.
template <class Key>
MF_INLINE void mf_fail_expect_entry(const mf_guard &guard, u32 site, Key key)
{
    guard.fail(site, f64(key), -2);
}

template <class... Indices>
MF_INLINE void mf_fail_assert(const mf_guard &guard, u32 site, Indices... indices)
{
    int word = 3;
    if (!guard.record[0])
        ((guard.record[word++] = u64(indices)), ...);
    guard.fail(site, sizeof...(indices), -3);
}

// True, though a GPU's assembler cannot tell. A way out of nested branches costs an instruction for
// each of them, where it starts. So a failed check in a `while` loop seems able to continue the
// loop, and those instructions then run only once it has failed.
MF_INLINE bool mf_surely()
{
    u32 warps = 1;
#ifdef MF_PTX
    asm volatile("mov.u32 %0, %%nwarpid;" : "=r"(warps));
#endif
    return warps != 0;
}

template <class Array>
MF_INLINE void mf_clear(Array &array)
{
    MF_LIBM(memset)(&array, 0, sizeof array);
}

// The test of a `for`, as Lua has it.
template <class T>
MF_INLINE bool mf_within(T counter, T limit, T step)
{
    return step >= 0 ? counter <= limit : counter >= limit;
}

// The iterations of a loop that stops before `stop`.
MF_INLINE i64 mf_trips(i64 start, i64 stop, i64 step)
{
    const i64 distance = step > 0 ? stop - start : start - stop;
    return distance > 0 ? (distance - 1) / (step > 0 ? step : -step) + 1 : 0;
}

// A whole double as an integer. Those of a kernel are at most 2^51 in size, so one beyond them is
// cut to 2^51 or to below them all, as is NaN. A branch here would not be hoisted out of a loop.
MF_INLINE i64 mf_cut(f64 whole)
{
    return i64(MF_LIBM(fmin)(MF_LIBM(fmax)(whole, -0x1p52), 0x1p51));
}

// The integer nearest to `limit` that is at most, at least, less than, or more than it.
MF_INLINE i64 mf_last_up(f64 limit)
{
    return mf_cut(MF_LIBM(floor)(limit));
}

MF_INLINE i64 mf_last_down(f64 limit)
{
    return -mf_last_up(-limit);
}

MF_INLINE i64 mf_last_below(f64 limit)
{
    return mf_cut(MF_LIBM(ceil)(limit) - 1);
}

MF_INLINE i64 mf_last_above(f64 limit)
{
    return -mf_last_below(-limit);
}

// `number` as an integer if it is one, and else an integer beyond all of a kernel's.
MF_INLINE i64 mf_exactly(f64 number)
{
    const i64 nearest = mf_last_up(number);
    return nearest + i64(f64(nearest) != number) * (1LL << 54);
}

// A 64-bit bound of a loop, within the range that integers.lua gives it.
MF_INLINE i64 mf_clamp(i64 bound)
{
    const i64 most = 1LL << 50;
    return bound > most ? most : bound < -most ? -most : bound;
}

MF_INLINE i64 mf_clamp(u64 bound)
{
    return bound > 1ULL << 50 ? 1LL << 50 : i64(bound);
}

// ---- Doubles that are computed as integers ----

// The divisor is positive.
template <class T>
MF_INLINE T mf_floor_mod(T a, T b)
{
    const T rest = a % b;
    return rest < 0 ? rest + b : rest;
}

// The same for a dividend from -b up to 2b.
template <class T>
MF_INLINE T mf_wrap(T a, T b)
{
#ifdef MF_CPU // GCC would leave a row's branches in the loop over its columns, and not vectorise it
    return a + (b & -T(a < 0)) - (b & -T(a >= b));
#else
    return a < 0 ? a + b : a >= b ? a - b : a;
#endif
}

// The divisor is not zero.
template <class T>
MF_INLINE T mf_floor_div(T a, T b)
{
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// ---- math.* ----

#define MF_UNARY(name, c_name)                                                                     \
    MF_INLINE f64 mf_##name(f64 x)                                                                 \
    {                                                                                              \
        return MF_LIBM(c_name)(x);                                                                 \
    }                                                                                              \
    MF_INLINE f32 mf_##name(f32 x)                                                                 \
    {                                                                                              \
        return MF_LIBM(c_name##f)(x);                                                              \
    }

#define MF_BINARY(name, Second)                                                                    \
    MF_INLINE f64 mf_##name(f64 x, Second(f64) y)                                                  \
    {                                                                                              \
        return MF_LIBM(name)(x, y);                                                                \
    }                                                                                              \
    MF_INLINE f32 mf_##name(f32 x, Second(f32) y)                                                  \
    {                                                                                              \
        return MF_LIBM(name##f)(x, y);                                                             \
    }
#define MF_ALIKE(T) T
#define MF_EXPONENT(T) i32

MF_UNARY(abs, fabs)
MF_UNARY(acos, acos)
MF_UNARY(asin, asin)
MF_UNARY(atan, atan)
MF_UNARY(ceil, ceil)
MF_UNARY(cos, cos)
MF_UNARY(cosh, cosh)
MF_UNARY(exp, exp)
MF_UNARY(floor, floor)
MF_UNARY(log, log)
MF_UNARY(log2, log2)
MF_UNARY(log10, log10)
MF_UNARY(sin, sin)
MF_UNARY(sinh, sinh)
MF_UNARY(sqrt, sqrt)
MF_UNARY(tan, tan)
MF_UNARY(tanh, tanh)
MF_UNARY(trunc, trunc)
MF_BINARY(atan2, MF_ALIKE)
MF_BINARY(copysign, MF_ALIKE)
MF_BINARY(fmod, MF_ALIKE)
MF_BINARY(pow, MF_ALIKE)
MF_BINARY(ldexp, MF_EXPONENT)

MF_INLINE f64 mf_fma(f64 a, f64 b, f64 c)
{
    return MF_LIBM(fma)(a, b, c);
}

MF_INLINE f32 mf_fma(f32 a, f32 b, f32 c)
{
    return MF_LIBM(fmaf)(a, b, c);
}

template <class T>
MF_INLINE T mf_mod(T a, T b)
{
    return a - mf_floor(a / b) * b;
}

// Like LuaJIT's, these give `b` if either is NaN.
template <class T>
MF_INLINE T mf_min(T a, T b)
{
    return mf_compared(a) < b ? a : b;
}

template <class T>
MF_INLINE T mf_max(T a, T b)
{
    return mf_compared(b) < a ? a : b;
}

// These skip a NaN and put -0 below 0, as a GPU's own instructions do. The host's fmin leaves the
// order of zeros open.
template <class T>
MF_INLINE T mf_fmin(T a, T b)
{
    if constexpr (T(0.5) == 0)
        return a < b ? a : b;
    else
#ifdef MF_PTX
        return fmin(a, b);
#else
        return (a < b) | __builtin_isnan(b) | ((a == b) & (mf_copysign(T(1), a) < 0)) ? a : b;
#endif
}

template <class T>
MF_INLINE T mf_fmax(T a, T b)
{
    if constexpr (T(0.5) == 0)
        return b < a ? a : b;
    else
#ifdef MF_PTX
        return fmax(a, b);
#else
        return -mf_fmin(-a, -b);
#endif
}

MF_INLINE i32 mf_abs(i32 x)
{
    return x < 0 ? -x : x;
}

MF_INLINE i64 mf_abs(i64 x)
{
    return x < 0 ? -x : x;
}

template <class T>
MF_INLINE T mf_log_base(T x, T base)
{
    return mf_log2(x) * (1 / mf_log2(base));
}

// The second result of modf.
template <class T>
MF_INLINE T mf_fraction(T x)
{
    return mf_copysign(x == mf_trunc(x) ? T(0) : x - mf_trunc(x), x);
}

// The two results of frexp, which are exact in either width.
template <class T>
MF_INLINE T mf_mantissa(T x)
{
    int exponent = 0;
    return T(MF_LIBM(frexp)(f64(x), &exponent));
}

MF_INLINE i32 mf_exponent(f64 x)
{
    int exponent = 0;
    MF_LIBM(frexp)(x, &exponent);
    return x - x == 0 ? exponent : 0; // which CUDA leaves open for infinities and NaN
}

// ---- 64-bit elements, which wrap around and divide towards zero ----

MF_INLINE i64 mf_add(i64 a, i64 b)
{
    return i64(u64(a) + u64(b));
}

MF_INLINE i64 mf_sub(i64 a, i64 b)
{
    return i64(u64(a) - u64(b));
}

MF_INLINE i64 mf_mul(i64 a, i64 b)
{
    return i64(u64(a) * u64(b));
}

MF_INLINE i64 mf_div(i64 a, i64 b)
{
    return b == 0 ? i64(mf_undefined) : b == -1 ? mf_sub(0, a) : a / b;
}

MF_INLINE u64 mf_div(u64 a, u64 b)
{
    return b == 0 ? mf_undefined : a / b;
}

MF_INLINE i64 mf_mod(i64 a, i64 b)
{
    return b == 0 ? i64(mf_undefined) : b == -1 ? 0 : a % b;
}

MF_INLINE u64 mf_mod(u64 a, u64 b)
{
    return b == 0 ? mf_undefined : a % b;
}

MF_INLINE u64 mf_pow(u64 base, u64 power)
{
    u64 result = 1;
    for (; power; power >>= 1) {
        result *= power & 1 ? base : 1;
        base *= base;
    }
    return result;
}

MF_INLINE i64 mf_pow(i64 base, i64 power)
{
    if (power >= 0 || base == 1 || base == -1)
        return i64(mf_pow(u64(base), u64(power)));
    return base == 0 ? i64(mf_undefined - 1) : 0;
}

// ---- bit.*, on i32, i64 and u64 ----

template <int Size>
struct mf_word {
    typedef u32 plain;
    typedef i32 with_sign;
};

template <>
struct mf_word<8> {
    typedef u64 plain;
    typedef i64 with_sign;
};

template <class T>
MF_INLINE u32 mf_shift_count(i32 count)
{
    return u32(count) % (8 * sizeof(T));
}

template <class T>
MF_INLINE T mf_lshift(T x, i32 count)
{
    return T(typename mf_word<sizeof(T)>::plain(x) << mf_shift_count<T>(count));
}

template <class T>
MF_INLINE T mf_rshift(T x, i32 count)
{
    return T(typename mf_word<sizeof(T)>::plain(x) >> mf_shift_count<T>(count));
}

template <class T>
MF_INLINE T mf_arshift(T x, i32 count)
{
    return T(typename mf_word<sizeof(T)>::with_sign(x) >> mf_shift_count<T>(count));
}

template <class T>
MF_INLINE T mf_rol(T x, i32 count)
{
    return mf_lshift(x, count) | mf_rshift(x, i32(-u32(count)));
}

template <class T>
MF_INLINE T mf_ror(T x, i32 count)
{
    return mf_rol(x, i32(-u32(count)));
}

template <class T>
MF_INLINE T mf_bswap(T x)
{
    T swapped = 0;
    for (i32 shift = 0; shift < i32(8 * sizeof(T)); shift += 8)
        swapped = mf_lshift(swapped, 8) | (mf_rshift(x, shift) & 255);
    return swapped;
}
