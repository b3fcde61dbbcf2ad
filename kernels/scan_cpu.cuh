// A scan or a selection on the host. A tile's results wait in the cache for its turn, and each tile
// hands the total so far to the next.

// It is all zeros between launches, but for the total.
struct mf_ledger {
    u32 tickets, turn;
    u64 total;

    // Gives the fold of the tiles before this one.
    template <class T, int Op>
    MF_INLINE T pass_on(u32 tile, u32 tiles, T own)
    {
        for (u32 looks = 0; __atomic_load_n(&turn, __ATOMIC_ACQUIRE) != tile;)
            mf_pause(looks);
        const T before = tile ? mf_bits<T>(total) : mf_fold<T, Op>::identity();
        const T after = mf_fold<T, Op>::combine(before, own);
        __builtin_memcpy(&total, &after, sizeof after);
        if (tile + 1 == tiles)
            __atomic_store_n(&tickets, 0, __ATOMIC_RELAXED);
        __atomic_store_n(&turn, (tile + 1) % tiles, __ATOMIC_RELEASE);
        return before;
    }
};

static_assert(MF_LEDGER_TICKETS + sizeof(mf_ledger) <= MF_WORKSPACE_HEADER);

struct mf_tile {
    mf_ledger &ledger;
    u32 number, tiles;
    mf_index first, count;
};

// What a block keeps of a tile's results, until it stores them.
template <class Term, int Size>
struct mf_results;

template <class T, int Op, int Out, int Size>
struct mf_results<mf_scanned<T, Op, Out>, Size> {
    T terms[Size];

    MF_INLINE void put(mf_index k, T term)
    {
        terms[k] = term;
    }

    MF_INLINE void store(const u64 *w, mf_tile tile)
    {
        mf_fold<T, Op> running;
        for (mf_index k = 0; k < tile.count; k++) {
            running.add(terms[k]);
            terms[k] = running.value;
        }
        const T before = tile.ledger.pass_on<T, Op>(tile.number, tile.tiles, running.value);
        T *targets = mf_address<T>(w[Out]) + tile.first;
        for (mf_index k = 0; k < tile.count; k++)
            targets[k] = running.combine(before, terms[k]);
    }
};

// Neither loop has a branch on what is kept, which would be hard to predict.
template <class T, class Count, int Piece, int Out, int Total, int Size>
struct mf_results<mf_selected<T, Count, Piece, Out, Total>, Size> {
    typedef mf_selected<T, Count, Piece, Out, Total> Term;
    T values[Size];
    u32 keeps[Size];

    MF_INLINE void put(mf_index k, mf_choice<T> choice)
    {
        values[k] = choice.value;
        keeps[k] = choice.kept;
    }

    MF_INLINE void store(const u64 *w, mf_tile tile)
    {
        u32 kept = 0;
        for (mf_index k = 0; k < tile.count; k++) {
            values[kept] = values[k];
            kept += keeps[k];
        }
        const u32 before = tile.ledger.pass_on<u32, MF_SUM>(tile.number, tile.tiles, kept);
        __builtin_memcpy(mf_address<T>(w[Out]) + before, values,
                         Term::room(w, before, kept) * sizeof(T));
        if (tile.number + 1 == tile.tiles)
            Term::deliver(w, before + kept);
    }
};

// The blocks take as many tickets as there are tiles.
template <class Work, class Tail>
MF_INLINE void mf_sweep_scan(const u64 *w, u64 block, u64 blocks, mf_seat &seat)
{
    mf_ledger &ledger = *mf_address<mf_ledger>(seat.workspace + MF_LEDGER_TICKETS);
    const mf_index total = mf_index(w[Work::range + MF_WORD_TOTAL]);
    const u32 tiles = u32((total - 1) / Work::side) + 1;
    mf_results<decltype(Work::registers::term), Work::side> results;
    typename Work::folds none;
    for (; block < tiles; block += blocks) {
        const u32 number = __atomic_fetch_add(&ledger.tickets, 1, __ATOMIC_RELAXED);
        const mf_index first = mf_index(number) * Work::side;
        const mf_index count = mf_min<mf_index>(total - first, Work::side);
        MF_INDEPENDENT
        for (mf_index k = 0; k < count; k++) {
            const mf_point<1> at = {{first + k}};
            typename Work::registers own = {};
            Work::load(w, at, own);
            Work::run(w, at, own, none, seat);
            Work::store(w, at, own);
            results.put(k, own.term.result);
        }
        results.store(w, {ledger, number, tiles, first, count});
        if constexpr (Work::has_tail) {
            typename Tail::folds also_none;
            MF_INDEPENDENT
            for (mf_index k = 0; k < count; k++) {
                const mf_point<1> at = {{first + k}};
                mf_visit<Tail>(w, &at, also_none, seat);
            }
        }
    }
}
