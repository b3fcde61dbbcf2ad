/* Host tasks from C, and the lives of payloads. */
#include <pthread.h>

#include "harness.h"

SCENARIO(payload_outlives_handles, "threads",
         "calls a graph's host task at each of 100 launches, and frees the payload after the last")
{
    mf_context *context = new_context();
    mf_data *data = new_data(context, VECTOR(1), 0);
    tally counts = {0};
    mf_graph *graph = NULL;
    OK(mf_push(context));
    OK(add(mf_head(context), data, 1));
    OK(launch_tally(mf_head(context), &counts, ON({data, MF_READ_WRITE})));
    OK(mf_pop_graph(context, &graph));
    /* The first launch may load code, which waits for the device and so for a task that is held. */
    OK(mf_graph_launch(mf_root(context), graph, NULL));
    OK(mf_graph_launch(mf_root(context), graph, NULL));
    OK(mf_sync(context));
    counts.held = !on_gpu; /* a GPU's queue may fill up behind it */
    for (int i = 2; i < 100; i++)
        OK(mf_graph_launch(mf_root(context), graph, NULL));
    mf_graph_release(graph);
    mf_data_release(data);
    OK(mf_flush(context));
    CHECK(on_gpu || counts.releases == 0);
    counts.held = false;
    mf_context_release(context);
    EQUAL(counts.calls, 100);
    EQUAL(counts.releases, 1);
    EQUAL(counts.calls_at_release, 100);
}

SCENARIO(payload_of_exported_graph, "",
         "keeps the payload of a graph whose executable the host has, until its stream is idle")
{
    mf_context *context = new_context();
    tally counts = {0};
    mf_graph *graph = NULL;
    void *exec = NULL;
    OK(mf_push(context));
    OK(launch_tally(mf_head(context), &counts, NULL));
    OK(mf_pop_graph(context, &graph));
    OK(mf_graph_exec(graph, &exec));
    OK(mf_sync(context));
    mf_graph_release(graph);
    EQUAL(counts.releases, 0);
    OK(mf_sync(context));
    EQUAL(counts.releases, 1);
    mf_context_release(context);
}

static mf_status note_thread(void *payload, void *const *pointers)
{
    (void)pointers;
    *(_Atomic(pthread_t) *)payload = pthread_self();
    return MF_OK;
}

SCENARIO(host_node, "threads", "runs a host task on another thread, without being called again")
{
    mf_context *context = new_context();
    for (int scoped = 0; scoped < 2; scoped++) {
        _Atomic(pthread_t) thread = pthread_self();
        if (scoped)
            OK(mf_push(context));
        OK(mf_host_launch(mf_head(context), note_thread, &(mf_payload){.pointer = (void *)&thread},
                          NULL));
        if (scoped)
            OK(mf_pop(context));
        while (pthread_equal(thread, pthread_self()))
            nap(100);
    }
    mf_stats stats;
    OK(mf_context_stats(context, &stats));
    EQUAL(stats.graph_launches, 1);
    mf_context_release(context);
}

SCENARIO(host_tasks_in_scopes, "threads",
         "gives each run of a cached scope its own payload and data, in order with the kernels")
{
    mf_context *context = new_context();
    mf_data *data[] = {new_data(context, VECTOR(1), 0), new_data(context, VECTOR(1), 0)};
    tally counts[20] = {0};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        OK(mf_push(context));
        OK(add(mf_head(context), data[i % 2], 10));
        OK(mf_push(context));
        OK(launch_tally(mf_head(context), &counts[i], ON({data[i % 2], MF_READ_WRITE})));
        OK(mf_pop(context));
        OK(add(mf_head(context), data[i % 2], 100));
        OK(mf_pop(context));
    }
    OK(mf_sync(context));
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        CHECK(counts[i].calls_at_release == 1 && counts[i].releases == 1);
    for (size_t i = 0; i < COUNT_OF(data); i++) {
        EQUAL(value_of(data[i]), 1110);
        mf_data_release(data[i]);
    }
    mf_context_release(context);
}

SCENARIO(host_tasks_in_loops, "threads", "runs a host task at every pass of nested loops")
{
    mf_context *context = new_context();
    mf_data *data = new_data(context, VECTOR(1), 0);
    mf_data *flag = new_data(context, VECTOR(1), 1);
    mf_data *counters[] = {new_counter(context), new_counter(context)};
    tally counts = {0};
    mf_scope *outer = NULL;
    mf_scope *inner = NULL;
    OK(mf_scope_open(mf_root(context), &outer));
    OK(mf_scope_open(outer, &inner));
    OK(launch_tally(inner, &counts, ON({data, MF_READ_WRITE})));
    OK(mf_scope_close_loop(inner, &(mf_loop){.counter = counters[0], .max = 4}));
    OK(below(outer, flag, data, 12));
    OK(mf_scope_close_loop(
        outer, &(mf_loop){.counter = counters[1], .condition = flag, .max = UINT64_MAX}));
    while (counts.calls < 12) /* the runtime drives the loop by itself */
        nap(100);
    EQUAL(value_of(data), 12);
    int64_t passes = 0;
    OK(mf_data_get(counters[1], &passes));
    EQUAL(passes, 3);
    mf_scope_release(inner);
    mf_scope_release(outer);
    mf_data *all[] = {data, flag, counters[0], counters[1]};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        mf_data_release(all[i]);
    mf_context_release(context);
    CHECK(counts.calls_at_release == 12 && counts.releases == 1);
}

enum {
    SIDE = 6
};

/* Adds a 2 x 3 tile to another. The third access is a token. */
static mf_status add_tiles(void *payload, void *const *pointers)
{
    (void)payload;
    for (int i = 0; i < 2 * 3; i++)
        ((int *)pointers[0])[i / 3 * SIDE + i % 3] += ((int *)pointers[1])[i / 3 * SIDE + i % 3];
    return pointers[2] ? MF_INVALID_VALUE : MF_OK;
}

SCENARIO(host_tasks_on_tiles, "threads",
         "gives a host task tiles with their strides, and keeps what lies between the rows")
{
    mf_context *context = new_context();
    int values[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++)
        values[i] = i;
    mf_data *all[4] = {NULL};
    OK(mf_data_create(context, MATRIX(SIDE, SIDE), &all[0]));
    OK(mf_data_set(mf_root(context), all[0], values));
    OK(mf_data_view(all[0], 2, (uint64_t[]){1, 0}, (uint64_t[]){2, 3}, &all[1]));
    OK(mf_data_view(all[0], 2, (uint64_t[]){1, 3}, (uint64_t[]){2, 3}, &all[2]));
    OK(mf_data_create(context, &(mf_shape){.type = MF_TOKEN}, &all[3]));
    mf_task_options *options = ON({all[1], MF_READ_WRITE}, {all[2], MF_READ}, {all[3], MF_WRITE});
    OK(mf_host_launch(mf_root(context), add_tiles, NULL, options));
    OK(mf_push(context));
    OK(mf_host_launch(mf_head(context), add_tiles, NULL, options));
    OK(mf_pop(context));
    OK(mf_data_get(all[0], values));
    for (int i = 0; i < SIDE * SIDE; i++)
        EQUAL(values[i], i / SIDE >= 1 && i / SIDE < 3 && i % SIDE < 3 ? i + 2 * (i + 3) : i);
    for (size_t i = 0; i < COUNT_OF(all); i++)
        mf_data_release(all[i]);
    mf_context_release(context);
}

static mf_status call_back(void *context, void *const *pointers)
{
    (void)pointers;
    REFUSED(mf_sync(context), MF_INVALID_STATE, "inside the body of a task");
    REFUSED(mf_flush(context), MF_INVALID_STATE, "cannot call Moonflow");
    return MF_IO_ERROR;
}

SCENARIO(failing_host_task, "threads",
         "reports a host task's failure once, at the next wait, and refuses the task's own calls")
{
    mf_context *context = new_context();
    mf_payload payload = {.pointer = context};
    OK(mf_host_launch(mf_root(context), call_back, &payload, NULL));
    REFUSED(mf_sync(context), MF_TASK_FAILED, "io_error");
    OK(mf_sync(context));
    OK(mf_push(context));
    OK(mf_host_launch(mf_head(context), call_back, &payload, NULL));
    OK(mf_host_launch(mf_head(context), call_back, &payload, NULL));
    OK(mf_pop(context));
    REFUSED(mf_finalize(context), MF_TASK_FAILED, "1 more");
    mf_context_release(context);
}

SCENARIO(payload_of_dropped_task, "", "frees the payload of a task that is refused or discarded")
{
    mf_context *context = new_context();
    tally counts = {0};
    mf_payload payload = tally_payload(&counts);
    mf_data *data = NULL;
    REFUSED(launch_tally(mf_root(context), &counts, ON({NULL, MF_READ})), MF_INVALID_VALUE, "NULL");
    REFUSED(mf_host_launch(mf_root(context), NULL, &payload, NULL), MF_INVALID_VALUE, "NULL");
    REFUSED(mf_data_wrap(context, VECTOR(1), NULL, NULL, &payload, &data), MF_INVALID_VALUE,
            "null");
    EQUAL(counts.releases, 3);
    OK(mf_push(context));
    OK(launch_tally(mf_head(context), &counts, NULL));
    OK(mf_discard(context));
    EQUAL(counts.releases, 4);
    OK(mf_push(context));
    OK(launch_tally(mf_head(context), &counts, NULL));
    mf_context_release(context);
    EQUAL(counts.releases, 5);
    EQUAL(counts.calls, 0);
}

static void release_context(void *context)
{
    OK(mf_flush(context));
    mf_context_release(context);
}

SCENARIO(payload_calls_back, "threads", "lets a payload's release function call the runtime")
{
    mf_context *context = new_context();
    mf_data *data = NULL;
    int value = 0;
    mf_payload owner = {mf_context_retain(context), release_context};
    OK(mf_data_wrap(context, VECTOR(1), &value, NULL, &owner, &data));
    OK(add(mf_root(context), data, 1));
    mf_data_release(data);
    OK(mf_sync(context));
    mf_context_release(context);
}
