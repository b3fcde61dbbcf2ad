// Atomics and fences. They are templates, so a source may bring an overload of its own.
#pragma once

namespace mf_cpu
{

template <class T>
inline bool try_swap(T *address, T &expected, T desired)
{
    return __atomic_compare_exchange(address, &expected, &desired, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_ACQUIRE);
}

// Replaces a value with what `change` makes of it, and gives the old one.
template <class T, class Change>
inline T update(T *address, Change change)
{
    T old;
    __atomic_load(address, &old, __ATOMIC_RELAXED);
    while (!try_swap(address, old, T(change(old))))
        continue;
    return old;
}

template <class T>
inline T fetch_add(T *address, T value)
{
    if constexpr (is_one_of<T, int, unsigned, unsigned long long>)
        return __atomic_fetch_add(address, value, __ATOMIC_ACQ_REL);
    else
        return update(address, [value](T old) { return old + value; });
}

template <class T>
inline T compare_and_swap(T *address, T expected, T desired)
{
    try_swap(address, expected, desired);
    return expected;
}

} // namespace mf_cpu

// clang-format off
#define MF_ATOMIC(name, result)                                                                    \
    template <class T> inline T name(T *address, mf_cpu::just<T> value) { return result; }
#define MF_UPDATE(name, changed)                                                                   \
    MF_ATOMIC(name, mf_cpu::update(address, [value](T old) { return changed; }))
#define MF_ATOMICS(scope)                                                                          \
    MF_ATOMIC(atomicAdd##scope, mf_cpu::fetch_add(address, value))                                 \
    MF_ATOMIC(atomicSub##scope, __atomic_fetch_sub(address, value, __ATOMIC_ACQ_REL))              \
    MF_ATOMIC(atomicAnd##scope, __atomic_fetch_and(address, value, __ATOMIC_ACQ_REL))              \
    MF_ATOMIC(atomicOr##scope, __atomic_fetch_or(address, value, __ATOMIC_ACQ_REL))                \
    MF_ATOMIC(atomicXor##scope, __atomic_fetch_xor(address, value, __ATOMIC_ACQ_REL))              \
    MF_UPDATE(atomicExch##scope, ((void)old, value))                                               \
    MF_UPDATE(atomicMin##scope, value < old ? value : old)                                         \
    MF_UPDATE(atomicMax##scope, value > old ? value : old)                                         \
    MF_UPDATE(atomicInc##scope, old >= value ? 0 : old + 1)                                        \
    MF_UPDATE(atomicDec##scope, old == 0 || old > value ? value : old - 1)                         \
    template <class T>                                                                             \
    inline T atomicCAS##scope(T *address, mf_cpu::just<T> expected, mf_cpu::just<T> desired)       \
    { return mf_cpu::compare_and_swap(address, expected, desired); }
MF_ATOMICS()
MF_ATOMICS(_block)
MF_ATOMICS(_system)

inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_system() { __threadfence(); }
inline void __threadfence_block() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
// clang-format on
