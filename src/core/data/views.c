/* What the library's algorithms ask of views: where they lie, and one entry of them. */
#include <inttypes.h>

#include "core/data/data.h"
#include "moonflow_private.h"

mf_status mf_data_entry(mf_data *data, uint64_t index, mf_data **out)
{
    const uint64_t one = 1;
    if (data->shape.rank == 0)
        return mf_fail(MF_INVALID_VALUE, "data without dimensions has no entries");
    if (index >= data->shape.extents[0])
        return mf_fail(MF_INVALID_VALUE, "entry %" PRIu64 " is outside [0, %" PRIu64 ")", index,
                       data->shape.extents[0]);
    MF_TRY(mf_data_view(data, 1, &index, &one, out));
    mf_shape *shape = &(*out)->shape;
    shape->rank--;
    for (uint32_t k = 0; k < MF_MAX_RANK; k++) {
        shape->extents[k] = k < shape->rank ? shape->extents[k + 1] : 0;
        shape->strides[k] = k < shape->rank ? shape->strides[k + 1] : 0;
    }
    return MF_OK;
}

bool mf_data_overlaps(const mf_data *a, const mf_data *b)
{
    return a->datum == b->datum && a->count && b->count && mf_regions_overlap(a->region, b->region);
}

uint64_t mf_data_byte_offset(const mf_data *data)
{
    return data->byte_offset;
}
