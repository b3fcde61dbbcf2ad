// What the threads of a GPU's block do together: fold their values, and meet the other blocks.

enum {
    MF_WARP = 32
};

// A Work reaches its block only through these and the seat, so that a loop kernel can play it.

template <class Work>
MF_INLINE u32 mf_thread()
{
#ifdef MF_LOOP_KERNEL
    return threadIdx.x % Work::threads;
#else
    return threadIdx.x;
#endif
}

template <class Work>
MF_INLINE void mf_sync()
{
#ifdef MF_LOOP_KERNEL
    mf_sync_part<Work::threads>();
#else
    __syncthreads();
#endif
}

template <class Work>
MF_INLINE bool mf_sync_or(bool value)
{
#ifdef MF_LOOP_KERNEL
    return mf_sync_part_or<Work::threads>(value);
#else
    return __syncthreads_or(value);
#endif
}

// A Work has one area of shared memory, for its bins, its square, its tile or its loops in turn.
template <class Work, int Bytes>
MF_INLINE char *mf_block_bytes()
{
#ifdef MF_LOOP_KERNEL
    return mf_shared_memory() + mf_part_number<Work::threads>() * Work::shared_bytes;
#else
    __shared__ __align__(16) char memory[Bytes];
    return memory;
#endif
}

template <class Work, class T>
MF_INLINE T &mf_block_memory()
{
    static_assert(sizeof(T) <= Work::shared_bytes);
    constexpr int bytes = Work::layout >= MF_ALONG ? Work::shared_bytes : sizeof(T);
    return *reinterpret_cast<T *>(mf_block_bytes<Work, bytes>());
}

// One answer for the block. Every thread must call it.
template <class Work, bool Stoppable>
MF_INLINE bool mf_block_stops(mf_stopper<Stoppable> &cancel)
{
    if constexpr (Stoppable)
        return mf_sync_or<Work>(cancel.stops());
    else
        return false;
}

// A thread's number in its team. Blocks start at different warps, or else all the owners would fold
// on the same one of a multiprocessor's four schedulers.
template <class Work>
MF_INLINE int mf_team_thread(const mf_seat &seat)
{
    return (threadIdx.x + (seat.block.x * 2654435761u >> 30) * MF_WARP) % Work::threads;
}

// The value of the thread whose lane differs from this one's by `mask`.
template <class T>
MF_INLINE T mf_exchange(T value, int mask)
{
    u32 words[(sizeof value + 3) / 4] = {};
    memcpy(words, &value, sizeof value);
    MF_UNROLL for (int k = 0; k < int(sizeof words / 4); k++) words[k] =
        __shfl_xor_sync(~0u, words[k], mask);
    memcpy(&value, words, sizeof value);
    return value;
}

// Leaves in lane 0 the fold of the first `count` lanes. If that is no power of two, the next ones
// must hold the identity, which changes no bit.
template <class Work>
MF_INLINE void mf_fold_warp(typename Work::folds &folds, u32 count)
{
    MF_UNROLL for (u32 offset = MF_WARP / 2; offset > 0; offset /= 2) if (offset < count)
        Work::combine(folds, mf_exchange(folds, offset));
}

// Leaves the block's result in thread 0, after everything that the block has done.
template <class Work>
MF_INLINE void mf_fold_block(typename Work::folds &folds)
{
    if constexpr (Work::folding) {
        typedef mf_words<sizeof folds / 8> raw;
        __shared__ raw warps[Work::threads / MF_WARP];
        mf_fold_warp<Work>(folds, MF_WARP);
        if (threadIdx.x % MF_WARP == 0)
            warps[threadIdx.x / MF_WARP] = mf_bits<raw>(folds);
        __syncthreads();
        if (threadIdx.x >= MF_WARP)
            return;
        folds = mf_bits<typename Work::folds>(warps[threadIdx.x % (Work::threads / MF_WARP)]);
        mf_fold_warp<Work>(folds, Work::threads / MF_WARP);
    } else {
        __syncthreads();
    }
}

// Counts a block as done, after its stores and before its later loads, and gives how many were done
// before it. The count wraps back to zero as the last block adds to it.
MF_INLINE u32 mf_count_block(u64 counter, u32 blocks)
{
    u32 earlier;
#if defined MF_PTX && __CUDA_ARCH__ >= 700
    asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;"
                 : "=r"(earlier)
                 : "l"(counter), "r"(blocks - 1)
                 : "memory");
#else
    __threadfence();
    earlier = atomicInc(mf_address<u32>(counter), blocks - 1);
    __threadfence();
#endif
    return earlier;
}

// Returns whether this block is the last, whose thread 0 then has the grid's result.
template <class Work>
MF_INLINE bool mf_gather(u64 workspace, typename Work::folds &folds)
{
    typedef typename Work::folds folds_type;
    const u32 blocks = gridDim.x * gridDim.y * gridDim.z;
    mf_fold_block<Work>(folds);
    if (blocks == 1)
        return true;
    folds_type *partials = mf_address<folds_type>(workspace + MF_WORKSPACE_HEADER);
    bool last = false;
    if (threadIdx.x == 0) {
        if (Work::folding)
            partials[(blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x] = folds;
        last = mf_count_block(workspace, blocks) == blocks - 1;
    }
    if (!Work::folding)
        return last;
    if (!__syncthreads_or(last))
        return false;
    folds = folds_type();
    // Small folds are loaded several at a time. Those past the end hold the identity.
    constexpr int batch = sizeof folds <= 16 ? 4 : 1;
#pragma unroll 1
    for (u32 i = threadIdx.x; i < blocks; i += batch * Work::threads) {
        folds_type loaded[batch];
        MF_UNROLL for (int k = 0; k < batch; k++) if (i + k * Work::threads < blocks) loaded[k] =
            partials[i + k * Work::threads];
        MF_UNROLL for (int k = 0; k < batch; k++) Work::combine(folds, loaded[k]);
    }
    mf_fold_block<Work>(folds);
    return true;
}
