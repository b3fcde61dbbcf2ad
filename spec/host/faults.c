/* Fails the n-th allocation or back-end call of a trial, for every n. Each time the failure must be
 * named or harmless, and the whole trial must then work on the same context. */
#ifdef MF_TESTING

#include <unistd.h>

#include "base/testing.h"
#include "own.h"
#include "script.h"
#include "trials.h"

/* On a GPU each round takes many times as long. */
#define STRIDE (on_gpu ? 7L : 1L)

static void empty(kit *self)
{
    while (mf_has_head(self->context))
        OK(mf_discard(self->context));
    for (size_t i = 0; i < COUNT_OF(self->scopes); i++)
        mf_scope_release(self->scopes[i]);
    mf_graph_release(self->graph);
    for (size_t i = 0; i < COUNT_OF(self->data); i++)
        mf_data_release(self->data[i]);
    /* The trial may have stopped before it heard of a failure, and the wait may meet the fault. */
    for (int failures = 0; mf_sync(self->context) != MF_OK; failures++)
        CHECK(failures < 2);
    for (size_t i = 0; i < COUNT_OF(self->places); i++)
        mf_place_release(self->places[i]);
    mf_resources_release(self->resources);
    mf_string_release(self->text);
    while (self->payloads) /* the runtime's own thread may be in the middle of a release */
        nap(100);
    *self = (kit){.context = self->context, .stream = self->stream};
}

static void check_named(mf_status status, long step)
{
    if (status != MF_OK && status != MF_OUT_OF_MEMORY && status != MF_DEVICE_ERROR)
        fail(__FILE__, __LINE__, "step %ld gave %s: %s", step, mf_status_name(status),
             mf_last_error());
    if (status != MF_OK && !strstr(mf_last_error(), "injected") &&
        !strstr(mf_last_error(), "cannot allocate") && !strstr(mf_last_error(), "start a thread"))
        fail(__FILE__, __LINE__, "step %ld gave the message '%s'", step, mf_last_error());
}

/* Gives whether the trial had that many steps. */
static bool fail_step(trial run, const mf_context_options *options, void *stream, long step)
{
    kit self = {.stream = stream};
    mf_testing_fail_after(step);
    mf_status status = mf_context_create(options, &self.context) ?: run(&self);
    long left = mf_testing_fail_after(0);
    check_named(status, step);
    CHECK(status == MF_OK || left == 0);
    if (!self.context)
        return true;
    /* What is left of the count goes to the cleaning up, which must survive it too. */
    mf_testing_fail_after(left);
    empty(&self);
    left = mf_testing_fail_after(0);
    check_named(mf_sync(self.context), step);
    OK(run(&self));
    empty(&self);
    mf_stats stats;
    do /* the runtime's own thread may still be letting go */
        OK(mf_context_stats(self.context, &stats));
    while (stats.bytes_in_use > 0);
    mf_testing_fail_after(left);
    check_named(mf_finalize(self.context), step);
    mf_context_release(self.context);
    return mf_testing_fail_after(0) == 0;
}

static void sweep(trial run, mf_context_options options)
{
    own_stream stream = own_open();
    /* This context keeps the generated kernels, which would otherwise be compiled in each round. */
    kit keeper = {.stream = stream.handle};
    OK(mf_context_create(&options, &keeper.context));
    for (int i = 0; i < 2; i++) {
        OK(run(&keeper));
        empty(&keeper);
    }
    long step = 1;
    while (fail_step(run, &options, stream.handle, step))
        step += STRIDE;
    CHECK(step > 50);
    printf("%ld steps\n", step);
    mf_context_release(keeper.context);
    own_close(&stream);
}

#define SWEEP(name, run, what, ...)                                                                \
    SCENARIO(name, "faults", "survives a fault at every step of " what)                            \
    {                                                                                              \
        sweep((run), (mf_context_options){__VA_ARGS__});                                           \
    }

SWEEP(faults_in_values, try_values, "setting, copying and getting views", 0)
SWEEP(faults_in_wrapped, try_wrapped, "using wrapped and pinned memory", 0)
SWEEP(faults_in_scopes, try_scopes, "building and patching cached scopes", 0)
SWEEP(faults_in_graphs, try_graphs, "launching, drawing and exporting a graph", 0)
SWEEP(faults_in_saving, try_saving, "saving and loading a graph", 0)
SWEEP(faults_in_control, try_control, "a device loop and a branch", 0)
SWEEP(faults_under_check, try_control, "a loop and a branch under check", .check = true)
SWEEP(faults_in_awaits, try_awaits, "awaiting a loop that the host drives", 0)
SWEEP(faults_in_profiles, try_profile, "profiling a loop and a branch", 0)
SWEEP(faults_in_host_tasks, try_host_tasks, "host tasks, in scopes and loops too", 0)
SWEEP(faults_in_library_tasks, try_library_tasks, "library tasks", 0)
SWEEP(faults_in_places, try_places, "stream sets, the host's stream and two devices", 0)
SWEEP(faults_in_dlpack, try_dlpack, "an export and an import by DLPack", 0)
SWEEP(faults_in_batches, try_batches, "automatic graphs", 0)
SWEEP(faults_in_eviction, try_eviction, "eviction, with a trace", .memory_bytes = 512,
      .trace = true)

SCENARIO(faults_in_trace_files, "faults", "survives a fault at every step of writing a trace")
{
    char path[] = "/tmp/moonflow-trace-XXXXXX";
    CHECK(close(mkstemp(path)) == 0);
    setenv("MOONFLOW_TRACE", path, 1);
    setenv("MOONFLOW_DOT", path, 1);
    sweep(try_scopes, (mf_context_options){0});
    unlink(path);
}

/* ---- Single calls ---- */

static mf_status store_as_host(void *payload, void *const *pointers)
{
    (void)payload;
    *(int *)pointers[0] = 2;
    return MF_OK;
}

/* Overwrites two elements, the first with 2. Gives MF_UNSUPPORTED after the last way to do so. */
static mf_status overwrite(int way, mf_context *context, mf_data *data, mf_graph *graph)
{
    mf_scope *root = mf_root(context);
    switch (way) {
    case 0:
        return apply(root, "store", data, INTEGER(2), NULL);
    case 1:
        return mf_data_set(root, data, (int[]){2, 2});
    case 2:
        return mf_graph_launch(root, graph, NULL);
    case 3:
        return mf_host_launch(root, store_as_host, NULL, ON({data, MF_WRITE}));
    case 4:
        return store_as_library(root, data, 2);
    default:
        return MF_UNSUPPORTED;
    }
}

SCENARIO(failed_calls, "faults", "leaves the data as it was when the call that overwrites it fails")
{
    mf_status status = MF_OK;
    for (long way = 0, step = 1; status != MF_UNSUPPORTED;) {
        int values[] = {1, 1};
        mf_context *context = new_context();
        mf_data *data = NULL;
        mf_graph *graph = NULL;
        OK(mf_data_wrap(context, VECTOR(2), values, NULL, NULL, &data));
        OK(mf_push(context));
        OK(apply(mf_head(context), "store", data, INTEGER(2), NULL));
        OK(mf_pop_graph(context, &graph));
        mf_data_release(new_data(context, VECTOR(2), 0)); /* leaves a block with neither value */
        mf_testing_fail_after(step);
        status = overwrite((int)way, context, data, graph);
        bool reached = mf_testing_fail_after(0) == 0;
        mf_status later = mf_sync(context);
        check_named(later, step);
        OK(mf_finalize(context));
        if (later == MF_OK && values[0] != (status == MF_OK ? 2 : 1))
            fail(__FILE__, __LINE__, "way %ld, step %ld: %s, and the value %d", way, step,
                 mf_status_name(status), values[0]);
        mf_graph_release(graph);
        mf_data_release(data);
        mf_context_release(context);
        way += !reached;
        step = reached ? step + STRIDE : 1;
    }
}

/* ---- What happens once in a process ---- */

enum {
    NO_SUCH_STEP = 77
};

static mf_status use_first(mf_context **context, mf_kernel **halve, mf_data **data)
{
    int value = 8;
    MF_TRY(mf_context_create(NULL, context));
    MF_TRY(mf_kernel_create("__global__ void halve(int *x) { *x /= 2; }", NULL, NULL, halve));
    MF_TRY(mf_data_create(*context, VECTOR(1), data));
    MF_TRY(mf_data_fill(mf_root(*context), *data, &value));
    MF_TRY(
        mf_launch(mf_root(*context), *halve, &(mf_launch_config){.threads = 1}, &DATA(*data), 1));
    MF_TRY(mf_data_get(*data, &value));
    EQUAL(value, 4);
    return MF_OK;
}

static mf_status use_and_release(void)
{
    mf_context *context = NULL;
    mf_kernel *halve = NULL;
    mf_data *data = NULL;
    mf_status status = use_first(&context, &halve, &data);
    check_named(status, 0);
    mf_data_release(data);
    mf_kernel_release(halve);
    mf_context_release(context);
    return status;
}

static void fail_first_use(void *step)
{
    mf_testing_fail_after(*(long *)step);
    mf_status status = use_and_release();
    if (mf_testing_fail_after(0) > 0) {
        OK(status);
        exit(NO_SUCH_STEP);
    }
    OK(use_and_release());
}

SCENARIO(faults_in_first_use, "faults cpu",
         "survives a fault at every step of a process's first compile and launch")
{
    long step = 0; /* which fills the disk cache */
    int status;
    while ((status = in_child(fail_first_use, &step)) == EXIT_SUCCESS)
        step++;
    if (status != NO_SUCH_STEP || step < 50)
        fail(__FILE__, __LINE__, "step %ld ended with %d", step, status);
    printf("%ld steps\n", step);
}

/* ---- Through Lua ---- */

static int fail_after(lua_State *L)
{
    lua_pushinteger(L, mf_testing_fail_after(luaL_checklong(L, 1)));
    return 1;
}

static int fail_lua_after(lua_State *L)
{
    long left = lua_allocations_left;
    lua_allocations_left = luaL_checklong(L, 1);
    lua_pushinteger(L, left);
    return 1;
}

static void sweep_scripts(lua_CFunction arm)
{
    lua_State *L = new_state();
    RUN_FILE(L, "spec/host/faults.lua");
    lua_pushcfunction(L, arm);
    lua_pushinteger(L, STRIDE);
    check_lua(__FILE__, __LINE__, L, lua_pcall(L, 2, 0, 0));
    lua_close(L);
}

SCENARIO(faults_through_lua, "faults", "survives a fault at every step of scripts")
{
    sweep_scripts(fail_after);
}

SCENARIO(faults_in_lua_heap, "faults cpu", "survives the failure of each of Lua's own allocations")
{
    sweep_scripts(fail_lua_after);
}

static const char first_script[] =
    "function use()\n"
    "  ctx = open().context()\n"
    "  local x = ctx:scalar('i32', 1)\n"
    "  ctx:parallel_for(1, function() x[0] = x[0] + 1 end)\n"
    "  ctx:host_launch(function(p) p[0] = p[0] + 1 end, x)\n"
    "  assert(x:get() == 3)\n"
    "end\n"
    "function fail_step(step)\n"
    "  local ok, message = pcall(function() arm(step) use() end)\n"
    "  local reached = arm(0) == 0\n"
    "  assert(ok or message:find 'memory' or message:find 'injected',"
    "    message)\n"
    "  use()\n"
    "  return reached\n"
    "end\n"
    "jit.off()\n"
    "require 'ffi'"; /* LuaJIT leaks if that fails half-way */

/* The first state stays open, and keeps the generated kernels. */
static void sweep_new_states(lua_CFunction arm, long stride)
{
    lua_State *keeper = NULL;
    bool reached = true;
    for (long step = 0; reached; step += stride) {
        lua_State *L = new_state();
        lua_register(L, "open", luaopen_moonflow);
        lua_register(L, "arm", arm);
        RUN(L, first_script);
        RUN(L, lua_pushfstring(L, "return fail_step(%d)", (int)step));
        reached = lua_toboolean(L, -1);
        if (keeper)
            lua_close(L);
        else
            keeper = L;
    }
    lua_close(keeper);
}

SCENARIO(faults_in_new_states, "faults cpu",
         "survives faults while a state opens the module and compiles its first Lua kernel")
{
    sweep_new_states(fail_after, 1);
    sweep_new_states(fail_lua_after, 37); /* of many thousands */
}

#endif
