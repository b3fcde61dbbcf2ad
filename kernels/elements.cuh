// The element types that C++ lacks: 16-bit floats, and records, which are complex numbers, vectors,
// matrices and structs. It follows range.cuh.

// ---- 16-bit floats ----

// Rounds towards the neighbour whose last bit is set, so that a second rounding to fewer bits gives
// what a single one would.
MF_INLINE f32 mf_round_to_odd(f64 x)
{
    const f32 nearest = f32(x);
    const bool beyond = x < 0 ? nearest < x : nearest > x;
    return mf_bits<f32>((mf_bits<u32>(nearest) - beyond) | u32(nearest != x));
}

// Drops the last `count` bits, rounding to nearest even.
MF_INLINE u32 mf_round_off(u32 bits, int count)
{
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

struct f16 {
    u16 bits;

    f16() = default;

#ifdef MF_PTX
    MF_INLINE f16(f32 x)
    {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    }

    MF_INLINE operator f32() const
    {
        f32 x;
        asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
        return x;
    }
#else
    // Adding 0.5 leaves a subnormal's units, rounded, in the low bits.
    MF_INLINE f16(f32 x)
    {
        const u32 sign = mf_bits<u32>(x) >> 31 << 15;
        const u32 size = mf_bits<u32>(x) & 0x7fffffff;
        const u32 subnormal = mf_bits<u32>(mf_bits<f32>(size) + 0.5f) - 0x3f000000;
        const u32 finite = size < 0x38800000 ? subnormal : mf_round_off(size - 0x38000000, 13);
        bits = u16(size > 0x7f800000 ? 0x7fff : sign | (finite < 0x7c00 ? finite : 0x7c00));
    }

    MF_INLINE operator f32() const
    {
        const u32 size = bits & 0x7fff;
        const u32 subnormal = mf_bits<u32>(f32(i32(size)) * 0x1p-24f);
        const u32 normal = (size << 13) + (size < 0x7c00 ? 0x38000000 : 0x70000000);
        return mf_bits<f32>(u32(bits >> 15) << 31 | (size < 0x400 ? subnormal : normal));
    }
#endif

    template <class Number>
    MF_INLINE f16(Number x) : f16(mf_round_to_odd(f64(x)))
    {
    }
};

struct bf16 {
    u16 bits;

    bf16() = default;

    MF_INLINE bf16(f32 x) : bits(u16(x != x ? 0x7fff : mf_round_off(mf_bits<u32>(x), 16)))
    {
    }

    template <class Number>
    MF_INLINE bf16(Number x) : bf16(mf_round_to_odd(f64(x)))
    {
    }

    // With a shift, NVRTC widens each load by itself, and no longer joins neighbouring ones.
    MF_INLINE operator f32() const
    {
#ifdef MF_PTX
        f32 x;
        asm("mov.b32 %0, {0, %1};" : "=f"(x) : "h"(bits));
        return x;
#else
        return mf_bits<f32>(u32(bits) << 16);
#endif
    }
};

// ---- Records ----

// In memory, a record is bytes. `Parts` name its numbers and its padding.
template <int Size, int Alignment, class... Parts>
struct alignas(Alignment) mf_record {
    u8 bytes[Size];
};

// The number at a byte offset of a record.
template <class T, int Offset, class Record>
MF_INLINE T &mf_part_of(Record &record)
{
#ifdef MF_CPU
    // Keeps GCC from vectorising a loop over large records, which can take it minutes.
    if constexpr (sizeof record > 32)
        asm volatile("");
#endif
    return *(T *)(record.bytes + Offset);
}

// One number of a record that is held in registers. Each is loaded if it is used, and stored if it
// was set.
template <class T, int Offset>
struct mf_part {
    mf_register_element<T> held;

    template <class Record>
    MF_INLINE void load(const Record *from)
    {
        held.value = mf_part_of<T, Offset>(*from);
    }

    template <class Record>
    MF_INLINE void store(Record *to) const
    {
        held.store(&mf_part_of<T, Offset>(*to));
    }

    template <class Record>
    MF_INLINE void copy_to(Record &to) const
    {
        mf_part_of<T, Offset>(to) = held.value;
    }

    template <class Record>
    MF_INLINE void copy_from(const Record &from)
    {
        held.set(mf_part_of<T, Offset>(from));
    }
};

template <class T>
using mf_complex = mf_record<2 * sizeof(T), 2 * sizeof(T), mf_part<T, 0>, mf_part<T, sizeof(T)>>;

template <int Size, int Alignment, class... Parts>
struct mf_register_element<mf_record<Size, Alignment, Parts...>> : Parts... {
    typedef mf_record<Size, Alignment, Parts...> record;

    MF_INLINE void load(const record *from)
    {
        (Parts::load(from), ...);
    }

    MF_INLINE void store(record *to) const
    {
        (Parts::store(to), ...);
    }

    MF_INLINE record get() const
    {
        record whole;
        (Parts::copy_to(whole), ...);
        return whole;
    }

    MF_INLINE void set(const record &to)
    {
        (Parts::copy_from(to), ...);
    }

    template <class T, int Offset>
    MF_INLINE T get() const
    {
        return mf_part<T, Offset>::held.get();
    }

    template <class T, int Offset>
    MF_INLINE void set(T to)
    {
        mf_part<T, Offset>::held.set(to);
    }
};

template <int Size, int Alignment, class... Parts>
struct mf_memory_element<mf_record<Size, Alignment, Parts...>> {
    typedef mf_record<Size, Alignment, Parts...> record;
    record *address;

    MF_INLINE record get() const
    {
        return *address;
    }

    MF_INLINE void set(const record &to)
    {
        *address = to;
    }

    template <class T, int Offset>
    MF_INLINE T get() const
    {
        return mf_part_of<T, Offset>(*address);
    }

    template <class T, int Offset>
    MF_INLINE void set(T to)
    {
        mf_part_of<T, Offset>(*address) = to;
    }
};

// A value among a task's words, of which it takes as many as it needs.
template <class T>
MF_INLINE T mf_value_at(const u64 *w)
{
    struct {
        u64 w[(sizeof(T) + 7) / 8];
    } words;
    MF_UNROLL for (int k = 0; k < int(sizeof words / 8); k++) words.w[k] = w[k];
    return mf_bits<T>(words);
}
