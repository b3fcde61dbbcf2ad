// A scan or a selection in one pass over the data, for lua/moonflow/algorithms/single_pass.lua. A
// block takes a tile by ticket, so it waits only for blocks that have started. It publishes the
// tile's total, and the last of every 32 tiles publishes theirs, and so on up a tree. What precedes
// a tile is then at most 31 totals of each level, folded in a fixed order: the bits repeat.
//
// A thread has `Items` indices, a warp's width apart. A tile waits for the slowest load of all the
// earlier ones, so memory stays busy only if the tiles that wait are large.

enum {
    MF_SCAN_THREADS = 256,
    MF_SCAN_WARPS = MF_SCAN_THREADS / MF_WARP,
    MF_SCAN_PAUSE = 200 // nanoseconds between looks at a total, which would else delay its store
};

// `board` is zero at the start. It has the next ticket, then each level's totals. Each word of a
// total holds 32 of its bits and says that they are there, so no fence is needed.
template <class T, int Op>
struct mf_tile_scan {
    typedef mf_fold<T, Op> fold;
    static constexpr int words = (sizeof(T) + 3) / 4;

    u64 *board;
    u32 tiles;
    u32 tile;
    const int lane = threadIdx.x % MF_WARP, warp = threadIdx.x / MF_WARP;

    // Returns the index that the thread has in the order of the tickets.
    MF_INLINE u32 take_ticket()
    {
        __shared__ u32 ticket;
        if (threadIdx.x == 0)
            ticket = atomicAdd(reinterpret_cast<u32 *>(board), 1u);
        __syncthreads();
        tile = ticket;
        return tile * MF_SCAN_THREADS + threadIdx.x;
    }

    static MF_INLINE void publish(volatile u64 *entry, T total)
    {
        u32 parts[words] = {};
        memcpy(parts, &total, sizeof total);
        MF_UNROLL for (int k = 0; k < words; k++) entry[k] = u64(1) << 32 | parts[k];
    }

    static MF_INLINE T await(const volatile u64 *entry, u64 first_word)
    {
        u32 parts[words];
        MF_UNROLL for (int k = 0; k < words; k++)
        {
            u64 word = k == 0 && first_word ? first_word : u64(entry[k]);
            while (word == 0) {
#if defined MF_PTX && __CUDA_ARCH__ >= 700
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
        constexpr int levels = 4, bits = 5;
        volatile u64 *rows[levels];
        u64 seen[levels];
        MF_UNROLL for (int level = 0; level < levels; level++)
        {
            rows[level] =
                level ? rows[level - 1] + ((tiles >> bits * (level - 1)) + 1) * words : board + 1;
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
        __shared__ T totals[MF_SCAN_WARPS], before_tile;
        if (lane == MF_WARP - 1)
            totals[warp] = own;
        __syncthreads();
        T before = fold::identity(), total = before;
        MF_UNROLL for (int k = 0; k < MF_SCAN_WARPS; k++)
        {
            before = k == warp ? total : before;
            total = fold::combine(total, totals[k]);
        }
        if (warp == 0) {
            const T earlier = look_back(total);
            if (lane == MF_WARP - 1)
                before_tile = earlier;
        }
        __syncthreads();
        return fold::combine(before_tile, before);
    }
};

template <int Items>
MF_INLINE u32 mf_count_tiles(i64 n)
{
    return u32((n - 1) / (Items * MF_SCAN_THREADS)) + 1;
}

// A thread's own array, in the form of data, for the compiled kernel to store to.
template <class T, int Items>
MF_INLINE mf_array<T, 1> mf_items(T (&items)[Items])
{
    return {items, {Items}, {1}};
}

// `produce(index, terms)` stores the terms of a thread. A warp exchanges them through shared
// memory, so that each thread scans neighbours. If those are an odd multiple of 16 bytes, no two
// threads meet in a bank.
template <int Items, int Op, class T, class Produce>
MF_INLINE void mf_scan(const mf_array<T, 1> &out, u64 *board, i64 n, Produce produce)
{
    typedef mf_fold<T, Op> fold;
    struct alignas(Items * sizeof(T) % 16 ? 4 : 16) Run {
        T terms[Items];
    };
    __shared__ Run runs[MF_SCAN_THREADS];
    mf_tile_scan<T, Op> scan = {board, mf_count_tiles<Items>(n)};
    T terms[Items];
    MF_UNROLL for (T &term : terms) term = fold::identity();
    produce(scan.take_ticket(), mf_items(terms));

    T *spread = reinterpret_cast<T *>(runs + scan.warp * MF_WARP) + scan.lane;
    MF_UNROLL for (int k = 0; k < Items; k++) spread[k * MF_WARP] = terms[k];
    __syncwarp();
    Run own = runs[threadIdx.x];
    MF_UNROLL for (int k = 1; k < Items; k++) own.terms[k] =
        fold::combine(own.terms[k - 1], own.terms[k]);
    const T in_warp = scan.scan_warp(own.terms[Items - 1]);
    const T earlier_lanes = scan.from_lane_before(in_warp, 1);
    MF_UNROLL for (T &term : own.terms) term =
        fold::combine(scan.lane ? earlier_lanes : fold::identity(), term);
    runs[threadIdx.x] = own;
    const T before = scan.before_warp(in_warp);
    const u32 first = (scan.tile * MF_SCAN_WARPS + scan.warp) * Items * MF_WARP + scan.lane;
    T *targets = out.data + first;
    const int left = int(n - first);
    MF_UNROLL for (int k = 0; k < Items; k++) if (k * MF_WARP < left) targets[k * MF_WARP] =
        fold::combine(before, spread[k * MF_WARP]);
}

// `produce(index, values, kept)` stores the values of a thread, and sets a bit for each kept.
// `site` is that of the failure when `out` is too small.
template <int Items, class T, class Count, class Produce>
MF_INLINE void mf_select(const mf_guard &guard, int site, const mf_array<T, 1> &out, Count *count,
                         u64 *board, i64 n, Produce produce)
{
    __shared__ T spans[MF_SCAN_WARPS][Items * MF_WARP];
    static_assert(Items <= 32);
    mf_tile_scan<u32, MF_SUM> scan = {board, mf_count_tiles<Items>(n)};
    T values[Items];
    i32 kept[1] = {};
    produce(scan.take_ticket(), mf_items(values), mf_items(kept));

    // A value that is not kept goes after those that are, where the next ones overwrite it. That
    // takes half the instructions of a store under a condition.
    const u32 earlier_lanes = (1u << scan.lane) - 1, later_lanes = MF_WARP - 1 - scan.lane;
    T *const start = spans[scan.warp];
    u32 in_warp = 0;
    MF_UNROLL for (int k = 0; k < Items; k++)
    {
        const bool keeps = kept[0] & 1u << k;
        const u32 lanes = __ballot_sync(~0u, keeps);
        start[in_warp + __popc(lanes & earlier_lanes) + (keeps ? 0 : later_lanes)] = values[k];
        in_warp += __popc(lanes);
        __syncwarp();
    }
    const u32 before = scan.before_warp(in_warp);
    const u32 room = u32(mf_min<i64>(mf_max<i64>(out.extent[0] - before, 0), in_warp));
#pragma unroll 4
    for (u32 k = scan.lane; k < room; k += MF_WARP)
        out.data[before + k] = start[k];
    if (scan.tile + 1 == scan.tiles && threadIdx.x + 1 == MF_SCAN_THREADS) {
        *count = Count(before + in_warp);
        if (before + in_warp > out.extent[0])
            guard.fail(site, f64(before + in_warp - 1), out.extent[0]);
    }
}
