// Runs a Work on the host. A block is a stretch of the range, which one core takes.

#ifdef __clang__
#define MF_INDEPENDENT
#else
#define MF_INDEPENDENT _Pragma("GCC ivdep")
#endif

extern "C" int sched_yield() noexcept;

// Between two looks at what another thread will write. That thread may need this very core.
MF_INLINE void mf_pause(u32 &looks)
{
    if (++looks > 256)
        sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

// A value for each lane, stored word by word, so that the lanes of one member are neighbours.
template <class T, int Lanes>
struct mf_columns {
    typedef typename mf_word<alignof(T)>::plain word;
    static constexpr int count = (sizeof(T) + sizeof(word) - 1) / sizeof(word);
    word words[count][Lanes];

    MF_INLINE T get(int lane) const
    {
        word row[count];
        MF_UNROLL for (int k = 0; k < count; k++) row[k] = words[k][lane];
        T value;
        __builtin_memcpy(&value, row, sizeof value);
        return value;
    }

    MF_INLINE void set(int lane, T value)
    {
        word row[count] = {};
        __builtin_memcpy(row, &value, sizeof value);
        MF_UNROLL for (int k = 0; k < count; k++) words[k][lane] = row[k];
    }
};

// An unordered fold gets lanes, which the compiler turns into vectors. A scattered loop gains
// nothing by them, and without them neighbouring indices may still share a vector.
template <class Work, class Loop, class Phis, class Order>
MF_INLINE Phis mf_run_loop(mf_team<Work> &team, const Loop &loop, Phis phis, const Order &order)
{
    constexpr int lanes = 32;
    if (!team.alive)
        return phis;
    if constexpr (!Order::ordered) {
        const i64 rounds = loop.trips() / lanes;
        if (!Order::scattered && rounds > 1) {
            mf_columns<Phis, lanes> parts;
            for (int lane = 0; lane < lanes; lane++)
                parts.set(lane, order.identity);
            typename Loop::stopper cancel(team.record);
            for (i64 round = 0; round < rounds; round++) {
                if (cancel.stops()) {
                    team.strayed = true;
                    return phis;
                }
                const auto first = Loop::after(loop.start, round * lanes);
                for (int lane = 0; lane < lanes; lane++)
                    parts.set(lane, loop.step(Loop::after(first, lane), parts.get(lane)));
            }
            for (int half = lanes / 2; half > 0; half /= 2)
                for (int lane = 0; lane < half; lane++)
                    parts.set(lane, order.merge(parts.get(lane), parts.get(lane + half)));
            const Phis total = order.merge(
                loop.run_from(team, Loop::after(loop.start, rounds * lanes), phis), parts.get(0));
            if (!order.disordered(total))
                return total;
        }
    }
    return loop.run_from(team, loop.start, phis);
}

// A reduction's terms are dealt to lanes by their place in the row, so that its order is the same
// whether or not the compiler makes vectors of them.
template <class Work>
struct mf_lanes {
    static constexpr int count = Work::folding ? 64 : 1;
    typename Work::folds folds[count];

    MF_INLINE typename Work::folds total()
    {
        for (int half = count / 2; half > 0; half /= 2)
            for (int lane = 0; lane < half; lane++)
                Work::combine(folds[lane], folds[lane + half]);
        return folds[0];
    }
};

// Runs the indices of the row of `at` from `from` up to `to`, in a loop that can be vectorised.
template <class Work>
MF_INLINE void mf_run_stretch(const u64 *w, mf_point<Work::rank> at, mf_index from, mf_index to,
                              typename Work::folds *folds, mf_seat &seat)
{
    const auto visit = [&](mf_index i) MF_LAMBDA {
        at.index[Work::rank ? Work::rank - 1 : 0] = i;
        mf_visit<Work>(w, &at, folds[Work::folding ? i - from : 0], seat);
    };
    if constexpr (Work::binned) { // two indices may update one bin
#pragma GCC unroll 4
        for (mf_index i = from; i < to; i++)
            visit(i);
    } else {
        MF_INDEPENDENT
        for (mf_index i = from; i < to; i++)
            visit(i);
    }
}

// Where a long row's bounds are constants, its middle gets a loop of its own. There the compiler
// can drop what only the ends need: an index that wraps around, is clamped or is tested.
template <class Work>
MF_INLINE void mf_run_row(const u64 *w, const mf_point<Work::rank> &at, mf_index from, mf_index to,
                          mf_lanes<Work> &lanes, mf_seat &seat)
{
    constexpr int last = Work::rank ? Work::rank - 1 : 0;
    const mf_index first = mf_first(w + Work::range, last);
    const mf_index length = mf_index(mf_length(w + Work::range, last));
    if constexpr (Work::folding) {
        for (; from < to; from += lanes.count)
            mf_run_stretch<Work>(w, at, from, mf_min(to, mf_index(from + lanes.count)), lanes.folds,
                                 seat);
    } else if constexpr (Work::specialised && Work::unroll == 1 && !Work::binned) {
        const mf_index margin = mf_min(mf_index(length / 128), mf_index(8));
        const mf_index low = mf_max(from, mf_index(first + margin));
        const mf_index high = mf_min(to, mf_index(first + length - margin));
        mf_run_stretch<Work>(w, at, low, high, lanes.folds, seat);
        const mf_index skipped = mf_max(mf_index(high - low), mf_index(0));
        for (mf_index k = from; margin > 0 && k < to - skipped; k++) {
            const mf_index i = k < low ? k : k + skipped;
            mf_run_stretch<Work>(w, at, i, i + 1, lanes.folds, seat);
        }
    } else {
        mf_run_stretch<Work>(w, at, from, to, lanes.folds, seat);
    }
}

// Where there are rows enough, a block takes whole ones. This gives their length, or else 1.
template <class Work>
MF_INLINE u64 mf_grain(const u64 *w)
{
    const u64 *range = w + Work::range;
    const u64 length = Work::rank > 1 ? mf_max(u64(mf_length(range, Work::rank - 1)), u64(1)) : 1;
    return range[MF_WORD_TOTAL] / MF_CPU_BLOCKS >= length ? length : 1;
}

// Row by row. A transposed body takes `Work::unroll` whole rows at a time, square by square, so
// that it uses all of each cache line that it fetches.
template <class Work>
MF_INLINE typename Work::folds mf_sweep(const u64 *w, u64 flat, u64 end, mf_seat &seat)
{
    constexpr int last = Work::rank ? Work::rank - 1 : 0;
    constexpr int side = Work::rank > 1 && !Work::folding ? Work::unroll : 1;
    const u64 *range = w + Work::range;
    mf_lanes<Work> lanes;
    // The indices between two tests for a cancel: a multiple of the lanes, to keep a fold's order.
    constexpr u64 strip = Work::has_loops ? 64 : 1024;
    auto cancel = mf_sweep_stopper<Work>(w);
    // Tells the compiler that the loop along a row has constant bounds.
    const bool whole = Work::specialised && !Work::stoppable && mf_grain<Work>(w) > 1;
    while (flat < end && !cancel.stops()) {
        const mf_point<Work::rank> start = mf_locate<Work::rank>(range, mf_count(flat));
        const mf_index from = whole ? mf_first(range, last) : start.index[last];
        const u64 rest =
            Work::rank ? mf_length(range, last) - u64(from - mf_first(range, last)) : 1;
        const u64 left_in_row = whole ? rest : mf_min(rest, end - flat);
        const u64 count = Work::stoppable && side == 1 ? mf_min(left_in_row, strip) : left_in_row;
        const mf_index to = from + mf_index(count);
        u64 rows = 1;
        if constexpr (side > 1) {
            const u64 below =
                mf_length(range, last - 1) - u64(start.index[last - 1] - mf_first(range, last - 1));
            if (count == mf_length(range, last))
                rows = mf_min(mf_min(below, (end - flat) / count), u64(side));
            for (mf_index left = from; left < to && !cancel.stops(); left += side) {
                mf_point<Work::rank> at = start;
                for (u64 row = 0; row < rows; row++, at.index[last - 1]++)
                    mf_run_row(w, at, left, mf_min(to, mf_index(left + side)), lanes, seat);
            }
        } else {
            mf_run_row(w, start, from, to, lanes, seat);
        }
        flat += rows * count;
    }
    return lanes.total();
}

// See scan_cpu.cuh.
template <class Work, class Tail>
MF_INLINE void mf_sweep_scan(const u64 *w, u64 block, u64 blocks, mf_seat &seat);

// All that a block does before the blocks' folds are gathered.
template <class Work, class Tail>
MF_INLINE typename Work::folds mf_run_block(const u64 *w, u64 block, u64 blocks, u64 workspace)
{
    typename Work::folds folds;
    typename Work::bins bins;
    mf_seat seat = {true, &bins, workspace};
    if constexpr (Work::scans) {
        mf_sweep_scan<Work, Tail>(w, block, blocks, seat);
    } else if constexpr (Work::layout != MF_SERIAL) {
        const u64 grain = mf_grain<Work>(w);
        const u64 total = w[Work::range + MF_WORD_TOTAL] / grain;
        const u64 share = total / blocks;
        const u64 spare = total % blocks;
        const u64 first = block * share + (block < spare ? block : spare);
        Work::tend_bins(w, bins, false, 0, 1);
        folds = mf_sweep<Work>(w, first * grain, (first + share + (block < spare)) * grain, seat);
        Work::tend_bins(w, bins, true, 0, 1);
    }
    return folds;
}

template <class Work, class Tail, int Words>
MF_INLINE void mf_drive(const void *arguments, u64 block, u64 blocks)
{
    typedef typename Work::folds folds_type;
    // A copy, which no store of the work's can alias.
    const auto words = mf_own_words<Work, Tail, 0, Words>(static_cast<const u64 *>(arguments));
    const u64 *w = words.w;
    if (mf_is_shut(w))
        return;
    mf_seat seat = {true, nullptr, w[MF_WORD_WORKSPACE]};
    folds_type folds = mf_run_block<Work, Tail>(w, block, blocks, seat.workspace);
    if (Work::gathers && blocks > 1) {
        u32 *done = mf_address<u32>(seat.workspace);
        folds_type *partials = mf_address<folds_type>(seat.workspace + MF_WORKSPACE_HEADER);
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
    Work::template finish<~0u>(w, folds, seat);
}

#define MF_DEFINE_KERNEL(Work, Tail, Words)                                                        \
    extern "C" __attribute__((visibility("default"))) void mf_generated(const void *arguments,     \
                                                                        u64 block, u64 blocks)     \
    {                                                                                              \
        mf_drive<Work, Tail, Words>(arguments, block, blocks);                                     \
    }
