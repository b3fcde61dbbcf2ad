// The threads of a loop kernel on a GPU: one block, one cluster or a cooperative grid, with any
// number of blocks. Block b plays a stage's blocks b, b + blocks and so on. Every thread makes
// every call here, in the same order. src/core/lower/loop_source.c writes the calls.

// A Work on the threads of another, which hands each element of one of its parameters to a
// function. It has the address of that in place of a workspace.
template <class Work, class T, int Word, class Function>
struct mf_forwarding : Work {
    static constexpr int shared_bytes = 0;
    static constexpr bool folding = false, binned = false, has_tail = false, stoppable = false;
    typedef T registers;
    struct folds {
    };

    static MF_INLINE void load(const u64 *w, typename Work::point at, T &value)
    {
        value = *mf_element<T, 1>(w + Word, at);
    }

    static MF_INLINE void run(const u64 *, typename Work::point, T &, folds &, mf_seat &)
    {
    }

    static MF_INLINE void store(const u64 *w, typename Work::point at, const T &value)
    {
        (*reinterpret_cast<Function *>(w[MF_WORD_WORKSPACE]))(*mf_element<T, 1>(w + Word, at),
                                                              value);
    }
};

template <int Span, int Threads, int FoldWords>
struct mf_loop_threads {
    static constexpr int threads = Threads, words = FoldWords ? FoldWords : 1;
    static constexpr int most_warps = 128; // whose folds wait in shared memory
    typedef typename mf_mail_for<Span, words>::type Mail;

    // The leader asks the host about once a millisecond whether the loops must end.
    static constexpr u32 first_interval = 8, longest_interval = 256, failed = 1, stopped = 2;

    struct Memory {
        alignas(16) u64 warps[most_warps * words];
        alignas(16) u64 totals[MF_WARP * words];
        typename Mail::Memory mail;
        u64 asked_at;
        u32 interval;
    };

    const u64 *w;
    Mail mail;
    u32 countdown = first_interval;
    u32 verdict = 0;
    mf_seat alone = {true};

#ifdef MF_PTX
    const u32 thread = threadIdx.x;
    const u32 block = Span == MF_BLOCK_SPAN ? 0 : blockIdx.x;
    const u32 blocks = Span == MF_BLOCK_SPAN  ? 1
                       : Span == MF_GRID_SPAN ? gridDim.x
                                              : mf_min(gridDim.x, u32(MF_LOOP_CLUSTER_BLOCKS));

    static MF_INLINE Memory &declare_memory()
    {
        __shared__ Memory memory;
        return memory;
    }

    static MF_INLINE void sync_block()
    {
        __syncthreads();
    }

    static MF_INLINE u64 nanoseconds()
    {
        u64 now;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
        return now;
    }
#else
    const u32 thread = threadIdx.x % (mf_emulated_threads = Threads);
    const u32 block = threadIdx.x / Threads, blocks = blockDim.x / Threads;

    static MF_INLINE Memory &declare_memory()
    {
        static thread_local Memory memory[1024 / Threads];
        return memory[threadIdx.x / Threads];
    }

    static MF_INLINE void sync_block()
    {
        mf_sync_part<Threads, true>();
    }

    static MF_INLINE u64 nanoseconds()
    {
        return mf_cpu::wait(mf_cpu::block->pause, 0U);
    }
#endif

    Memory &memory = *mf_remembered(&declare_memory());
    char *const copies = mf_remembered(mf_shared_memory());

    MF_INLINE mf_loop_threads(const u64 *arguments) : w(arguments)
    {
        mail.open(memory.mail, w[MF_WORD_WORKSPACE], thread, block);
        if (leads()) {
            memory.asked_at = nanoseconds();
            memory.interval = first_interval;
        }
    }

    MF_INLINE bool leads() const
    {
        return thread == 0 && block == 0;
    }

    // ---- Exchanges ----

    // Folds the results of a stage's `count` blocks as its last block would.
    template <class Work, bool Orders>
    MF_INLINE typename Work::folds collect(u32 count, u32 more_bytes = 0)
    {
        typedef typename Work::folds folds_type;
        typedef mf_words<sizeof(folds_type) / 8> raw;
        const u32 entries = mf_max(count, blocks);
        mail.expect(memory.mail, thread, entries * sizeof(raw) + more_bytes);
        if (thread < (entries <= MF_WARP ? MF_WARP : Work::threads)) {
            folds_type folds;
#pragma unroll 1
            for (u32 entry = thread; entry - thread % MF_WARP < entries; entry += Work::threads) {
                const raw message = mail.template receive<Orders, sizeof(raw) / 8>(
                    memory.mail, mf_min(entry, entries - 1));
                if (entry < entries)
                    Work::combine(folds, mf_bits<folds_type>(message));
            }
            mf_fold_lanes<Work>(folds, count);
            if (thread % MF_WARP == 0)
                reinterpret_cast<raw *>(memory.totals)[thread / MF_WARP] = mf_bits<raw>(folds);
        }
        mail.exchange++;
        sync_block();
        return count <= MF_WARP ? mf_fold_tree<Work, 1>(memory.totals)
                                : mf_fold_tree<Work, Work::threads / MF_WARP>(memory.totals);
    }

    MF_INLINE u32 exchange(u32 value, u32 more_bytes = 0)
    {
        sync_block();
        if (thread < MF_WARP) {
            const mf_words<1> message = {{__shfl_sync(~0u, value, 0)}};
            if (thread < Mail::targets && thread < blocks)
                mail.template send<false>(memory.mail, block, thread, message);
        }
        return u32(collect<mf_vote, false>(1, more_bytes).value);
    }

    MF_INLINE u32 from_leader(u32 value)
    {
        return exchange(block == 0 ? value : 0);
    }

    // Without `publishes`, a block need not see what the others have written.
    MF_INLINE void barrier(bool publishes = true)
    {
        sync_block();
        if constexpr (Span == MF_BLOCK_SPAN)
            return;
#ifdef MF_PTX
        else if constexpr (Span == MF_CLUSTER_SPAN)
            mf_sync_cluster(publishes && thread < MF_WARP);
#endif
        else {
            if (thread == 0)
                mail.meet(block, blocks);
            sync_block();
        }
    }

    // ---- Stages ----

    // Sends the results of the blocks in `slots` from `first` on. A block that has played none
    // sends the identity, since all must send.
    template <class Work, bool Orders, int Slots>
    MF_INLINE void send_partials(u32 first, u32 count)
    {
        typedef typename Work::folds folds_type;
        constexpr int warps = Work::threads / MF_WARP, size = sizeof(folds_type) / 8;
        const u32 slot = thread / Mail::targets, target = thread % Mail::targets;
        const u32 entry = block + (first + slot) * blocks;
        sync_block();
        if (slot < Slots && entry < mf_max(count, blocks) && target < blocks) {
            const folds_type partial =
                entry < count ? mf_fold_tree<Work, warps>(memory.warps + slot * warps * size)
                              : folds_type();
            mail.template send<Orders>(memory.mail, entry, target,
                                       mf_bits<mf_words<size>>(partial));
        }
    }

    template <class Work, class Tail>
    MF_INLINE void play(const u64 *own, mf_blocks grid, u32 number, u64 *results)
    {
        constexpr bool is_flat =
            Work::layout == MF_LINE || (Work::layout >= MF_ALONG && !Work::spans);
        const u32 x = grid.x, y = is_flat ? 1 : grid.y;
        constexpr bool has_layers = Work::rank > 2 && Work::layout < MF_ALONG;
        const u32 row = is_flat ? 0 : number / x, layer = has_layers ? row / y : 0;
        mf_seat seat = {true,
                        nullptr,
                        w[MF_WORD_WORKSPACE] + MF_LOOP_WORKSPACE(Span, FoldWords) +
                            (Work::scans ? MF_MAX_WORKSPACE : 0),
                        {number - row * x, row - layer * y, layer},
                        {x, y, has_layers ? grid.z : 1}};
        typename Work::folds folds;
        mf_run_block<Work, Tail>(own, folds, seat);
        if constexpr (Work::shared_bytes > 0)
            mf_sync<Work>();
        if constexpr (Work::folding) {
            typedef mf_words<sizeof folds / 8> raw;
            mf_fold_lanes<Work>(folds, MF_WARP);
            if (thread % MF_WARP == 0)
                reinterpret_cast<raw *>(results)[mf_thread<Work>() / MF_WARP] = mf_bits<raw>(folds);
        }
    }

    // Gives every thread the stage's folds. A block plays `Sharers` of the stage's at a time. With
    // `Orders`, it ends as a barrier.
    template <class Work, class Tail, u32 Sharers, bool Orders, int Count>
    MF_INLINE typename Work::folds sweep(const mf_words<Count> &own, mf_blocks grid)
    {
        constexpr u32 warps = Work::threads / MF_WARP, size = sizeof(typename Work::folds) / 8;
        constexpr u32 slots = Work::folding ? most_warps / warps / Sharers * Sharers : ~0u >> 1;
        const u32 count = grid.x * grid.y * grid.z;
        const u32 part = thread % Threads / Work::threads;
#pragma unroll 1
        for (u32 first = 0;; first += slots) {
#pragma unroll 1
            for (u32 slot = part, number = block + (first + part) * blocks;
                 part < Sharers && number < count && (count <= slots || slot < slots);
                 slot += Sharers, number += Sharers * blocks)
                play<Work, Tail>(own.w, grid, number, memory.warps + slot * warps * size);
            if constexpr (Work::folding)
                send_partials<Work, Orders, slots>(first, count);
            if (!Work::folding || count <= slots || block + (first + slots) * blocks >= count)
                break;
            sync_block();
        }
        if constexpr (Work::folding)
            return collect<Work, Orders>(count);
        else if constexpr (Work::spans || Work::scans) // the next such stage reuses the workspace
            barrier();
        else if constexpr (Work::shared_bytes > 0)
            sync_block();
        return {};
    }

    // ---- Loops ----

    MF_INLINE u32 ask_host()
    {
        const mf_guard guard = mf_guard_at(w, 0);
        const u64 now = nanoseconds(), spent = now - memory.asked_at;
        const u32 found =
            (guard.record[0] ? failed : 0) | (mf_reads_stop(guard.record) ? stopped : 0);
        const float fit = float(memory.interval) * 1e6f / float(spent + 1);
        memory.interval = u32(mf_max(1.f, mf_min(fit, float(longest_interval))));
        memory.asked_at = now;
        return memory.interval << 2 | found;
    }

    // As mf_step_loop, with one answer for all threads.
    MF_INLINE bool goes_on(bool conditional)
    {
        if (--countdown == 0) {
            const u32 answer = from_leader(leads() ? ask_host() : 0);
            countdown = answer >> 2;
            verdict |= answer;
        }
        return !(verdict & (conditional ? failed | stopped : stopped));
    }

    // ---- Data on chip ----

    template <class T>
    MF_INLINE void load(T &scalar, u64 address)
    {
        scalar = *mf_address<T>(address);
    }

    template <class T>
    MF_INLINE void store(const T &scalar, u64 address)
    {
        if (leads())
            *mf_address<T>(address) = scalar;
    }

    MF_INLINE u64 on_chip(u64 offset) const
    {
        return u64(copies + u32(offset));
    }

    // `place` is the offset and the count of the copy in shared memory.
    template <class T, bool Back>
    MF_INLINE void copy(const u64 *place, u64 address)
    {
        T *near = reinterpret_cast<T *>(copies + u32(place[0]));
        T *far = mf_address<T>(address);
        const u32 count = u32(place[1]);
        constexpr u32 batch = sizeof(T) <= 16 ? 4 : 1; // loads in flight
        MF_ROLLED for (u32 first = thread; first < count; first += batch * Threads)
        {
            T values[batch];
            MF_UNROLL for (u32 k = 0; k < batch; k++) values[k] =
                (Back ? near : far)[mf_min(first + k * Threads, count - 1)];
            MF_UNROLL for (u32 k = 0; k < batch; k++) if (first + k * Threads < count)(
                Back ? far : near)[first + k * Threads] = values[k];
        }
    }

    // `Word` of `own` is an element parameter of the Work's, whose address in memory is `home`. Its
    // owners store it `Back` there, or else send it to all blocks, which wait for it.
    template <class Work, u32 Sharers, class T, int Word, bool Back, int Count>
    MF_INLINE void forward(mf_words<Count> own, u64 home, mf_blocks grid)
    {
        const T *const first = mf_address<T>(own.w[Word]);
        auto pass_on = [&](T &element, T value) MF_LAMBDA {
            if constexpr (Back) {
                mf_address<T>(home)[&element - first] = value;
            } else {
                MF_ROLLED for (u32 target = 0; target < blocks; target++)
                    mail.send_element(memory.mail, element, target, value);
            }
        };
        own.w[MF_WORD_WORKSPACE] = u64(&pass_on);
        sweep<mf_forwarding<Work, T, Word, decltype(pass_on)>, void, Sharers, false>(own, grid);
        if constexpr (!Back)
            exchange(0, u32(own.w[Work::range + MF_WORD_TOTAL]) * sizeof(T));
    }

    MF_INLINE void begin()
    {
        if constexpr (Span != MF_GRID_SPAN)
            barrier(false);
    }

    // Nothing is written back before all have read it, or have finished with it.
    MF_INLINE void end()
    {
        if constexpr (Span == MF_GRID_SPAN)
            exchange(0);
        else
            barrier(false);
        mail.close(leads());
    }
};

#define MF_DEFINE_LOOP_KERNEL(All, run, Words)                                                     \
    extern "C" __global__ void __launch_bounds__(All::threads, 1)                                  \
        mf_generated(const __grid_constant__ mf_words<Words> words)                                \
    {                                                                                              \
        All all(words.w);                                                                          \
        run(words.w, all);                                                                         \
    }
