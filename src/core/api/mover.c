#include "core/api/mover.h"

#include "../../../kernels/mover.h"
#include "base/embedded.h"
#include "base/powers.h"
#include "core/api/builtin.h"
#include "core/api/scope.h"
#include "core/compile/kernel.h"
#include "core/data/data.h"
#include "core/device/place.h"
#include "core/state/thread.h"

enum {
    GPU_THREADS = 256,
    GPU_BLOCKS = 4096,
    CPU_UNITS = 1 << 14 /* the least that is worth a block */
};

_Static_assert(sizeof((mf_move *)0)->value >= MF_MAX_ELEMENT_BYTES, "a fill's value must fit");
_Static_assert(MF_MOVER_DIMENSIONS + 1 >= MF_MAX_RANK, "a tile's rows must fit");

mf_status mf_mover_generate(mf_kernel **out)
{
    mf_text source = {0};
    mf_text_put(&source, mf_embedded_find("kernels/mover.h")->text);
    mf_text_put(&source, mf_embedded_find("kernels/mover.cuh")->text);
    mf_status status = mf_text_status(&source);
    if (status == MF_OK)
        status = mf_kernel_generate(source.items, "fill and copy", sizeof(mf_move), out);
    mf_text_free(&source);
    return status;
}

bool mf_is_mover(const mf_kernel *kernel)
{
    return kernel->argument_bytes == sizeof(mf_move) && !kernel->linkage.fault;
}

static mf_kernel *mover_of(const mf_scope *scope, const mf_data *data)
{
    mf_kernel *mover = data->datum->mover;
    const mf_device *device = mover ? mf_current_place(scope->context)->device : NULL;
    return mover && mover->unit->program->saved_backend == device->backend ? mover : NULL;
}

/* Contiguous data takes the shape of the other side, or is one row. */
static void describe_rows(const mf_data *target, const mf_data *source, mf_move *move)
{
    uint64_t units = target->datum->element_size / move->unit_bytes;
    move->total = move->row_length = target->count * units;
    const mf_data *tile = mf_is_contiguous(target->region) ? source : target;
    if (mf_is_contiguous(tile->region))
        return;
    const mf_shape *shape = &tile->shape;
    uint64_t packed = move->row_length = shape->extents[shape->rank - 1] * units;
    for (uint32_t k = 0; k + 1 < shape->rank; packed *= move->extents[k++]) {
        uint32_t dimension = shape->rank - 2 - k;
        move->extents[k] = shape->extents[dimension];
        move->target_strides[k] =
            mf_is_contiguous(target->region) ? packed : target->shape.strides[dimension] * units;
        move->source_strides[k] =
            mf_is_contiguous(source->region) ? packed : source->shape.strides[dimension] * units;
    }
}

static mf_launch_shape shape_for(const mf_device *device, uint64_t total)
{
    bool on_host = device->backend->host_addressable;
    uint64_t blocks = on_host ? mf_clamp(total / CPU_UNITS, 1, MF_CPU_BLOCKS)
                              : mf_min(mf_divide_up(total, GPU_THREADS), GPU_BLOCKS);
    return (mf_launch_shape){.grid = {(uint32_t)blocks, 1, 1},
                             .block = {on_host ? 1 : GPU_THREADS, 1, 1}};
}

/* One of `source` and `value` is NULL. */
static mf_status submit(mf_scope *scope, mf_kernel *mover, const mf_data *target,
                        const mf_data *source, const void *value)
{
    mf_operand operands[2];
    mf_move move = {.target = target->byte_offset,
                    .source = source ? source->byte_offset : 0,
                    .unit_bytes = mf_min(mf_type_alignment(target->shape.type), sizeof(uint64_t))};
    mf_task_options options = {.name = source ? "copy" : "fill", .section = mf_this_thread.section};
    mf_task_request request = {
        .task = {.kernel = mover, .use_count = source ? 2 : 1, .byte_count = sizeof move},
        .options = &options,
        .operands = operands,
        .arguments = &move};
    MF_TRY(mf_scope_admit(scope, &options, &request.detail.place));
    MF_TRY(mf_operand_of(scope->context, target, MF_WRITE, offsetof(mf_move, target), operands));
    if (value) {
        move.value_units = target->datum->element_size / move.unit_bytes;
        memcpy(&move.value, value, target->datum->element_size);
    } else {
        MF_TRY(mf_operand_of(scope->context, source, MF_READ, offsetof(mf_move, source),
                             operands + 1));
    }
    describe_rows(target, source ? source : target, &move);
    request.detail.shape = shape_for(request.detail.place->device, move.total);
    return move.total ? mf_submit(scope, &request) : MF_OK;
}

mf_status mf_fill_here(mf_scope *scope, mf_data *data, const void *value)
{
    mf_kernel *mover = mover_of(scope, data);
    return mover ? submit(scope, mover, data, NULL, value) : mf_fill(scope, NULL, data, value);
}

mf_status mf_copy_here(mf_scope *scope, mf_data *target, mf_data *source)
{
    mf_kernel *mover = mover_of(scope, target->datum->mover ? target : source);
    return mover ? submit(scope, mover, target, source, NULL)
                 : mf_copy(scope, NULL, target, source);
}
