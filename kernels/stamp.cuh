// The one-thread kernel that runs between the nodes of a timed graph. It follows stamp.h. It reads
// the clock first and last, so that its own work is charged to no node.

#ifdef MF_CPU

#define MF_STAMP_FUNCTION static inline

MF_STAMP_FUNCTION mf_stamp_word mf_clock(const mf_stamp &stamp)
{
    return reinterpret_cast<unsigned long (*)()>(stamp.host_clock)();
}

#else

#define MF_STAMP_FUNCTION static __device__ __forceinline__

MF_STAMP_FUNCTION mf_stamp_word mf_clock(const mf_stamp &)
{
    mf_stamp_word now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now) : : "memory");
    return now;
}

#endif

MF_STAMP_FUNCTION void mf_take_stamp(const mf_stamp &stamp)
{
    const mf_stamp_word now = mf_clock(stamp);
    auto *header = reinterpret_cast<mf_stamp_header *>(stamp.record);
    auto *totals = reinterpret_cast<mf_node_total *>(header + 1);
    auto *log = reinterpret_cast<mf_logged_call *>(totals + stamp.node_count);
    const bool shut = stamp.gate && *reinterpret_cast<const long long *>(stamp.gate) == 0;
    if (stamp.kind == MF_STAMP_FIRST) {
        *header = {now, now, 0};
        for (mf_stamp_word node = 0; node < stamp.node_count; node++)
            totals[node] = {0, 0};
    } else if (stamp.kind == MF_STAMP_NODE && !shut) {
        // The driver may set a GPU's clock back.
        const mf_stamp_word end = now > header->start ? now : header->start;
        totals[stamp.node].calls++;
        totals[stamp.node].time += end - header->start;
        if (header->logged < stamp.log_capacity && header->start >= header->origin)
            log[header->logged++] = {stamp.node, header->start - header->origin,
                                     end - header->origin};
    }
    header->start = mf_clock(stamp);
}

#ifdef MF_CPU

extern "C" __attribute__((visibility("default"))) void mf_generated(const void *arguments,
                                                                    unsigned long, unsigned long)
{
    mf_take_stamp(*static_cast<const mf_stamp *>(arguments));
}

#else

extern "C" __global__ void mf_generated(const mf_stamp stamp)
{
    mf_take_stamp(stamp);
}

#endif
