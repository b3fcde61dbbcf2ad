/* How tasks start and finish. One step can set off any number of others, so they go through work
 * lists rather than recursion. */
#include "cpu/task.h"

#include "base/process.h"

typedef struct cascade {
    mf_cpu_queue starting;
    mf_cpu_queue finishing;
    mf_cpu_progress progress;
} cascade;

mf_status mf_cpu_task_create(mf_device *device, mf_cpu_task_kind kind, const mf_cpu_work *work,
                             size_t edge_count, mf_cpu_task **out)
{
    size_t head = sizeof(mf_cpu_task) + edge_count * sizeof(mf_cpu_edge);
    size_t argument_bytes = kind == MF_CPU_KERNEL ? work->kernel.argument_bytes : 0;
    head = mf_round_up(head, _Alignof(max_align_t));
    mf_cpu_task *task = mf_allocate(1, head + argument_bytes);
    if (!task)
        return MF_OUT_OF_MEMORY;
    task->kind = kind;
    task->device = device;
    task->weight = 1;
    task->work = *work;
    if (argument_bytes)
        task->work.kernel.arguments =
            memcpy((char *)task + head, work->kernel.arguments, argument_bytes);
    *out = task;
    return MF_OK;
}

void mf_cpu_task_follow(mf_cpu_task *task, mf_cpu_task *predecessor)
{
    mf_cpu_edge *edge = &task->edges[task->predecessor_count++];
    *edge = (mf_cpu_edge){task, predecessor->successors};
    predecessor->successors = edge;
    task->awaited++;
}

mf_cpu_task *mf_cpu_task_retain(mf_cpu_task *task)
{
    if (task)
        task->references++;
    return task;
}

void mf_cpu_task_release(mf_cpu_task *task)
{
    if (task && --task->references == 0)
        free(task);
}

static void apply_patches(mf_cpu_task *launch)
{
    mf_cpu_patch *patch = launch->work.control.patches;
    while (patch) {
        mf_cpu_patch *next = patch->next;
        mf_cpu_work *work = &patch->node->work;
        if (patch->node->kind == MF_CPU_HOST) {
            work->host = patch->work.host;
        } else {
            work->kernel.shape = patch->work.kernel.shape;
            if (work->kernel.argument_bytes)
                memcpy((void *)work->kernel.arguments, patch->arguments,
                       work->kernel.argument_bytes);
        }
        free(patch);
        patch = next;
    }
}

static void enter_body(cascade *steps, mf_cpu_task *task)
{
    mf_subgraph *body = task->work.control.body;
    bool wanted = task->kind == MF_CPU_GRAPH || *task->work.control.condition;
    if (!wanted || body->node_count == 0) {
        mf_cpu_queue_push(&steps->finishing, task);
        return;
    }
    body->parent = task;
    task->unfinished = body->node_count;
    for (size_t i = 0; i < body->roots.count; i++)
        mf_cpu_queue_push(&steps->starting, body->roots.items[i]);
}

static void start(cascade *steps, mf_cpu_task *task)
{
    task->awaited = task->predecessor_count;
    task->failed = false;
    switch (task->kind) {
    case MF_CPU_KERNEL:
    case MF_CPU_COPY:
    case MF_CPU_HOST:
        mf_cpu_queue_push(&steps->progress.runnable, task);
        break;
    case MF_CPU_TIMED_MARK:
        task->work.nanoseconds = mf_nanoseconds();
        mf_cpu_queue_push(&steps->finishing, task);
        break;
    case MF_CPU_MARK:
        mf_cpu_queue_push(&steps->finishing, task);
        break;
    case MF_CPU_GRAPH:
        apply_patches(task);
        enter_body(steps, task);
        break;
    case MF_CPU_WHILE:
    case MF_CPU_IF:
        enter_body(steps, task);
        break;
    }
}

static void finish_node(cascade *steps, const mf_cpu_task *node)
{
    mf_cpu_task *parent = node->home->parent;
    parent->failed |= node->failed;
    if (--parent->unfinished)
        return;
    if (parent->kind == MF_CPU_WHILE && !parent->failed)
        enter_body(steps, parent);
    else
        mf_cpu_queue_push(&steps->finishing, parent);
}

static void finish(cascade *steps, mf_cpu_task *task)
{
    for (mf_cpu_edge *edge = task->successors; edge; edge = edge->next) {
        if (--edge->target->awaited == 0)
            mf_cpu_queue_push(&steps->starting, edge->target);
    }
    if (task->home) {
        finish_node(steps, task);
        return;
    }
    steps->progress.weight += task->weight;
    steps->progress.watched |= task->watched;
    atomic_store_explicit(&task->done, true, memory_order_release);
    mf_cpu_task_release(task);
}

static mf_cpu_progress settle(cascade *steps)
{
    while (steps->starting.first || steps->finishing.first) {
        if (steps->starting.first)
            start(steps, mf_cpu_queue_pop(&steps->starting));
        else
            finish(steps, mf_cpu_queue_pop(&steps->finishing));
    }
    return steps->progress;
}

mf_cpu_progress mf_cpu_task_start(mf_cpu_task *task)
{
    cascade steps = {0};
    start(&steps, task);
    return settle(&steps);
}

mf_cpu_progress mf_cpu_task_finish(mf_cpu_task *task)
{
    cascade steps = {0};
    finish(&steps, task);
    return settle(&steps);
}
