/* Logical data. An mf_data is one view of a datum, and the first is the whole. */
#ifndef MF_CORE_DATA_DATA_H
#define MF_CORE_DATA_DATA_H

#include "core/data/datum.h"

struct mf_data {
    mf_object object;
    mf_datum *datum;         /* retained */
    const mf_region *region; /* `bounds`, or NULL if that is everything */
    uint64_t byte_offset;
    uint64_t count;
    atomic_bool freed;
    atomic_bool read_only;
    bool original; /* freeing it frees the datum */
    mf_shape shape;
    mf_region bounds;
};

/* Sets the message for an access that is refused. Returns whether that is because the data is dead.
 */
bool mf_explain_refusal(const mf_context *context, const mf_data *data, mf_mode mode);

/* A view of the data's datum, from element `origin`. The caller has checked that it lies inside. */
mf_status mf_data_derive(const mf_data *data, uint64_t origin, const mf_shape *shape,
                         mf_data **out);

/* Checks an access of a task of `context`. */
static inline mf_status mf_operand_of(const mf_context *context, const mf_data *data, mf_mode mode,
                                      size_t argument, mf_operand *out)
{
    if (!data)
        return mf_fail(MF_INVALID_VALUE, "the data is NULL");
    mf_datum *datum = data->datum;
    if (datum->context != context || datum->freed || data->freed || mode - 1u >= MF_READ_WRITE ||
        (mode & MF_WRITE && (datum->read_only || data->read_only)))
        return mf_explain_refusal(context, data, mode) ? MF_INVALID_STATE : MF_INVALID_VALUE;
    *out = (mf_operand){datum, data->region, (uint16_t)argument, (uint8_t)mode, mode == MF_READ};
    return MF_OK;
}

/* The accesses in `options->deps`. With `pointers`, one per access is laid out there, and the first
 * stands at `argument` in the task's arguments. */
mf_status mf_operands_of_deps(const mf_context *context, const mf_task_options *options,
                              mf_operand *out, uint64_t *pointers, size_t argument);

#endif
