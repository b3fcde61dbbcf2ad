// What the drivers of both back ends share. src/core/tasks/generate.c writes a `Work`: what to
// load, run and store at one index, how to fold, and what one thread does at the end. A driver runs
// it.
//
// Each index loads its registers, runs the pieces and stores. Then one thread delivers the
// reductions and runs the serial pieces: in the last block to finish if they need every block
// (`gathers`), and else in the first. Blocks are folded in the order of their numbers, never of
// their finishing, so a reduction gives the same bits on every run.

template <int Count>
struct mf_words {
    u64 w[Count];
};

template <int Rank>
struct mf_point {
    mf_index index[Rank ? Rank : 1];
};

struct mf_blocks {
    u32 x, y, z;
};

// A thread's place in the kernel.
struct mf_seat {
    bool owns;  // it has an index, and is not there only to help with loops
    void *bins; // the block's Work::bins
    u64 workspace;
    mf_blocks block, grid; // on a GPU; in a loop kernel, those of the launch that it plays
};

#ifdef MF_PTX

extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(u64 handle, unsigned value);

// To join neighbouring accesses, NVRTC needs the cleared bits for some types and the assumption for
// others. It sees by itself that the memory is global, and must not be told: 13.0 never ends on
// some uses of __cvta_global_to_generic, and fails on some of __isGlobal.
template <class T, int Alignment = 1>
MF_INLINE T *mf_address(u64 word)
{
    if constexpr (Alignment > alignof(T) || (Alignment > 1 && __is_class(T)))
        return static_cast<T *>(
            __builtin_assume_aligned(reinterpret_cast<void *>(word & -u64(Alignment)), Alignment));
    else
        return reinterpret_cast<T *>(word);
}

MF_INLINE u64 mf_multiply_high(u64 a, u64 b)
{
    return __umul64hi(a, b);
}

#else

template <class T, int Alignment = 1>
MF_INLINE T *mf_address(u64 word)
{
    return reinterpret_cast<T *>(word);
}

MF_INLINE u64 mf_multiply_high(u64 a, u64 b)
{
    return u64(static_cast<unsigned __int128>(a) * b >> 64);
}

#endif

// A loop kernel has a variable in place of a graph's handle.
MF_INLINE void mf_set_condition(u64 condition, bool value)
{
#if defined MF_PTX && !defined MF_LOOP_KERNEL
    cudaGraphSetConditional(condition, value);
#else
    *mf_address<u32>(condition) = value;
#endif
}

// A copy of `Count` words from `First` on, with the Work's constants and the launch's own words.
template <class Work, class Tail, int First, int Count>
MF_INLINE mf_words<Count> mf_own_words(const u64 *w)
{
    mf_words<Count> own = *reinterpret_cast<const mf_words<Count> *>(w + First);
    own.w[MF_WORD_FAULT] = w[MF_WORD_FAULT];
    Work::fix(own.w);
    if constexpr (Work::has_tail)
        Tail::fix(own.w);
    return own;
}

template <class T>
MF_INLINE T &mf_lvalue(T &&value)
{
    return value;
}

MF_INLINE mf_guard mf_guard_at(const u64 *w, int piece)
{
    return {mf_address<u64>(w[MF_WORD_FAULT]), w[piece + MF_WORD_SITES]};
}

// For a sweep. Its first test asks, so that a kernel that starts after a cancel does nothing.
template <class Work>
MF_INLINE mf_stopper<Work::stoppable> mf_sweep_stopper(const u64 *w)
{
    return {mf_address<u64>(w[MF_WORD_FAULT]), true};
}

MF_INLINE bool mf_is_shut(const u64 *w)
{
    return w[MF_WORD_GATE] && *mf_address<i64>(w[MF_WORD_GATE]) == 0;
}

// ---- The range and the data. `w` is at a piece's words, or at a parameter's. ----

MF_INLINE mf_index mf_first(const u64 *w, int dimension)
{
    return mf_index(w[MF_WORD_RANGE + MF_WORDS_PER_DIMENSION * dimension]);
}

MF_INLINE mf_count mf_length(const u64 *w, int dimension)
{
    return mf_count(w[MF_WORD_RANGE + MF_WORDS_PER_DIMENSION * dimension + 1]);
}

// The index that is `flat` steps into a range. The reciprocal's quotient is at most 1 short.
template <int Rank>
MF_INLINE mf_point<Rank> mf_locate(const u64 *w, mf_count flat)
{
    mf_point<Rank> at = {};
    for (int k = Rank - 1; k > 0; k--) {
        const u64 reciprocal = w[MF_WORD_RANGE + MF_WORDS_PER_DIMENSION * k + 2];
        const mf_count length = mf_length(w, k);
        mf_count quotient = mf_count(sizeof flat == 4 ? flat * (reciprocal >> 32) >> 32
                                                      : mf_multiply_high(flat, reciprocal));
        quotient += flat - quotient * length >= length;
        at.index[k] = mf_first(w, k) + mf_index(flat - quotient * length);
        flat = quotient;
    }
    at.index[0] = Rank ? mf_first(w, 0) + mf_index(flat) : 0;
    return at;
}

template <class T, int Alignment, int Rank>
MF_INLINE T *mf_element(const u64 *w, const mf_point<Rank> &at)
{
    mf_index offset = at.index[Rank ? Rank - 1 : 0];
    for (int k = 0; k < Rank - 1; k++)
        offset += at.index[k] * mf_index(w[1 + k]);
    return mf_address<T, Alignment>(w[0]) + offset;
}

template <class T, int Alignment, int Rank>
MF_INLINE mf_array<T, Rank> mf_array_at(const u64 *w)
{
    mf_array<T, Rank> array = {mf_address<T, Alignment>(w[0]), {1}, {1}};
    for (int k = 0; k < Rank; k++) {
        array.extent[k] = i64(w[1 + k]);
        array.stride[k] = k + 1 < Rank ? mf_index(w[1 + Rank + k]) : 1;
    }
    return array;
}

// ---- Folds ----

#ifdef MF_CPU
#define MF_FOLD_ALIGNMENT // an array of folds has no gaps, so that it can be vectorised
#else
#define MF_FOLD_ALIGNMENT alignas(8)
#endif

// A running reduction. Integers wrap around, and min and max keep a NaN.
template <class T, int Op>
struct MF_FOLD_ALIGNMENT mf_fold {
    static constexpr bool real = T(0.5) != T(0) && sizeof(T) > 1;

    T value = identity();

    static MF_INLINE T identity()
    {
        if constexpr (Op == MF_PRODUCT || Op == MF_ALL)
            return T(1);
        else if constexpr (Op == MF_BAND)
            return T(~u64(0));
        else if constexpr (Op != MF_MIN && Op != MF_MAX)
            return T(0);
        else if constexpr (real)
            return T(Op == MF_MIN ? mf_infinity() : -mf_infinity());
        else {
            u64 lowest = T(-1) < T(0) ? u64(1) << (8 * sizeof(T) - 1) : 0;
            return T(Op == MF_MIN ? ~lowest : lowest);
        }
    }

    static MF_INLINE T combine(T a, T x)
    {
        if constexpr (Op == MF_MIN)
            return x < a || x != x ? x : a;
        else if constexpr (Op == MF_MAX)
            return x > a || x != x ? x : a;
        else if constexpr (Op == MF_ALL)
            return T(a != 0 && x != 0);
        else if constexpr (Op == MF_ANY)
            return T(a != 0 || x != 0);
        else if constexpr (real)
            return Op == MF_SUM ? a + x : a * x;
        else if constexpr (Op == MF_SUM || Op == MF_PRODUCT)
            return T(Op == MF_SUM ? u64(a) + u64(x) : u64(a) * u64(x));
        else
            return T(Op == MF_BAND ? a & x : Op == MF_BOR ? a | x : a ^ x);
    }

    MF_INLINE void add(T x)
    {
        value = combine(value, x);
    }

    MF_INLINE void deliver(const u64 *result)
    {
        T *target = mf_address<T>(result[0]);
        if (result[1])
            add(*target);
        *target = value;
    }
};

// 16-bit floats are folded as f32, and rounded once.
template <class Half, int Op>
struct mf_half_fold : mf_fold<f32, Op> {
    MF_INLINE void deliver(const u64 *result)
    {
        Half *target = mf_address<Half>(result[0]);
        if (result[1])
            this->add(*target);
        *target = this->value;
    }
};

template <int Op>
struct mf_fold<f16, Op> : mf_half_fold<f16, Op> {
};

template <int Op>
struct mf_fold<bf16, Op> : mf_half_fold<bf16, Op> {
};

// A block's own copies of a small, contiguous array that the kernel only updates with atomics. The
// copies of a bin are neighbours, so the threads of a warp seldom meet in a bank.
template <class T, int Op, int Capacity, int Copies>
struct mf_bins {
    typedef mf_fold<T, Op> fold;
    T bins[Capacity * Copies];

    template <int Rank>
    MF_INLINE mf_array<T, Rank> in_place_of(mf_array<T, Rank> array)
    {
#ifdef MF_CPU
        array.data = bins;
        array.exclusive = true;
#else
        array.data = bins + threadIdx.x % Copies;
#endif
        for (mf_index &stride : array.stride)
            stride *= Copies;
        return array;
    }

    // Each of `threads` takes its part of the emptying, and later of the delivering.
    template <int Rank>
    MF_INLINE void tend(const mf_array<T, Rank> &array, bool deliver, int thread, int threads)
    {
        const int count = int(array.extent[0] * array.stride[0]);
#pragma unroll 1
        for (int k = thread; !deliver && k < count * Copies; k += threads)
            bins[k] = fold::identity();
#pragma unroll 1
        for (int k = thread; deliver && k < count; k += threads) {
            T value = fold::identity();
            for (int copy = 0; copy < Copies; copy++)
                value = fold::combine(value, bins[k * Copies + (k + copy) % Copies]);
            if (Op == MF_SUM && value != fold::identity())
                mf_atomic_add(array.data + k, value, false);
            else if (Op == MF_MIN && value != fold::identity())
                mf_atomic_min(array.data + k, value, false);
            else if (Op == MF_MAX && value != fold::identity())
                mf_atomic_max(array.data + k, value, false);
        }
    }
};

// ---- Running indices ----

// Issues all the loads before the first store, which is what reaches memory speed.
template <class Work, int Count = 1, class Folds>
MF_INLINE void mf_visit(const u64 *w, const mf_point<Work::rank> *at, Folds &folds, mf_seat &seat)
{
    typename Work::registers registers[Count] = {};
    MF_UNROLL for (int k = 0; k < Count; k++) if (seat.owns) Work::load(w, at[k], registers[k]);
    MF_UNROLL for (int k = 0; k < Count; k++) Work::run(w, at[k], registers[k], folds, seat);
    MF_UNROLL for (int k = 0; k < Count; k++) if (seat.owns) Work::store(w, at[k], registers[k]);
}

// ---- Loops that may be shared ----

// What a body with such loops gets for its guard. `alive` is whether the thread has an index, and
// that index has neither failed nor returned.
template <class Work>
struct mf_team : mf_guard {
    bool alive;
    mf_seat &seat;
};

// The Work of a body that one thread runs, whatever the kernel's layout.
struct mf_alone {
    static constexpr int layout = MF_SERIAL;
};

// Says that a loop's fold must keep its order.
struct mf_ordered {
    static constexpr bool ordered = true;
};

// Says that threads may each fold some iterations from `identity`, and `merge` the results. The
// loop must be run again in order if `disordered` holds of the result. It is `Scattered` if some
// access does not move to a neighbouring element as the counter steps.
template <bool Scattered, class Phis, class Merge, class Disordered>
struct mf_unordered {
    static constexpr bool ordered = false;
    static constexpr bool scattered = Scattered;
    Phis identity;
    Merge merge;
    Disordered disordered;
};

// For `disordered`.
struct mf_never {
    template <class Phis>
    MF_INLINE bool operator()(const Phis &) const
    {
        return false;
    }
};

// A loop in the three parts of lua/moonflow/compiler/map/split.lua. Its bounds are `Uniform` if all
// threads have them. `state` is what else the parts need of their index. A loop that a cancel may
// end has a `Strip`: the iterations between two tests. Its index then counts as strayed.
template <i64 Step, bool Uniform, int Strip, class Counter, class State, class Load, class Apply,
          class Fold>
struct mf_loop {
    static constexpr bool uniform = Uniform;
    typedef mf_stopper<Strip != 0> stopper;
    typedef Counter counter;
    Counter start;
    Counter stop;
    State state;
    Load load;
    Apply apply;
    Fold fold;

    MF_INLINE i64 trips() const
    {
        return mf_trips(start, stop, Step);
    }

    static MF_INLINE Counter after(Counter from, i64 iterations)
    {
        return Counter(from + Step * iterations);
    }

    static MF_INLINE Counter after(Counter from, int iterations)
    {
        return from + Counter(Step) * iterations;
    }

    template <class Phis>
    MF_INLINE Phis step(Counter k, const Phis &phis) const
    {
        return fold(k, state, apply(k, state, load(k, state)), phis);
    }

    template <class Phis>
    MF_INLINE Phis run(Counter k, Counter end, Phis phis) const
    {
        for (; Step > 0 ? k < end : k > end; k += Counter(Step))
            phis = step(k, phis);
        return phis;
    }

    // On the index's own thread.
    template <class Phis>
    MF_INLINE Phis run_from(const mf_guard &guard, Counter k, Phis phis) const
    {
        if constexpr (Strip != 0) {
            stopper cancel(guard.record);
            for (Counter end; (end = mf_strip_end(k, stop, Step * Strip)) != stop; k = end) {
                phis = run(k, end, phis);
                if (cancel.stops()) {
                    guard.strayed = true;
                    return phis;
                }
            }
        }
        return run(k, stop, phis);
    }
};

// Runs a loop and gives its phis. Each driver defines it. Every thread of the block must call it.
template <class Work, class Loop, class Phis, class Order>
MF_INLINE Phis mf_run_loop(mf_team<Work> &team, const Loop &loop, Phis phis, const Order &order);

template <i64 Step, bool Uniform, int Strip = 0, class Work, class Counter, class State, class Phis,
          class Load, class Apply, class Fold, class Order>
MF_INLINE Phis mf_share(mf_team<Work> &team, Counter start, Counter stop, State state, Phis phis,
                        Load load, Apply apply, Fold fold, const Order &order)
{
    const mf_loop<Step, Uniform, Strip, Counter, State, Load, Apply, Fold> loop = {
        start, stop, state, load, apply, fold};
    team.strayed = false;
    phis = mf_run_loop(team, loop, phis, order);
    team.alive = team.alive && !team.strayed;
    return phis;
}

template <bool Scattered, class Phis, class Merge, class Disordered>
MF_INLINE mf_unordered<Scattered, Phis, Merge, Disordered> mf_any_order(Phis identity, Merge merge,
                                                                        Disordered disordered)
{
    return {identity, merge, disordered};
}
