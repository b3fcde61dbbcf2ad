/* Reading a few elements for display. Unlike `get`, it takes no failure and moves nothing between
 * memories, so wrapped memory is not written back. */
#include "core/api/wait.h"
#include "core/data/data.h"
#include "core/data/host_copy.h"
#include "core/data/residence.h"
#include "core/data/unwritten.h"
#include "core/schedule/backlog.h"
#include "core/schedule/batch.h"
#include "core/state/lock.h"

static mf_status peek(mf_context *context, const mf_operand *operand, void *target)
{
    mf_datum *datum = operand->datum;
    mf_batch_flush(context);
    MF_TRY(mf_backlog_settle(context, operand, true));
    MF_TRY(mf_check_written(datum));
    mf_batch_flush(context);
    if (mf_is_unwritten(operand))
        return mf_refuse_unwritten(operand);
    if (datum->barred & MF_READ)
        return mf_fail(MF_INVALID_STATE, "other wrapped data is writing the same memory");
    const mf_instance *instance =
        datum->instances ? mf_instance_holding(datum, operand->region->span) : NULL;
    if (!instance)
        return mf_refuse_unwritten(operand);
    return instance->device_state
               ? mf_read_from_device(context, operand, instance->device_state, target)
               : mf_read_in_place(context, operand, instance, target);
}

mf_status mf_data_peek(mf_data *data, uint64_t offset, void *target)
{
    mf_operand operand;
    mf_datum *datum = data->datum;
    mf_context *context = datum->context;
    MF_TRY(mf_check_may_wait(context, "look at data"));
    MF_TRY(mf_operand_of(context, data, MF_READ, MF_NO_ARGUMENT, &operand));
    if (data->shape.type == MF_TOKEN ||
        offset >= datum->count - data->byte_offset / datum->element_size)
        return mf_fail(MF_INVALID_VALUE, "the data has no such element");
    uint64_t element = data->byte_offset / datum->element_size + offset;
    mf_region region = mf_region_of_span((mf_span){element, element + 1});
    operand.region = &region;
    MF_TRY(mf_lock(context));
    return mf_unlock(context, mf_keep_device_error(context, peek(context, &operand, target)));
}
