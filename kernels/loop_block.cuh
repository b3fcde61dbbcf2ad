// A block of a loop kernel plays several blocks of a stage at a time. Each of these parts has its
// own barrier and its own piece of shared memory. This is what block.cuh needs for that.
//
// The emulator runs one block at a time, so there its one block plays all those of the kernel.

#ifdef MF_PTX

MF_INLINE char *mf_shared_memory()
{
    extern __shared__ __align__(16) char mf_dynamic_memory[];
    return mf_dynamic_memory;
}

// The same address, kept in a register. The assembler would else work it out again at each use,
// from a slow special register. A whole warp must call it.
template <class T>
MF_INLINE T *mf_remembered(T *shared)
{
    return static_cast<T *>(
        __cvta_shared_to_generic(__shfl_sync(~0u, u32(__cvta_generic_to_shared(shared)), 0)));
}

template <int Threads>
MF_INLINE u32 mf_part_number()
{
    return threadIdx.x / Threads;
}

// Barrier 0 is the whole block's.
template <int Threads>
MF_INLINE void mf_sync_part()
{
    asm volatile("barrier.sync %0, %1;" ::"r"(1 + threadIdx.x / Threads), "n"(Threads) : "memory");
}

template <int Threads>
MF_INLINE bool mf_sync_part_or(bool value)
{
    u32 any;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; barrier.red.or.pred p, %2, %3, p;"
                 "selp.u32 %0, 1, 0, p; }"
                 : "=r"(any)
                 : "r"(u32(value)), "r"(1 + threadIdx.x / Threads), "n"(Threads)
                 : "memory");
    return any;
}

#else

static thread_local u32 mf_emulated_threads; // of each block that is played

MF_INLINE char *mf_shared_memory()
{
    alignas(16) static thread_local char memory[4][MF_EMULATED_SHARED_BYTES];
    return memory[threadIdx.x / mf_emulated_threads];
}

template <class T>
MF_INLINE T *mf_remembered(T *shared)
{
    return shared;
}

// The same place in the shared memory of another block of the cluster.
template <class T>
MF_INLINE T *mf_in_block(T *address, u32 block)
{
    const i64 blocks = i64(block) - threadIdx.x / mf_emulated_threads;
    return reinterpret_cast<T *>(u64(address) + blocks * MF_EMULATED_SHARED_BYTES);
}

template <int Threads>
MF_INLINE u32 mf_part_number()
{
    return threadIdx.x % mf_emulated_threads / Threads;
}

template <int Threads, bool WholeBlock = false>
inline bool mf_sync_part_or(bool value)
{
    static thread_local volatile struct {
        u32 arrived, rounds;
        bool any, result;
    } barriers[1024 / Threads];
    auto &barrier = barriers[threadIdx.x / Threads];
    const u32 round = barrier.rounds;
    barrier.any = barrier.any || value;
    barrier.arrived = (barrier.arrived + 1) % Threads;
    if (barrier.arrived == 0) {
        barrier.result = barrier.any;
        barrier.any = false;
        barrier.rounds = round + 1;
    }
    while (barrier.rounds == round)
        __nanosleep(0);
    return barrier.result;
}

template <int Threads, bool WholeBlock = false>
MF_INLINE void mf_sync_part()
{
    mf_sync_part_or<Threads, WholeBlock>(false);
}

#endif
