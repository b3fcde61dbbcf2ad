// What a body sees of the kernel around it. Generated kernels start with this file, under NVRTC
// and, with MF_CPU defined, under the host's compiler.

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#ifdef MF_CPU
#define MF_INLINE inline __attribute__((always_inline))
#else
#define MF_INLINE __device__ __forceinline__
#endif

// The value whose bytes start `from`.
template <class To, class From>
MF_INLINE To mf_bits(From from)
{
    To to;
#ifdef MF_CPU
    __builtin_memcpy(&to, &from, sizeof to);
#else
    memcpy(&to, &from, sizeof to);
#endif
    return to;
}

// Strides are in elements, and the last is always 1. A scalar has rank 0 and is data[0].
template <class T, int Rank>
struct mf_array {
    T *data;
    i64 extent[Rank ? Rank : 1];
    i64 stride[Rank ? Rank : 1];
};

// An element held in a register for the whole of a fused kernel, and stored if it was set.
template <class T>
struct mf_cell {
    T value;
    bool dirty;
    MF_INLINE T get() const
    {
        return value;
    }
    MF_INLINE void set(T to)
    {
        value = to;
        dirty = true;
    }
};

// An element that stays in memory, because another parameter may reach it too.
template <class T>
struct mf_direct {
    T *address;
    MF_INLINE T get() const
    {
        return *address;
    }
    MF_INLINE void set(T to)
    {
        *address = to;
    }
};

// Reports a failed check to the host, which reads the record at its next wait.
struct mf_guard {
    volatile u64 *record; // mf_fault, in src/core/streams/device_state.h
    u64 sites;

    // A negative extent reports a loop that ran for more than `index` passes. Threads that fail at
    // once may mix their numbers, but a site stays with its table, since they share a word.
    MF_INLINE void fail(u32 site, f64 index, i64 extent) const
    {
        if (record[0])
            return;
        record[1] = mf_bits<u64>(index);
        record[2] = u64(extent);
#ifdef MF_CPU
        __atomic_store_n(record, sites << 32 | site, __ATOMIC_RELEASE);
#else
        __threadfence_system();
        record[0] = sites << 32 | site;
#endif
    }
};
