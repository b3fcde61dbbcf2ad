/* Threads that share a context, a scope, a graph or a registry. */
#include "script.h"

enum {
    THREADS = 8,
    ROUNDS = 100
};

typedef struct common {
    mf_context *context;
    mf_data *data;
    mf_scope *scope;
    mf_graph *graph;
    mf_resources *resources;
    atomic_int accepted;
    int delay;
} common;

static common open_common(void)
{
    common shared = {.context = new_context()};
    shared.data = new_data(shared.context, VECTOR(4), 0);
    return shared;
}

static void close_common(common *shared)
{
    mf_graph_release(shared->graph);
    mf_scope_release(shared->scope);
    mf_data_release(shared->data);
    mf_resources_release(shared->resources);
    mf_context_release(shared->context);
}

/* 125 rounds of 5 tasks, on each of 16 threads. */
static const char crowd_script[] =
    "local ctx, x, seen = ctx, x, 0\n"
    "local mine = ctx:scalar('i32')\n"
    "for round = 1, 125 do\n"
    "  local function work()\n"
    "    local ones = ctx:data('i32', 4 + round % 7 * 300):fill(1)\n"
    "    ctx:parallel_for(4, function(i) x[i] = x[i] + ones[i] end)\n"
    "    ctx:parallel_for(1, function() mine[0] = mine[0] + ones[3] end)\n"
    "    local twos = ctx:temp('i32', 4):fill(2)\n"
    "    ctx:parallel_for(4, function(i) x[i] = x[i] + twos[i] end)\n"
    "    if round % 3 == 0 then ones:free() end\n"
    "  end\n"
    "  if round % 2 == 0 then ctx:scope(work) else work() end\n"
    "  if round % 25 == 0 then\n"
    "    ctx:host_launch(function(p) seen = p[0] end, mine:read())\n"
    "    assert(mine:get() == round and seen == round)\n"
    "    collectgarbage()\n"
    "  end\n"
    "end\n";

static void run_crowd_script(int index, void *argument)
{
    (void)index;
    common *shared = argument;
    lua_State *L = new_state();
    share(L, shared->context, shared->data);
    RUN(L, crowd_script);
    lua_close(L);
}

SCENARIO(sixteen_states, "threads",
         "sums 10,000 tasks from 16 threads with a lua_State each, in scopes and with churn")
{
    common shared = open_common();
    /* One thread fills the disk cache first, or all would compile the same kernels at once. */
    run_crowd_script(0, &shared);
    in_threads(16, run_crowd_script, &shared);
    EQUAL(value_of(shared.data), 17 * 125 * 3);
    mf_stats stats;
    OK(mf_context_stats(shared.context, &stats));
    CHECK(stats.tasks >= 10000);
    close_common(&shared);
}

static void nest(int index, void *argument)
{
    common *shared = argument;
    mf_context *context = shared->context;
    mf_place *place = NULL;
    OK(mf_place_device(index % 2 ? device : "cpu:1", &place));
    OK(mf_push_affinity(context, &place, 1));
    size_t depth = (size_t)index % 3 + 1;
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(!mf_has_head(context) && mf_current_place(context) == place);
        for (size_t i = 0; i < depth; i++)
            OK(mf_push(context));
        OK(add(mf_head(context), shared->data, 1));
        EQUAL(mf_scope_depth(mf_head(context)), depth);
        EQUAL(mf_scope_task_count(mf_head(context)), 1);
        mf_scope *open[THREADS + 1]; /* the main thread has one too */
        size_t count = mf_scope_children(mf_root(context), open, THREADS + 1);
        CHECK(count <= THREADS + 1);
        for (size_t i = count; i-- > 0;)
            mf_scope_release(open[i]);
        for (size_t i = 1; i < depth; i++)
            OK(mf_pop(context));
        OK(round % 4 ? mf_pop(context) : mf_discard(context));
    }
    OK(mf_pop_affinity(context));
    mf_place_release(place);
}

SCENARIO(heads_per_thread, "threads", "gives each thread a head and an affinity of its own")
{
    common shared = open_common();
    OK(mf_push(shared.context));
    in_threads(THREADS, nest, &shared);
    EQUAL(mf_scope_task_count(mf_head(shared.context)), 0);
    OK(mf_pop(shared.context));
    EQUAL(value_of(shared.data), THREADS * ROUNDS * 3 / 4);
    close_common(&shared);
}

static void record_until_closed(int index, void *argument)
{
    common *shared = argument;
    mf_context *context = shared->context;
    if (index == 0) {
        while (shared->accepted < THREADS * ROUNDS)
            nap(50);
        OK(mf_scope_close(shared->scope));
        return;
    }
    mf_status status = mf_set_head(context, shared->scope);
    for (int round = 0; status == MF_OK && round < 2 * ROUNDS; round++) {
        bool nested = round % 2 && mf_push(context) == MF_OK;
        status = add(mf_head(context), shared->data, 1);
        if (nested)
            status = mf_pop(context);
        shared->accepted += status == MF_OK;
    }
    if (status != MF_OK)
        REFUSED(status, MF_INVALID_STATE, "closed");
    while (mf_scope_is_open(shared->scope))
        nap(50);
    OK(mf_sync(context));
    OK(mf_set_head(context, NULL));
}

SCENARIO(shared_scope, "threads",
         "runs exactly the tasks that a shared scope accepted before another thread closed it")
{
    common shared = open_common();
    OK(mf_scope_open(mf_root(shared.context), &shared.scope));
    in_threads(THREADS, record_until_closed, &shared);
    EQUAL(value_of(shared.data), shared.accepted);
    close_common(&shared);
}

static void launch_until_invalid(int index, void *argument)
{
    common *shared = argument;
    mf_status status = MF_OK;
    for (int round = 0; status == MF_OK; round++) {
        void *stream = NULL;
        if (shared->accepted >= ROUNDS && index == 0)
            mf_graph_invalidate(shared->graph);
        status = mf_graph_launch(mf_root(shared->context), shared->graph, NULL);
        shared->accepted += status == MF_OK;
        if (status == MF_OK && round % 5 == 4)
            status = index % 2 ? mf_graph_stream(shared->graph, &stream) : mf_sync(shared->context);
    }
    REFUSED(status, MF_INVALID_STATE, "released");
}

SCENARIO(shared_graph, "threads",
         "launches one graph from many threads, until one of them invalidates it")
{
    for (int round = 0; round < 5; round++) {
        common shared = open_common();
        tally counts = {0};
        mf_data *temp = NULL;
        OK(mf_push(shared.context));
        mf_scope *head = mf_head(shared.context);
        OK(mf_data_temp(head, VECTOR(4), &temp));
        OK(apply(head, "store", temp, INTEGER(2), NULL));
        OK(apply(head, "accumulate", shared.data, DATA(temp), NULL));
        OK(launch_tally(head, &counts, NULL));
        OK(mf_pop_graph(shared.context, &shared.graph));
        mf_data_release(temp);
        in_threads(THREADS, launch_until_invalid, &shared);
        EQUAL(value_of(shared.data), 2 * shared.accepted);
        close_common(&shared);
        CHECK(counts.calls_at_release == shared.accepted && counts.releases == 1);
    }
}

static void use_registry(int index, void *argument)
{
    common *shared = argument;
    for (int round = 0; round < 10; round++) {
        mf_context *context = NULL;
        mf_pool *pools[2] = {NULL, NULL};
        void *stream = NULL;
        OK(mf_context_create(&(mf_context_options){.resources = shared->resources}, &context));
        OK(mf_resources_pools(shared->resources, mf_current_place(context), &pools[0], &pools[1]));
        OK(mf_pool_next(pools[index % 2], &stream));
        CHECK(stream);
        mf_data *data = new_data(context, VECTOR(4), index);
        for (int i = 0; i < 20; i++)
            OK(add(mf_root(context), data, 1));
        EQUAL(value_of(data), index + 20);
        mf_context_release(context);
        mf_data_release(data);
    }
}

SCENARIO(shared_registry, "threads", "lets the contexts of many threads share one registry")
{
    common shared = {0};
    OK(mf_resources_create(2, 1, &shared.resources));
    in_threads(THREADS, use_registry, &shared);
    EQUAL(mf_resources_size(shared.resources), 1);
    close_common(&shared);
}

static mf_status add_as_library(common *shared)
{
    mf_library_task *task = NULL;
    mf_status status =
        mf_library_begin(mf_root(shared->context), ON({shared->data, MF_READ_WRITE}), 0, &task);
    if (status != MF_OK)
        return status;
    nap(20);
    for (int i = 0; i < 4 && !on_gpu; i++)
        ((int *)mf_library_pointers(task)[0])[i]++;
    status = mf_library_end(task, true);
    shared->accepted += status == MF_OK && !on_gpu;
    return status;
}

static mf_status churn(mf_context *context, bool pinned)
{
    static const int zeros[4096];
    mf_data *data = NULL;
    mf_scope *scope = NULL;
    void *memory = NULL;
    mf_status status = pinned ? mf_data_pinned(context, VECTOR(COUNT_OF(zeros)), &data, &memory)
                              : mf_data_create(context, VECTOR(COUNT_OF(zeros)), &data);
    status = status ?: mf_scope_open(mf_root(context), &scope);
    status = status ?: mf_data_set(scope, data, zeros);
    status = status ?: mf_scope_close(scope);
    mf_scope_release(scope);
    mf_data_release(data);
    return status;
}

static mf_status one_call(common *shared, int which)
{
    mf_context *context = shared->context;
    mf_status status;
    int values[4];
    switch (which) {
    case 0:
    case 1:
        status = which ? add(mf_root(context), shared->data, 1)
                       : mf_graph_launch(mf_root(context), shared->graph, NULL);
        shared->accepted += status == MF_OK;
        return status;
    case 2:
        return add_as_library(shared);
    case 3:
        return mf_data_prefetch(shared->data, NULL) ?: mf_sync(context);
    case 4:
        return mf_data_get(shared->data, values);
    default:
        return churn(context, which == 5);
    }
}

static void call_until_finalized(int index, void *argument)
{
    common *shared = argument;
    if (index == THREADS - 1) {
        nap((unsigned)shared->delay);
        OK(mf_finalize(shared->context));
        return;
    }
    mf_status status = MF_OK;
    while (status == MF_OK)
        status = one_call(shared, index);
    REFUSED(status, MF_INVALID_STATE, "finalized");
}

SCENARIO(finalize_race, "threads",
         "finalizes under other threads' calls, and writes back every task that it accepted")
{
    for (int round = 0; round < (on_gpu ? 20 : 40); round++) {
        int values[4] = {0};
        tally counts = {0};
        mf_payload owner = tally_payload(&counts);
        common shared = {.context = new_context(), .delay = round % 20 * 100};
        OK(mf_data_wrap(shared.context, VECTOR(4), values, NULL, &owner, &shared.data));
        OK(mf_push(shared.context));
        OK(add(mf_head(shared.context), shared.data, 1));
        OK(mf_pop_graph(shared.context, &shared.graph));
        in_threads(THREADS, call_until_finalized, &shared);
        EQUAL(values[3], shared.accepted);
        EQUAL(counts.releases, 1);
        close_common(&shared);
    }
}
