// Runs a Work on the host. A block is a stretch of the range, which one core takes.

// An unordered fold gets lanes, which the compiler turns into vectors.
template <class Work, class Loop, class Phis, class Order>
MF_INLINE Phis mf_run_loop(mf_team<Work> &team, const Loop &loop, Phis phis, const Order &order)
{
    constexpr int lanes = 16;
    if (!team.alive)
        return phis;
    if constexpr (!Order::ordered) {
        const i64 rounds = loop.trips() / lanes;
        if (rounds > 1) {
            Phis parts[lanes];
            for (Phis &part : parts)
                part = order.identity;
            for (i64 round = 0; round < rounds; round++) {
                const auto first = Loop::after(loop.start, round * lanes);
                for (int lane = 0; lane < lanes; lane++)
                    parts[lane] = loop.step(Loop::after(first, lane), parts[lane]);
            }
            Phis total = loop.run_from(Loop::after(loop.start, rounds * lanes), phis);
            for (const Phis &part : parts)
                total = order.merge(total, part);
            if (!order.disordered(total))
                return total;
        }
    }
    return loop.run_from(loop.start, phis);
}

// Row by row, so that the inner loop is a plain one that the compiler can vectorise.
template <class Work>
MF_INLINE void mf_sweep(const u64 *w, u64 flat, u64 end, typename Work::folds &folds, mf_seat &seat)
{
    constexpr int last = Work::rank ? Work::rank - 1 : 0;
    const u64 *range = w + Work::range;
    while (flat < end) {
        const mf_point<Work::rank> start = mf_locate<Work::rank>(range, mf_count(flat));
        u64 count = Work::rank
                        ? mf_length(range, last) - u64(start.index[last] - mf_first(range, last))
                        : 1;
        count = count < end - flat ? count : end - flat;
        const mf_index stop = start.index[last] + mf_index(count);
        const auto visit = [&](mf_index i) MF_LAMBDA {
            mf_point<Work::rank> at = start;
            at.index[last] = i;
            mf_visit<Work>(w, &at, folds, seat);
        };
        if constexpr (Work::binned) { // two indices may update one bin
            for (mf_index i = start.index[last]; i < stop; i++)
                visit(i);
        } else {
#ifndef __clang__
#pragma GCC ivdep
#endif
            for (mf_index i = start.index[last]; i < stop; i++)
                visit(i);
        }
        flat += count;
    }
}

template <class Work, int Words>
MF_INLINE void mf_drive(const void *arguments, u64 block, u64 blocks)
{
    typedef typename Work::folds folds_type;
    mf_words<Words> words; // a copy, which no store of the work's can alias
    __builtin_memcpy(&words, arguments, sizeof words);
    Work::fix(words.w);
    const u64 *w = words.w;
    if (mf_is_shut(w))
        return;
    folds_type folds;
    typename Work::bins bins;
    mf_seat seat = {true, &bins, w[MF_WORD_WORKSPACE]};
    if constexpr (Work::layout != MF_SERIAL) {
        u64 total = w[Work::range + MF_WORD_TOTAL];
        u64 share = total / blocks;
        u64 spare = total % blocks;
        u64 first = block * share + (block < spare ? block : spare);
        Work::tend_bins(w, bins, false, 0, 1);
        mf_sweep<Work>(w, first, first + share + (block < spare), folds, seat);
        Work::tend_bins(w, bins, true, 0, 1);
    }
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
    Work::finish(w, folds, seat);
}

#define MF_DEFINE_KERNEL(Work, Tail, Words)                                                        \
    extern "C" __attribute__((visibility("default"))) void mf_generated(const void *arguments,     \
                                                                        u64 block, u64 blocks)     \
    {                                                                                              \
        mf_drive<Work, Words>(arguments, block, blocks);                                           \
    }
