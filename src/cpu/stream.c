/* Streams and events. Each is only a reference to a task: a stream's latest, or the one that was
 * latest when the event was recorded. So either can be destroyed while its work goes on. */
#include "base/interrupt.h"
#include "cpu/cpu.h"
#include "cpu/scheduler.h"

struct mf_stream {
    mf_cpu_task *latest; /* retained; NULL at first */
    unsigned ordinal;
    mf_stream *next;  /* among the live streams */
    mf_stream **link; /* what points here */
};

struct mf_event {
    mf_cpu_task *task; /* retained; NULL at first */
    bool timed;
};

static mf_stream *live_streams;

static void replace(mf_cpu_task **slot, mf_cpu_task *task)
{
    mf_cpu_task_retain(task);
    mf_cpu_task_release(*slot);
    *slot = task;
}

mf_status mf_cpu_stream_create(mf_device *device, mf_green *green, mf_stream **out)
{
    (void)green;
    mf_stream *stream;
    MF_TRY(MF_NEW(stream, 1));
    mf_cpu_lock();
    *stream = (mf_stream){.ordinal = device->ordinal, .next = live_streams, .link = &live_streams};
    if (live_streams)
        live_streams->link = &stream->next;
    live_streams = stream;
    mf_cpu_unlock();
    *out = stream;
    return MF_OK;
}

void mf_cpu_stream_destroy(mf_device *device, mf_stream *stream)
{
    (void)device;
    mf_cpu_lock();
    *stream->link = stream->next;
    if (stream->next)
        stream->next->link = stream->link;
    mf_cpu_task_release(stream->latest);
    mf_cpu_unlock();
    free(stream);
}

mf_status mf_cpu_stream_owner(void *handle, unsigned *ordinal)
{
    mf_cpu_lock();
    const mf_stream *stream = live_streams;
    while (stream && stream != handle)
        stream = stream->next;
    if (stream)
        *ordinal = stream->ordinal;
    mf_cpu_unlock();
    return stream ? MF_OK : mf_fail(MF_INVALID_VALUE, "%p is not a live stream", handle);
}

static mf_status synchronize(const mf_device *device, mf_cpu_task *const *slot)
{
    mf_cpu_lock();
    mf_status status = mf_cpu_wait(*slot) ? mf_cpu_take_failure(device) : mf_fail_interrupted();
    mf_cpu_unlock();
    return status;
}

mf_status mf_cpu_stream_synchronize(mf_device *device, mf_stream *stream)
{
    return synchronize(device, &stream->latest);
}

void mf_cpu_stream_append(mf_stream *stream, mf_cpu_task *task, mf_cpu_task **latest)
{
    mf_cpu_lock();
    mf_cpu_make_room();
    mf_cpu_submit(task, &stream->latest, *latest);
    replace(latest, task);
    mf_cpu_unlock();
}

/* `after` may be NULL. */
static mf_status enqueue(mf_device *device, mf_stream *stream, mf_cpu_task_kind kind,
                         const mf_cpu_work *work, const mf_event *after)
{
    mf_cpu_task *task;
    MF_TRY(mf_cpu_prepare(kind));
    MF_TRY(mf_cpu_task_create(device, kind, work, 2, &task));
    mf_cpu_lock();
    mf_cpu_submit(task, &stream->latest, after ? after->task : NULL);
    mf_cpu_make_room();
    mf_cpu_unlock();
    return MF_OK;
}

mf_status mf_cpu_copy(mf_device *device, mf_stream *stream, void *target, const void *source,
                      uint64_t bytes)
{
    mf_cpu_work work = {.copy = {target, source, bytes}};
    return enqueue(device, stream, MF_CPU_COPY, &work, NULL);
}

mf_status mf_cpu_launch(mf_device *device, mf_stream *stream, const mf_kernel_call *call)
{
    MF_TRY(mf_cpu_check_call(call));
    return enqueue(device, stream, MF_CPU_KERNEL, &(mf_cpu_work){.kernel = *call}, NULL);
}

mf_status mf_cpu_call_host(mf_device *device, mf_stream *stream, void (*function)(void *),
                           void *argument)
{
    mf_cpu_work work = {.host = {function, argument}};
    return enqueue(device, stream, MF_CPU_HOST, &work, NULL);
}

mf_status mf_cpu_stream_wait(mf_device *device, mf_stream *stream, mf_event *event)
{
    return enqueue(device, stream, MF_CPU_MARK, &(mf_cpu_work){0}, event);
}

mf_status mf_cpu_event_create(mf_device *device, mf_event_kind kind, mf_event **out)
{
    (void)device;
    MF_TRY(MF_NEW(*out, 1));
    (*out)->timed = kind == MF_TIMED_EVENT;
    return MF_OK;
}

void mf_cpu_event_destroy(mf_device *device, mf_event *event)
{
    (void)device;
    mf_cpu_lock();
    mf_cpu_task_release(event->task);
    mf_cpu_unlock();
    free(event);
}

mf_status mf_cpu_event_record(mf_device *device, mf_event *event, mf_stream *stream)
{
    mf_cpu_task *mark = NULL;
    if (event->timed)
        MF_TRY(mf_cpu_task_create(device, MF_CPU_TIMED_MARK, &(mf_cpu_work){0}, 2, &mark));
    mf_cpu_lock();
    if (mark)
        mf_cpu_submit(mark, &stream->latest, NULL);
    replace(&event->task, stream->latest);
    mf_cpu_unlock();
    return MF_OK;
}

mf_status mf_cpu_event_query(mf_device *device, mf_event *event, bool *done)
{
    mf_cpu_lock();
    *done = mf_cpu_query(event->task);
    mf_status status = mf_cpu_take_failure(device);
    mf_cpu_unlock();
    return status;
}

mf_status mf_cpu_event_synchronize(mf_device *device, mf_event *event)
{
    return synchronize(device, &event->task);
}

mf_status mf_cpu_event_sleep(mf_device *device, mf_event *event)
{
    (void)device;
    mf_cpu_lock();
    bool done = mf_cpu_wait(event->task);
    mf_cpu_unlock();
    return done ? MF_OK : mf_fail_interrupted();
}

static bool has_time(const mf_event *event)
{
    return event->timed && event->task && mf_cpu_task_done(event->task);
}

mf_status mf_cpu_event_elapsed(mf_device *device, mf_event *from, mf_event *to, double *seconds)
{
    (void)device;
    mf_cpu_lock();
    bool known = has_time(from) && has_time(to);
    if (known)
        *seconds =
            1e-9 * (double)(int64_t)(to->task->work.nanoseconds - from->task->work.nanoseconds);
    mf_cpu_unlock();
    return known ? MF_OK : mf_fail(MF_INVALID_STATE, "an event is not timed, or not yet reached");
}
