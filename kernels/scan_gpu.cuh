// A scan or a selection on a GPU. A block publishes its tile's total, and the last of every 32
// tiles publishes theirs, and so on up a tree. What precedes a tile is then at most 31 totals of
// each level, folded in a fixed order: the bits repeat.
//
// A thread has `Items` indices, a warp's width apart. A tile waits for the slowest load of all the
// earlier ones, so memory stays busy only if the tiles that wait are large.

enum {
    MF_SCAN_PAUSE = 200 // nanoseconds between looks at a total, which would else delay its store
};

// The ledger has the launch's number beside the next ticket, and then each level's totals. Each
// word of a total holds 32 of its bits and a tag of the launch, so that it needs no fence and no
// clearing.
template <class Work, class T, int Op>
struct mf_tile_scan {
    typedef mf_fold<T, Op> fold;
    static constexpr int words = (sizeof(T) + 3) / 4, levels = 4, bits = 5;
    static constexpr int warps = Work::threads / MF_WARP;

    u64 *ledger;
    u32 tiles;
    u32 tile, tag;
    const int thread = mf_thread<Work>(), lane = thread % MF_WARP, warp = thread / MF_WARP;

    struct Memory {
        u64 ticket;
        T of_warps[warps], before_tile;
        alignas(16) char results[Work::shared_bytes - MF_SCAN_SHARED_BYTES];
    };
    Memory &memory = mf_block_memory<Work, Memory>();

    MF_INLINE volatile u64 *totals() const
    {
        return ledger + MF_WORKSPACE_HEADER / sizeof(u64);
    }

    // The last ticket's holder gets the ledger ready for the next launch. Tags come round again, so
    // it also clears one of the words that larger scans have left, of which there are `reach`.
    MF_INLINE void take_ticket()
    {
        if (thread == 0) {
            u64 *const header = ledger + MF_LEDGER_TICKETS / sizeof(u64);
            u32 reach = u32(*static_cast<volatile u64 *>(header + 1));
            const u64 taken = memory.ticket = atomicAdd(header, u64(1));
            if (u32(taken) + 1 == tiles) {
                const u32 launch = u32(taken >> 32);
                u32 used = 0;
                MF_UNROLL for (int k = 0; k < levels; k++) used += (tiles >> bits * k) * words;
                header[1] = reach = mf_max(reach, used);
                if (launch % reach >= used)
                    totals()[launch % reach] = 0;
                atomicExch(header, u64(launch + 1) << 32);
            }
        }
        mf_sync<Work>();
        tile = u32(memory.ticket);
        tag = 2 * u32(memory.ticket >> 32) + 1;
    }

    MF_INLINE void publish(volatile u64 *entry, T total) const
    {
        u32 parts[words] = {};
        memcpy(parts, &total, sizeof total);
        MF_UNROLL for (int k = 0; k < words; k++) entry[k] = u64(tag) << 32 | parts[k];
    }

    MF_INLINE T await(const volatile u64 *entry, u64 first_word) const
    {
        u32 parts[words];
        MF_UNROLL for (int k = 0; k < words; k++)
        {
            u64 word = k == 0 && u32(first_word >> 32) == tag ? first_word : u64(entry[k]);
            while (u32(word >> 32) != tag) {
#if !defined MF_PTX || __CUDA_ARCH__ >= 700
                __nanosleep(MF_SCAN_PAUSE);
#endif
                word = entry[k];
            }
            parts[k] = u32(word);
        }
        T total;
        memcpy(&total, parts, sizeof total);
        return total;
    }

    static MF_INLINE T from_lane_before(T value, int distance)
    {
        u32 parts[words] = {};
        memcpy(parts, &value, sizeof value);
        MF_UNROLL for (int k = 0; k < words; k++) parts[k] =
            __shfl_up_sync(~0u, parts[k], distance);
        memcpy(&value, parts, sizeof value);
        return value;
    }

    MF_INLINE T scan_warp(T value) const
    {
        MF_UNROLL for (int distance = 1; distance < MF_WARP; distance *= 2)
        {
            const T earlier = from_lane_before(value, distance);
            value = lane >= distance ? fold::combine(earlier, value) : value;
        }
        return value;
    }

    // Gives the last lane of a warp the fold of the tiles before this one.
    MF_INLINE T look_back(T total) const
    {
        volatile u64 *rows[levels];
        u64 seen[levels];
        MF_UNROLL for (int level = 0; level < levels; level++)
        {
            rows[level] =
                level ? rows[level - 1] + (tiles >> bits * (level - 1)) * words : totals();
            const u32 own = tile >> bits * level;
            if (level == 0 && lane == MF_WARP - 1)
                publish(rows[0] + own * words, total);
            seen[level] = lane < own % MF_WARP ? rows[level][((own & -MF_WARP) + lane) * words] : 0;
        }
        T before = fold::identity();
        bool ends_group = true;
        MF_UNROLL for (int level = 0; level < levels; level++)
        {
            const u32 own = tile >> bits * level;
            T earlier = fold::identity();
            if (lane < own % MF_WARP)
                earlier = await(rows[level] + ((own & -MF_WARP) + lane) * words, seen[level]);
            __syncwarp();
            if (own % MF_WARP)
                before = fold::combine(scan_warp(earlier), before);
            ends_group = ends_group && own % MF_WARP == MF_WARP - 1;
            if (ends_group && level + 1 < levels && lane == MF_WARP - 1)
                publish(rows[level + 1] + own / MF_WARP * words, fold::combine(before, total));
        }
        return before;
    }

    // The fold of all that precedes the warp, given its own total in its last lane.
    MF_INLINE T before_warp(T own) const
    {
        if (lane == MF_WARP - 1)
            memory.of_warps[warp] = own;
        mf_sync<Work>();
        T before = fold::identity(), total = before;
        MF_UNROLL for (int k = 0; k < warps; k++)
        {
            before = k == warp ? total : before;
            total = fold::combine(total, memory.of_warps[k]);
        }
        if (warp == 0) {
            const T earlier = look_back(total);
            if (lane == MF_WARP - 1)
                memory.before_tile = earlier;
        }
        mf_sync<Work>();
        return fold::combine(memory.before_tile, before);
    }
};

// A thread's indices in its tile. Those from `left` on are past the end of the range.
template <int Items>
struct mf_items {
    u32 first;
    int left;

    template <class Scan>
    MF_INLINE mf_items(const Scan &scan, u32 total)
        : first((scan.tile * Scan::warps + scan.warp) * Items * MF_WARP + scan.lane),
          left(int(total - first))
    {
    }

    // Runs the indices, and hands `take` the registers of each. A thread with none past the end
    // gets code with no tests, so that nothing stands between a body's own loads.
    template <class Work, class Take>
    MF_INLINE void visit(const u64 *w, mf_seat &seat, Take take) const
    {
        const auto run = [&](int end) MF_LAMBDA {
            typename Work::registers own[Items] = {};
            typename Work::folds none;
            const auto each = [&](auto step) MF_LAMBDA {
                MF_UNROLL for (int k = 0; k < Items; k++) if (k * MF_WARP < end)
                    step(k, mf_point<1>{{mf_index(first) + k * MF_WARP}});
            };
            each([&](int k, mf_point<1> at) MF_LAMBDA { Work::load(w, at, own[k]); });
            each([&](int k, mf_point<1> at) MF_LAMBDA {
                Work::run(w, at, own[k], none, seat);
                take(k, own[k]);
            });
            each([&](int k, mf_point<1> at) MF_LAMBDA { Work::store(w, at, own[k]); });
        };
        if (left > (Items - 1) * MF_WARP)
            run(Items * MF_WARP);
        else
            run(left);
    }
};

// What a thread keeps of its indices' results, until it stores them.
template <class Work, class Term = decltype(Work::registers::term), int Items = Work::unroll>
struct mf_results;

template <class Work, class T, int Op, int Out, int Items>
struct mf_results<Work, mf_scanned<T, Op, Out>, Items> {
    typedef mf_tile_scan<Work, T, Op> Scan;
    typedef mf_fold<T, Op> fold;
    T terms[Items];

    MF_INLINE mf_results()
    {
        MF_UNROLL for (T &term : terms) term = fold::identity();
    }

    MF_INLINE void put(int k, T term)
    {
        terms[k] = term;
    }

    // A warp exchanges its terms through shared memory, so that each thread scans neighbours. If
    // those are an odd multiple of 16 bytes, no two threads meet in a bank.
    MF_INLINE void store(const u64 *w, const Scan &scan, mf_items<Items> items) const
    {
        struct alignas(Items * sizeof(T) % 16 ? 4 : 16) Run {
            T terms[Items];
        };
        Run *runs = reinterpret_cast<Run *>(scan.memory.results);
        T *spread = reinterpret_cast<T *>(runs + scan.warp * MF_WARP) + scan.lane;
        MF_UNROLL for (int k = 0; k < Items; k++) spread[k * MF_WARP] = terms[k];
        __syncwarp();
        Run own = runs[scan.thread];
        MF_UNROLL for (int k = 1; k < Items; k++) own.terms[k] =
            fold::combine(own.terms[k - 1], own.terms[k]);
        const T in_warp = scan.scan_warp(own.terms[Items - 1]);
        const T earlier_lanes = scan.from_lane_before(in_warp, 1);
        MF_UNROLL for (T &term : own.terms) term =
            fold::combine(scan.lane ? earlier_lanes : fold::identity(), term);
        runs[scan.thread] = own;
        const T before = scan.before_warp(in_warp);
        T *targets = mf_address<T>(w[Out]) + items.first;
        MF_UNROLL for (int k = 0; k < Items; k++) if (k * MF_WARP < items.left)
            targets[k * MF_WARP] = fold::combine(before, spread[k * MF_WARP]);
    }
};

template <class Work, class T, class Count, int Piece, int Out, int Total, int Items>
struct mf_results<Work, mf_selected<T, Count, Piece, Out, Total>, Items> {
    static_assert(Items <= 32);
    typedef mf_tile_scan<Work, u32, MF_SUM> Scan;
    typedef mf_selected<T, Count, Piece, Out, Total> Term;
    T values[Items] = {};
    u32 kept = 0;

    MF_INLINE void put(int k, const mf_choice<T> &choice)
    {
        values[k] = choice.value;
        if (choice.kept)
            kept |= 1u << k;
    }

    // A value that is not kept goes after those that are, where the next ones overwrite it. That
    // takes half the instructions of a store under a condition.
    MF_INLINE void store(const u64 *w, const Scan &scan, mf_items<Items>) const
    {
        const u32 earlier_lanes = (1u << scan.lane) - 1, later_lanes = MF_WARP - 1 - scan.lane;
        T *const start = reinterpret_cast<T *>(scan.memory.results) + scan.warp * Items * MF_WARP;
        u32 in_warp = 0;
        MF_UNROLL for (int k = 0; k < Items; k++)
        {
            const bool keeps = kept & 1u << k;
            const u32 lanes = __ballot_sync(~0u, keeps);
            start[in_warp + __popc(lanes & earlier_lanes) + (keeps ? 0 : later_lanes)] = values[k];
            in_warp += __popc(lanes);
            __syncwarp();
        }
        const u32 before = scan.before_warp(in_warp), room = Term::room(w, before, in_warp);
#pragma unroll 4
        for (u32 k = scan.lane; k < room; k += MF_WARP)
            mf_address<T>(w[Out])[before + k] = start[k];
        if (scan.tile + 1 == scan.tiles && scan.thread + 1 == Work::threads)
            Term::deliver(w, before + in_warp);
    }
};

// The grid has a block for each tile.
template <class Work, class Tail>
MF_INLINE void mf_sweep_scan(const u64 *w, mf_seat &seat)
{
    typename mf_results<Work>::Scan scan = {mf_address<u64>(seat.workspace), seat.grid.x};
    scan.take_ticket();
    const mf_items<Work::unroll> items(scan, u32(w[Work::range + MF_WORD_TOTAL]));
    mf_results<Work> results;
    items.template visit<Work>(
        w, seat, [&](int k, const auto &own) MF_LAMBDA { results.put(k, own.term.result); });
    results.store(w, scan, items);
    if constexpr (Work::has_tail)
        items.template visit<Tail>(w, seat, [](int, const auto &) MF_LAMBDA {});
}
