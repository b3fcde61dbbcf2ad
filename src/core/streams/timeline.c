/* A timeline in the JSON that Perfetto reads: a process per device, a thread per lane, and a slice
 * per launch or copy, between two timed events. Each device's times count from its first event. */
#include "core/streams/timeline.h"

#include "base/process.h"
#include "base/quote.h"
#include "core/device/device.h"

/* Events are a limited resource, so old slices are measured when this many are open. */
enum {
    MOST_PENDING = 4096
};

typedef struct slice {
    mf_device *device;
    size_t lane;
    mf_event *events[2]; /* owned */
    char *name;          /* owned */
} slice;

typedef struct mf_timeline {
    uint64_t opened_at;
    struct {
        mf_event *event; /* owned */
        double seconds;
    } origins[MF_MAX_DEVICES];
    mf_event *starts[MF_MAX_LANES]; /* owned */
    MF_ARRAY(slice) pending;
    mf_text json;
} mf_timeline;

mf_status mf_timeline_open(mf_context *context)
{
    MF_TRY(MF_NEW(context->timeline, 1));
    context->timeline->opened_at = mf_nanoseconds();
    return MF_OK;
}

static mf_status stamp(const mf_lane *lane, mf_event **event)
{
    if (!*event) {
        mf_event *created;
        MF_TRY(MF_CALL(lane->device, event_create, true, &created));
        *event = created;
    }
    mf_status status = MF_CALL(lane->device, event_record, *event, lane->stream);
    if (status != MF_OK) { /* an event that was not recorded cannot be measured */
        MF_CALL(lane->device, event_destroy, *event);
        *event = NULL;
    }
    return status;
}

static void report(mf_context *context, mf_status status)
{
    if (status != MF_OK)
        mf_defer_failure(context, status);
}

void mf_timeline_start(mf_context *context, mf_lane *lane)
{
    mf_timeline *timeline = context->timeline;
    if (!timeline->origins[lane->device->index].event) {
        timeline->origins[lane->device->index].seconds =
            (double)(mf_nanoseconds() - timeline->opened_at) * 1e-9;
        report(context, stamp(lane, &timeline->origins[lane->device->index].event));
    }
    report(context, stamp(lane, &timeline->starts[lane->index]));
}

static mf_status measure(mf_timeline *timeline, const slice *item)
{
    mf_event *origin = timeline->origins[item->device->index].event;
    double start;
    double length;
    if (!origin)
        return MF_OK;
    MF_TRY(MF_CALL(item->device, event_synchronize, origin));
    MF_TRY(MF_CALL(item->device, event_synchronize, item->events[1]));
    MF_TRY(MF_CALL(item->device, event_elapsed, origin, item->events[0], &start));
    MF_TRY(MF_CALL(item->device, event_elapsed, item->events[0], item->events[1], &length));
    start += timeline->origins[item->device->index].seconds;
    mf_text_put(&timeline->json, "{\"name\":\"");
    mf_text_quote(&timeline->json, item->name, strlen(item->name), true);
    /* Whole nanoseconds, because the host's locale may write a fraction with a comma. */
    mf_text_format(&timeline->json,
                   "\",\"ph\":\"X\",\"pid\":%u,\"tid\":%zu,\"ts\":%.0fe-3,\"dur\":%.0fe-3},\n",
                   item->device->index + 1, item->lane + 1, start * 1e9, length * 1e9);
    return MF_OK;
}

static void discard(slice *item)
{
    for (size_t k = 0; k < 2; k++)
        if (item->events[k])
            MF_CALL(item->device, event_destroy, item->events[k]);
    free(item->name);
}

static void measure_oldest(mf_context *context, size_t count)
{
    mf_timeline *timeline = context->timeline;
    for (size_t i = 0; i < timeline->pending.count; i++) {
        slice *item = &timeline->pending.items[i];
        if (i >= count) {
            timeline->pending.items[i - count] = *item;
            continue;
        }
        report(context, measure(timeline, item));
        discard(item);
    }
    timeline->pending.count -= count;
}

void mf_timeline_stop(mf_context *context, mf_lane *lane, const char *name)
{
    mf_timeline *timeline = context->timeline;
    if (!timeline->starts[lane->index])
        return;
    slice item = {
        lane->device, lane->index, {timeline->starts[lane->index], NULL}, mf_duplicate(name)};
    timeline->starts[lane->index] = NULL;
    mf_status status = item.name ? stamp(lane, &item.events[1]) : MF_OUT_OF_MEMORY;
    if (status == MF_OK)
        status = MF_PUSH(timeline->pending, item);
    if (status != MF_OK)
        discard(&item);
    report(context, status);
    if (timeline->pending.count == MOST_PENDING)
        measure_oldest(context, MOST_PENDING / 2);
}

mf_status mf_timeline_close(mf_context *context, mf_text *out)
{
    mf_timeline *timeline = context->timeline;
    measure_oldest(context, timeline->pending.count);
    mf_text_format(out, "{\"traceEvents\":[\n%s", mf_text_string(&timeline->json));
    for (size_t i = 0; i < context->lanes.count; i++) {
        mf_device *device = context->lanes.items[i]->device;
        if (timeline->starts[i])
            MF_CALL(device, event_destroy, timeline->starts[i]);
        mf_text_format(out,
                       "{\"name\":\"thread_name\",\"ph\":\"M\",\"pid\":%u,\"tid\":%zu,\"args\":{"
                       "\"name\":\"stream %zu\"}},\n",
                       device->index + 1, i + 1, i + 1);
        if (!timeline->origins[device->index].event)
            continue;
        MF_CALL(device, event_destroy, timeline->origins[device->index].event);
        timeline->origins[device->index].event = NULL;
        mf_text_format(
            out,
            "{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":%u,\"args\":{\"name\":\"%s\"}},\n",
            device->index + 1, device->info.name);
    }
    mf_text_put(
        out, "{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":0,\"args\":{\"name\":\"host\"}}]}\n");
    out->failed |= timeline->json.failed;
    mf_text_free(&timeline->json);
    free(timeline->pending.items);
    free(timeline);
    context->timeline = NULL;
    return mf_text_status(out);
}
