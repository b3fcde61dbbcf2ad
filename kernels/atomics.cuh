// The atomic operations of Lua kernels. Each gives the element's old value. It follows lua.cuh.

#ifndef MF_PTX

template <class T, class Combine>
MF_INLINE T mf_atomic_update(T *address, Combine combine)
{
    T old;
    __atomic_load(address, &old, __ATOMIC_RELAXED);
    for (;;) {
        T wanted = combine(old);
        if (__atomic_compare_exchange(address, &old, &wanted, true, __ATOMIC_RELAXED,
                                      __ATOMIC_RELAXED))
            return old;
    }
}

#else

// An element under 32 bits is swapped along with the rest of its word.
template <class T, class Combine>
MF_INLINE T mf_atomic_update(T *address, Combine combine)
{
    typedef typename mf_word<sizeof(T)>::plain Word;
    const u32 offset = u32(u64(address) % sizeof(Word));
    const Word mask = ~Word(0) >> (8 * (sizeof(Word) - sizeof(T))) << (8 * offset);
    Word *word = (Word *)((char *)address - offset);
    Word seen = *(volatile Word *)word;
    for (;;) {
        const T old = mf_bits<T>(seen >> (8 * offset));
        const T wanted = combine(old);
        Word bits = 0;
        memcpy(&bits, &wanted, sizeof wanted);
        const Word expected = seen;
        const Word replacement = (seen & ~mask) | bits << (8 * offset);
        if (replacement == expected)
            return old;
        seen = atomicCAS(word, expected, replacement);
        if (seen == expected)
            return old;
    }
}

#define MF_NATIVE_ATOMIC(name, native, T, Native)                                                  \
    MF_INLINE T mf_atomic_##name(T *address, T value, bool)                                        \
    {                                                                                              \
        return T(native((Native *)address, Native(value)));                                        \
    }

MF_NATIVE_ATOMIC(add, atomicAdd, i32, i32)
MF_NATIVE_ATOMIC(add, atomicAdd, u32, u32)
MF_NATIVE_ATOMIC(add, atomicAdd, i64, u64)
MF_NATIVE_ATOMIC(add, atomicAdd, u64, u64)
MF_NATIVE_ATOMIC(add, atomicAdd, f32, f32)
#if __CUDA_ARCH__ >= 600
MF_NATIVE_ATOMIC(add, atomicAdd, f64, f64)
#endif
MF_NATIVE_ATOMIC(min, atomicMin, i32, i32)
MF_NATIVE_ATOMIC(min, atomicMin, u32, u32)
MF_NATIVE_ATOMIC(min, atomicMin, i64, i64)
MF_NATIVE_ATOMIC(min, atomicMin, u64, u64)
MF_NATIVE_ATOMIC(max, atomicMax, i32, i32)
MF_NATIVE_ATOMIC(max, atomicMax, u32, u32)
MF_NATIVE_ATOMIC(max, atomicMax, i64, i64)
MF_NATIVE_ATOMIC(max, atomicMax, u64, u64)

#endif

template <class T, class Combine>
MF_INLINE T mf_update(T *address, bool exclusive, Combine combine)
{
    if (!exclusive)
        return mf_atomic_update(address, combine);
    const T old = *address;
    *address = combine(old);
    return old;
}

template <class T>
MF_INLINE T mf_atomic_add(T *address, T value, bool exclusive)
{
    if constexpr (T(0.5) != 0) {
        return mf_update(address, exclusive, [value](T old) { return old + value; });
    } else {
#ifndef MF_PTX
        if (!exclusive)
            return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
#endif
        return mf_update(address, exclusive, [value](T old) { return T(u64(old) + u64(value)); });
    }
}

template <class T>
MF_INLINE T mf_atomic_min(T *address, T value, bool exclusive)
{
    return mf_update(address, exclusive, [value](T old) { return mf_min(value, old); });
}

template <class T>
MF_INLINE T mf_atomic_max(T *address, T value, bool exclusive)
{
    return mf_update(address, exclusive, [value](T old) { return mf_max(value, old); });
}
