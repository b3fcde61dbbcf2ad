// What the scans and selections of both back ends share. A block takes a tile of the range by
// ticket, so it waits only for blocks that have started. It runs the Work on the tile's indices,
// learns what the tiles before it add up to, stores the results, and then runs the Tail.
//
// The type of `Work::registers::term` says what to do with the results. Its numbers are those of
// the kernel's words.

// A selection's result: the value, or else `{}`.
template <class T>
struct mf_choice {
    T value;
    bool kept;

    mf_choice() = default;

    MF_INLINE mf_choice(T chosen) : value(chosen), kept(true)
    {
    }
};

template <class T, int Op, int Out>
struct mf_scanned {
    T result;
};

template <class T, class Count, int Piece, int Out, int Total>
struct mf_selected {
    mf_choice<T> result;

    // How many of `kept` values fit in `out`, after `before` others.
    static MF_INLINE u32 room(const u64 *w, u32 before, u32 kept)
    {
        return u32(mf_min<i64>(mf_max<i64>(i64(w[Out + 1]) - before, 0), kept));
    }

    static MF_INLINE void deliver(const u64 *w, u32 kept)
    {
        *mf_address<Count>(w[Total]) = Count(kept);
        if (kept > w[Out + 1])
            mf_guard_at(w, Piece).fail(0, f64(kept - 1), i64(w[Out + 1]));
    }
};
