/* A slice is a launch or a copy, between two timed events. Each device's times count from its first
 * event. */
#include "core/streams/timeline.h"

#include "base/process.h"
#include "core/device/device.h"
#include "core/streams/perfetto.h"

/* Events and page-locked memory are limited, so old slices are measured when they hold this much.
 */
enum {
    MOST_PENDING = 4096,
    MOST_RECORD_BYTES = 16 << 20
};

typedef struct slice {
    const mf_lane *lane;
    mf_event *events[2];   /* owned */
    mf_activity *activity; /* owned */
    mf_graph_times graph;  /* owned; zero unless it is a graph */
} slice;

typedef struct mf_timeline {
    uint64_t opened_at;
    struct {
        mf_event *event; /* owned */
        double seconds;
    } origins[MF_MAX_DEVICES];
    mf_event *starts[MF_MAX_LANES]; /* owned */
    MF_ARRAY(slice) pending;
    uint64_t record_bytes;           /* of the pending slices */
    MF_ARRAY(mf_profile *) profiles; /* retained */
    bool has_file;
    mf_text json;
} mf_timeline;

static mf_status create(mf_context *context)
{
    MF_TRY(MF_NEW(context->timeline, 1));
    context->timeline->opened_at = mf_nanoseconds();
    return MF_OK;
}

mf_status mf_timeline_open(mf_context *context)
{
    MF_TRY(create(context));
    context->timeline->has_file = true;
    return MF_OK;
}

bool mf_timeline_has_file(const mf_context *context)
{
    return context->timeline && context->timeline->has_file;
}

bool mf_is_profiling(const mf_context *context)
{
    return context->timeline && context->timeline->profiles.count;
}

static mf_status stamp(const mf_lane *lane, mf_event **event)
{
    if (!*event) {
        mf_event *created;
        MF_TRY(MF_CALL(lane->device, event_create, MF_TIMED_EVENT, &created));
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

static mf_status add_to_profiles(const mf_timeline *timeline, const mf_activity *activity,
                                 uint64_t calls, double seconds)
{
    for (size_t i = 0; calls && activity->is_kernel && i < timeline->profiles.count; i++)
        MF_TRY(mf_profile_add(timeline->profiles.items[i], activity, calls, seconds));
    return MF_OK;
}

static mf_status read_record(mf_timeline *timeline, const slice *item, double start)
{
    const mf_graph_times *graph = &item->graph;
    const mf_stamp_header *header = (const void *)graph->record->memory;
    const mf_node_total *totals = (const void *)(header + 1);
    for (size_t i = 0; i < graph->node_count; i++)
        MF_TRY(add_to_profiles(timeline, graph->nodes[i], totals[i].calls,
                               (double)totals[i].time * 1e-9));
    if (timeline->has_file)
        mf_perfetto_calls(&timeline->json, item->lane, graph->nodes,
                          (const void *)(totals + graph->node_count), header->logged, start);
    return MF_OK;
}

static mf_status measure(mf_timeline *timeline, const slice *item)
{
    mf_device *device = item->lane->device;
    mf_event *origin = timeline->origins[device->index].event;
    double start;
    double length;
    if (!origin)
        return MF_OK;
    MF_TRY(MF_CALL(device, event_synchronize, origin));
    MF_TRY(MF_CALL(device, event_synchronize, item->events[1]));
    MF_TRY(MF_CALL(device, event_elapsed, origin, item->events[0], &start));
    MF_TRY(MF_CALL(device, event_elapsed, item->events[0], item->events[1], &length));
    start += timeline->origins[device->index].seconds;
    if (timeline->has_file)
        mf_perfetto_slice(&timeline->json, item->lane, item->activity, start, length);
    return item->graph.record ? read_record(timeline, item, start)
                              : add_to_profiles(timeline, item->activity, 1, length);
}

void mf_graph_times_free(const mf_graph_times *times)
{
    if (times->record)
        mf_heap_give_after(times->record, times->written);
    for (size_t i = 0; i < times->node_count; i++)
        free(times->nodes[i]);
    free((void *)times->nodes);
}

static uint64_t record_bytes_of(const slice *item)
{
    return item->graph.record ? item->graph.record->size : 0;
}

static void discard(slice *item)
{
    for (size_t k = 0; k < 2; k++)
        if (item->events[k])
            MF_CALL(item->lane->device, event_destroy, item->events[k]);
    free(item->activity);
    mf_graph_times_free(&item->graph);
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
        if (timeline->has_file || timeline->profiles.count)
            report(context, measure(timeline, item));
        timeline->record_bytes -= record_bytes_of(item);
        discard(item);
    }
    timeline->pending.count -= count;
}

static void destroy(mf_context *context)
{
    mf_timeline *timeline = context->timeline;
    measure_oldest(context, timeline->pending.count);
    for (size_t i = 0; i < context->lanes.count; i++) {
        mf_device *device = context->lanes.items[i]->device;
        if (timeline->starts[i])
            MF_CALL(device, event_destroy, timeline->starts[i]);
        if (timeline->origins[device->index].event)
            MF_CALL(device, event_destroy, timeline->origins[device->index].event);
        timeline->origins[device->index].event = NULL;
    }
    for (size_t i = 0; i < timeline->profiles.count; i++)
        mf_release(timeline->profiles.items[i]);
    mf_text_free(&timeline->json);
    free((void *)timeline->profiles.items);
    free(timeline->pending.items);
    free(timeline);
    context->timeline = NULL;
}

/* Drops `ended` and the profiles that nobody else holds, and then a timeline that nobody wants. */
static void prune(mf_context *context, const mf_profile *ended)
{
    mf_timeline *timeline = context->timeline;
    for (size_t i = timeline->profiles.count; i-- > 0;) {
        mf_profile *profile = timeline->profiles.items[i];
        if (profile == ended || profile->object.references == 1) {
            timeline->profiles.items[i] = timeline->profiles.items[--timeline->profiles.count];
            mf_release(profile);
        }
    }
    if (!timeline->has_file && !timeline->profiles.count)
        destroy(context);
}

mf_status mf_timeline_attach(mf_context *context, mf_profile *profile)
{
    if (!context->timeline)
        MF_TRY(create(context));
    measure_oldest(context, context->timeline->pending.count);
    mf_status status = MF_PUSH(context->timeline->profiles, profile);
    if (status == MF_OK)
        mf_retain(profile);
    prune(context, NULL);
    return status;
}

void mf_timeline_detach(mf_context *context, mf_profile *profile)
{
    measure_oldest(context, context->timeline->pending.count);
    prune(context, profile);
}

static void stop(mf_context *context, mf_lane *lane, mf_activity *activity,
                 const mf_graph_times *times)
{
    mf_timeline *timeline = context->timeline;
    slice item = {lane, {timeline->starts[lane->index], NULL}, activity, {0}};
    if (times)
        item.graph = *times;
    timeline->starts[lane->index] = NULL;
    bool wanted = item.events[0] && activity;
    mf_status status = wanted ? stamp(lane, &item.events[1]) : MF_OK;
    if (wanted && status == MF_OK)
        status = MF_PUSH(timeline->pending, item);
    if (wanted && status == MF_OK)
        timeline->record_bytes += record_bytes_of(&item);
    else
        discard(&item);
    report(context, status);
    prune(context, NULL);
    if (context->timeline &&
        (timeline->pending.count >= MOST_PENDING || timeline->record_bytes > MOST_RECORD_BYTES))
        measure_oldest(context, timeline->pending.count / 2);
}

void mf_timeline_stop(mf_context *context, mf_lane *lane, mf_activity *activity)
{
    stop(context, lane, activity, NULL);
}

void mf_timeline_stop_named(mf_context *context, mf_lane *lane, const char *name,
                            const mf_graph_times *times)
{
    mf_activity *activity = NULL;
    const char *texts[MF_ACTIVITY_TEXTS] = {[MF_ACTIVITY_NAME] = name};
    report(context, mf_activity_create(texts, &activity));
    stop(context, lane, activity, times);
}

mf_status mf_timeline_close(mf_context *context, mf_text *out)
{
    measure_oldest(context, context->timeline->pending.count);
    if (context->timeline->has_file)
        mf_perfetto_finish(&context->timeline->json, &context->lanes, out);
    destroy(context);
    return mf_text_status(out);
}
