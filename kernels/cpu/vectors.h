// The vector types, with CUDA's sizes and alignments.
#pragma once

#define MF_VECTOR4(name, T, alignment)                                                             \
    struct alignas(alignment) name {                                                               \
        T x, y, z, w;                                                                              \
    };                                                                                             \
    constexpr name make_##name(T x, T y, T z, T w)                                                 \
    {                                                                                              \
        return {x, y, z, w};                                                                       \
    }

#define MF_VECTORS(name, T)                                                                        \
    struct name##1                                                                                 \
    {                                                                                              \
        T x;                                                                                       \
    };                                                                                             \
    struct alignas(2 * sizeof(T)) name##2                                                          \
    {                                                                                              \
        T x, y;                                                                                    \
    };                                                                                             \
    struct name##3                                                                                 \
    {                                                                                              \
        T x, y, z;                                                                                 \
    };                                                                                             \
    constexpr name##1 make_##name##1(T x)                                                          \
    {                                                                                              \
        return {x};                                                                                \
    }                                                                                              \
    constexpr name##2 make_##name##2(T x, T y)                                                     \
    {                                                                                              \
        return {x, y};                                                                             \
    }                                                                                              \
    constexpr name##3 make_##name##3(T x, T y, T z)                                                \
    {                                                                                              \
        return {x, y, z};                                                                          \
    }                                                                                              \
    MF_VECTOR4(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)

#define MF_WIDE_VECTORS(name, T)                                                                   \
    MF_VECTORS(name, T)                                                                            \
    MF_VECTOR4(name##4_16a, T, 16)                                                                 \
    MF_VECTOR4(name##4_32a, T, 32)

MF_VECTORS(char, signed char)
MF_VECTORS(uchar, unsigned char)
MF_VECTORS(short, short)
MF_VECTORS(ushort, unsigned short)
MF_VECTORS(int, int)
MF_VECTORS(uint, unsigned)
MF_VECTORS(float, float)
MF_WIDE_VECTORS(long, long)
MF_WIDE_VECTORS(ulong, unsigned long)
MF_WIDE_VECTORS(longlong, long long)
MF_WIDE_VECTORS(ulonglong, unsigned long long)
MF_WIDE_VECTORS(double, double)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z)
    {
    }
    constexpr dim3(uint3 from) : x(from.x), y(from.y), z(from.z)
    {
    }
    constexpr operator uint3() const
    {
        return {x, y, z};
    }
};
