// Noticing mf_cancel. The host sets a word in the fault record (src/core/streams/fault.h). Threads
// may see it at different times, so those that meet at a barrier must agree before they leave.

enum {
    MF_RECORD_STOP = 8 // the word's place in the record
};

// Reads the record itself, which is slow on a GPU.
MF_INLINE bool mf_reads_stop(const volatile u64 *record)
{
#ifdef MF_PTX
    return record[MF_RECORD_STOP] != 0;
#else
    return __builtin_expect(__atomic_load_n(record + MF_RECORD_STOP, __ATOMIC_RELAXED) != 0, 0);
#endif
}

#ifdef MF_PTX

// The latest answers from the host, each a hash of the record's address and the time.
static __device__ u64 mf_stop_answers[8];

// The record lies across the bus, so one thread reads it for all. A "no" holds for 2^20 ns. A "yes"
// holds for 2^17 ns, and the host waits longer than that before it uses the record again.
MF_INLINE bool mf_is_stopped(const volatile u64 *record)
{
    const u64 key = u64(record) * 0x9e3779b97f4a7c15ULL;
    u64 *answer = mf_stop_answers + (key >> 61);
    const u64 seen = *static_cast<volatile u64 *>(answer);
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    const u64 no = key + (now >> 20), yes = ~(key + (now >> 17));
    if (seen == no || seen == yes)
        return seen == yes;
    const bool leads_warp = __ffs(__activemask()) - 1 == threadIdx.x % 32;
    if (!leads_warp || atomicCAS(answer, seen, no) != seen || !mf_reads_stop(record))
        return false;
    *static_cast<volatile u64 *>(answer) = yes;
    return true;
}

// One thread's view of the record, which it consults once in 2^16 clock cycles.
struct mf_watch {
    static constexpr u32 interval = 1 << 16;
    u32 asked_at;
    u32 iterations = 0;

    static MF_INLINE u32 cycles()
    {
        u32 count;
        asm volatile("mov.u32 %0, %%clock;" : "=r"(count));
        return count;
    }

    // Starts the first interval. With `at_once`, the next call of `stops` asks.
    MF_INLINE void start(bool at_once)
    {
        asked_at = cycles() - (at_once ? interval : 0);
    }

    MF_INLINE bool stops(const volatile u64 *record)
    {
        const u32 now = cycles();
        if (now - asked_at < interval)
            return false;
        if (mf_is_stopped(record))
            return true;
        asked_at = now;
        return false;
    }
};

#else

MF_INLINE bool mf_is_stopped(const volatile u64 *record)
{
    return mf_reads_stop(record);
}

struct mf_watch {
    u32 iterations = 0;

    MF_INLINE void start(bool)
    {
    }

    MF_INLINE bool stops(const volatile u64 *record)
    {
        return mf_is_stopped(record);
    }
};

#endif

// Counts a loop's iteration, and tells whether it may have another. A failed check also ends a loop
// with a condition, which might else hold for ever. That takes a read of the record itself, so it
// is looked for only now and then.
MF_INLINE bool mf_step_loop(const mf_guard &guard, i64 *counter, bool first, u64 max,
                            bool conditional)
{
    const i64 before = first ? -1 : *counter;
#if defined MF_LOOP_KERNEL && !defined MF_CPU
    const bool ends = false; // every thread runs the step, so loop_gpu.cuh asks for them all
#else
    // This comes before the counter's store, so that its load and the counter's overlap.
    const bool ends =
        mf_is_stopped(guard.record) || (conditional && u64(before) % 32 == 30 && guard.record[0]);
#endif
    *counter = before + 1;
    return u64(before + 1) < max && !ends;
}

// The test that a restricted state's kernels make in their loops. It is no code unless `Stoppable`.
template <bool Stoppable>
struct mf_stopper {
    const volatile u64 *record;
    mf_watch watch;

    MF_INLINE mf_stopper(const volatile u64 *fault, bool at_once = false) : record(fault)
    {
        if constexpr (Stoppable)
            watch.start(at_once);
    }

    MF_INLINE bool stops()
    {
        if constexpr (Stoppable)
            return watch.stops(record);
        else
            return false;
    }

    // For a loop whose iterations are short. `Period` is a power of two.
    template <u32 Period>
    MF_INLINE bool stops_every()
    {
        return ++watch.iterations % Period == 0 && stops();
    }
};

// Where the part of a loop that starts at `from` ends. The part runs with no test in it, so that it
// can be unrolled and vectorised. `span` has the sign of the step.
template <class Counter>
MF_INLINE Counter mf_strip_end(Counter from, Counter stop, i64 span)
{
    const i64 rest = i64(stop) - i64(from);
    return (span > 0 ? rest > span : rest < span) ? Counter(from + span) : stop;
}
