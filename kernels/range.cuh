// What a body sees of the kernel around it, under NVRTC and, with MF_CPU defined, under the host's
// compiler. With MF_EMULATED, a GPU's form of the kernel runs on the CPU back end, as CUDA C does.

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

// Wide enough for the range, and for the offset of every element.
#ifdef MF_NARROW
typedef i32 mf_index;
typedef u32 mf_count;
#else
typedef i64 mf_index;
typedef u64 mf_count;
#endif

#if !defined MF_CPU && !defined MF_EMULATED
#define MF_PTX
#endif

#define MF_ROLLED _Pragma("unroll 1")
#define MF_LAMBDA __attribute__((always_inline))
#ifdef MF_PTX
#define MF_INLINE __device__ __forceinline__
#define MF_NOINLINE __device__ __attribute__((noinline))
#define MF_UNROLL _Pragma("unroll")
#define MF_LIKELY(test) (test)
#else
#define MF_INLINE inline __attribute__((always_inline))
#define MF_NOINLINE __attribute__((noinline))
#define MF_UNROLL _Pragma("GCC unroll 16")
#define MF_LIKELY(test) __builtin_expect(test, 1)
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
    mf_index stride[Rank ? Rank : 1];
    bool exclusive = false; // no other thread updates it

    // Each index is in range. A double is truncated.
    template <class... Indices>
    MF_INLINE T &operator()(Indices... indices) const
    {
#ifdef MF_CPU
        i64 offset = 0;
#else
        mf_index offset = 0;
#endif
        int dimension = 0;
        ((offset += decltype(offset)(indices) * stride[dimension++]), ...);
        return data[offset];
    }
};

// An element held in a register for the whole of a fused kernel, and stored if it was set.
template <class T>
struct mf_register_element {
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
    MF_INLINE void load(const T *from)
    {
        value = *from;
    }
    MF_INLINE void store(T *to) const
    {
        if (dirty)
            *to = value;
    }
};

// An element that stays in memory, because another parameter may reach it too.
template <class T>
struct mf_memory_element {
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
    mutable bool strayed = false; // see mf_stray

    // A negative extent reports a loop that ran for more than `index` passes. Threads that fail at
    // once may mix their numbers, but a site stays with its table, since they share a word.
    MF_INLINE void fail(u32 site, f64 index, i64 extent) const
    {
        if (record[0])
            return;
        record[1] = mf_bits<u64>(index);
        record[2] = u64(extent);
#ifndef MF_PTX
        __atomic_store_n(record, sites << 32 | site, __ATOMIC_RELEASE);
#else
        __threadfence_system();
        record[0] = sites << 32 | site;
#endif
    }
};

// Notes a failure, so that many checks can share one copy of mf_guard::fail.
struct mf_noting_guard : mf_guard {
    bool failed;
    u32 site;
    f64 index;
    i64 extent;

    MF_INLINE void fail(u32 at, f64 culprit, i64 limit)
    {
        failed = true;
        site = at;
        index = culprit;
        extent = limit;
    }
};

// Runs a region of lua/moonflow/compiler/outline.lua, and tells whether its index goes on.
template <class Region>
MF_NOINLINE bool mf_outlined(const mf_guard &guard, const Region &region)
{
    mf_noting_guard noting = {guard};
    const bool goes_on = region(noting);
    if (noting.failed)
        guard.fail(noting.site, noting.index, noting.extent);
    return goes_on;
}
