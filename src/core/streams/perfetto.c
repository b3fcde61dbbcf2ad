#include "core/streams/perfetto.h"

#include <inttypes.h>

#include "base/quote.h"

static size_t thread_of(const mf_lane *lane, bool in_graph)
{
    return lane->index + 1 + (in_graph ? MF_MAX_LANES : 0);
}

/* Leaves the event open. Times are whole nanoseconds, because the host's locale may write a
 * fraction with a comma. */
static void open_event(mf_text *json, const mf_lane *lane, bool in_graph, const char *name,
                       size_t name_length, double start, double length)
{
    mf_text_put(json, "{\"name\":\"");
    mf_text_quote(json, name, name_length, true);
    mf_text_format(json, "\",\"ph\":\"X\",\"pid\":%u,\"tid\":%zu,\"ts\":%.0fe-3,\"dur\":%.0fe-3",
                   lane->device->index + 1, thread_of(lane, in_graph), start, length);
}

static void write_activity(mf_text *json, const mf_lane *lane, bool in_graph,
                           const mf_activity *activity, double start, double length)
{
    static const char *const keys[MF_ACTIVITY_TEXTS] = {"where", NULL, "mapping", "hints",
                                                        "section"};
    const char *name = activity->texts[MF_ACTIVITY_NAME];
    open_event(json, lane, in_graph, name, strlen(name), start, length);
    const char *separator = "";
    mf_text_put(json, ",\"args\":{");
    for (size_t i = 0; i < MF_ACTIVITY_TEXTS; i++) {
        if (!keys[i] || !*activity->texts[i])
            continue;
        mf_text_format(json, "%s\"%s\":\"", separator, keys[i]);
        mf_text_quote(json, activity->texts[i], strlen(activity->texts[i]), true);
        mf_text_put(json, "\"");
        separator = ",";
    }
    if (activity->bytes)
        mf_text_format(json, "%s\"bytes\":%" PRIu64, separator, activity->bytes);
    mf_text_put(json, "}},\n");
}

void mf_perfetto_slice(mf_text *json, const mf_lane *lane, const mf_activity *activity,
                       double start, double length)
{
    write_activity(json, lane, false, activity, start * 1e9, length * 1e9);
}

/* Whether the activity lies in the section whose label is the first `length` bytes of `label`. */
static bool is_inside(const mf_activity *activity, const char *label, size_t length)
{
    const char *own = activity->texts[MF_ACTIVITY_SECTION];
    return strncmp(own, label, length) == 0 && (own[length] == '\n' || own[length] == '\0');
}

void mf_perfetto_calls(mf_text *json, const mf_lane *lane, mf_activity *const *nodes,
                       const mf_logged_call *calls, size_t count, double start)
{
    double origin = (double)(int64_t)(start * 1e9);
    for (size_t i = 0; i < count; i++) {
        const char *label = nodes[calls[i].node]->texts[MF_ACTIVITY_SECTION];
        double begin = origin + (double)calls[i].start;
        /* The sections that begin with this call, outermost first. */
        for (const char *name = label; *name;) {
            size_t length = strcspn(name, "\n");
            size_t reach = (size_t)(name - label) + length;
            if (i == 0 || !is_inside(nodes[calls[i - 1].node], label, reach)) {
                size_t last = i;
                while (last + 1 < count && is_inside(nodes[calls[last + 1].node], label, reach))
                    last++;
                open_event(json, lane, true, name, length, begin,
                           origin + (double)calls[last].end - begin);
                mf_text_put(json, ",\"cat\":\"section\"},\n");
            }
            name += length + (name[length] != '\0');
        }
        write_activity(json, lane, true, nodes[calls[i].node], begin,
                       (double)(calls[i].end - calls[i].start));
    }
}

void mf_perfetto_finish(const mf_text *json, const mf_lanes *lanes, mf_text *out)
{
    bool named[MF_MAX_DEVICES] = {false};
    mf_text_format(out, "{\"traceEvents\":[\n%s", mf_text_string(json));
    for (size_t i = 0; i < lanes->count; i++) {
        const mf_device *device = lanes->items[i]->device;
        for (int in_graph = 0; in_graph < 2; in_graph++)
            mf_text_format(out,
                           "{\"name\":\"thread_name\",\"ph\":\"M\",\"pid\":%u,\"tid\":%zu,\"args\":"
                           "{\"name\":\"stream %zu%s\"}},\n",
                           device->index + 1, thread_of(lanes->items[i], in_graph), i + 1,
                           in_graph ? ", inside graphs" : "");
        if (!named[device->index])
            mf_text_format(
                out,
                "{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":%u,\"args\":{\"name\":\"%s\"}},\n",
                device->index + 1, device->info.name);
        named[device->index] = true;
    }
    mf_text_put(
        out, "{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":0,\"args\":{\"name\":\"host\"}}]}\n");
    out->failed |= json->failed;
}
