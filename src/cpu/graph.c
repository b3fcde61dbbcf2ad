/* Graphs. The nodes are themselves the tasks that run, so instantiation has nothing to do. Each
 * launch follows the one before, and carries the patches made since: they are applied when it
 * starts, when no node is running. */
#include "cpu/cpu.h"
#include "cpu/scheduler.h"

struct mf_dag {
    mf_subgraph top;
    MF_ARRAY(mf_cpu_task *) nodes; /* owned, with their bodies */
    MF_ARRAY(uint32_t *) conditions;
    mf_cpu_task *latest_launch; /* retained */
    mf_cpu_patch *patches;      /* owned, oldest first */
    mf_cpu_patch **patches_end;
    size_t patch_count;
};

mf_status mf_cpu_dag_create(mf_device *device, mf_dag **out)
{
    (void)device;
    MF_TRY(MF_NEW(*out, 1));
    (*out)->patches_end = &(*out)->patches;
    return MF_OK;
}

static bool is_conditional(mf_cpu_task_kind kind)
{
    return kind == MF_CPU_WHILE || kind == MF_CPU_IF;
}

static void free_node(mf_cpu_task *node)
{
    if (is_conditional(node->kind) && node->work.control.body) {
        free(node->work.control.body->roots.items);
        free(node->work.control.body);
    }
    free(node);
}

void mf_cpu_dag_destroy(mf_device *device, mf_dag *dag)
{
    (void)device;
    mf_cpu_lock();
    mf_cpu_task_release(dag->latest_launch);
    mf_cpu_unlock();
    while (dag->patches) {
        mf_cpu_patch *patch = dag->patches;
        dag->patches = patch->next;
        free(patch);
    }
    for (size_t i = 0; i < dag->nodes.count; i++)
        free_node(dag->nodes.items[i]);
    for (size_t i = 0; i < dag->conditions.count; i++)
        free(dag->conditions.items[i]);
    free(dag->nodes.items);
    free(dag->conditions.items);
    free(dag->top.roots.items);
    free(dag);
}

mf_status mf_cpu_dag_condition(mf_device *device, mf_dag *dag, uint64_t *condition)
{
    (void)device;
    uint32_t *word;
    MF_TRY(MF_RESERVE(dag->conditions, 1));
    MF_TRY(MF_NEW(word, 1));
    dag->conditions.items[dag->conditions.count++] = word;
    *condition = (uintptr_t)word;
    return MF_OK;
}

static mf_status translate(const mf_node_spec *spec, mf_cpu_task_kind *kind, mf_cpu_work *work)
{
    *work = (mf_cpu_work){0};
    switch (spec->kind) {
    case MF_NODE_KERNEL:
        *kind = MF_CPU_KERNEL;
        work->kernel = spec->kernel;
        return mf_cpu_check_call(&spec->kernel);
    case MF_NODE_HOST:
        *kind = MF_CPU_HOST;
        work->host.function = spec->host_function;
        work->host.argument = spec->host_argument;
        return MF_OK;
    case MF_NODE_EMPTY:
    case MF_NODE_SPACER:
        *kind = MF_CPU_MARK;
        return MF_OK;
    case MF_NODE_WHILE:
    case MF_NODE_IF:
        *kind = spec->kind == MF_NODE_WHILE ? MF_CPU_WHILE : MF_CPU_IF;
        memcpy(&work->control.condition, &spec->condition, sizeof spec->condition);
        return MF_OK;
    default:
        return mf_fail(MF_UNSUPPORTED, "the CPU back end has no stream capture");
    }
}

static mf_status create_node(mf_device *device, const mf_node_spec *spec, size_t edge_count,
                             mf_cpu_task **out)
{
    mf_cpu_task_kind kind;
    mf_cpu_work work;
    MF_TRY(translate(spec, &kind, &work));
    MF_TRY(mf_cpu_prepare(kind));
    MF_TRY(mf_cpu_task_create(device, kind, &work, edge_count, out));
    if (!is_conditional(kind) || MF_NEW((*out)->work.control.body, 1) == MF_OK)
        return MF_OK;
    free_node(*out);
    return MF_OUT_OF_MEMORY;
}

mf_status mf_cpu_dag_add(mf_device *device, mf_dag *dag, mf_subgraph *body,
                         const mf_node_spec *spec, mf_dag_node *const *after, size_t after_count,
                         bool overlapped, mf_dag_node **out, mf_subgraph **inside)
{
    (void)overlapped;
    mf_subgraph *home = body ? body : &dag->top;
    mf_cpu_task *node;
    MF_TRY(MF_RESERVE(dag->nodes, 1));
    MF_TRY(MF_RESERVE(home->roots, 1));
    MF_TRY(create_node(device, spec, after_count, &node));
    node->home = home;
    node->serial = dag->nodes.count;
    dag->nodes.items[dag->nodes.count++] = node;
    home->node_count++;
    if (after_count == 0)
        home->roots.items[home->roots.count++] = node;
    for (size_t i = 0; i < after_count; i++)
        mf_cpu_task_follow(node, (mf_cpu_task *)after[i]);
    if (is_conditional(node->kind))
        *inside = node->work.control.body;
    *out = (mf_dag_node *)node;
    return MF_OK;
}

mf_status mf_cpu_dag_instantiate(mf_device *device, mf_dag *dag)
{
    (void)device;
    (void)dag;
    return MF_OK;
}

mf_status mf_cpu_dag_patch(mf_device *device, mf_dag *dag, mf_dag_node *node,
                           const mf_node_spec *spec)
{
    (void)device;
    mf_cpu_task *task = (mf_cpu_task *)node;
    mf_cpu_task_kind kind;
    mf_cpu_work work;
    MF_TRY(translate(spec, &kind, &work));
    size_t bytes = kind == MF_CPU_KERNEL ? work.kernel.argument_bytes : 0;
    bool fits =
        kind == MF_CPU_KERNEL ? bytes == task->work.kernel.argument_bytes : kind == MF_CPU_HOST;
    if (kind != task->kind || !fits)
        return mf_fail(MF_UNSUPPORTED, "the node cannot be changed in that way");
    mf_cpu_patch *patch = mf_allocate(1, sizeof *patch + bytes);
    if (!patch)
        return MF_OUT_OF_MEMORY;
    patch->node = task;
    patch->work = work;
    if (bytes)
        memcpy(patch->arguments, work.kernel.arguments, bytes);
    *dag->patches_end = patch;
    dag->patches_end = &patch->next;
    dag->patch_count++;
    return MF_OK;
}

mf_status mf_cpu_dag_launch(mf_device *device, mf_dag *dag, mf_stream *stream)
{
    mf_cpu_work work = {.control = {.body = &dag->top, .patches = dag->patches}};
    mf_cpu_task *launch;
    MF_TRY(mf_cpu_task_create(device, MF_CPU_GRAPH, &work, 2, &launch));
    launch->weight += dag->patch_count;
    dag->patches = NULL;
    dag->patches_end = &dag->patches;
    dag->patch_count = 0;
    mf_cpu_stream_append(stream, launch, &dag->latest_launch);
    return MF_OK;
}
