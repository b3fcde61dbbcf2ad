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

template <class T, int Op, int Out>
MF_INLINE void mf_store_tile(mf_scanned<T, Op, Out>, const u64 *w, mf_tile tile, T *terms)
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

template <class T, class Count, int Piece, int Out, int Total>
MF_INLINE void mf_store_tile(mf_selected<T, Count, Piece, Out, Total> term, const u64 *w,
                             mf_tile tile, mf_choice<T> *choices)
{
    u32 kept = 0;
    for (mf_index k = 0; k < tile.count; k++) {
        choices[kept].value = choices[k].value;
        kept += choices[k].kept;
    }
    const u32 before = tile.ledger.pass_on<u32, MF_SUM>(tile.number, tile.tiles, kept);
    T *targets = mf_address<T>(w[Out]) + before;
    for (u32 k = 0, room = term.room(w, before, kept); k < room; k++)
        targets[k] = choices[k].value;
    if (tile.number + 1 == tile.tiles)
        term.deliver(w, before + kept);
}

// The blocks take as many tickets as there are tiles.
template <class Work, class Tail>
MF_INLINE void mf_sweep_scan(const u64 *w, u64 block, u64 blocks, mf_seat &seat)
{
    typedef decltype(Work::registers::term) Term;
    mf_ledger &ledger = *mf_address<mf_ledger>(seat.workspace + MF_LEDGER_TICKETS);
    const mf_index total = mf_index(w[Work::range + MF_WORD_TOTAL]);
    const u32 tiles = u32((total - 1) / Work::side) + 1;
    decltype(Term::result) results[Work::side];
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
            results[k] = own.term.result;
        }
        mf_store_tile(Term(), w, {ledger, number, tiles, first, count}, results);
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
