// The mover. It follows mover.h.

#ifdef MF_CPU
#define MF_MOVER_FUNCTION static inline __attribute__((always_inline))
#else
#define MF_MOVER_FUNCTION static __device__ __forceinline__
#endif

typedef unsigned long long u64;

// Moves every `step`th unit from `first` up to `end`.
template <class Unit>
MF_MOVER_FUNCTION void mf_move_units(const mf_move &move, const Unit *value, u64 first, u64 end,
                                     u64 step)
{
    Unit *__restrict__ target = reinterpret_cast<Unit *>(move.target);
    const Unit *__restrict__ source = reinterpret_cast<const Unit *>(move.source);
    const u64 value_units = move.value_units;
    const bool one_row = move.row_length == move.total;
    if (one_row && value_units == 0) {
        for (u64 i = first; i < end; i += step)
            target[i] = source[i];
    } else if (one_row && value_units == 1) {
        const Unit only = value[0];
        for (u64 i = first; i < end; i += step)
            target[i] = only;
    } else {
        for (u64 i = first; i < end; i += step) {
            u64 to = i % move.row_length, from = to, row = i / move.row_length;
            for (int k = 0; k < MF_MOVER_DIMENSIONS && row; row /= move.extents[k++]) {
                to += row % move.extents[k] * move.target_strides[k];
                from += row % move.extents[k] * move.source_strides[k];
            }
            if (value_units)
                target[to] = value[i % value_units];
            else
                target[to] = source[from];
        }
    }
}

MF_MOVER_FUNCTION void mf_move_part(const mf_move &move, u64 first, u64 end, u64 step)
{
    if (move.unit_bytes == 1)
        mf_move_units(move, move.value.of_1, first, end, step);
    else if (move.unit_bytes == 2)
        mf_move_units(move, move.value.of_2, first, end, step);
    else if (move.unit_bytes == 4)
        mf_move_units(move, move.value.of_4, first, end, step);
    else
        mf_move_units(move, move.value.of_8, first, end, step);
}

#ifdef MF_CPU

extern "C" __attribute__((visibility("default"))) void mf_generated(const void *arguments,
                                                                    u64 block, u64 blocks)
{
    const mf_move &move = *static_cast<const mf_move *>(arguments);
    const u64 share = (move.total + blocks - 1) / blocks, end = (block + 1) * share;
    mf_move_part(move, block * share, end < move.total ? end : move.total, 1);
}

#else

extern "C" __global__ void mf_generated(const mf_move move)
{
    mf_move_part(move, u64(blockIdx.x) * blockDim.x + threadIdx.x, move.total,
                 u64(gridDim.x) * blockDim.x);
}

#endif
