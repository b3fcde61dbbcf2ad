/* Building executables, and patching the nodes that differ from the last launch. */
#include "core/execute/exec.h"

#include "core/compile/kernel.h"
#include "core/device/device.h"
#include "core/device/place.h"
#include "core/device/pool.h"
#include "core/execute/invocation.h"
#include "core/execute/issue.h"
#include "core/state/lock.h"
#include "core/streams/fault.h"
#include "core/tasks/linkage.h"
#include "core/tasks/task_objects.h"

/* Estimates of what the driver keeps for an instantiated graph, on the host and the device. A path
 * that runs beside the others costs it far more than a node does. */
enum {
    BYTES_PER_GRAPH = 64 << 10,
    BYTES_PER_PATH = 128 << 10,
    BYTES_PER_NODE = 8 << 10
};

static void destroy_exec(void *self)
{
    mf_exec *exec = self;
    if (exec->dag)
        MF_CALL(exec->plan->device, dag_destroy, exec->dag);
    for (size_t i = 0; exec->nodes && i < exec->plan->nodes.count; i++)
        mf_release(exec->nodes[i].invocation);
    mf_release(exec->timed);
    mf_release(exec->plan);
    mf_release(exec->green);
    free(exec->nodes);
    free(exec->arguments);
    free(exec->conditions);
    free(exec);
}

void mf_exec_retire(mf_context *context, mf_exec *exec)
{
    if (context->lanes.count) { /* with no lanes, the context has waited and freed its memory */
        if (exec->workspace)
            mf_heap_give_after(exec->workspace, exec->last);
        if (exec->stamps)
            mf_heap_give_after(exec->stamps, exec->last);
        mf_keep_until(context, exec->last, exec);
    }
    mf_release_later(context, exec);
}

static void retire_entry(mf_context *context, mf_entry *entry)
{
    mf_exec_retire(context, (mf_exec *)entry);
}

/* Leaves in *out what there is to release, even if it fails. */
static mf_status allocate(mf_context *context, mf_plan *plan, mf_place *green, mf_exec **out)
{
    MF_TRY(MF_NEW(*out, 1));
    mf_exec *exec = *out;
    mf_object_init(&exec->entry.object, destroy_exec);
    exec->entry.key = plan->structure_key;
    exec->entry.retire = retire_entry;
    exec->entry.bytes = BYTES_PER_GRAPH + (uint64_t)plan->path_count * BYTES_PER_PATH +
                        plan->nodes.count * BYTES_PER_NODE + plan->workspace_bytes;
    exec->plan = mf_retain(plan);
    exec->green = mf_retain(green);
    exec->device_state = context->device_states[plan->device->index];
    MF_TRY(MF_NEW(exec->nodes, plan->nodes.count));
    MF_TRY(MF_NEW(exec->arguments, plan->argument_bytes));
    MF_TRY(MF_NEW(exec->conditions, plan->condition_count));
    return plan->checks ? mf_device_state_open_fault(context, exec->device_state) : MF_OK;
}

static mf_status hand_over(mf_context *context, mf_exec *exec, mf_status status, mf_exec **out)
{
    if (status == MF_OK)
        *out = exec;
    else
        mf_release_later(context, exec);
    return status;
}

mf_status mf_exec_create(mf_context *context, mf_plan *plan, mf_place *green, mf_exec **out)
{
    mf_exec *exec = NULL;
    mf_status status = allocate(context, plan, green, &exec);
    if (status == MF_OK && plan->workspace_bytes)
        status = mf_heap_take_idle(context, &exec->device_state->internal, plan->workspace_bytes,
                                   &exec->workspace);
    return hand_over(context, exec, status, out);
}

mf_status mf_exec_create_twin(mf_context *context, const mf_exec *exec, mf_exec **out)
{
    mf_exec *twin = NULL;
    mf_status status = allocate(context, exec->plan, exec->green, &twin);
    if (status == MF_OK)
        twin->workspace = exec->workspace;
    return hand_over(context, twin, status, out);
}

static mf_node_spec spec_of(const mf_exec *exec, const mf_node *node, const mf_exec_node *state,
                            const mf_list *list)
{
    mf_node_spec spec = {.kind = node->kind};
    if (node->kind == MF_NODE_KERNEL) {
        spec.kernel =
            (mf_kernel_call){mf_kernel_loaded(node->kernel, exec->plan->device), state->shape,
                             exec->arguments + node->first_byte, node->byte_count, false};
    } else if (node->kind == MF_NODE_HOST) {
        spec.host_function = mf_invoke;
        spec.host_argument = state->invocation;
    } else if (node->kind == MF_NODE_CAPTURE) {
        spec.capture = ((const mf_captured *)list->details.items[node->first_task].object)->capture;
    } else if (mf_is_conditional(node)) {
        spec.condition = exec->conditions[node->condition];
    }
    return spec;
}

/* Writes the condition handles into the arguments. */
static void insert_conditions(const mf_exec *exec, const mf_plan *plan, const mf_list *list,
                              const mf_node *node, char *arguments)
{
    size_t next = node->condition;
    for (size_t i = 0; i < node->task_count && !node->is_loop; i++) {
        const mf_task *task = &list->tasks.items[node->first_task + i];
        if (mf_sets_condition(task))
            memcpy(arguments + mf_condition_word(task) * sizeof(uint64_t),
                   &exec->conditions[plan->conditions.items[next++]], sizeof(uint64_t));
        arguments += task->byte_count;
    }
}

static void compose_node(const mf_context *context, const mf_exec *exec, const mf_plan *plan,
                         const mf_list *list, const mf_node *node, uint64_t *words)
{
    const mf_task *tasks = &list->tasks.items[node->first_task];
    char *at = (char *)words;
    for (size_t i = 0; i < node->task_count; at += tasks[i++].byte_count)
        mf_compose(context, list, &tasks[i], at);
    if (node->word_count)
        memcpy(at, plan->words.items + node->first_word, node->word_count * sizeof *words);
    if (tasks->body) {
        words[MF_WORD_FAULT] = plan->checks ? (uintptr_t)exec->device_state->fault : 0;
        words[MF_WORD_WORKSPACE] =
            node->has_workspace ? (uintptr_t)(exec->workspace->memory + node->workspace) : 0;
    } else if (node->kernel && node->kernel->linkage.fault) {
        words[node->kernel->linkage.fault - 1] = (uintptr_t)exec->device_state->fault;
    }
    if (plan->condition_count)
        insert_conditions(exec, plan, list, node, (char *)words);
}

/* Makes the host node's invocation anew. The old one is kept for the launches in flight. */
static mf_status renew_invocation(mf_context *context, mf_exec *exec, const mf_node *node,
                                  mf_exec_node *state)
{
    mf_object *invocation;
    MF_TRY(mf_invocation_create(context, exec->arguments + node->first_byte, node->byte_count,
                                &invocation));
    if (state->invocation)
        mf_keep_until(context, exec->last, state->invocation);
    mf_release(state->invocation);
    state->invocation = invocation;
    return MF_OK;
}

/* Lowers a cooperative grid, or a grid that is one cluster, until all its blocks are resident. */
static mf_status shrink(mf_device *device, mf_green *green, const mf_function *function,
                        mf_launch_shape *shape)
{
    uint64_t most;
    mf_status status = MF_CALL(device, count_resident, green, function, shape, &most);
    while (status == MF_INVALID_VALUE && shape->cluster[0] > 1) {
        shape->grid[0] = --shape->cluster[0];
        status = MF_CALL(device, count_resident, green, function, shape, &most);
    }
    if (status == MF_OK && !shape->cluster[0])
        shape->grid[0] = (uint32_t)mf_max(mf_min(shape->grid[0], most), 1);
    return status;
}

/* Gives the node a shape. It was chosen for a device that may have more multiprocessors than the
 * executable's place. */
static mf_status set_shape(const mf_exec *exec, const mf_node *node, mf_exec_node *state,
                           const mf_launch_shape *wanted)
{
    if (exec->dag && (state->wanted.cooperative != wanted->cooperative ||
                      memcmp(state->wanted.cluster, wanted->cluster, sizeof wanted->cluster) != 0))
        return mf_fail(MF_UNSUPPORTED, "a graph cannot change how a kernel's blocks cooperate");
    state->shape = state->wanted = *wanted;
    if (node->kind != MF_NODE_KERNEL || !mf_needs_residency(wanted))
        return MF_OK;
    mf_device *device = exec->plan->device;
    mf_green *green = exec->green ? exec->green->pool->green : NULL;
    const mf_function *function = mf_kernel_loaded(node->kernel, device);
    if (mf_grid_may_shrink(node->kernel))
        MF_TRY(shrink(device, green, function, &state->shape));
    else if (!green)
        return MF_OK;
    return MF_CALL(device, check_residency, green, function, &state->shape);
}

mf_status mf_exec_update(mf_context *context, mf_exec *exec, const mf_plan *plan,
                         const mf_list *list)
{
    uint64_t words[MF_MAX_NODE_BYTES / sizeof(uint64_t)];
    for (size_t i = 0; i < plan->nodes.count; i++) {
        const mf_node *node = &plan->nodes.items[i];
        mf_exec_node *state = &exec->nodes[i];
        if (node->kind >= MF_NODE_EMPTY)
            continue;
        compose_node(context, exec, plan, list, node, words);
        const mf_launch_shape *shape = mf_node_shape(list, node);
        char *held = exec->arguments + node->first_byte;
        if (memcmp(&state->wanted, shape, sizeof *shape) != 0)
            MF_TRY(set_shape(exec, node, state, shape));
        else if (memcmp(held, words, node->byte_count) == 0)
            continue;
        memcpy(held, words, node->byte_count);
        if (node->kind == MF_NODE_HOST)
            MF_TRY(renew_invocation(context, exec, node, state));
        if (!exec->dag)
            continue;
        if (!exec->instantiated)
            return mf_fail(MF_UNSUPPORTED,
                           "a graph's arguments changed before it was instantiated");
        mf_node_spec spec = spec_of(exec, node, state, list);
        MF_TRY(MF_CALL(plan->device, dag_patch, exec->dag, state->handle, &spec));
        context->stats.nodes_patched++;
    }
    return MF_OK;
}

mf_status mf_exec_open_graph(mf_exec *exec, const mf_plan *plan)
{
    mf_dag *dag;
    MF_TRY(MF_CALL(plan->device, dag_create, &dag));
    exec->dag = dag;
    if (exec->green)
        MF_TRY(MF_CALL(plan->device, dag_confine, dag, exec->green->pool->green));
    for (size_t i = 0; i < plan->condition_count; i++)
        MF_TRY(MF_CALL(plan->device, dag_condition, dag, &exec->conditions[i]));
    return MF_OK;
}

mf_status mf_exec_add_node(mf_exec *exec, const mf_plan *plan, const mf_list *list, size_t index,
                           mf_dag_node *const *after, size_t after_count, bool overlapped)
{
    const mf_node *node = &plan->nodes.items[index];
    mf_exec_node *state = &exec->nodes[index];
    if (node->kind == MF_NODE_KERNEL && plan->condition_count)
        insert_conditions(exec, plan, list, node, exec->arguments + node->first_byte);
    mf_node_spec spec = spec_of(exec, node, state, list);
    mf_subgraph *body = node->parent == MF_NONE ? NULL : exec->nodes[node->parent].inside;
    return MF_CALL(plan->device, dag_add, exec->dag, body, &spec, after, after_count, overlapped,
                   &state->handle, &state->inside);
}

static mf_status add_nodes(mf_exec *exec, const mf_plan *plan, const mf_list *list,
                           mf_dag_node **after)
{
    for (size_t i = 0; i < plan->nodes.count; i++) {
        const mf_node *node = &plan->nodes.items[i];
        const mf_vertex *vertex = &plan->edges.vertices.items[i];
        if (node->unused)
            continue;
        for (size_t k = 0; k < vertex->edge_count; k++)
            after[k] = exec->nodes[plan->edges.sources.items[vertex->first_edge + k]].handle;
        MF_TRY(mf_exec_add_node(exec, plan, list, i, after, vertex->edge_count, node->overlapped));
    }
    return MF_OK;
}

mf_status mf_exec_build(mf_exec *exec, const mf_plan *plan, const mf_list *list, bool instantiate)
{
    if (!exec->dag) {
        mf_dag_node **after;
        MF_TRY(mf_exec_open_graph(exec, plan));
        MF_TRY(MF_NEW(after, plan->nodes.count));
        mf_status status = add_nodes(exec, plan, list, after);
        free(after);
        MF_TRY(status);
    }
    if (instantiate)
        MF_TRY(MF_CALL(plan->device, dag_instantiate, exec->dag));
    exec->instantiated = instantiate;
    return MF_OK;
}
