// One pass of a stable radix sort reads and writes each key once (Adinets and Merrill's
// "Onesweep"). `count_digits` first counts every digit of every pass. In `move_keys` a block orders
// one tile by a digit in shared memory, and learns where each digit goes from the counts of the
// tiles before it. Tiles are taken by ticket, so a block waits only for blocks that have started.
//
// lua/moonflow/algorithms/sort.lua defines KEY and perhaps VALUE, as unsigned types of their sizes;
// ITEMS, the keys of a thread; and IS_SIGNED, or INFINITE as the bits of a float's infinity.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;

enum {
    DIGITS = 256,
    THREADS = DIGITS,
    WARP = 32,
    WARPS = THREADS / WARP,
    TILE = THREADS * ITEMS,
    PASSES = sizeof(KEY)
};

// A tile publishes each digit's count with one of these: its own, then that of all tiles up to it.
constexpr u32 OWN = 1u << 30, RUNNING = 1u << 31;

constexpr KEY SIGN = KEY(KEY(1) << (8 * sizeof(KEY) - 1));

// An unsigned number in the key's order. Both zeros give one, and every NaN gives the greatest.
__device__ __forceinline__ KEY rank_of(KEY key, bool descending)
{
#if defined INFINITE
    const KEY size = KEY(key & ~SIGN);
    key = size > KEY(INFINITE) ? KEY(~KEY(0)) : key & SIGN ? KEY(SIGN - size) : KEY(SIGN + size);
#elif defined IS_SIGNED
    key ^= SIGN;
#endif
    return KEY(key ^ (descending ? ~KEY(0) : KEY(0)));
}

// `state` has `rows` rows of DIGITS for each pass, and the first takes that pass's counts.
extern "C" __global__ void __launch_bounds__(THREADS)
    count_digits(const void *input, u32 n, bool descending, u32 *state, u32 rows)
{
    constexpr int COPIES = 32 / PASSES < 8 ? 32 / PASSES : 8, BATCH = 16;
    __shared__ u32 counts[PASSES][DIGITS][COPIES];
    const KEY *keys = static_cast<const KEY *>(input);
    for (int k = threadIdx.x; k < PASSES * DIGITS * COPIES; k += THREADS)
        (&counts[0][0][0])[k] = 0;
    __syncthreads();
    for (u32 first = blockIdx.x * THREADS * BATCH + threadIdx.x; first < n;
         first += gridDim.x * THREADS * BATCH) {
        KEY loaded[BATCH];
#pragma unroll
        for (int k = 0; k < BATCH; k++)
            loaded[k] = first + k * THREADS < n ? keys[first + k * THREADS] : KEY(0);
#pragma unroll
        for (int k = 0; k < BATCH; k++) {
            const KEY rank = rank_of(loaded[k], descending);
#pragma unroll
            for (int pass = 0; pass < PASSES; pass++)
                if (first + k * THREADS < n)
                    atomicAdd(&counts[pass][u8(rank >> 8 * pass)][threadIdx.x % COPIES], 1u);
        }
    }
    __syncthreads();
    for (int pass = 0; pass < PASSES; pass++) {
        u32 count = 0;
        for (int copy = 0; copy < COPIES; copy++)
            count += counts[pass][threadIdx.x][copy];
        if (count)
            atomicAdd(&state[u64(pass) * rows * DIGITS + threadIdx.x], count);
    }
}

// The sum of the values of the threads before this one.
__device__ __forceinline__ u64 sum_before(u64 value)
{
    __shared__ u64 totals[WARPS];
    u64 sum = value;
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        const u64 other = __shfl_up_sync(~0u, sum, distance);
        sum += threadIdx.x % WARP >= distance ? other : 0;
    }
    if (threadIdx.x % WARP == WARP - 1)
        totals[threadIdx.x / WARP] = sum;
    __syncthreads();
#pragma unroll
    for (int warp = 0; warp < WARPS - 1; warp++)
        sum += warp < threadIdx.x / WARP ? totals[warp] : 0;
    return sum - value;
}

// The lanes of the warp that have this digit. Votes are faster here than the instruction for it.
__device__ __forceinline__ u32 lanes_with(u32 digit)
{
    u32 lanes = ~0u;
#pragma unroll
    for (u32 bit = 1; bit < DIGITS; bit *= 2) {
#if defined __CUDA_ARCH__ && defined __CUDACC_RTC__
        u32 agreeing;
        asm volatile("{ .reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0;"
                     "vote.sync.ballot.b32 %0, p, 0xffffffff; @!p not.b32 %0, %0; }"
                     : "=r"(agreeing)
                     : "r"(digit), "r"(bit));
        lanes &= agreeing;
#else
        const u32 set = __ballot_sync(~0u, digit & bit);
        lanes &= digit & bit ? set : ~set;
#endif
    }
    return lanes;
}

// The keys with this thread's digit in the tiles before `tile`. `counts` has a row for each tile.
__device__ __forceinline__ u32 look_back(const volatile u32 *counts, u32 tile)
{
    constexpr int AHEAD = 4;
    u32 sum = 0;
    for (int row = int(tile) - 1;; row -= AHEAD) {
        u32 words[AHEAD];
#pragma unroll
        for (int k = 0; k < AHEAD; k++)
            words[k] = row >= k ? counts[(row - k) * DIGITS + threadIdx.x] : RUNNING;
#pragma unroll
        for (int k = 0; k < AHEAD; k++) {
            while (words[k] == 0)
                words[k] = counts[(row - k) * DIGITS + threadIdx.x];
            sum += words[k] % OWN;
            if (words[k] & RUNNING)
                return sum;
        }
    }
}

struct Shared {
    u32 places[WARPS][DIGITS]; // counts at first; then where each warp's next key of a digit goes
    u32 shifts[DIGITS];        // from a place in the tile to one in the output
    u32 tile;
    union {
        KEY keys[TILE];
#ifdef VALUE
        VALUE values[TILE];
#endif
    };
};

// A tile that is not `Full` is filled up with keys that have the last digit, and so stay at its
// end.
template <bool Full>
__device__ __forceinline__ void move_tile(Shared &shared, u32 *state, u32 size, int shift,
                                          bool descending, const KEY *keys, KEY *sorted,
                                          const void *values, void *moved)
{
    const u32 tile = shared.tile, lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const u32 first = warp * WARP * ITEMS + lane;
    const auto digit_of = [&](KEY key, u32 place) -> u32 {
        return Full || place < size ? u8(rank_of(key, descending) >> shift) : DIGITS - 1;
    };
    const u32 in_all = state[threadIdx.x];
    KEY own[ITEMS];
#pragma unroll
    for (int k = 0; k < ITEMS; k++)
        own[k] = Full || first + k * WARP < size ? keys[tile * TILE + first + k * WARP] : KEY(0);
    u32 places[ITEMS]; // the digits at first
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
        places[k] = digit_of(own[k], first + k * WARP);
        atomicAdd(&shared.places[warp][places[k]], 1u);
    }
    __syncthreads();

    volatile u32 *counts = state + 2 * DIGITS;
    u32 count = 0;
#pragma unroll
    for (int k = 0; k < WARPS; k++)
        count += shared.places[k][threadIdx.x];
    if (Full)
        counts[tile * DIGITS + threadIdx.x] = OWN | count;
    const u64 starts = sum_before(u64(in_all) << 32 | count);
    u32 place = u32(starts);
#pragma unroll
    for (int k = 0; k < WARPS; k++) {
        const u32 of_warp = shared.places[k][threadIdx.x];
        shared.places[k][threadIdx.x] = place;
        place += of_warp;
    }
    __syncthreads();

#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
        const u32 lanes = lanes_with(places[k]), leader = WARP - 1 - __clz(lanes);
        const u32 earlier = __popc(lanes & ((1u << lane) - 1));
        u32 start = 0;
        if (lane == leader)
            start = atomicAdd(&shared.places[warp][places[k]], earlier + 1);
        places[k] = __shfl_sync(~0u, start, leader) + earlier;
        shared.keys[places[k]] = own[k];
    }
#ifdef VALUE
    VALUE carried[ITEMS];
#pragma unroll
    for (int k = 0; k < ITEMS; k++)
        if (Full || first + k * WARP < size)
            carried[k] = static_cast<const VALUE *>(values)[tile * TILE + first + k * WARP];
#endif
    const u32 before = look_back(counts, tile);
    if (Full)
        counts[tile * DIGITS + threadIdx.x] = RUNNING | (before + count);
    shared.shifts[threadIdx.x] = u32(starts >> 32) + before - u32(starts);
    __syncthreads();

    u32 targets[ITEMS];
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
        const u32 at = k * THREADS + threadIdx.x;
        const KEY key = shared.keys[at];
        targets[k] = at + shared.shifts[digit_of(key, at)];
        if (Full || at < size)
            sorted[targets[k]] = key;
    }
#ifdef VALUE
    __syncthreads();
#pragma unroll
    for (int k = 0; k < ITEMS; k++)
        if (Full || first + k * WARP < size)
            shared.values[places[k]] = carried[k];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < ITEMS; k++)
        if (Full || k * THREADS + threadIdx.x < size)
            static_cast<VALUE *>(moved)[targets[k]] = shared.values[k * THREADS + threadIdx.x];
#endif
}

// `state` has the pass's counts, a row that starts with the next ticket, and a row for each tile.
extern "C" __global__ void __launch_bounds__(THREADS, 3)
    move_keys(u32 *state, u32 n, int shift, bool descending, const void *keys, void *sorted
#ifdef VALUE
              ,
              const void *values, void *moved
#endif
    )
{
#ifndef VALUE
    const void *values = nullptr;
    void *moved = nullptr;
#endif
    __shared__ Shared shared;
    if (threadIdx.x == 0)
        shared.tile = atomicAdd(&state[DIGITS], 1u);
#pragma unroll
    for (int k = 0; k < WARPS; k++)
        shared.places[k][threadIdx.x] = 0;
    __syncthreads();
    const u32 size = n - shared.tile * TILE;
    const KEY *from = static_cast<const KEY *>(keys);
    KEY *to = static_cast<KEY *>(sorted);
    if (size >= TILE)
        move_tile<true>(shared, state, TILE, shift, descending, from, to, values, moved);
    else
        move_tile<false>(shared, state, size, shift, descending, from, to, values, moved);
}
