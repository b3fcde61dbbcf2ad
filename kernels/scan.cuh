// A scan or a selection in one pass over the data, for lua/moonflow/algorithms/single_pass.lua. A
// block takes a tile by ticket, so it waits only for blocks that have started. It publishes the
// tile's total, and the last of every 32 tiles publishes theirs, and so on up a tree. What precedes
// a tile is then at most 31 totals of each level, folded in a fixed order: the bits repeat.

enum {
    MF_SCAN_THREADS = 256,
    MF_SCAN_ITEMS = 16, // of a thread, a warp's width apart
    MF_SCAN_WARPS = MF_SCAN_THREADS / MF_WARP,
    MF_SCAN_SPAN = MF_SCAN_ITEMS * MF_WARP // a warp's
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

    MF_INLINE u32 first() const
    {
        return (tile * MF_SCAN_WARPS + warp) * MF_SCAN_SPAN + lane;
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
            u64 word = k == 0 ? first_word : 0;
            while (word == 0)
                word = entry[k];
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

MF_INLINE u32 mf_count_tiles(i64 n)
{
    return u32((n - 1) / (MF_SCAN_SPAN * MF_SCAN_WARPS)) + 1;
}

// A thread's own array, in the form of data, for the compiled kernel to store to.
template <class T>
MF_INLINE mf_array<T, 1> mf_items(T *items)
{
    return {items, {MF_SCAN_ITEMS}, {1}};
}

// `produce(index, terms)` stores the terms of a thread. A warp exchanges them through shared
// memory, so that each thread scans neighbours.
template <int Op, class T, class Produce>
MF_INLINE void mf_scan(const mf_array<T, 1> &out, u64 *board, i64 n, Produce produce)
{
    typedef mf_fold<T, Op> fold;
    __shared__ T spans[MF_SCAN_WARPS][MF_SCAN_SPAN + MF_SCAN_ITEMS];
    mf_tile_scan<T, Op> scan = {board, mf_count_tiles(n)};
    T terms[MF_SCAN_ITEMS];
    MF_UNROLL for (T &term : terms) term = fold::identity();
    produce(scan.take_ticket(), mf_items(terms));

    T *spread = spans[scan.warp] + scan.lane;
    T *own = spans[scan.warp] + scan.lane * MF_SCAN_ITEMS + scan.lane * MF_SCAN_ITEMS / MF_WARP;
    MF_UNROLL for (int k = 0; k < MF_SCAN_ITEMS; k++) spread[k * (MF_WARP + 1)] = terms[k];
    __syncwarp();
    T total = own[0];
    MF_UNROLL for (int k = 1; k < MF_SCAN_ITEMS; k++) total = fold::combine(total, own[k]);
    const T in_warp = scan.scan_warp(total);
    const T earlier_lanes = scan.from_lane_before(in_warp, 1);
    T before = scan.before_warp(in_warp);
    before = scan.lane ? fold::combine(before, earlier_lanes) : before;
    MF_UNROLL for (int k = 0; k < MF_SCAN_ITEMS; k++) own[k] = before =
        fold::combine(before, own[k]);
    __syncwarp();
    T *targets = out.data + scan.first();
    const int left = int(n - scan.first());
    MF_UNROLL for (int k = 0; k < MF_SCAN_ITEMS; k++) if (k * MF_WARP < left) targets[k * MF_WARP] =
        spread[k * (MF_WARP + 1)];
}

// `produce(index, values, kept)` stores the values of a thread, and 1 for each that it keeps.
// `site` is that of the failure when `out` is too small.
template <class T, class Count, class Produce>
MF_INLINE void mf_select(const mf_guard &guard, int site, const mf_array<T, 1> &out, Count *count,
                         u64 *board, i64 n, Produce produce)
{
    __shared__ T spans[MF_SCAN_WARPS][MF_SCAN_SPAN];
    mf_tile_scan<u32, MF_SUM> scan = {board, mf_count_tiles(n)};
    T values[MF_SCAN_ITEMS] = {};
    i32 kept[MF_SCAN_ITEMS] = {};
    produce(scan.take_ticket(), mf_items(values), mf_items(kept));

    u32 in_warp = 0;
    MF_UNROLL for (int k = 0; k < MF_SCAN_ITEMS; k++)
    {
        const u32 lanes = __ballot_sync(~0u, kept[k]);
        if (kept[k])
            spans[scan.warp][in_warp + __popc(lanes & ((1u << scan.lane) - 1))] = values[k];
        in_warp += __popc(lanes);
    }
    const u32 before = scan.before_warp(in_warp);
    const u32 room = u32(mf_min<i64>(mf_max<i64>(out.extent[0] - before, 0), in_warp));
#pragma unroll 4
    for (u32 k = scan.lane; k < room; k += MF_WARP)
        out.data[before + k] = spans[scan.warp][k];
    if (scan.tile + 1 == scan.tiles && threadIdx.x + 1 == MF_SCAN_THREADS) {
        *count = Count(before + in_warp);
        if (before + in_warp > out.extent[0])
            guard.fail(site, f64(before + in_warp - 1), out.extent[0]);
    }
}
