// The threads of a loop kernel on the host. The first of its blocks to start leads: it runs the
// loop, and offers each large stage's blocks to the others. It waits only for blocks that a helper
// has taken, so the loop ends however few of them the scheduler ever runs.

// The start of the workspace. It is all zeros between launches.
struct mf_board {
    u32 arrived, left;
    bool ended;

    // The stage on offer. It does not change while a block of it is not done.
    void (*run)(const u64 *w, u64 block, u64 blocks, u64 workspace);
    const u64 *w;
    u32 blocks, workers;
    u32 unclaimed, done;
};

static_assert(sizeof(mf_board) <= MF_LEDGER_TICKETS);

// Runs a share of the stage on offer, if any is left.
inline bool mf_take_share(mf_board &board)
{
    u32 rest = __atomic_load_n(&board.unclaimed, __ATOMIC_RELAXED), share;
    do {
        if (rest == 0)
            return false;
        share =
            mf_max(rest / (2 * mf_max(__atomic_load_n(&board.workers, __ATOMIC_RELAXED), 1U)), 1U);
    } while (!__atomic_compare_exchange_n(&board.unclaimed, &rest, rest - share, true,
                                          __ATOMIC_ACQUIRE, __ATOMIC_RELAXED));
    for (u32 k = 0; k < share; k++)
        board.run(board.w, board.blocks - rest + k, board.blocks, u64(&board));
    __atomic_add_fetch(&board.done, share, __ATOMIC_RELEASE);
    return true;
}

template <class Work, class Tail, int Words>
MF_NOINLINE void mf_play(const u64 *arguments, u64 block, u64 blocks, u64 workspace)
{
    const mf_words<Words> words = mf_own_words<Work, Tail, 0, Words>(arguments);
    const typename Work::folds folds = mf_run_block<Work, Tail>(words.w, block, blocks, workspace);
    if (Work::folding)
        mf_address<typename Work::folds>(workspace + MF_WORKSPACE_HEADER)[block] = folds;
}

template <int Span, int Threads, int FoldWords>
struct mf_loop_threads {
    mf_board &board;
    mf_seat alone = {true};

    // The grid's x is the stage's blocks, and its y the threads that should share them.
    template <class Work, class Tail, u32 Sharers, bool Orders, int Count>
    MF_INLINE typename Work::folds sweep(const mf_words<Count> &own, mf_blocks grid)
    {
        typedef typename Work::folds folds_type;
        folds_type *partials = mf_address<folds_type>(u64(&board) + MF_WORKSPACE_HEADER);
        const u32 blocks = grid.x;
        if (grid.y > 1) {
            board.run = mf_play<Work, Tail, Count>;
            board.w = own.w;
            board.blocks = blocks;
            __atomic_store_n(&board.workers, grid.y, __ATOMIC_RELAXED);
            __atomic_store_n(&board.done, 0, __ATOMIC_RELAXED);
            __atomic_store_n(&board.unclaimed, blocks, __ATOMIC_RELEASE);
            while (mf_take_share(board))
                continue;
            for (u32 looks = 0; __atomic_load_n(&board.done, __ATOMIC_ACQUIRE) < blocks;)
                mf_pause(looks);
        } else {
            for (u32 block = 0; block < blocks; block++)
                mf_play<Work, Tail, Count>(own.w, block, blocks, u64(&board));
        }
        folds_type folds;
        for (u32 block = 0; Work::folding && block < blocks; block++)
            Work::combine(folds, partials[block]);
        return folds;
    }

    MF_INLINE bool leads() const
    {
        return true;
    }

    MF_INLINE u32 from_leader(u32 value) const
    {
        return value;
    }

    // The steps ask for themselves. Wrapped memory is read afresh in each iteration.
    MF_INLINE bool goes_on(bool) const
    {
        asm volatile("" ::: "memory");
        return true;
    }

    MF_INLINE void begin() const
    {
    }

    MF_INLINE void end() const
    {
        __atomic_store_n(&board.ended, true, __ATOMIC_RELAXED);
    }
};

template <class All, class Run>
MF_INLINE void mf_join_loop(const u64 *w, u64 blocks, Run run)
{
    All all = {*mf_address<mf_board>(w[MF_WORD_WORKSPACE])};
    mf_board &board = all.board;
    if (__atomic_fetch_add(&board.arrived, 1, __ATOMIC_RELAXED) == 0)
        run(w, all);
    for (u32 looks = 0; !__atomic_load_n(&board.ended, __ATOMIC_RELAXED); mf_pause(looks))
        while (mf_take_share(board))
            looks = 0;
    if (__atomic_add_fetch(&board.left, 1, __ATOMIC_ACQ_REL) == blocks)
        board = {};
}

#define MF_DEFINE_LOOP_KERNEL(All, run, Words)                                                     \
    extern "C" __attribute__((visibility("default"))) void mf_generated(const void *arguments,     \
                                                                        u64, u64 blocks)           \
    {                                                                                              \
        mf_join_loop<All>(static_cast<const u64 *>(arguments), blocks,                             \
                          [](const u64 *w, All &all) { run(w, all); });                            \
    }
