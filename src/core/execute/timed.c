#include "core/execute/timed.h"

#include "../kernels/stamp.h"
#include "base/embedded.h"
#include "base/process.h"
#include "core/compile/kernel.h"
#include "core/device/device.h"
#include "core/execute/describe.h"
#include "core/state/loading.h"
#include "core/state/lock.h"
#include "core/streams/timeline.h"

/* The calls that a trace shows of one launch with a loop, beyond one for each node. */
enum {
    LOOP_CALLS = 4096
};

typedef struct timed_node {
    mf_dag_node *stamp; /* the one after it */
    uint64_t gate;      /* as that stamp has it */
    mf_dag_node *last;  /* of a conditional node's body, so far */
} timed_node;

typedef struct timed_graph {
    mf_object object;
    mf_exec *twin;     /* retained */
    mf_kernel *kernel; /* retained: the stamp */
    timed_node *nodes; /* owned */
    mf_stamp common;   /* the arguments that all stamps share */
    uint64_t record_bytes;
} timed_graph;

static void destroy_timed(void *self)
{
    timed_graph *timed = self;
    mf_release(timed->twin);
    mf_release(timed->kernel);
    free(timed->nodes);
    free(timed);
}

static mf_status load_stamp(const mf_context *context, mf_device *device, mf_kernel **out)
{
    mf_text source = {0};
    mf_text_put(&source, mf_embedded_find("kernels/stamp.h")->text);
    mf_text_put(&source, mf_embedded_find("kernels/stamp.cuh")->text);
    mf_status status = mf_text_status(&source);
    if (status == MF_OK)
        status = mf_kernel_generate(source.items, "the profiler's clock", sizeof(mf_stamp), out);
    mf_text_free(&source);
    MF_TRY(status);
    return mf_load_kernel(context, *out, device);
}

static bool does_work(const mf_node *node)
{
    return node->kind < MF_NODE_EMPTY;
}

static uint64_t gate_of(const mf_exec *twin, const mf_list *list, const mf_node *node)
{
    uint64_t gate = 0;
    if (list->tasks.items[node->first_task].body)
        memcpy(&gate, twin->arguments + node->first_byte + MF_WORD_GATE * sizeof gate, sizeof gate);
    return gate;
}

/* The spec borrows `arguments`, which this fills in. */
static mf_node_spec stamp_spec(const timed_graph *timed, unsigned kind, size_t node,
                               mf_stamp *arguments)
{
    *arguments = timed->common;
    arguments->kind = kind;
    arguments->node = node;
    arguments->gate = kind == MF_STAMP_NODE ? timed->nodes[node].gate : 0;
    return (mf_node_spec){
        .kind = MF_NODE_KERNEL,
        .kernel = {.function = mf_kernel_loaded(timed->kernel, timed->twin->plan->device),
                   .shape = {.grid = {1, 1, 1}, .block = {1, 1, 1}},
                   .arguments = arguments,
                   .argument_bytes = sizeof *arguments}};
}

/* Adds a stamp after *last, which is NULL at the start of a body, and makes it the last. */
static mf_status add_stamp(timed_graph *timed, mf_subgraph *body, unsigned kind, size_t node,
                           mf_dag_node **last)
{
    mf_stamp arguments;
    mf_node_spec spec = stamp_spec(timed, kind, node, &arguments);
    mf_dag_node *before = *last;
    mf_subgraph *inside;
    return MF_CALL(timed->twin->plan->device, dag_add, timed->twin->dag, body, &spec, &before,
                   before != NULL, false, last, &inside);
}

/* A plan's order is one in which its nodes may run. A chain needs no joins, and no spacers either,
 * since every body has a stamp at each end. */
static mf_status build(timed_graph *timed, const mf_plan *plan, const mf_list *list)
{
    mf_exec *twin = timed->twin;
    mf_dag_node *top = NULL;
    MF_TRY(mf_exec_open_graph(twin, plan));
    MF_TRY(add_stamp(timed, NULL, MF_STAMP_FIRST, 0, &top));
    for (size_t i = 0; i < plan->nodes.count; i++) {
        const mf_node *node = &plan->nodes.items[i];
        if (!does_work(node) && !mf_is_conditional(node))
            continue;
        bool at_top = node->parent == MF_NONE;
        mf_subgraph *body = at_top ? NULL : twin->nodes[node->parent].inside;
        mf_dag_node **last = at_top ? &top : &timed->nodes[node->parent].last;
        if (!*last)
            MF_TRY(add_stamp(timed, body, MF_STAMP_RESUME, 0, last));
        MF_TRY(mf_exec_add_node(twin, plan, list, i, last, 1, false));
        *last = twin->nodes[i].handle;
        timed->nodes[i].gate = does_work(node) ? gate_of(twin, list, node) : 0;
        MF_TRY(add_stamp(timed, body, does_work(node) ? MF_STAMP_NODE : MF_STAMP_RESUME, i, last));
        timed->nodes[i].stamp = *last;
    }
    MF_TRY(MF_CALL(plan->device, dag_instantiate, twin->dag));
    twin->instantiated = true;
    return MF_OK;
}

static mf_status initialize(mf_context *context, timed_graph *timed, mf_exec *exec,
                            const mf_plan *plan, const mf_list *list)
{
    size_t count = plan->nodes.count;
    size_t logged = mf_timeline_has_file(context) ? count + (plan->has_loop ? LOOP_CALLS : 0) : 0;
    timed->record_bytes =
        sizeof(mf_stamp_header) + count * sizeof(mf_node_total) + logged * sizeof(mf_logged_call);
    if (!exec->stamps) {
        MF_TRY(mf_heap_take_idle(context, &exec->device_state->internal, timed->record_bytes,
                                 &exec->stamps));
        /* The twin has twice the nodes. The executable is out of the cache, so this may change. */
        exec->entry.bytes = 3 * exec->entry.bytes + timed->record_bytes;
    }
    timed->common = (mf_stamp){.record = (uintptr_t)exec->stamps->memory,
                               .node_count = count,
                               .log_capacity = logged,
                               .host_clock = (uintptr_t)mf_nanoseconds};
    MF_TRY(MF_NEW(timed->nodes, count));
    MF_TRY(load_stamp(context, plan->device, &timed->kernel));
    MF_TRY(mf_exec_create_twin(context, exec, &timed->twin));
    MF_TRY(mf_exec_update(context, timed->twin, plan, list));
    return build(timed, plan, list);
}

static mf_status update(mf_context *context, timed_graph *timed, const mf_exec *exec,
                        const mf_plan *plan, const mf_list *list)
{
    uint64_t patched = context->stats.nodes_patched;
    timed->twin->last = exec->last;
    mf_status status = mf_exec_update(context, timed->twin, plan, list);
    context->stats.nodes_patched = patched;
    MF_TRY(status);
    for (size_t i = 0; i < plan->nodes.count; i++) {
        const mf_node *node = &plan->nodes.items[i];
        if (!does_work(node) || timed->nodes[i].gate == gate_of(timed->twin, list, node))
            continue;
        timed->nodes[i].gate = gate_of(timed->twin, list, node);
        mf_stamp arguments;
        mf_node_spec spec = stamp_spec(timed, MF_STAMP_NODE, i, &arguments);
        MF_TRY(MF_CALL(plan->device, dag_patch, timed->twin->dag, timed->nodes[i].stamp, &spec));
    }
    return MF_OK;
}

/* Leaves exec->timed with the list's arguments. One that cannot be patched is built again. */
static mf_status prepare(mf_context *context, mf_exec *exec, const mf_plan *plan,
                         const mf_list *list)
{
    if (exec->timed) {
        if (update(context, (timed_graph *)exec->timed, exec, plan, list) == MF_OK)
            return MF_OK;
        mf_keep_until(context, exec->last, exec->timed);
        mf_release_later(context, exec->timed);
        exec->timed = NULL;
    }
    timed_graph *timed;
    MF_TRY(MF_NEW(timed, 1));
    mf_object_init(&timed->object, destroy_timed);
    mf_status status = initialize(context, timed, exec, plan, list);
    if (status == MF_OK)
        exec->timed = &timed->object;
    else
        mf_release_later(context, timed);
    return status;
}

static mf_status open_times(mf_context *context, const mf_exec *exec, const mf_plan *plan,
                            const mf_list *list, mf_graph_times *times)
{
    MF_TRY(MF_NEW(times->nodes, plan->nodes.count));
    times->node_count = plan->nodes.count;
    for (size_t i = 0; i < plan->nodes.count; i++)
        if (does_work(&plan->nodes.items[i]))
            MF_TRY(mf_describe_node(plan, list, &plan->nodes.items[i], &times->nodes[i]));
    return mf_heap_take_idle(context, &exec->device_state->staging,
                             ((const timed_graph *)exec->timed)->record_bytes, &times->record);
}

mf_status mf_launch_timed(mf_context *context, mf_exec *exec, const mf_plan *plan,
                          const mf_list *list, mf_lane *lane)
{
    MF_TRY(prepare(context, exec, plan, list));
    const timed_graph *timed = (const timed_graph *)exec->timed;
    mf_graph_times times = {0};
    mf_status status = open_times(context, exec, plan, list, &times);
    if (status == MF_OK) {
        mf_timeline_start(context, lane);
        status = MF_CALL(lane->device, dag_launch, timed->twin->dag, lane->stream);
    }
    if (status != MF_OK) {
        mf_graph_times_free(&times);
        return status;
    }
    /* The graph runs whatever happens from here, so the launch has succeeded. */
    status = MF_CALL(lane->device, copy, lane->stream, times.record->memory, exec->stamps->memory,
                     timed->record_bytes);
    if (status != MF_OK) {
        mf_defer_failure(context, status);
        mf_graph_times_free(&times);
        return MF_OK;
    }
    times.written = mf_lane_finish(context, lane, NULL);
    mf_timeline_stop_named(context, lane, "graph", &times);
    return MF_OK;
}
