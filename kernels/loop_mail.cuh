// How the blocks of a loop kernel hand each other the results of their folds. A message is its own
// signal, so that an exchange takes one trip and leaves the caches alone.
//
// In each exchange every block sends, and waits for all messages. So no block is more than one
// exchange ahead of another, and two boxes, used in turn, are enough.
//
// A whole warp receives together. Lanes that left a wait one by one would stay apart, and the
// shuffles that follow would then take half a microsecond longer.

// Through the workspace. A word travels with the number of its exchange, which goes on counting
// from one launch to the next. With `Orders`, the sender's block has written all that it had to.
template <int Span, int Words>
struct mf_grid_mail {
    static constexpr int targets = MF_LOOP_GRID_COPIES;
    struct Memory {
    };
    struct alignas(16) Letter {
        u64 word, exchange;
    };

    u64 workspace;
    u64 exchange;
    u32 target; // whose copies this block reads
    u32 phase;  // the count of arrivals at barriers, of which only the top bit matters

    MF_INLINE void open(Memory &, u64 address, u32, u32 block)
    {
        workspace = address;
        exchange = *mf_address<u64>(workspace) + 1;
        target = block % targets;
        phase = *arrivals();
    }

    MF_INLINE volatile u32 *arrivals() const
    {
        return mf_address<volatile u32>(workspace + sizeof exchange);
    }

    // One thread of each block calls it. The blocks' shares add up to the top bit.
    MF_INLINE void meet(u32 block, u32 blocks)
    {
        const u32 share = block ? 1 : (1U << 31) - (blocks - 1);
        u32 seen;
#ifdef MF_PTX
        asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(arrivals()), "r"(share)
                     : "memory");
#else
        *arrivals() = *arrivals() + share;
#endif
        for (;;) {
#ifdef MF_PTX
            asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
                         : "=r"(seen)
                         : "l"(arrivals())
                         : "memory");
#else
            __nanosleep(0);
            seen = *arrivals();
#endif
            if ((seen ^ phase) >> 31)
                break;
        }
        phase = seen;
    }

    // After an exchange, by which all have read the number.
    MF_INLINE void close(bool leads)
    {
        if (leads)
            *mf_address<u64>(workspace) = exchange;
    }

    MF_INLINE Letter *letter(u32 copy, u32 entry, int word) const
    {
        return mf_address<Letter>(workspace + MF_WORKSPACE_HEADER) +
               (((u32(exchange) % 2 * Words + word) * targets + copy) * MF_LOOP_PARTIALS(Span) +
                entry);
    }

    template <bool Orders>
    static MF_INLINE void store(Letter *to, Letter letter)
    {
#ifdef MF_PTX
#define MF_STORE(order)                                                                            \
    asm volatile("{ .reg .b128 t; mov.b128 t, {%1, %2}; st." order                                 \
                 ".gpu.global.b128 [%0], t; }" ::"l"(to),                                          \
                 "l"(letter.word), "l"(letter.exchange)                                            \
                 : "memory")
        if constexpr (Orders)
            MF_STORE("release");
        else
            MF_STORE("relaxed");
#else
        *to = letter;
#endif
    }

    template <bool Orders>
    static MF_INLINE Letter load(const Letter *from)
    {
        Letter letter;
#ifdef MF_PTX
#define MF_LOAD(order)                                                                             \
    asm volatile("{ .reg .b128 t; ld." order ".gpu.global.b128 t, [%2]; mov.b128 {%0, %1}, t; }"   \
                 : "=l"(letter.word), "=l"(letter.exchange)                                        \
                 : "l"(from)                                                                       \
                 : "memory")
        if constexpr (Orders)
            MF_LOAD("acquire");
        else
            MF_LOAD("relaxed");
#else
        __nanosleep(0);
        letter = *from;
#endif
        return letter;
    }

    template <bool Orders, int Count>
    MF_INLINE void send(Memory &, u32 entry, u32 copy, const mf_words<Count> &message)
    {
        store<Orders>(letter(copy, entry, 0), {message.w[0], exchange});
        MF_UNROLL for (int k = 1; k < Count; k++)
            store<false>(letter(copy, entry, k), {message.w[k], exchange});
    }

    // The emulator's cluster uses this mail, where a plain store will do.
    template <class T>
    MF_INLINE void send_element(Memory &, T &element, u32 block, T value)
    {
#ifndef MF_PTX
        *mf_in_block(&element, block) = value;
#endif
    }

    // All threads call this between sending and receiving, with the bytes that the block gets.
    MF_INLINE void expect(Memory &, u32, u32)
    {
    }

    template <bool Orders, int Count>
    MF_INLINE mf_words<Count> receive(Memory &, u32 entry)
    {
        mf_words<Count> message;
        for (;;) {
            bool complete = true;
            MF_UNROLL for (int k = Count - 1; k >= 0; k--)
            {
                const Letter found = k ? load<false>(letter(target, entry, k))
                                       : load<Orders>(letter(target, entry, k));
                message.w[k] = found.word;
                complete &= found.exchange == exchange;
            }
            if (__all_sync(~0u, complete))
                return message;
        }
    }
};

// Within one block, where the first warp both sends and receives.
template <int Words>
struct mf_block_mail {
    static constexpr int targets = 1;
    struct Memory {
        u64 box[Words][MF_WARP];
    };

    u32 exchange;

    MF_INLINE void open(Memory &, u64, u32, u32)
    {
        exchange = 0;
    }

    MF_INLINE void close(bool)
    {
    }

    template <bool Orders, int Count>
    MF_INLINE void send(Memory &memory, u32 entry, u32, const mf_words<Count> &message)
    {
        MF_UNROLL for (int k = 0; k < Count; k++) memory.box[k][entry] = message.w[k];
    }

    MF_INLINE void expect(Memory &, u32, u32)
    {
        __syncwarp();
    }

    template <bool Orders, int Count>
    MF_INLINE mf_words<Count> receive(Memory &memory, u32 entry)
    {
        mf_words<Count> message;
        MF_UNROLL for (int k = 0; k < Count; k++) message.w[k] = memory.box[k][entry];
        return message;
    }
};

template <int Span, int Words>
struct mf_mail_for {
    typedef mf_grid_mail<Span, Words> type;
};

template <int Words>
struct mf_mail_for<MF_BLOCK_SPAN, Words> {
    typedef mf_block_mail<Words> type;
};

#ifdef MF_PTX

// A release is slow, and after the block's own barrier one warp's serves for all.
MF_INLINE void mf_sync_cluster(bool releases)
{
    if (releases)
        asm volatile("barrier.cluster.arrive.release;" ::: "memory");
    else
        asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
    asm volatile("barrier.cluster.wait;" ::: "memory");
}

// Straight into each block's shared memory, where a transaction barrier counts the bytes.
template <int Words>
struct mf_cluster_mail {
    static constexpr int targets = MF_LOOP_CLUSTER_BLOCKS;
    struct Memory {
        u64 barriers[2];
        u64 boxes[2][Words][MF_LOOP_CLUSTER_PARTIALS];
    };

    u32 exchange;

    template <class T>
    static MF_INLINE u32 local(const T &word)
    {
        return u32(__cvta_generic_to_shared(&word));
    }

    template <class T>
    static MF_INLINE u32 in_block(const T &word, u32 block)
    {
        u32 address;
        asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(local(word)), "r"(block));
        return address;
    }

    MF_INLINE void open(Memory &memory, u64, u32 thread, u32)
    {
        exchange = 0;
        if (thread == 0) // synccheck loses track if two threads each take one
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;"
                         "mbarrier.init.shared::cta.b64 [%0 + 8], 1;"
                         "fence.mbarrier_init.release.cluster;" ::"r"(local(memory.barriers))
                         : "memory");
    }

    MF_INLINE void close(bool)
    {
    }

    // The element has 4 or 8 bytes, which count towards the next exchange.
    template <class T>
    MF_INLINE void send_element(Memory &memory, T &element, u32 block, T value)
    {
        const u32 to = in_block(element, block),
                  barrier = in_block(memory.barriers[exchange % 2], block);
#define MF_SEND "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes"
        if constexpr (sizeof value == 4)
            asm volatile(MF_SEND ".b32 [%0], %1, [%2];" ::"r"(to), "r"(mf_bits<u32>(value)),
                         "r"(barrier)
                         : "memory");
        else
            asm volatile(MF_SEND ".b64 [%0], %1, [%2];" ::"r"(to), "l"(mf_bits<u64>(value)),
                         "r"(barrier)
                         : "memory");
    }

    template <bool Orders, int Count>
    MF_INLINE void send(Memory &memory, u32 entry, u32 target, const mf_words<Count> &message)
    {
        MF_UNROLL for (int k = 0; k < Count; k++)
            send_element(memory, memory.boxes[exchange % 2][k][entry], target, message.w[k]);
    }

    MF_INLINE void expect(Memory &memory, u32 thread, u32 bytes)
    {
        if (thread == 0)
            asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(
                             local(memory.barriers[exchange % 2])),
                         "r"(bytes)
                         : "memory");
    }

    template <bool Orders, int Count>
    MF_INLINE mf_words<Count> receive(Memory &memory, u32 entry)
    {
        for (;;) {
            u32 complete;
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                         "selp.u32 %0, 1, 0, p; }"
                         : "=r"(complete)
                         : "r"(local(memory.barriers[exchange % 2])), "r"(exchange / 2 % 2)
                         : "memory");
            if (complete)
                break;
        }
        mf_words<Count> message;
        MF_UNROLL for (int k = 0; k < Count; k++) message.w[k] =
            memory.boxes[exchange % 2][k][entry];
        return message;
    }
};

template <int Words>
struct mf_mail_for<MF_CLUSTER_SPAN, Words> {
    typedef mf_cluster_mail<Words> type;
};

#endif
