/* mf_cancel from other threads. */
#include "script.h"

typedef struct race {
    mf_context *context;
    mf_data *data;
    atomic_bool over;
    atomic_bool calm; /* no cancels for now, so that some rounds end well */
} race;

/* A round that raises nothing must have the right answer, wherever a cancel fell. */
static const char rounds[] =
    "local function add(i) for _ = 1, #x do x[i] = x[i] + 1 end end\n"
    "local function step() ctx:parallel_for(#x, add) end\n"
    "function round()\n"
    "  local ok, values = pcall(function()\n"
    "    x:fill(0)\n"
    "    for _ = 1, 5 do step() end\n"
    "    ctx:loop(40, step)\n"
    "    ctx:scope(function() step() ctx:host_launch(type, ctx:token()) step() end)\n"
    "    return x:get()\n"
    "  end)\n"
    "  assert(ok or values:find 'moonflow: cancelled', values)\n"
    "  for i = 1, ok and #x or 0 do assert(values[i] == 47 * #x, values[i]) end\n"
    "  return ok\n"
    "end";

static bool run_round(lua_State *L)
{
    RUN(L, "return round()");
    bool ended_well = lua_toboolean(L, -1);
    lua_settop(L, 0);
    return ended_well;
}

static void script_or_watchdog(int index, void *argument)
{
    race *shared = argument;
    for (unsigned turn = 0; index > 0 && !shared->over; turn++) {
        nap(turn * 37 % 2000);
        if (!shared->calm)
            OK(mf_cancel(shared->context));
    }
    if (index > 0)
        return;
    lua_State *L = new_state();
    mf_lua_restrict(L, NULL);
    share(L, shared->context, shared->data);
    RUN(L, rounds);
    for (int cancelled = 0, round = 0; cancelled < 200; round++) {
        shared->calm = round % 50 == 0;
        while (!run_round(L) && (cancelled++, shared->calm))
            continue;
    }
    lua_close(L);
    shared->over = true;
}

SCENARIO(cancels_at_random, "threads",
         "raises cancelled or gives the right answer while two threads cancel a restricted script")
{
    race shared = {.context = new_context(), .calm = true};
    shared.data = new_data(shared.context, VECTOR(100), 0);
    in_threads(3, script_or_watchdog, &shared);
    OK(mf_cancel(shared.context));
    REFUSED(mf_sync(shared.context), MF_CANCELLED, "cancelled");
    OK(mf_data_fill(mf_root(shared.context), shared.data, &(int){7}));
    EQUAL(value_of(shared.data), 7);
    mf_data_release(shared.data);
    OK(mf_finalize(shared.context));
    OK(mf_cancel(shared.context));
    mf_context_release(shared.context);
}

/* A graph that zeroes `data`, then adds 1 to it `max` times. */
static mf_graph *record_loop(mf_context *context, mf_data *data, uint64_t max)
{
    mf_scope *scope;
    mf_scope *body;
    mf_graph *graph;
    mf_data *counter = new_counter(context);
    OK(mf_scope_open(mf_root(context), &scope));
    OK(mf_data_fill(scope, data, &(int){0}));
    OK(mf_scope_open(scope, &body));
    OK(add(body, data, 1));
    OK(mf_scope_close_loop(body, &(mf_loop){.counter = counter, .max = max}));
    OK(mf_scope_to_graph(scope, &graph));
    mf_scope_release(body);
    mf_scope_release(scope);
    mf_data_release(counter);
    return graph;
}

SCENARIO(cancels_exported_graph, "", "ends the loop of an exported graph, which then runs whole")
{
    enum {
        ITERATIONS = 50000
    };
    mf_context *context = new_context();
    mf_data *data = new_data(context, VECTOR(1), 0);
    mf_graph *graph = record_loop(context, data, ITERATIONS);
    void *exec;
    tally gate = {.held = true};
    OK(mf_graph_exec(graph, &exec));
    OK(launch_tally(mf_root(context), &gate, ON({data, MF_READ_WRITE})));
    OK(mf_graph_launch(mf_root(context), graph, NULL));
    OK(mf_cancel(context));
    gate.held = false;
    REFUSED(mf_sync(context), MF_CANCELLED, "cancelled");
    CHECK(value_of(data) < ITERATIONS);
    OK(mf_graph_launch(mf_root(context), graph, NULL));
    OK(mf_cancel(context));
    OK(mf_graph_launch(mf_root(context), graph, NULL));
    REFUSED(mf_sync(context), MF_CANCELLED, "cancelled");
    EQUAL(value_of(data), ITERATIONS);
    mf_graph_release(graph);
    mf_data_release(data);
    mf_context_release(context);
}
