// The steps of a loop kernel's folds. They give the bits of block.cuh, in less time.

// The Work of an exchange that passes one number.
struct mf_vote {
    static constexpr int threads = 256;
    typedef mf_fold<u64, MF_BOR> folds;

    static MF_INLINE void combine(folds &into, const folds &other)
    {
        into.add(other.value);
    }
};

// What lane 0 gets when a warp folds `Count` values.
template <class Work, int Count>
MF_INLINE typename Work::folds mf_fold_tree(const u64 *words)
{
    typedef typename Work::folds folds;
    folds values[Count];
    MF_UNROLL for (int k = 0; k < Count; k++) values[k] =
        mf_bits<folds>(reinterpret_cast<const mf_words<sizeof(folds) / 8> *>(words)[k]);
    MF_UNROLL for (int offset = Count / 2; offset > 0; offset /= 2)
    {
        MF_UNROLL for (int k = 0; k < offset; k++) Work::combine(values[k], values[k + offset]);
    }
    return values[0];
}

// Folds the warp's values at once if it can, and tells whether it has.
template <class Fold>
MF_INLINE bool mf_fold_at_once(Fold &)
{
    return false;
}

#if !defined MF_PTX || __CUDA_ARCH__ >= 800

MF_INLINE u32 mf_warp_max(u32 key)
{
    return __reduce_max_sync(~0u, key);
}

MF_INLINE u64 mf_warp_max(u64 key)
{
    const u32 high = mf_warp_max(u32(key >> 32));
    return u64(high) << 32 | mf_warp_max(key >> 32 == high ? u32(key) : 0);
}

// The largest or least float has the largest key, unless there is a NaN. It gives up on a NaN or a
// zero, since among those the order of the fold chooses.
template <int Op, class Bits, class T>
MF_INLINE bool mf_take_extreme(T &value)
{
    constexpr Bits all = ~Bits(0), sign = ~(all >> 1), reversal = Op == MF_MIN ? all : 0;
    const Bits bits = mf_bits<Bits>(value);
    const Bits key = value != value ? all : bits ^ (bits & sign ? all : sign) ^ reversal;
    const Bits best = mf_warp_max(key) ^ reversal;
    const T extreme = mf_bits<T>(Bits(best ^ (best & sign ? sign : all)));
    const bool settled = extreme < 0 || extreme > 0;
    value = settled ? extreme : value;
    return settled;
}

template <int Op>
MF_INLINE bool mf_fold_at_once(mf_fold<f32, Op> &fold)
{
    return (Op == MF_MIN || Op == MF_MAX) && mf_take_extreme<Op, u32>(fold.value);
}

template <int Op>
MF_INLINE bool mf_fold_at_once(mf_fold<f64, Op> &fold)
{
    return (Op == MF_MIN || Op == MF_MAX) && mf_take_extreme<Op, u64>(fold.value);
}

#endif

// As mf_fold_warp. All lanes from `count` on must hold the identity.
template <class Work>
MF_INLINE void mf_fold_lanes(typename Work::folds &folds, u32 count)
{
    if constexpr (sizeof folds == 8) { // so there is one fold
        auto &[only] = folds;
        if (mf_fold_at_once(only))
            return;
    }
    mf_fold_warp<Work>(folds, count);
}
