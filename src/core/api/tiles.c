/* Any sign that the kernel knows the stride is enough, since a false warning costs more than a
 * missed one. */
#include "core/api/tiles.h"

#include <inttypes.h>

#include "core/compile/kernel.h"
#include "core/data/data.h"

static bool is_pointer(const mf_parameter *parameter)
{
    return parameter->kind == MF_PARAMETER_POINTER || parameter->kind == MF_PARAMETER_CONST_POINTER;
}

/* The fields of a struct are not known, so each 32-bit word of it counts. */
static bool is_passed(const mf_kernel *kernel, const char *packed, uint64_t number)
{
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        const mf_parameter *parameter = &kernel->parameters[i];
        size_t size = mf_min(parameter->size, parameter->kind == MF_PARAMETER_STRUCT ? 4 : 8);
        for (size_t at = 0; !is_pointer(parameter) && at + size <= parameter->size; at += size) {
            uint64_t value = 0;
            memcpy(&value, packed + parameter->offset + at, size);
            if (value == number)
                return true;
        }
    }
    return false;
}

/* A stride may be given in elements, in bytes, or as the extent of the whole data. */
static bool knows_stride(mf_kernel *kernel, const char *packed, const mf_data *tile)
{
    const uint64_t *strides = tile->shape.strides;
    for (size_t k = 0; k + 1 < tile->shape.rank; k++) {
        if (is_passed(kernel, packed, strides[k]) ||
            is_passed(kernel, packed, strides[k] * tile->datum->element_size) ||
            is_passed(kernel, packed, strides[k] / strides[k + 1]))
            return true;
    }
    for (size_t k = tile->shape.rank - 1; k-- > 0;) {
        if (mf_kernel_mentions(kernel, strides[k] / strides[k + 1]))
            return true;
    }
    return false;
}

mf_status mf_check_tiles(mf_context *context, mf_kernel *kernel, const mf_arg *args,
                         const char *packed)
{
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        const mf_data *tile = args[i].kind == MF_ARG_DATA ? args[i].as.data : NULL;
        if (!tile || mf_is_contiguous(tile->region) || knows_stride(kernel, packed, tile))
            continue;
        return mf_warn(context, NULL,
                       "argument %zu of %s is a tile whose rows are %" PRIu64
                       " elements apart, and the kernel is not told so. Pass the stride, or copy "
                       "the tile into data of its own",
                       i + 1, kernel->name, tile->shape.strides[tile->shape.rank - 2]);
    }
    return MF_OK;
}
