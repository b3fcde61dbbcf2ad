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
MF_AS_EXACT(exp)
MF_AS_EXACT(log)

MF_INLINE f32 mf_fast_div(f32 a, f32 b)
{
    return a / b;
}

MF_INLINE f32 mf_fast_rsqrt(f32 x)
{
    return 1 / mf_sqrt(x);
}

#endif
