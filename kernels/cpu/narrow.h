// 16-bit floating point, for cuda_fp16.h and cuda_bf16.h. Arithmetic is done in doubles, which are
// wide enough for the second rounding to give the correctly rounded result.
#pragma once

namespace mf_cpu
{

template <class Value>
constexpr bool is_number = !__is_class(Value);

template <int Fraction>
struct narrow_format {
    static constexpr int bias = (1 << (14 - Fraction)) - 1;
    static constexpr unsigned infinity = 0x7fff >> Fraction << Fraction;

    static float widen(unsigned word)
    {
        unsigned magnitude = word & 0x7fff;
        float value = bits<float>(magnitude << (23 - Fraction));
        if (magnitude >= infinity)
            value = magnitude == infinity ? INFINITY : NAN;
        else
            value *= bits<float>((254 - bias) << 23);
        return word >> 15 ? -value : value;
    }

    template <rounding Mode>
    static unsigned short round(double value)
    {
        if (value != value)
            return 0x7fff;
        unsigned sign = signbit(value) ? 0x8000 : 0;
        if (isinf(value))
            return sign | infinity;
        int exponent = max((__double2hiint(value) >> 20 & 0x7ff) - 1023, 1 - bias);
        double units =
            fabs(value) * __hiloint2double((1023 + Fraction - min(exponent, 200)) << 20, 0);
        bool outwards = Mode == (sign ? rd : ru);
        units = Mode == rn ? rint(units) : outwards ? ceil(units) : floor(units);
        double magnitude = (exponent + bias - 1) * (1 << Fraction) + units;
        return sign | unsigned(min(magnitude, double(infinity - (Mode != rn && !outwards))));
    }
};

} // namespace mf_cpu

// H is the type, H2 a pair of it, and `name` its word in the names of conversions.
// clang-format off
#define MF_NARROW_OPERATOR(H, H2, sign, verb)                                                      \
    inline H operator sign(H a, H b) { return double(a) sign double(b); }                          \
    inline H2 operator sign(H2 a, H2 b) { return {a.x sign b.x, a.y sign b.y}; }                   \
    inline H &operator sign##=(H &a, H b) { return a = a sign b; }                                 \
    inline H2 &operator sign##=(H2 &a, H2 b) { return a = a sign b; }                              \
    inline H __h##verb(H a, H b) { return a sign b; }                                              \
    inline H __h##verb##_rn(H a, H b) { return a sign b; }                                         \
    inline H __h##verb##_sat(H a, H b) { return __saturatef(a sign b); }                           \
    inline H2 __h##verb##2(H2 a, H2 b) { return a sign b; }

#define MF_NARROW_TEST(H, H2, sign, verb)                                                          \
    inline bool operator sign(H a, H b) { return float(a) sign float(b); }                         \
    inline bool __h##verb(H a, H b) { return a sign b && a == a && b == b; }                       \
    inline H2 __h##verb##2(H2 a, H2 b) { return {__h##verb(a.x, b.x), __h##verb(a.y, b.y)}; }      \
    inline bool __hb##verb##2(H2 a, H2 b) { return __h##verb(a.x, b.x) && __h##verb(a.y, b.y); }

#define MF_NARROW_FUNCTION(H, H2, one, two, result)                                                \
    MF_LAZY H one(H a) { double x = a; return result; }                                            \
    MF_LAZY H2 two(H2 a) { return {one(a.x), one(a.y)}; }
#define MF_NARROW_MATH(H, H2, name) MF_NARROW_FUNCTION(H, H2, h##name, h2##name, name(x))

#define MF_NARROW_INTEGER(H, name, Integer, word, mode)                                            \
    MF_LAZY Integer __##name##2##word##_##mode(H a)                                                \
    { return mf_cpu::to_integer<mf_cpu::mode, Integer>(float(a)); }                                \
    MF_LAZY H __##word##2##name##_##mode(Integer a) { return H::rounded<mf_cpu::mode>(a); }

#define MF_NARROW_ROUNDED(H, name, mode)                                                           \
    MF_LAZY H __float2##name##_##mode(float a) { return H::rounded<mf_cpu::mode>(a); }             \
    MF_NARROW_INTEGER(H, name, short, short, mode)                                                 \
    MF_NARROW_INTEGER(H, name, unsigned short, ushort, mode)                                       \
    MF_NARROW_INTEGER(H, name, int, int, mode) MF_NARROW_INTEGER(H, name, unsigned, uint, mode)    \
    MF_NARROW_INTEGER(H, name, long long, ll, mode)

#define MF_NARROW(H, H2, name, fraction)                                                           \
    struct H##_raw { unsigned short x; };                                                          \
    struct H {                                                                                     \
        typedef mf_cpu::narrow_format<fraction> format;                                            \
        unsigned short word;                                                                       \
        H() = default;                                                                             \
        constexpr H(H##_raw raw) : word(raw.x) {}                                                  \
        template <class Value, class = mf_cpu::when<mf_cpu::is_number<Value>, Value>>              \
        H(Value value) : word(format::round<mf_cpu::rn>(value)) {}                                 \
        operator float() const { return format::widen(word); }                                     \
        operator H##_raw() const { return {word}; }                                                \
        template <mf_cpu::rounding Mode> static H rounded(double value)                            \
        { return H##_raw{format::round<Mode>(value)}; }                                            \
    };                                                                                             \
    struct alignas(4) H2 {                                                                         \
        H x, y;                                                                                    \
        H2() = default;                                                                            \
        constexpr H2(H low, H high) : x(low), y(high) {}                                           \
    };                                                                                             \
    MF_NARROW_OPERATOR(H, H2, +, add) MF_NARROW_OPERATOR(H, H2, -, sub)                            \
    MF_NARROW_OPERATOR(H, H2, *, mul) MF_NARROW_OPERATOR(H, H2, /, div)                            \
    MF_NARROW_TEST(H, H2, ==, eq) MF_NARROW_TEST(H, H2, !=, ne) MF_NARROW_TEST(H, H2, <, lt)       \
    MF_NARROW_TEST(H, H2, <=, le) MF_NARROW_TEST(H, H2, >, gt) MF_NARROW_TEST(H, H2, >=, ge)       \
    MF_NARROW_ROUNDED(H, name, rn) MF_NARROW_ROUNDED(H, name, rz)                                  \
    MF_NARROW_ROUNDED(H, name, ru) MF_NARROW_ROUNDED(H, name, rd)                                  \
    MF_NARROW_MATH(H, H2, sqrt) MF_NARROW_MATH(H, H2, rsqrt) MF_NARROW_MATH(H, H2, sin)            \
    MF_NARROW_MATH(H, H2, cos) MF_NARROW_MATH(H, H2, tanh) MF_NARROW_MATH(H, H2, exp)              \
    MF_NARROW_MATH(H, H2, exp2) MF_NARROW_MATH(H, H2, exp10) MF_NARROW_MATH(H, H2, log)            \
    MF_NARROW_MATH(H, H2, log2) MF_NARROW_MATH(H, H2, log10) MF_NARROW_MATH(H, H2, ceil)           \
    MF_NARROW_MATH(H, H2, floor) MF_NARROW_MATH(H, H2, rint) MF_NARROW_MATH(H, H2, trunc)          \
    MF_NARROW_FUNCTION(H, H2, hrcp, h2rcp, 1 / x)                                                  \
    MF_NARROW_FUNCTION(H, H2, __habs, __habs2, fabs(x))                                            \
    MF_NARROW_FUNCTION(H, H2, __hneg, __hneg2, -x)                                                 \
    inline H operator-(H a) { return H##_raw{(unsigned short)(a.word ^ 0x8000)}; }                 \
    inline H2 operator-(H2 a) { return {-a.x, -a.y}; }                                             \
    inline H2 __h2div(H2 a, H2 b) { return a / b; }                                                \
    inline H __hfma(H a, H b, H c) { return double(a) * double(b) + double(c); }                   \
    inline H2 __hfma2(H2 a, H2 b, H2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; } \
    inline H __hmin(H a, H b) { return fminf(a, b); }                                              \
    inline H __hmax(H a, H b) { return fmaxf(a, b); }                                              \
    inline H2 __hmin2(H2 a, H2 b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; }                 \
    inline H2 __hmax2(H2 a, H2 b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }                 \
    inline bool __hisnan(H a) { return a != a; }                                                   \
    inline int __hisinf(H a) { return __builtin_isinf_sign(float(a)); }                            \
    inline H __float2##name(float a) { return a; }                                                 \
    inline H __double2##name(double a) { return a; }                                               \
    inline float __##name##2float(H a) { return a; }                                               \
    inline short __##name##_as_short(H a) { return a.word; }                                       \
    inline unsigned short __##name##_as_ushort(H a) { return a.word; }                             \
    inline H __short_as_##name(short a) { return H##_raw{(unsigned short)a}; }                     \
    inline H __ushort_as_##name(unsigned short a) { return H##_raw{a}; }                           \
    inline H2 make_##name##2(H a, H b) { return {a, b}; }                                          \
    inline H2 __halves2##name##2(H a, H b) { return {a, b}; }                                      \
    inline H2 __##name##2##name##2(H a) { return {a, a}; }                                         \
    inline H2 __float2##name##2_rn(float a) { return {a, a}; }                                     \
    inline H2 __floats2##name##2_rn(float a, float b) { return {a, b}; }                           \
    inline H2 __float22##name##2_rn(float2 a) { return {a.x, a.y}; }                               \
    inline float2 __##name##22float2(H2 a) { return {a.x, a.y}; }                                  \
    inline H __low2##name(H2 a) { return a.x; }                                                    \
    inline H __high2##name(H2 a) { return a.y; }                                                   \
    inline float __low2float(H2 a) { return a.x; }                                                 \
    inline float __high2float(H2 a) { return a.y; }                                                \
    inline H2 __low2##name##2(H2 a) { return {a.x, a.x}; }                                         \
    inline H2 __high2##name##2(H2 a) { return {a.y, a.y}; }                                        \
    inline H2 __lowhigh2highlow(H2 a) { return {a.y, a.x}; }
// clang-format on
