/* Sharing streams, memory and the CUDA context with the host. */
#include "own.h"

enum {
    COUNT = 1024
};

/* The host's stream and memory, and a context that wraps the memory. */
typedef struct lent {
    own_stream stream;
    int *memory;
    mf_context *context;
    mf_place *place;
    mf_data *data;
} lent;

static lent lend(void)
{
    lent self = {.stream = own_open(), .context = new_context()};
    self.memory = own_allocate(COUNT);
    OK(mf_place_stream(self.stream.handle, &self.place));
    OK(mf_data_wrap(self.context, VECTOR(COUNT), self.memory, self.place, NULL, &self.data));
    /* Loading a kernel for the first time may wait for the whole device, and hide a missing edge.
     */
    OK(apply(mf_root(self.context), "store", self.data, INTEGER(0), NULL));
    OK(add(mf_root(self.context), self.data, 0));
    OK(mf_sync(self.context));
    return self;
}

static void take_back(lent *self)
{
    OK(mf_finalize(self->context));
    mf_data_release(self->data);
    mf_place_release(self->place);
    mf_context_release(self->context);
    own_free(self->memory);
    own_close(&self->stream);
}

static void write_slowly(lent *self, int value)
{
    own_stall(&self->stream);
    own_fill(&self->stream, self->memory, COUNT, value);
}

SCENARIO(write_after_host_work, "threads",
         "runs a task that only writes after the slow work on the host's stream")
{
    lent self = lend();
    for (int depth = 0; depth < 3; depth++) {
        write_slowly(&self, -1);
        for (int i = 0; i < depth; i++)
            OK(mf_push(self.context));
        OK(apply(mf_head(self.context), "store", self.data, INTEGER(depth + 1), self.place));
        for (int i = 0; i < depth; i++)
            OK(mf_pop(self.context));
        EQUAL(value_of(self.data), depth + 1);
        EQUAL(own_read(&self.stream, self.memory), depth + 1);
    }
    take_back(&self);
}

SCENARIO(graph_after_host_work, "threads",
         "runs a graph that is launched on the host's stream between the host's work")
{
    lent self = lend();
    mf_graph *graph = NULL;
    OK(mf_push(self.context));
    OK(apply(mf_head(self.context), "store", self.data, INTEGER(5), NULL));
    OK(mf_pop_graph(self.context, &graph));
    for (int i = 0; i < 2; i++) {
        write_slowly(&self, -1);
        OK(mf_graph_launch(mf_root(self.context), graph, self.place));
        EQUAL(own_read(&self.stream, self.memory + COUNT - 1), 5);
    }
    mf_graph_release(graph);
    take_back(&self);
}

SCENARIO(acquire_and_release, "threads",
         "orders tasks after an acquired stream, and a released stream after the tasks")
{
    lent self = lend();
    mf_scope *root = mf_root(self.context);
    write_slowly(&self, 7);
    OK(mf_data_acquire_stream(self.data, self.stream.handle));
    for (int i = 0; i < 100; i++) /* enough to be held back in a batch */
        OK(add(root, self.data, 1));
    OK(mf_data_release_stream(self.data, self.stream.handle));
    EQUAL(own_read(&self.stream, self.memory), 107);

    write_slowly(&self, -1);
    OK(mf_data_acquire_stream(self.data, self.stream.handle));
    OK(apply(root, "store", self.data, INTEGER(3), NULL));
    EQUAL(value_of(self.data), 3);
    EQUAL(own_read(&self.stream, self.memory), 3);
    take_back(&self);
}

typedef struct neighbours {
    mf_context *context;
    atomic_int host_rounds;
    atomic_bool built;
} neighbours;

static void use_own_stream(neighbours *shared)
{
    own_stream stream = own_open();
    while (!shared->built) {
        int round = ++shared->host_rounds;
        int *memory = own_allocate(COUNT);
        own_fill(&stream, memory, COUNT, round);
        EQUAL(own_read(&stream, memory + COUNT - 1), round);
        own_free(memory);
    }
    own_close(&stream);
}

/* On a GPU each scope holds a capture, which another thread's allocation must not break. */
static void capture_fill(mf_scope *scope, mf_data *data)
{
    mf_library_task *task = NULL;
    OK(mf_library_begin(scope, ON({data, MF_WRITE}), 0, &task));
    nap(200);
    CUDA(cuMemsetD32Async, mf_library_pointers(task)[0], 0, COUNT, mf_library_stream(task));
    OK(mf_library_end(task, true));
}

static void build_scopes(neighbours *shared)
{
    mf_context *context = shared->context;
    mf_data *data = new_data(context, VECTOR(COUNT), 0);
    for (int round = 0; round < 100 || shared->host_rounds < 20; round++) {
        OK(mf_push(context));
        if (on_gpu)
            capture_fill(mf_head(context), data);
        else
            OK(mf_data_fill(mf_head(context), data, &(int){0}));
        for (int i = 0; i <= round % 50; i++)
            OK(add(mf_head(context), data, 1));
        OK(mf_pop(context));
        EQUAL(value_of(data), round % 50 + 1);
    }
    mf_data_release(data);
    shared->built = true;
}

static void be_neighbour(int index, void *shared)
{
    (index ? build_scopes : use_own_stream)(shared);
}

SCENARIO(host_thread_beside_scopes, "threads",
         "builds scopes while a host thread allocates, frees and syncs its own stream")
{
    neighbours shared = {.context = new_context()};
    in_threads(2, be_neighbour, &shared);
    mf_context_release(shared.context);
}

static void *current_context(void)
{
    void *current = NULL;
    CUDA(cuCtxGetCurrent, &current);
    return current;
}

#define UNDISTURBED(call) (OK(call), CHECK(current_context() == before))

static void use_everything(void)
{
    void *before = current_context();
    void *handle = NULL;
    mf_context *context = NULL;
    mf_data *data = NULL;
    mf_graph *graph = NULL;
    mf_library_task *task = NULL;
    tally counts = {0};
    int values[4] = {0};
    UNDISTURBED(mf_context_create(NULL, &context));
    UNDISTURBED(mf_data_wrap(context, VECTOR(4), values, NULL, NULL, &data));
    UNDISTURBED(add(mf_root(context), data, 1));
    UNDISTURBED(mf_push(context));
    UNDISTURBED(launch_tally(mf_head(context), &counts, ON({data, MF_READ_WRITE})));
    UNDISTURBED(mf_library_begin(mf_head(context), NULL, 0, &task) ?: mf_library_end(task, false));
    UNDISTURBED(mf_pop_graph(context, &graph));
    UNDISTURBED(mf_graph_launch(mf_root(context), graph, NULL));
    UNDISTURBED(mf_library_begin(mf_root(context), NULL, 16, &task) ?: mf_library_end(task, true));
    UNDISTURBED(mf_fence(context, &handle));
    UNDISTURBED(mf_data_get(data, NULL));
    UNDISTURBED(mf_finalize(context));
    mf_graph_release(graph);
    mf_data_release(data);
    mf_context_release(context);
    CHECK(current_context() == before);
    EQUAL(values[0], 2);
}

SCENARIO(current_context_kept, "gpu",
         "leaves the thread's CUDA context as it was: none, a private one or the primary one")
{
    CHECK(current_context() == NULL);
    use_everything();
    void *private_context = NULL;
    CUDA(cuCtxCreate_v2, &private_context, 0, 0);
    use_everything();
    CUDA(cuCtxDestroy_v2, private_context);
    own_stream stream = own_open();
    use_everything();
    own_close(&stream);
}

SCENARIO(exported_host_task, "gpu",
         "keeps a host task's payload while the host's own launches of the graph are in flight")
{
    own_stream stream = own_open();
    mf_context *context = new_context();
    mf_data *data = new_data(context, VECTOR(1), 0);
    tally counts = {0};
    mf_graph *graph = NULL;
    void *exec = NULL;
    own_stream support = {0};
    OK(mf_push(context));
    OK(launch_tally(mf_head(context), &counts, ON({data, MF_READ_WRITE})));
    OK(mf_pop_graph(context, &graph));
    OK(mf_graph_exec(graph, &exec));
    OK(mf_graph_stream(graph, &support.handle));
    own_stall(&support);
    for (int i = 0; i < 3; i++)
        CUDA(cuGraphLaunch, exec, support.handle);
    mf_graph_release(graph);
    EQUAL(value_of(data), 3);
    mf_data_release(data);
    mf_context_release(context);
    EQUAL(counts.releases, 1);
    EQUAL(counts.calls_at_release, 3);
    own_close(&stream);
}

static mf_status write_through_null(mf_context *context)
{
    mf_arg args[] = {INTEGER(1), {.kind = MF_ARG_POINTER}, INTEGER(1)};
    mf_launch_config config = {.threads = 1, .task = {.name = "wild", .position = "host.c:7"}};
    return mf_launch(mf_root(context), kernel("store"), &config, args, COUNT_OF(args));
}

SCENARIO(device_lost, "gpu", "gives device_lost after a write through null, and still closes")
{
    mf_context *context = new_context();
    mf_data *data = new_data(context, VECTOR(COUNT), 0);
    mf_graph *graph = NULL;
    tally counts = {0};
    OK(mf_push(context));
    OK(launch_tally(mf_head(context), &counts, ON({data, MF_READ_WRITE})));
    OK(mf_pop_graph(context, &graph));
    OK(mf_graph_launch(mf_root(context), graph, NULL));
    OK(mf_sync(context));
    REFUSED(write_through_null(context) ?: mf_sync(context), MF_DEVICE_LOST, "");
    REFUSED(add(mf_root(context), data, 1), MF_DEVICE_LOST, "cuda:0");
    REFUSED(mf_graph_launch(mf_root(context), graph, NULL), MF_DEVICE_LOST, "cuda:0");
    REFUSED(mf_data_get(data, NULL), MF_DEVICE_LOST, "cuda:0");
    mf_context *another = NULL;
    REFUSED(mf_context_create(NULL, &another), MF_DEVICE_LOST, "cuda:0");
    OK(mf_finalize(context));
    mf_graph_release(graph);
    mf_data_release(data);
    mf_context_release(context);
    EQUAL(counts.releases, 1);
}

SCENARIO(device_lost_under_check, "gpu", "names the task that wrote through null, under check")
{
    mf_context *context = NULL;
    OK(mf_context_create(&(mf_context_options){.check = true}, &context));
    REFUSED(write_through_null(context), MF_DEVICE_LOST, "task wild at host.c:7 failed");
    OK(mf_finalize(context));
    mf_context_release(context);
}
