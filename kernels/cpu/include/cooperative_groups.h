// Cooperative groups within a thread block. Every group inside a warp is a mask of lanes.
#pragma once

namespace cooperative_groups
{

// clang-format off
class thread_block
{
  public:
    static void sync() { __syncthreads(); }
    static unsigned thread_rank() { return mf_cpu::rank(); }
    static unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
    static unsigned size() { return num_threads(); }
    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 dim_threads() { return blockDim; }
    static dim3 group_dim() { return blockDim; }
};

class grid_group
{
    typedef unsigned long long count;

  public:
    MF_REFUSED("grid synchronisation") static void sync();
    static bool is_valid() { return false; }
    static count num_blocks() { return count(gridDim.x) * gridDim.y * gridDim.z; }
    static count block_rank()
    {
        return (count(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    }
    static count thread_rank() { return block_rank() * thread_block::size() + mf_cpu::rank(); }
    static count num_threads() { return num_blocks() * thread_block::size(); }
    static count size() { return num_threads(); }
    static dim3 block_index() { return blockIdx; }
    static dim3 dim_blocks() { return gridDim; }
    static dim3 group_dim() { return gridDim; }
};

inline thread_block this_thread_block() { return {}; }
inline grid_group this_grid() { return {}; }
// clang-format on

class coalesced_group
{
  public:
    unsigned mf_lanes;
    unsigned mf_meta_rank = 0;
    unsigned mf_meta_size = 1;

    // clang-format off
    void sync() const { __syncwarp(mf_lanes); }
    unsigned thread_rank() const { return __popc(mf_lanes & ((1U << mf_cpu::lane()) - 1)); }
    unsigned num_threads() const { return __popc(mf_lanes); }
    unsigned size() const { return num_threads(); }
    unsigned meta_group_rank() const { return mf_meta_rank; }
    unsigned meta_group_size() const { return mf_meta_size; }
    int any(int predicate) const { return __any_sync(mf_lanes, predicate); }
    int all(int predicate) const { return __all_sync(mf_lanes, predicate); }
    unsigned ballot(int predicate) const { return as_ranks(__ballot_sync(mf_lanes, predicate)); }
    // clang-format on

    template <class Value>
    unsigned match_any(Value value) const
    {
        return as_ranks(__match_any_sync(mf_lanes, value));
    }

    template <class Value>
    unsigned match_all(Value value, int &same) const
    {
        return as_ranks(__match_all_sync(mf_lanes, value, &same));
    }

    template <class Value>
    Value shfl(Value value, unsigned source) const
    {
        unsigned lane = lane_of(source % size());
        char *bytes = reinterpret_cast<char *>(&value);
        for (size_t at = 0; at < sizeof value; at += 8) {
            size_t count = min(sizeof value - at, size_t(8));
            unsigned long long word = 0;
            memcpy(&word, bytes + at, count);
            word = mf_cpu::shuffle(mf_lanes, word, lane);
            memcpy(bytes + at, &word, count);
        }
        return value;
    }

    template <class Value>
    Value shfl_up(Value value, unsigned delta) const
    {
        return shfl_within(value, thread_rank() - delta);
    }

    template <class Value>
    Value shfl_down(Value value, unsigned delta) const
    {
        return shfl_within(value, thread_rank() + delta);
    }

    template <class Value>
    Value shfl_xor(Value value, unsigned flip) const
    {
        return shfl_within(value, thread_rank() ^ flip);
    }

    // The tile of `size` threads that holds the caller.
    coalesced_group mf_tile(unsigned size) const
    {
        unsigned index = thread_rank() / size;
        unsigned lanes = 0;
        for (unsigned rank = index * size; rank < min((index + 1) * size, num_threads()); rank++)
            lanes |= 1U << lane_of(rank);
        return {lanes, index, (num_threads() + size - 1) / size};
    }

  private:
    unsigned lane_of(unsigned rank) const
    {
        unsigned first = __builtin_ctz(mf_lanes);
        unsigned run = mf_lanes >> first;
        return run & (run + 1) ? __fns(mf_lanes, 0, rank + 1) : first + rank;
    }

    unsigned as_ranks(unsigned lanes) const
    {
        unsigned ranks = 0;
        for (unsigned rank = 0; rank < size(); rank++)
            ranks |= (lanes >> lane_of(rank) & 1) << rank;
        return ranks;
    }

    template <class Value>
    Value shfl_within(Value value, unsigned source) const
    {
        return shfl(value, source < size() ? source : thread_rank());
    }
};

template <unsigned Size, class Parent = void>
class thread_block_tile;

template <unsigned Size>
class thread_block_tile<Size, void> : public coalesced_group
{
    static_assert(Size && !(Size & (Size - 1)), "a tile's size must be a power of two");
    static_assert(Size <= 32, "a tile of more than 32 threads cannot run on the CPU back end");

  public:
    // clang-format off
    static constexpr unsigned num_threads() { return Size; }
    static constexpr unsigned size() { return Size; }
    // clang-format on
};

template <unsigned Size, class Parent>
class thread_block_tile : public thread_block_tile<Size, void>
{
};

// The whole block, or lanes of a warp.
class thread_group
{
  public:
    coalesced_group mf_part{0};

    // clang-format off
    thread_group(thread_block) {}
    thread_group(const coalesced_group &part) : mf_part(part) {}
    bool mf_whole() const { return mf_part.mf_lanes == 0; }
    void sync() const { mf_whole() ? __syncthreads() : mf_part.sync(); }
    unsigned thread_rank() const { return mf_whole() ? mf_cpu::rank() : mf_part.thread_rank(); }
    unsigned num_threads() const { return mf_whole() ? thread_block::size() : mf_part.size(); }
    unsigned size() const { return num_threads(); }
    // clang-format on
};

inline coalesced_group coalesced_threads(int line = __builtin_LINE())
{
    return {__activemask(line)};
}

inline thread_block_tile<1> this_thread()
{
    return {{1U << mf_cpu::lane()}};
}

inline coalesced_group tiled_partition(const thread_group &parent, unsigned size)
{
    if (size == 0 || size > 32 || (size & (size - 1)))
        mf_cpu::fail("a tile's size must be a power of two, up to 32");
    if (!parent.mf_whole())
        return parent.mf_part.mf_tile(size);
    return {~0U >> (32 - size) << (mf_cpu::lane() & -size), mf_cpu::rank() / size,
            (thread_block::size() + size - 1) / size};
}

template <unsigned Size, class Parent>
inline thread_block_tile<Size, Parent> tiled_partition(const Parent &parent)
{
    return {{tiled_partition(parent, Size)}};
}

template <class Label>
inline coalesced_group labeled_partition(const coalesced_group &parent, Label label)
{
    return {__match_any_sync(parent.mf_lanes, label)};
}

inline coalesced_group binary_partition(const coalesced_group &parent, bool predicate)
{
    return labeled_partition(parent, predicate);
}

// clang-format off
template <class Group> inline void sync(const Group &group) { group.sync(); }
template <class Group> inline auto thread_rank(const Group &group) { return group.thread_rank(); }
template <class Group> inline auto group_size(const Group &group) { return group.size(); }

#define MF_OPERATOR(name, result)                                                                  \
    template <class Value>                                                                         \
    struct name { Value operator()(Value a, Value b) const { return result; } };
MF_OPERATOR(plus, a + b)
MF_OPERATOR(less, b < a ? b : a)
MF_OPERATOR(greater, a < b ? b : a)
MF_OPERATOR(bit_and, a & b)
MF_OPERATOR(bit_or, a | b)
MF_OPERATOR(bit_xor, a ^ b)
// clang-format on

} // namespace cooperative_groups
