// Device math. What the C library has is declared as it declares it, and the rest is built on that.
#pragma once

// clang-format off
#define MF_FLOAT template <class T> inline mf_cpu::when<mf_cpu::is_one_of<T, float>, float>
#define MF_REAL(R) template <class T> inline mf_cpu::when<mf_cpu::is_one_of<T, float, double>, R>

#define MF_UNARY_TO(R, F, name)                                                                    \
    extern "C" R name(double) noexcept;                                                            \
    extern "C" F name##f(float) noexcept;                                                          \
    template <class T> inline                                                                      \
    mf_cpu::when<mf_cpu::is_one_of<T, float>, F> name(T x) { return name##f(x); }
#define MF_UNARY(name) MF_UNARY_TO(double, float, name)
#define MF_BINARY(name)                                                                            \
    extern "C" double name(double, double) noexcept;                                               \
    extern "C" float name##f(float, float) noexcept;                                               \
    MF_FLOAT name(T x, T y) { return name##f(x, y); }
#define MF_MIXED(name, Other)                                                                      \
    extern "C" double name(double, Other) noexcept;                                                \
    extern "C" float name##f(float, Other) noexcept;                                               \
    MF_FLOAT name(T x, Other y) { return name##f(x, y); }
#define MF_DERIVED(name, formula)                                                                  \
    extern "C" inline double name(double x) noexcept { return formula; }                           \
    extern "C" inline float name##f(float x) noexcept { return float(name(double(x))); }           \
    MF_FLOAT name(T x) { return name##f(x); }

MF_UNARY(acos) MF_UNARY(acosh) MF_UNARY(asin) MF_UNARY(asinh) MF_UNARY(atan) MF_UNARY(atanh)
MF_UNARY(cbrt) MF_UNARY(ceil) MF_UNARY(cos) MF_UNARY(cosh) MF_UNARY(erf) MF_UNARY(erfc)
MF_UNARY(exp) MF_UNARY(exp10) MF_UNARY(exp2) MF_UNARY(expm1) MF_UNARY(fabs) MF_UNARY(floor)
MF_UNARY(j0) MF_UNARY(j1) MF_UNARY(lgamma) MF_UNARY(log) MF_UNARY(log10) MF_UNARY(log1p)
MF_UNARY(log2) MF_UNARY(logb) MF_UNARY(nearbyint) MF_UNARY(rint) MF_UNARY(round) MF_UNARY(sin)
MF_UNARY(sinh) MF_UNARY(sqrt) MF_UNARY(tan) MF_UNARY(tanh) MF_UNARY(tgamma) MF_UNARY(trunc)
MF_UNARY(y0) MF_UNARY(y1)
MF_UNARY_TO(int, int, ilogb) MF_UNARY_TO(long, long, lrint) MF_UNARY_TO(long, long, lround)
MF_UNARY_TO(long long, long long, llrint) MF_UNARY_TO(long long, long long, llround)
MF_BINARY(atan2) MF_BINARY(copysign) MF_BINARY(fdim) MF_BINARY(fmax) MF_BINARY(fmin)
MF_BINARY(fmod) MF_BINARY(hypot) MF_BINARY(nextafter) MF_BINARY(pow) MF_BINARY(remainder)
MF_MIXED(frexp, int *) MF_MIXED(ldexp, int) MF_MIXED(scalbn, int) MF_MIXED(scalbln, long)

extern "C" {
double fma(double, double, double) noexcept;
float fmaf(float, float, float) noexcept;
double modf(double, double *) noexcept;
float modff(float, float *) noexcept;
double remquo(double, double, int *) noexcept;
float remquof(float, float, int *) noexcept;
void sincos(double, double *, double *) noexcept;
void sincosf(float, float *, float *) noexcept;
double jn(int, double) noexcept;
float jnf(int, float) noexcept;
double yn(int, double) noexcept;
float ynf(int, float) noexcept;
double nan(const char *) noexcept;
float nanf(const char *) noexcept;
int abs(int) noexcept;
long labs(long) noexcept;
long long llabs(long long) noexcept;
}

MF_FLOAT fma(T x, T y, T z) { return fmaf(x, y, z); }
MF_FLOAT modf(T x, T *whole) { return modff(x, whole); }
MF_FLOAT remquo(T x, T y, int *quotient) { return remquof(x, y, quotient); }
inline void sincos(float x, float *sine, float *cosine) { sincosf(x, sine, cosine); }
MF_REAL(bool) isnan(T x) { return __builtin_isnan(x); }
MF_REAL(bool) isinf(T x) { return __builtin_isinf(x); }
MF_REAL(bool) isfinite(T x) { return __builtin_isfinite(x); }
MF_REAL(bool) signbit(T x) { return __builtin_signbit(x); }
MF_REAL(T) abs(T x) { return fabs(x); }
template <class T> inline mf_cpu::when<mf_cpu::is_one_of<T, long, long long>, T> abs(T x)
{
    return x < 0 ? -x : x;
}
// clang-format on

namespace mf_cpu
{

constexpr double pi = 3.14159265358979323846;
constexpr double root_pi = 1.77245385090551602730;
constexpr double root_two = 1.41421356237309504880;

// sin(pi (x + halves / 2)). Reducing first is exact, and so gives exact zeros and ones.
inline double sine_of_turn(double x, int halves)
{
    double within = remainder(x, 2.0);
    double nearest = rint(2 * within);
    double angle = pi * (within - nearest / 2);
    int quadrant = nearest == nearest ? (int(nearest) + halves) & 3 : 0;
    double value = quadrant & 1 ? cos(angle) : sin(angle);
    return quadrant & 2 ? 0 - value : value;
}

inline double scaled_erfc(double x)
{
    if (!(x > 25))
        return exp(x * x) * (1 + (x > -27 ? fma(x, x, -(x * x)) : 0)) * erfc(x);
    double sum = 1;
    for (int k = 8; k > 0; k--)
        sum = 1 - sum * (2 * k - 1) / (2 * x * x);
    return sum / (x * root_pi);
}

// Newton's method on log(erfc(x)), which is concave, from a start above the root.
inline double inverse_erfc_tail(double y)
{
    if (!(y > 0))
        return y == 0 ? __builtin_inf() : __builtin_nan("");
    double x = sqrt(-log(y));
    for (int step = 0; step < 8; step++) {
        double scaled = scaled_erfc(x);
        x += (log(scaled) - x * x - log(y)) * scaled * root_pi / 2;
    }
    return x;
}

inline double inverse_erf(double y)
{
    if (!(fabs(y) <= 0.5))
        return copysign(inverse_erfc_tail(1 - fabs(y)), y);
    double x = y * root_pi / 2;
    for (int step = 0; step < 5; step++)
        x -= (erf(x) - y) * exp(x * x) * root_pi / 2;
    return x;
}

inline double inverse_erfc(double y)
{
    return y < 0.5 ? inverse_erfc_tail(y) : inverse_erf(1 - y);
}

template <class T>
inline T length(int count, const T *parts)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum = hypot(sum, double(parts[i]));
    return T(sum);
}

} // namespace mf_cpu

// clang-format off
MF_DERIVED(rsqrt, 1 / sqrt(x))
MF_DERIVED(rcbrt, 1 / cbrt(x))
MF_DERIVED(sinpi, mf_cpu::sine_of_turn(x, 0))
MF_DERIVED(cospi, mf_cpu::sine_of_turn(x, 1))
MF_DERIVED(erfcx, mf_cpu::scaled_erfc(x))
MF_DERIVED(erfinv, mf_cpu::inverse_erf(x))
MF_DERIVED(erfcinv, mf_cpu::inverse_erfc(x))
MF_DERIVED(normcdf, erfc(-x / mf_cpu::root_two) / 2)
MF_DERIVED(normcdfinv, -mf_cpu::root_two * mf_cpu::inverse_erfc(2 * x))

#define MF_GEOMETRY(T, f)                                                                          \
    inline void sincospi##f(T x, T *sine, T *cosine) { *sine = sinpi(x), *cosine = cospi(x); }     \
    inline T rhypot##f(T x, T y) { return 1 / hypot(x, y); }                                       \
    inline T norm3d##f(T x, T y, T z) { return hypot(hypot(x, y), z); }                            \
    inline T norm4d##f(T x, T y, T z, T w) { return hypot(hypot(x, y), hypot(z, w)); }             \
    inline T norm##f(int count, const T *parts) { return mf_cpu::length(count, parts); }           \
    inline T rnorm3d##f(T x, T y, T z) { return 1 / norm3d##f(x, y, z); }                          \
    inline T rnorm4d##f(T x, T y, T z, T w) { return 1 / norm4d##f(x, y, z, w); }                  \
    inline T rnorm##f(int count, const T *parts) { return 1 / norm##f(count, parts); }             \
    inline T fdivide##f(T x, T y) { return x / y; }
MF_GEOMETRY(double, )
MF_GEOMETRY(float, f)

// Of a number and a NaN, these give the number.
#define MF_EXTREMES(R, A, B, least, greatest)                                                      \
    inline R least(A a, B b) { return (R)b < (R)a || a != a ? (R)b : (R)a; }                       \
    inline R greatest(A a, B b) { return (R)b > (R)a || a != a ? (R)b : (R)a; }
#define MF_EXTREMES_OF(Narrow, Wide)                                                               \
    MF_EXTREMES(Narrow, Narrow, Narrow, min, max) MF_EXTREMES(Wide, Wide, Wide, min, max)          \
    MF_EXTREMES(Wide, Narrow, Wide, min, max) MF_EXTREMES(Wide, Wide, Narrow, min, max)
MF_EXTREMES_OF(int, unsigned)
MF_EXTREMES_OF(long, unsigned long)
MF_EXTREMES_OF(long long, unsigned long long)
MF_EXTREMES_OF(float, double)
MF_EXTREMES(unsigned, unsigned, unsigned, umin, umax)
MF_EXTREMES(long long, long long, long long, llmin, llmax)
MF_EXTREMES(unsigned long long, unsigned long long, unsigned long long, ullmin, ullmax)
// clang-format on

// As under nvcc, these need no header.
namespace std // NOLINT(cert-dcl58-cpp): this stands in for the library
{
// clang-format off
using ::abs, ::acos, ::acosh, ::asin, ::asinh, ::atan, ::atan2, ::atanh, ::cbrt, ::ceil, ::copysign,
    ::cos, ::cosh, ::erf, ::erfc, ::exp, ::exp2, ::expm1, ::fabs, ::fdim, ::floor, ::fma, ::fmax,
    ::fmin, ::fmod, ::frexp, ::hypot, ::ilogb, ::isfinite, ::isinf, ::isnan, ::ldexp, ::lgamma,
    ::llrint, ::llround, ::log, ::log10, ::log1p, ::log2, ::lrint, ::lround, ::modf, ::nearbyint,
    ::nextafter, ::pow, ::remainder, ::rint, ::round, ::scalbn, ::signbit, ::sin, ::sinh, ::sqrt,
    ::tan, ::tanh, ::tgamma, ::trunc;
// clang-format on
} // namespace std

#undef MF_UNARY
#undef MF_BINARY
