/* Streams, events and the work that goes on them. An mf_stream is a CUstream and an mf_event a
 * CUevent. A CUkernel runs in the context of whichever stream it is given, so that one load serves
 * the primary context and every green one. The primary context's CUfunction saves the driver a
 * search. */
#include "cuda/arguments.h"
#include "cuda/residency.h"
#include "cuda/table.h"

mf_status mf_cuda_stream_create(mf_device *device, mf_green *green, mf_stream **out)
{
    CUcontext context = NULL;
    MF_TRY(mf_context_for(device, green, &context));
    CUresult result = MF_DRIVER_IN(context, StreamCreate, (CUstream *)out, CU_STREAM_NON_BLOCKING);
    return mf_driver_status(device, result, "StreamCreate");
}

void mf_cuda_stream_destroy(mf_device *device, mf_stream *stream)
{
    MF_DRIVER_QUIETLY(device, StreamDestroy, (CUstream)stream);
}

mf_status mf_cuda_stream_synchronize(mf_device *device, mf_stream *stream)
{
    return MF_DRIVER(device, StreamSynchronize, (CUstream)stream);
}

mf_status mf_cuda_event_create(mf_device *device, mf_event_kind kind, mf_event **out)
{
    static const unsigned flags[] = {
        [MF_PLAIN_EVENT] = CU_EVENT_DISABLE_TIMING,
        [MF_TIMED_EVENT] = CU_EVENT_DEFAULT,
        [MF_SLEEPING_EVENT] = CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC,
    };
    return MF_DRIVER(device, EventCreate, (CUevent *)out, flags[kind]);
}

void mf_cuda_event_destroy(mf_device *device, mf_event *event)
{
    MF_DRIVER_QUIETLY(device, EventDestroy, (CUevent)event);
}

mf_status mf_cuda_event_record(mf_device *device, mf_event *event, mf_stream *stream)
{
    return MF_DRIVER_DIRECT(device, mf_knows_context(stream), EventRecord, (CUevent)event,
                            (CUstream)stream);
}

mf_status mf_cuda_event_query(mf_device *device, mf_event *event, bool *done)
{
    CUresult result = MF_DRIVER_RESULT(device, EventQuery, (CUevent)event);
    *done = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? MF_OK : mf_driver_status(device, result, "EventQuery");
}

mf_status mf_cuda_event_synchronize(mf_device *device, mf_event *event)
{
    return MF_DRIVER(device, EventSynchronize, (CUevent)event);
}

mf_status mf_cuda_event_elapsed(mf_device *device, mf_event *from, mf_event *to, double *seconds)
{
    float milliseconds = 0;
    MF_TRY(MF_DRIVER(device, EventElapsedTime, &milliseconds, (CUevent)from, (CUevent)to));
    *seconds = milliseconds / 1e3;
    return MF_OK;
}

mf_status mf_cuda_stream_wait(mf_device *device, mf_stream *stream, mf_event *event)
{
    return MF_DRIVER_DIRECT(device, mf_knows_context(stream), StreamWaitEvent, (CUstream)stream,
                            (CUevent)event, CU_EVENT_WAIT_DEFAULT);
}

bool mf_cuda_is_page_locked(mf_device *device, const void *memory)
{
    unsigned type;
    return MF_DRIVER_RESULT(device, PointerGetAttribute, &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                            (uintptr_t)memory) == CUDA_SUCCESS &&
           type == CU_MEMORYTYPE_HOST;
}

mf_status mf_cuda_copy(mf_device *device, mf_stream *stream, void *target, const void *source,
                       uint64_t bytes)
{
    return MF_DRIVER(device, MemcpyAsync, (uintptr_t)target, (uintptr_t)source, bytes,
                     (CUstream)stream);
}

mf_status mf_cuda_zero(mf_device *device, mf_stream *stream, void *target, uint64_t bytes)
{
    return MF_DRIVER(device, MemsetD8Async, (uintptr_t)target, 0, bytes, (CUstream)stream);
}

mf_status mf_cuda_launch(mf_device *device, mf_stream *stream, const mf_kernel_call *call)
{
    const mf_launch_shape *shape = &call->shape;
    mf_arguments arguments;
    mf_arguments_of(call, &arguments);
    const mf_entry_point *entry = call->function->handle;
    CUfunction function = call->plain_stream ? entry->function : (CUfunction)entry->kernel;
    if (mf_needs_residency(shape)) {
        CUlaunchAttribute attributes[MF_LAUNCH_ATTRIBUTES];
        CUlaunchConfig config = mf_launch_config_of(shape, attributes);
        config.hStream = (CUstream)stream;
        return MF_DRIVER(device, LaunchKernelEx, &config, function, arguments.parameters,
                         arguments.extra);
    }
    return MF_DRIVER_DIRECT(device, mf_knows_context(stream), LaunchKernel, function,
                            shape->grid[0], shape->grid[1], shape->grid[2], shape->block[0],
                            shape->block[1], shape->block[2], shape->shared_bytes, (CUstream)stream,
                            arguments.parameters, arguments.extra);
}

mf_status mf_cuda_call_host(mf_device *device, mf_stream *stream, void (*function)(void *),
                            void *argument)
{
    return MF_DRIVER(device, LaunchHostFunc, (CUstream)stream, function, argument);
}
