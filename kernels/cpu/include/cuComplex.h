// Complex numbers as pairs of reals.
#pragma once

typedef float2 cuFloatComplex;
typedef double2 cuDoubleComplex;
typedef cuFloatComplex cuComplex;

// clang-format off
#define MF_COMPLEX(C, T, f)                                                                        \
    inline C make_##C(T real, T imaginary) { return {real, imaginary}; }                           \
    inline T cuCreal##f(C a) { return a.x; }                                                       \
    inline T cuCimag##f(C a) { return a.y; }                                                       \
    inline T cuCabs##f(C a) { return hypot(a.x, a.y); }                                            \
    inline C cuConj##f(C a) { return {a.x, -a.y}; }                                                \
    inline C cuCadd##f(C a, C b) { return {a.x + b.x, a.y + b.y}; }                                \
    inline C cuCsub##f(C a, C b) { return {a.x - b.x, a.y - b.y}; }                                \
    inline C cuCmul##f(C a, C b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }        \
    inline C cuCfma##f(C a, C b, C c) { return cuCadd##f(cuCmul##f(a, b), c); }                    \
    inline C cuCdiv##f(C a, C b)                                                                   \
    {                                                                                              \
        T scale = fmax(fabs(b.x), fabs(b.y)); /* keeps the squares from overflowing */             \
        C unit = {b.x / scale, b.y / scale};                                                       \
        C product = cuCmul##f({a.x / scale, a.y / scale}, cuConj##f(unit));                        \
        T square = unit.x * unit.x + unit.y * unit.y;                                              \
        return {product.x / square, product.y / square};                                           \
    }
MF_COMPLEX(cuFloatComplex, float, f)
MF_COMPLEX(cuDoubleComplex, double, )

inline cuComplex make_cuComplex(float real, float imaginary) { return {real, imaginary}; }
inline cuDoubleComplex cuComplexFloatToDouble(cuComplex a) { return {a.x, a.y}; }
inline cuComplex cuComplexDoubleToFloat(cuDoubleComplex a) { return {float(a.x), float(a.y)}; }
// clang-format on
