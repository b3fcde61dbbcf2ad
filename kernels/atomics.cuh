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
        return mf_bits<T>(native((Native *)address, mf_bits<Native>(value)));                      \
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
MF_NATIVE_ATOMIC(exchange, atomicExch, f32, u32)
MF_NATIVE_ATOMIC(exchange, atomicExch, f64, u64)

#define MF_INTEGER_ATOMICS(T, Native)                                                              \
    MF_NATIVE_ATOMIC(exchange, atomicExch, T, Native)                                              \
    MF_NATIVE_ATOMIC(and, atomicAnd, T, Native)                                                    \
    MF_NATIVE_ATOMIC(or, atomicOr, T, Native)                                                      \
    MF_NATIVE_ATOMIC(xor, atomicXor, T, Native)                                                    \
    MF_INLINE T mf_atomic_cas(T *address, T expected, T value, bool)                               \
    {                                                                                              \
        return T(atomicCAS((Native *)address, Native(expected), Native(value)));                   \
    }

MF_INTEGER_ATOMICS(i32, u32)
MF_INTEGER_ATOMICS(u32, u32)
MF_INTEGER_ATOMICS(i64, u64)
MF_INTEGER_ATOMICS(u64, u64)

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

#define MF_HALF_ATOMIC(name, T, result)                                                            \
    MF_INLINE T mf_atomic_##name(T *address, T value, bool exclusive)                              \
    {                                                                                              \
        return mf_update(address, exclusive, [value](T old) { return T(result); });                \
    }

MF_HALF_ATOMIC(add, f16, f64(old) + f64(value))
MF_HALF_ATOMIC(add, bf16, f64(old) + f64(value))
MF_HALF_ATOMIC(min, f16, mf_min(f32(value), f32(old)))
MF_HALF_ATOMIC(min, bf16, mf_min(f32(value), f32(old)))
MF_HALF_ATOMIC(max, f16, mf_max(f32(value), f32(old)))
MF_HALF_ATOMIC(max, bf16, mf_max(f32(value), f32(old)))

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

template <class T>
MF_INLINE T mf_atomic_exchange(T *address, T value, bool exclusive)
{
    return mf_update(address, exclusive, [value](T) { return value; });
}

// Floats are compared as numbers, as in Lua.
template <class T>
MF_INLINE T mf_atomic_cas(T *address, T expected, T value, bool exclusive)
{
    return mf_update(address, exclusive, [=](T old) { return old == expected ? value : old; });
}

template <class T>
MF_INLINE T mf_atomic_and(T *address, T value, bool exclusive)
{
    return mf_update(address, exclusive, [value](T old) { return T(old & value); });
}

template <class T>
MF_INLINE T mf_atomic_or(T *address, T value, bool exclusive)
{
    return mf_update(address, exclusive, [value](T old) { return T(old | value); });
}

template <class T>
MF_INLINE T mf_atomic_xor(T *address, T value, bool exclusive)
{
    return mf_update(address, exclusive, [value](T old) { return T(old ^ value); });
}

// ---- print ----

// See src/core/streams/output.h.
struct mf_output {
    u64 tickets;
    u64 pending;
    u64 overflowed;
    struct line {
        u64 site;
        u64 ticket;
        u64 values[30];
    } lines[1024];
};

// Stores a word for the host, which sees all earlier stores once it sees this one.
MF_INLINE void mf_publish(u64 *address, u64 word)
{
#ifdef MF_PTX
    __threadfence_system();
    *(volatile u64 *)address = word;
#else
    __atomic_store_n(address, word, __ATOMIC_SEQ_CST);
#endif
}

template <class T>
MF_INLINE u64 mf_printed(T value)
{
    return mf_bits<u64>(value);
}

MF_INLINE u64 mf_printed(bool value)
{
    return value;
}

template <class... Values>
MF_INLINE void mf_print(const mf_guard &guard, u32 site, Values... values)
{
    mf_output *output = (mf_output *)guard.record[7];
    if (*(volatile u64 *)&output->overflowed)
        return;
    const u64 ticket = mf_atomic_add(&output->tickets, u64(1), false);
    mf_output::line &line = output->lines[ticket % (sizeof output->lines / sizeof line)];
    if (mf_atomic_cas(&line.site, u64(0), u64(1), false) == 0) {
        int count = 0;
        line.ticket = ticket;
        ((line.values[count++] = mf_printed(values)), ...);
        mf_publish(&line.site, guard.sites << 32 | site);
    } else {
        mf_publish(&output->overflowed, 1);
    }
    mf_publish(&output->pending, 1);
}
