// Runs a Work on a GPU, in the layout that src/core/tasks/mapping.c chose. Except in a scan, any
// grid is right: a block that has finished its part moves on by the size of the grid.

// A thread takes `unroll` packs of `width` neighbours, a block's length apart.
template <class Work>
MF_INLINE void mf_sweep_line(const u64 *w, typename Work::folds &folds, mf_seat &seat)
{
    constexpr int width = Work::width, count = Work::unroll * width, span = Work::threads * count;
    const u64 *range = w + Work::range;
    const mf_count total = mf_count(range[MF_WORD_TOTAL]);
    mf_count flat = mf_count(seat.block.x) * span + mf_thread<Work>() * width;
    const auto offset = [](int k)
                            MF_LAMBDA { return k / width * Work::threads * width + k % width; };
    auto cancel = mf_sweep_stopper<Work>(w);
#pragma unroll 1
    for (; flat + offset(count - 1) < total; flat += mf_count(seat.grid.x) * span) {
        if (cancel.stops())
            return;
        mf_point<Work::rank> at[count];
        MF_UNROLL for (int k = 0; k < count; k++)
        {
            at[k] = mf_locate<Work::rank>(range, flat + offset(k - k % width));
            at[k].index[0] = (at[k].index[0] & -width) + k % width; // the range starts a pack
        }
        mf_visit<Work, count>(w, at, folds, seat);
    }
#pragma unroll 1
    for (int k = 0; count > 1 && flat + offset(k) < total; k++) {
        const mf_point<Work::rank> at = mf_locate<Work::rank>(range, flat + offset(k));
        mf_visit<Work>(w, &at, folds, seat);
    }
}

// Calls `visit` with the point at which each of the block's boxes starts, relative to the range. A
// box is `Rows` high and `Depth` deep, and the grid's x counts columns. It ends once `stops` holds.
template <int Rank, int Rows, int Depth, class Stops, class Visit>
MF_INLINE void mf_each_box(const u64 *range, const mf_seat &seat, Stops stops, Visit visit)
{
    const mf_count depth = Rank > 2 ? (mf_length(range, Rank - 3) + Depth - 1) / Depth : 1;
    const mf_count layers = Rank > 3 ? depth * mf_length(range, 0) : depth;
#pragma unroll 1
    for (mf_count layer = seat.block.z; layer < layers; layer += seat.grid.z) {
#pragma unroll 1
        for (mf_count row = mf_count(seat.block.y) * Rows; row < mf_length(range, Rank - 2);
             row += mf_count(seat.grid.y) * Rows) {
            if (stops())
                return;
            mf_point<Rank> at = {};
            at.index[Rank - 2] = mf_index(row);
            if constexpr (Rank > 2)
                at.index[Rank - 3] = mf_index(Rank > 3 ? layer % depth : layer) * Depth;
            if constexpr (Rank > 3)
                at.index[0] = mf_index(layer / depth);
            visit(at);
        }
        if (Rank == 2) // which the compiler cannot tell from the grid
            return;
    }
}

template <int Rank>
MF_INLINE mf_point<Rank> mf_place(const u64 *range, mf_point<Rank> at, int dimension = 0,
                                  int by = 0)
{
    MF_UNROLL for (int k = 0; k < Rank; k++) at.index[k] +=
        mf_first(range, k) + (k == dimension) * by;
    return at;
}

// A thread takes `unroll` neighbours in an outer dimension, so a stencil loads each value once.
// Columns count from a multiple of a warp, which keeps accesses aligned if a border is left out.
template <class Work>
MF_INLINE void mf_sweep_tiles(const u64 *w, typename Work::folds &folds, mf_seat &seat)
{
    constexpr int rank = Work::rank, unroll = Work::unroll, columns = Work::side;
    constexpr int deep = rank > 2 ? rank - 3 : 0, each = rank > 2 ? 1 : unroll;
    const u64 *range = w + Work::range;
    const u32 thread = mf_thread<Work>() % Work::threads; // which tells the compiler its range
    const mf_count column = mf_count(seat.block.x) * columns + thread % columns -
                            mf_count(mf_first(range, rank - 1)) % MF_WARP;
    if (column >= mf_length(range, rank - 1))
        return;
    auto cancel = mf_sweep_stopper<Work>(w);
    const auto stops = [&]() MF_LAMBDA { return cancel.stops(); };
    mf_each_box<rank, Work::threads / columns * each, unroll>(
        range, seat, stops, [&](mf_point<rank> at) MF_LAMBDA {
            at.index[rank - 1] = mf_index(column);
            at.index[rank - 2] += thread / columns * each;
            if (mf_count(at.index[rank - 2]) >= mf_length(range, rank - 2))
                return;
            const mf_count left = mf_length(range, deep) - at.index[deep];
            mf_point<rank> points[unroll];
            MF_UNROLL for (int k = 0; k < unroll; k++) points[k] = mf_place(range, at, deep, k);
            if (unroll == 1 || left >= unroll)
                return mf_visit<Work, unroll>(w, points, folds, seat);
#pragma unroll 1
            for (int k = 0; k < int(left); k++) {
                const mf_point<rank> point = mf_place(range, at, deep, k);
                mf_visit<Work>(w, &point, folds, seat);
            }
        });
}

// Elements are loaded and stored by rows. The bodies run by columns, which is how their other
// accesses lie in memory, and the registers change threads through shared memory.
template <class Work>
MF_INLINE void mf_sweep_transposed(const u64 *w, typename Work::folds &folds, mf_seat &seat)
{
    constexpr int rank = Work::rank, side = Work::side, step = Work::threads / side;
    auto &square = mf_block_memory<Work, typename Work::registers[side][side + 1]>();
    const u64 *range = w + Work::range;
    const int fast = mf_thread<Work>() % side, slow = mf_thread<Work>() / side;
    auto cancel = mf_sweep_stopper<Work>(w);
    const auto stops = [&]() MF_LAMBDA { return mf_block_stops<Work>(cancel); };
    mf_each_box<rank, side, 1>(range, seat, stops, [&](mf_point<rank> corner) MF_LAMBDA {
        corner.index[rank - 1] = mf_index(seat.block.x) * side;
        const mf_count rows = mf_length(range, rank - 2) - corner.index[rank - 2];
        const mf_count columns = mf_length(range, rank - 1) - corner.index[rank - 1];
        const auto each = [&](bool by_rows, auto visit) MF_LAMBDA {
            const auto one = [&](int k, bool check) MF_LAMBDA {
                const int row = by_rows ? slow + k : fast, column = by_rows ? fast : slow + k;
                mf_point<rank> at = mf_place(range, corner, rank - 2, row);
                at.index[rank - 1] += column;
                if (!check || (mf_count(row) < rows && mf_count(column) < columns))
                    visit(at, square[row][column]);
            };
            if (rows >= side && columns >= side) {
                MF_UNROLL for (int k = 0; k < side; k += step) one(k, false);
            } else {
#pragma unroll 1
                for (int k = 0; k < side; k += step)
                    one(k, true);
            }
            mf_sync<Work>();
        };
        typedef typename Work::registers registers;
        if constexpr (Work::loads)
            each(true, [&](typename Work::point at, registers &kept) MF_LAMBDA {
                registers loaded = {};
                Work::load(w, at, loaded);
                kept = loaded;
            });
        each(false, [&](typename Work::point at, registers &kept) MF_LAMBDA {
            registers own = Work::loads ? kept : registers{};
            Work::run(w, at, own, folds, seat);
            kept = own;
        });
        each(true, [&](typename Work::point at, const registers kept)
                       MF_LAMBDA { Work::store(w, at, kept); });
    });
}

// The pieces that follow shared loops, over the rows of the block's own indices.
template <class Work, class Tail>
MF_INLINE void mf_sweep_rows(const u64 *w, mf_count first_row)
{
    constexpr int lanes = Work::threads / Work::side, width = Work::width;
    constexpr int count = Work::unroll * width;
    const u64 *range = w + Tail::range;
    const mf_count row = first_row + mf_thread<Work>() / lanes, length = mf_length(range, 1);
    const auto offset = [](int k) MF_LAMBDA { return k / width * lanes * width + k % width; };
    const auto point = [&](mf_count column, int further) MF_LAMBDA {
        return mf_place(range, mf_point<2>{{mf_index(row), mf_index(column)}}, 1, further);
    };
    typename Tail::folds none;
    mf_seat seat = {true};
    mf_sync<Work>();
    if (row >= mf_length(range, 0))
        return;
    // The loops have just been through the rows, so their ends are the likeliest to be cached.
    const mf_index rounds = mf_index(length / (lanes * count));
    mf_stopper<Work::stoppable> cancel(mf_address<u64>(w[MF_WORD_FAULT]));
#pragma unroll 1
    for (mf_index round = rounds - 1; round >= 0 && !cancel.stops(); round--) {
        mf_point<2> at[count];
        MF_UNROLL for (int k = 0; k < count; k++) at[k] =
            point((round * lanes * Work::unroll + mf_thread<Work>() % lanes) * width, offset(k));
        mf_visit<Tail, count>(w, at, none, seat);
    }
    mf_count column = rounds * (lanes * count) + mf_thread<Work>() % lanes * width;
#pragma unroll 1
    for (; column < length; column += lanes * width) {
        mf_point<2> at[width];
        MF_UNROLL for (int k = 0; k < width; k++) at[k] = point(column, k);
        if (column + width <= length)
            mf_visit<Tail, width>(w, at, none, seat);
        for (int k = 0; column + width > length && column + k < length; k++) {
            const mf_point<2> last = point(column, k);
            mf_visit<Tail>(w, &last, none, seat);
        }
    }
}

// A block takes `side` indices at a time. Its first threads own one each, and all share the loops.
template <class Work, class Tail>
MF_INLINE void mf_sweep_teams(const u64 *w, typename Work::folds &folds, mf_seat &seat)
{
    const u64 *range = w + Work::range;
    const mf_count total = mf_count(range[MF_WORD_TOTAL]);
    auto cancel = mf_sweep_stopper<Work>(w);
#pragma unroll 1
    for (mf_count first = mf_count(seat.block.x) * Work::side; first < total;
         first += mf_count(seat.grid.x) * Work::side) {
        // Blocks that share a loop must all be counted at its end, so they stop only inside it.
        if (!Work::spans && mf_block_stops<Work>(cancel))
            break;
        const int thread = mf_team_thread<Work>(seat);
        seat.owns = thread < Work::side && first + thread < total;
        const auto at = mf_locate<Work::rank>(range, seat.owns ? first + thread : first);
        mf_visit<Work>(w, &at, folds, seat);
        if constexpr (Work::has_tail)
            mf_sweep_rows<Work, Tail>(w, first);
    }
    seat.owns = true;
}

// See share.cuh.
template <class Work, class Loop, class Phis, class Order>
MF_INLINE Phis mf_run_in_team(mf_team<Work> &team, const Loop &loop, Phis phis, const Order &order);

template <class Work, class Loop, class Phis, class Order>
MF_INLINE Phis mf_run_loop(mf_team<Work> &team, const Loop &loop, Phis phis, const Order &order)
{
    if constexpr (Work::layout >= MF_ALONG)
        return mf_run_in_team(team, loop, phis, order);
    else
        return team.alive ? loop.run_from(team, loop.start, phis) : phis;
}

// See scan_gpu.cuh.
template <class Work, class Tail>
MF_INLINE void mf_sweep_scan(const u64 *w, mf_seat &seat);

template <class Work, class Tail>
MF_INLINE void mf_sweep(const u64 *w, typename Work::folds &folds, mf_seat &seat)
{
    if constexpr (Work::scans)
        mf_sweep_scan<Work, Tail>(w, seat);
    else if constexpr (Work::layout == MF_LINE)
        mf_sweep_line<Work>(w, folds, seat);
    else if constexpr (Work::layout == MF_TILES)
        mf_sweep_tiles<Work>(w, folds, seat);
    else if constexpr (Work::layout == MF_TRANSPOSED)
        mf_sweep_transposed<Work>(w, folds, seat);
    else if constexpr (Work::layout >= MF_ALONG)
        mf_sweep_teams<Work, Tail>(w, folds, seat);
}

// All that a block does before the blocks' folds are gathered.
template <class Work, class Tail>
MF_INLINE void mf_run_block(const u64 *w, typename Work::folds &folds, mf_seat &seat)
{
    if constexpr (Work::binned) {
        auto &bins = mf_block_memory<Work, typename Work::bins>();
        seat.bins = &bins;
        Work::tend_bins(w, bins, false, mf_thread<Work>(), Work::threads);
        mf_sync<Work>();
        mf_sweep<Work, Tail>(w, folds, seat);
        mf_sync<Work>();
        Work::tend_bins(w, bins, true, mf_thread<Work>(), Work::threads);
    } else {
        mf_sweep<Work, Tail>(w, folds, seat);
    }
}

template <class Work, class Tail, int Words>
MF_INLINE void mf_drive(mf_words<Words> words)
{
#if defined MF_PTX && __CUDA_ARCH__ >= 900
    // On an overlapped edge: wait for the kernel before, then let the next one get ready.
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
    Work::fix(words.w);
    if constexpr (Work::has_tail)
        Tail::fix(words.w);
    const u64 *w = words.w;
    if (mf_is_shut(w))
        return;
    typename Work::folds folds;
    mf_seat seat = {true,
                    nullptr,
                    w[MF_WORD_WORKSPACE],
                    {blockIdx.x, blockIdx.y, blockIdx.z},
                    {gridDim.x, gridDim.y, gridDim.z}};
    mf_run_block<Work, Tail>(w, folds, seat);
    bool finishes = blockIdx.x == 0 && blockIdx.y == 0 && blockIdx.z == 0;
    if constexpr (Work::gathers)
        finishes = mf_gather<Work>(seat.workspace, folds);
    if (finishes && threadIdx.x == 0)
        Work::template finish<~0u>(w, folds, seat);
}

#define MF_DEFINE_KERNEL(Work, Tail, Words)                                                        \
    extern "C" __global__ void __launch_bounds__(Work::threads, Work::resident)                    \
        mf_generated(const mf_words<Words> words)                                                  \
    {                                                                                              \
        mf_drive<Work, Tail>(words);                                                               \
    }
