/* Host tasks written in C. One runs as a host function on a stream or in a graph. On a GPU it sees
 * mirrors of its data in page-locked memory, which copy tasks fill before it and write back after
 * it. */
#include "core/api/builtin.h"
#include "core/api/scope.h"
#include "core/api/wrap.h"
#include "core/data/data.h"
#include "core/data/payload.h"
#include "core/device/place.h"
#include "core/execute/invocation.h"

/* A view of new page-locked memory with the data's own strides. */
static mf_status make_mirror(mf_context *context, mf_place *place, const mf_data *data,
                             mf_data **out)
{
    mf_span span = data->bounds.span;
    MF_TRY(mf_data_staging(context, context->device_states[place->device->index], data->shape.type,
                           span.end - span.first, NULL, out));
    (*out)->shape = data->shape;
    (*out)->count = data->count;
    (*out)->bounds = mf_region_of_view(0, &data->shape);
    (*out)->region = (*out)->bounds.contiguous ? NULL : &(*out)->bounds;
    return MF_OK;
}

static mf_status record_call(mf_scope *scope, mf_place *place, mf_host_function function,
                             mf_payload_holder *holder, const mf_task_options *options)
{
    mf_host_call arguments = {function, holder->payload.pointer, NULL, {NULL}};
    uint64_t offsets[MF_MAX_ARGUMENTS];
    mf_operand operands[MF_MAX_ARGUMENTS];
    MF_TRY(mf_operands_of_deps(scope->context, options, operands, offsets,
                               offsetof(mf_host_call, pointers)));
    memcpy(arguments.pointers, offsets, options->dep_count * sizeof *offsets);
    mf_task task = {.kind = MF_TASK_HOST,
                    .flags = MF_TASK_NOT_IN_LOOP,
                    .use_count = (uint32_t)options->dep_count,
                    .byte_count = (uint16_t)(offsetof(mf_host_call, pointers) +
                                             options->dep_count * sizeof *offsets)};
    return mf_submit(scope,
                     &(mf_task_request){
                         task, {.place = place, .object = holder}, options, operands, &arguments});
}

/* Accesses to one view share a mirror, as they would share the memory. */
static size_t first_alike(const mf_task_options *options, size_t index)
{
    const mf_data *data = options->deps[index].data;
    size_t i = 0;
    while (options->deps[i].data->datum != data->datum ||
           options->deps[i].data->byte_offset != data->byte_offset ||
           memcmp(&options->deps[i].data->shape, &data->shape, sizeof data->shape) != 0)
        i++;
    return i;
}

static mf_status record_mirrored(mf_scope *scope, mf_place *place, mf_host_function function,
                                 mf_payload_holder *holder, const mf_task_options *options,
                                 mf_access *mirrors)
{
    for (size_t i = 0; i < options->dep_count; i++) {
        mf_data *data = options->deps[i].data;
        size_t alike = first_alike(options, i);
        mirrors[i].mode = options->deps[i].mode;
        if (alike < i || data->count == 0)
            mirrors[i].data = mf_retain(alike < i ? mirrors[alike].data : data);
        else
            MF_TRY(make_mirror(scope->context, place, data, &mirrors[i].data));
        if (mirrors[i].mode == MF_WRITE || data->count == 0)
            continue;
        /* An update may start from unwritten data. */
        MF_TRY((mirrors[i].mode == MF_READ ? mf_copy : mf_copy_unchecked)(scope, place,
                                                                          mirrors[i].data, data));
    }
    mf_task_options mirrored = *options;
    mirrored.deps = mirrors;
    MF_TRY(record_call(scope, place, function, holder, &mirrored));
    for (size_t i = 0; i < options->dep_count; i++)
        if (mirrors[i].mode != MF_READ && mirrors[i].data->count)
            MF_TRY(mf_copy(scope, place, options->deps[i].data, mirrors[i].data));
    return MF_OK;
}

static mf_status launch_host(mf_scope *scope, mf_host_function function, mf_payload_holder *holder,
                             const mf_task_options *options)
{
    mf_place *place;
    mf_operand operands[MF_MAX_ARGUMENTS];
    if (!function)
        return mf_fail(MF_INVALID_VALUE, "the host task's function is NULL");
    MF_TRY(mf_scope_admit(scope, options, &place));
    if (place->device->backend->host_addressable)
        return record_call(scope, place, function, holder, options);
    MF_TRY(mf_operands_of_deps(scope->context, options, operands, NULL, 0));
    mf_scope *steps;
    MF_TRY(mf_scope_open(scope, &steps));
    mf_access mirrors[MF_MAX_ARGUMENTS] = {{NULL, MF_INFER}};
    mf_status status = record_mirrored(steps, place, function, holder, options, mirrors);
    if (status == MF_OK)
        status = mf_scope_close_direct(steps, 1);
    for (size_t i = 0; i < options->dep_count; i++)
        mf_release(mirrors[i].data);
    mf_release(steps);
    return status;
}

mf_status mf_host_launch(mf_scope *scope, mf_host_function function, const mf_payload *payload,
                         const mf_task_options *options)
{
    mf_payload_holder *holder;
    MF_TRY(mf_payload_object(payload, sizeof *holder, &holder));
    mf_status status = launch_host(scope, function, holder, options ? options : &mf_no_options);
    mf_release(holder);
    return status;
}
