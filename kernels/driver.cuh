// Runs the `Work` that src/core/tasks/generate.c writes, over its range, on the GPU or the host.
//
// Each index loads its cells, runs the pieces and stores. Then one thread delivers the reductions
// and runs the serial pieces: in the last block to finish if they need every block (`gathers`), and
// else in the first. Blocks are folded in the order of their numbers, never of their finishing, so
// a reduction gives the same bits on every run. The words are laid out as in src/core/tasks/body.h.

enum {
    mf_word_fault,
    mf_word_workspace,
    mf_word_gate,
    mf_word_sites,
    mf_word_total,
    mf_word_range
};
enum {
    mf_workspace_header = 64,
    mf_block = 256,
    mf_warp = 32
};

template <int Count>
struct mf_words {
    u64 w[Count];
};

template <int Rank>
struct mf_point {
    i64 index[Rank ? Rank : 1];
};

#ifdef MF_CPU

template <class T>
MF_INLINE T *mf_address(u64 word)
{
    return reinterpret_cast<T *>(word);
}

MF_INLINE u64 mf_multiply_high(u64 a, u64 b)
{
    return u64(static_cast<unsigned __int128>(a) * b >> 64);
}

MF_INLINE void mf_set_condition(u64 condition, bool value)
{
    *mf_address<u32>(condition) = value;
}

#else

extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(u64 handle, unsigned value);

template <class T>
MF_INLINE T *mf_address(u64 word)
{
    return static_cast<T *>(__cvta_global_to_generic(word));
}

MF_INLINE u64 mf_multiply_high(u64 a, u64 b)
{
    return __umul64hi(a, b);
}

MF_INLINE void mf_set_condition(u64 condition, bool value)
{
    cudaGraphSetConditional(condition, value);
}

#endif

template <class T>
MF_INLINE T &mf_lvalue(T &&value)
{
    return value;
}

MF_INLINE mf_guard mf_guard_at(const u64 *w, int piece)
{
    return {mf_address<u64>(w[mf_word_fault]), w[piece + mf_word_sites]};
}

// For a loop's step. A failed check ends a loop with a condition, which might else hold for ever,
// and MF_SITE_STOP ends any loop. The record lies in host memory, so it is read only now and then.
MF_INLINE bool mf_keeps_going(const mf_guard &guard, i64 iterations, bool conditional)
{
    if (u64(iterations) % 32 != 31)
        return true;
    u64 site = guard.record[0];
    return conditional ? site == 0 : site != ~u64(0);
}

MF_INLINE bool mf_is_shut(const u64 *w)
{
    return w[mf_word_gate] && *mf_address<i64>(w[mf_word_gate]) == 0;
}

// The index that is `flat` steps into a piece's range. The reciprocal's quotient is at most 1
// short.
template <int Rank>
MF_INLINE mf_point<Rank> mf_locate(const u64 *w, u64 flat)
{
    mf_point<Rank> at = {};
    for (int k = Rank - 1; k > 0; k--) {
        const u64 *dimension = w + mf_word_range + 3 * k;
        u64 quotient = mf_multiply_high(flat, dimension[2]);
        quotient += flat - quotient * dimension[1] >= dimension[1];
        at.index[k] = i64(dimension[0] + flat - quotient * dimension[1]);
        flat = quotient;
    }
    at.index[0] = Rank ? i64(w[mf_word_range] + flat) : 0;
    return at;
}

template <class T, int Rank>
MF_INLINE T *mf_element(const u64 *w, const mf_point<Rank> &at)
{
    i64 offset = at.index[Rank ? Rank - 1 : 0];
    for (int k = 0; k < Rank - 1; k++)
        offset += at.index[k] * i64(w[1 + k]);
    return mf_address<T>(w[0]) + offset;
}

template <class T, int Rank>
MF_INLINE mf_array<T, Rank> mf_array_at(const u64 *w)
{
    mf_array<T, Rank> array = {mf_address<T>(w[0]), {1}, {1}};
    for (int k = 0; k < Rank; k++) {
        array.extent[k] = i64(w[1 + k]);
        array.stride[k] = k + 1 < Rank ? i64(w[1 + Rank + k]) : 1;
    }
    return array;
}

// A running reduction; `Op` is an mf_reduction. Integers wrap around, and min and max keep a NaN.
template <class T, int Op>
struct alignas(8) mf_fold {
    enum {
        sum = 1,
        product,
        minimum,
        maximum,
        band,
        bor,
        bxor,
        all,
        any
    };
    static constexpr bool real = T(0.5) != T(0);

    T value = identity();

    static MF_INLINE T identity()
    {
        if constexpr (Op == product || Op == all)
            return T(1);
        else if constexpr (Op == band)
            return T(~u64(0));
        else if constexpr (Op != minimum && Op != maximum)
            return T(0);
        else if constexpr (real)
            return T(mf_bits<f64>(Op == minimum ? 0x7ff0000000000000ull : 0xfff0000000000000ull));
        else {
            u64 lowest = T(-1) < T(0) ? u64(1) << (8 * sizeof(T) - 1) : 0;
            return T(Op == minimum ? ~lowest : lowest);
        }
    }

    MF_INLINE void add(T x)
    {
        if constexpr (Op == minimum)
            value = x < value || x != x ? x : value;
        else if constexpr (Op == maximum)
            value = x > value || x != x ? x : value;
        else if constexpr (Op == all)
            value = T(value != 0 && x != 0);
        else if constexpr (Op == any)
            value = T(value != 0 || x != 0);
        else if constexpr (real)
            value = Op == sum ? value + x : value * x;
        else if constexpr (Op == sum || Op == product)
            value = T(Op == sum ? u64(value) + u64(x) : u64(value) * u64(x));
        else
            value = T(Op == band ? value & x : Op == bor ? value | x : value ^ x);
    }

    MF_INLINE void deliver(const u64 *result)
    {
        T *target = mf_address<T>(result[0]);
        if (result[1])
            add(*target);
        *target = value;
    }
};

template <class Work>
MF_INLINE void mf_visit(const u64 *w, typename Work::point at, typename Work::folds &folds)
{
    typename Work::cells cells = {};
    Work::load(w, at, cells);
    Work::run(w, at, cells, folds);
    Work::store(w, at, cells);
}

#ifdef MF_CPU

// Row by row, so that the inner loop is a plain one that the compiler can vectorise.
template <class Work>
MF_INLINE void mf_sweep(const u64 *w, u64 flat, u64 end, typename Work::folds &folds)
{
    constexpr int last = Work::rank ? Work::rank - 1 : 0;
    const u64 *dimension = w + Work::range + mf_word_range + 3 * last;
    while (flat < end) {
        mf_point<Work::rank> start = mf_locate<Work::rank>(w + Work::range, flat);
        u64 count = Work::rank ? dimension[0] + dimension[1] - u64(start.index[last]) : 1;
        count = count < end - flat ? count : end - flat;
        i64 stop = start.index[last] + i64(count);
#ifndef __clang__
#pragma GCC ivdep
#endif
        for (i64 i = start.index[last]; i < stop; i++) {
            mf_point<Work::rank> at = start;
            at.index[last] = i;
            mf_visit<Work>(w, at, folds);
        }
        flat += count;
    }
}

template <class Work>
MF_INLINE void mf_drive(const void *arguments, u64 block, u64 blocks)
{
    typedef typename Work::folds folds_type;
    mf_words<Work::words> words; // a copy, which no store of the work's can alias
    __builtin_memcpy(&words, arguments, sizeof words);
    const u64 *w = words.w;
    if (mf_is_shut(w))
        return;
    folds_type folds;
    if constexpr (Work::unroll != 0) {
        u64 total = w[Work::range + mf_word_total];
        u64 share = total / blocks;
        u64 spare = total % blocks;
        u64 first = block * share + (block < spare ? block : spare);
        mf_sweep<Work>(w, first, first + share + (block < spare), folds);
    }
    if (Work::gathers && blocks > 1) {
        u32 *done = mf_address<u32>(w[mf_word_workspace]);
        folds_type *partials = mf_address<folds_type>(w[mf_word_workspace] + mf_workspace_header);
        if (Work::folding)
            partials[block] = folds;
        if (__atomic_add_fetch(done, 1, __ATOMIC_ACQ_REL) < blocks)
            return;
        __atomic_store_n(done, 0, __ATOMIC_RELAXED);
        folds = folds_type();
        for (u64 i = 0; Work::folding && i < blocks; i++)
            Work::combine(folds, partials[i]);
    } else if (block > 0) {
        return;
    }
    Work::finish(w, folds);
}

#define MF_DEFINE_KERNEL(Work)                                                                     \
    extern "C" __attribute__((visibility("default"))) void mf_generated(const void *arguments,     \
                                                                        u64 block, u64 blocks)     \
    {                                                                                              \
        mf_drive<Work>(arguments, block, blocks);                                                  \
    }

#else

// Issues all the loads before the first store, which is what reaches memory speed.
template <class Work>
MF_INLINE void mf_visit_all(const u64 *w, const mf_point<Work::rank> *at,
                            typename Work::folds &folds)
{
    typename Work::cells cells[Work::unroll] = {};
#pragma unroll
    for (int k = 0; k < Work::unroll; k++)
        Work::load(w, at[k], cells[k]);
#pragma unroll
    for (int k = 0; k < Work::unroll; k++)
        Work::run(w, at[k], cells[k], folds);
#pragma unroll
    for (int k = 0; k < Work::unroll; k++)
        Work::store(w, at[k], cells[k]);
}

// The range as one line, which suits any shape.
template <class Work>
MF_INLINE void mf_sweep_flat(const u64 *w, typename Work::folds &folds)
{
    constexpr int unroll = Work::unroll;
    const u64 *range = w + Work::range;
    const u64 total = range[mf_word_total];
    const u64 stride = u64(gridDim.x) * mf_block * unroll;
    u64 flat = u64(blockIdx.x) * mf_block * unroll + threadIdx.x;
#pragma unroll 1
    for (; flat + u64(unroll - 1) * mf_block < total; flat += stride) {
        mf_point<Work::rank> at[unroll];
#pragma unroll
        for (int k = 0; k < unroll; k++)
            at[k] = mf_locate<Work::rank>(range, flat + u64(k) * mf_block);
        mf_visit_all<Work>(w, at, folds);
    }
#pragma unroll 1
    for (; unroll > 1 && flat < total; flat += mf_block)
        mf_visit<Work>(w, mf_locate<Work::rank>(range, flat), folds);
}

template <int Rank>
MF_INLINE mf_point<Rank> mf_locate_row(const u64 *range, u64 row, i64 column)
{
    mf_point<Rank - 1> outer = mf_locate<Rank - 1>(range, row);
    mf_point<Rank> at;
    for (int k = 0; k < Rank; k++)
        at.index[k] = k < Rank - 1 ? outer.index[k] : column;
    return at;
}

// A thread keeps to one column and takes neighbouring rows, so a stencil loads each value once, and
// a warp's accesses stay aligned though the range leaves out a border.
template <class Work>
MF_INLINE void mf_sweep_tiles(const u64 *w, typename Work::folds &folds)
{
    constexpr int unroll = Work::unroll;
    const u64 *range = w + Work::range;
    const u64 *columns = range + mf_word_range + 3 * (Work::rank - 1);
    const u32 offset = blockIdx.x * mf_block + threadIdx.x - u32(columns[0] % mf_warp);
    if (offset >= u32(columns[1]))
        return;
    const i64 column = i64(columns[0] + offset);
    u64 rows = 1;
    for (int k = 0; k < Work::rank - 1; k++)
        rows *= range[mf_word_range + 3 * k + 1];
    u64 row = u64(blockIdx.y) * unroll;
#pragma unroll 1
    for (; row + unroll <= rows; row += u64(gridDim.y) * unroll) {
        mf_point<Work::rank> at[unroll];
#pragma unroll
        for (int k = 0; k < unroll; k++)
            at[k] = mf_locate_row<Work::rank>(range, row + k, column);
        mf_visit_all<Work>(w, at, folds);
    }
#pragma unroll 1
    for (; unroll > 1 && row < rows; row++)
        mf_visit<Work>(w, mf_locate_row<Work::rank>(range, row, column), folds);
}

template <class Work>
MF_INLINE void mf_fold_warp(typename Work::folds &folds, int width)
{
    typedef mf_words<sizeof folds / 8> raw;
#pragma unroll
    for (int offset = width / 2; offset > 0; offset /= 2) {
        raw other = mf_bits<raw>(folds);
#pragma unroll
        for (u64 &word : other.w)
            word = __shfl_down_sync(~0u, word, offset);
        Work::combine(folds, mf_bits<typename Work::folds>(other));
    }
}

// Leaves the block's result in thread 0, after everything that the block has done.
template <class Work>
MF_INLINE void mf_fold_block(typename Work::folds &folds)
{
    if constexpr (Work::folding) {
        typedef mf_words<sizeof folds / 8> raw;
        __shared__ raw warps[mf_block / mf_warp];
        mf_fold_warp<Work>(folds, mf_warp);
        if (threadIdx.x % mf_warp == 0)
            warps[threadIdx.x / mf_warp] = mf_bits<raw>(folds);
        __syncthreads();
        if (threadIdx.x >= mf_warp)
            return;
        folds = mf_bits<typename Work::folds>(warps[threadIdx.x % (mf_block / mf_warp)]);
        mf_fold_warp<Work>(folds, mf_block / mf_warp);
    } else {
        __syncthreads();
    }
}

// Counts a block as done, after its stores and before its later loads, and gives how many were done
// before it. The count wraps back to zero as the last block adds to it.
MF_INLINE u32 mf_count_block(u64 counter, u32 blocks)
{
    u32 earlier;
#if __CUDA_ARCH__ >= 700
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
MF_INLINE bool mf_gather(const u64 *w, typename Work::folds &folds)
{
    typedef typename Work::folds folds_type;
    const u32 blocks = gridDim.x * gridDim.y;
    mf_fold_block<Work>(folds);
    if (blocks == 1)
        return true;
    folds_type *partials = mf_address<folds_type>(w[mf_word_workspace] + mf_workspace_header);
    bool last = false;
    if (threadIdx.x == 0) {
        if (Work::folding)
            partials[blockIdx.y * gridDim.x + blockIdx.x] = folds;
        last = mf_count_block(w[mf_word_workspace], blocks) == blocks - 1;
    }
    if (!Work::folding)
        return last;
    if (!__syncthreads_or(last))
        return false;
    folds = folds_type();
#pragma unroll 4
    for (u32 i = threadIdx.x; i < blocks; i += mf_block)
        Work::combine(folds, partials[i]);
    mf_fold_block<Work>(folds);
    return true;
}

template <class Work>
MF_INLINE void mf_drive(const u64 *w)
{
#if __CUDA_ARCH__ >= 900
    // On an overlapped edge: wait for the kernel before, then let the next one get ready.
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
    if (mf_is_shut(w))
        return;
    typename Work::folds folds;
    if constexpr (Work::tiled)
        mf_sweep_tiles<Work>(w, folds);
    else if constexpr (Work::unroll != 0)
        mf_sweep_flat<Work>(w, folds);
    bool finishes = blockIdx.x == 0 && blockIdx.y == 0;
    if constexpr (Work::gathers)
        finishes = mf_gather<Work>(w, folds);
    if (finishes && threadIdx.x == 0)
        Work::finish(w, folds);
}

#define MF_DEFINE_KERNEL(Work)                                                                     \
    extern "C" __global__ void __launch_bounds__(mf_block)                                         \
        mf_generated(const mf_words<Work::words> words)                                            \
    {                                                                                              \
        mf_drive<Work>(words.w);                                                                   \
    }

#endif
