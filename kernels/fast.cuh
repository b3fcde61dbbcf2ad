// The f32 operations of fast arithmetic. They follow lua.cuh, and keep infinities and NaN.

#ifdef MF_PTX

#define MF_APPROXIMATE(name, instruction)                                                          \
    MF_INLINE f32 mf_fast_##name(f32 x)                                                            \
    {                                                                                              \
        asm(instruction ".approx.ftz.f32 %0, %0;" : "+f"(x));                                      \
        return x;                                                                                  \
    }

MF_APPROXIMATE(sqrt, "sqrt")
MF_APPROXIMATE(rsqrt, "rsqrt")
MF_APPROXIMATE(reciprocal, "rcp")
MF_APPROXIMATE(sin, "sin")
MF_APPROXIMATE(cos, "cos")
MF_APPROXIMATE(exp2, "ex2")
MF_APPROXIMATE(log2, "lg2")

// div.approx gives 0 for divisors beyond 2^126.
MF_INLINE f32 mf_fast_div(f32 a, f32 b)
{
    asm("div.full.ftz.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

MF_INLINE f32 mf_fast_exp(f32 x)
{
    return mf_fast_exp2(x * 1.44269504f);
}

MF_INLINE f32 mf_fast_log(f32 x)
{
    return mf_fast_log2(x) * 0.693147181f;
}

#else

#define MF_AS_EXACT(name)                                                                          \
    MF_INLINE f32 mf_fast_##name(f32 x)                                                            \
    {                                                                                              \
        return mf_##name(x);                                                                       \
    }

MF_AS_EXACT(sqrt)
MF_AS_EXACT(sin)
MF_AS_EXACT(cos)

// exp and log have neither calls nor branches, so that a loop with them can be vectorised.

// x = k ln 2 + r, and exp r is Taylor's series. 2^k comes in two factors, since it may be no f32.
MF_INLINE f32 mf_fast_exp(f32 x)
{
    const f32 rounder = 0x1.8p23f;
    const f32 bounded = mf_min(mf_max(x, -104.0f), 89.0f);
    const f32 shifted = mf_fma(bounded, 1.44269504f, rounder);
    const f32 whole = shifted - rounder;
    const f32 r = mf_fma(whole, 1.90465430e-9f, mf_fma(whole, -0.693147182f, bounded));
    f32 series = mf_fma(r, 1.0f / 5040, 1.0f / 720);
    series = mf_fma(r, mf_fma(r, series, 1.0f / 120), 1.0f / 24);
    series = mf_fma(r, mf_fma(r, series, 1.0f / 6), 0.5f);
    series = mf_fma(r, mf_fma(r, series, 1.0f), 1.0f);
    const i32 k = mf_bits<i32>(shifted) - mf_bits<i32>(rounder);
    const f32 result =
        series * mf_bits<f32>((127 + (k >> 1)) << 23) * mf_bits<f32>((127 + k - (k >> 1)) << 23);
    return x == x ? result : x;
}

// x = 2^k m with m within a factor of sqrt 2 of 1, and log m = 2 atanh((m - 1) / (m + 1)).
MF_INLINE f32 mf_fast_log(f32 x)
{
    const f32 infinity = f32(mf_infinity());
    const bool subnormal = x < 0x1p-126f;
    const u32 bits = mf_bits<u32>(x * (subnormal ? 0x1p23f : 1.0f));
    const i32 k = i32(bits - mf_bits<u32>(0.707106781f)) >> 23;
    const f32 m = mf_bits<f32>(bits - (u32(k) << 23));
    const f32 s = (m - 1) / (m + 1);
    const f32 square = s * s;
    f32 series = mf_fma(square, 2.0f / 9, 2.0f / 7);
    series = mf_fma(square, mf_fma(square, series, 2.0f / 5), 2.0f / 3);
    const f32 result = mf_fma(f32(k) - (subnormal ? 23.0f : 0.0f), 0.693147182f,
                              mf_fma(s * square, series, s + s));
    const f32 special = x == 0 ? -infinity : x < 0 ? f32(mf_nan()) : x;
    return (x > 0) & (x < infinity) ? result : special;
}

MF_INLINE f32 mf_fast_div(f32 a, f32 b)
{
    return a / b;
}

MF_INLINE f32 mf_fast_reciprocal(f32 x)
{
    return 1 / x;
}

MF_INLINE f32 mf_fast_rsqrt(f32 x)
{
    return 1 / mf_sqrt(x);
}

#endif
