/* Tasks: the one form that all work takes, on streams and in graphs.
 *
 * A task starts when its predecessors have finished. A stream is a chain of tasks that run once. A
 * graph's nodes are tasks that keep their edges and run again whenever their parent, a launch or a
 * conditional node, enters its body. The scheduler's lock guards every task that it can reach. */
#ifndef MF_CPU_TASK_H
#define MF_CPU_TASK_H

#include "core/device/backend.h"

typedef struct mf_cpu_task mf_cpu_task;

typedef enum mf_cpu_task_kind {
    MF_CPU_KERNEL,
    MF_CPU_COPY,
    MF_CPU_HOST,
    MF_CPU_MARK, /* does nothing */
    MF_CPU_TIMED_MARK,
    MF_CPU_GRAPH,
    MF_CPU_WHILE,
    MF_CPU_IF
} mf_cpu_task_kind;

typedef struct mf_cpu_edge {
    mf_cpu_task *target; /* holds the edge */
    struct mf_cpu_edge *next;
} mf_cpu_edge;

typedef union mf_cpu_work {
    mf_kernel_call kernel;
    struct {
        char *target;
        const char *source;
        uint64_t bytes;
    } copy;
    struct {
        void (*function)(void *argument);
        void *argument;
    } host;
    struct {
        mf_subgraph *body;
        const uint32_t *condition;
        struct mf_cpu_patch *patches; /* owned; applied in order when the launch starts */
    } control;
    uint64_t nanoseconds; /* when a timed mark was reached */
} mf_cpu_work;

typedef struct mf_cpu_patch {
    struct mf_cpu_patch *next;
    mf_cpu_task *node;
    mf_cpu_work work;
    char arguments[];
} mf_cpu_patch;

struct mf_subgraph {
    MF_ARRAY(mf_cpu_task *) roots;
    size_t node_count;
    mf_cpu_task *parent; /* the task that is running the body */
};

struct mf_cpu_task {
    mf_cpu_task_kind kind;
    mf_device *device;
    mf_cpu_work work;
    mf_subgraph *home; /* NULL on a stream */
    mf_cpu_task *next; /* in whichever queue holds it */

    mf_cpu_edge *successors;
    size_t predecessor_count;
    size_t awaited;    /* predecessors that have not finished */
    size_t unfinished; /* nodes of its body */
    bool failed;       /* it has failed, or a kernel in its body has; a loop then stops */

    /* Workers share a task by claiming its blocks. */
    uint64_t block_count;
    atomic_uint_fast64_t claimed;       /* of the blocks, unless they are cut into stretches */
    struct mf_cpu_stretches *stretches; /* borrowed while it runs, or NULL */
    unsigned seats;
    atomic_uint departures; /* the seats that were taken and left */

    /* On a stream only. */
    size_t references;
    size_t weight; /* its share of the queue's limit */
    atomic_bool done;
    bool watched;

    /* For the hostile order. */
    uint64_t serial;
    uint64_t lane;

    mf_cpu_edge edges[]; /* one per predecessor; a kernel's arguments follow */
};

typedef struct mf_cpu_queue {
    mf_cpu_task *first;
    mf_cpu_task *last;
} mf_cpu_queue;

/* Copies `work`, and a kernel's arguments. The task is given back with free(). */
mf_status mf_cpu_task_create(mf_device *device, mf_cpu_task_kind kind, const mf_cpu_work *work,
                             size_t edge_count, mf_cpu_task **out);

void mf_cpu_task_follow(mf_cpu_task *task, mf_cpu_task *predecessor);

/* These two accept NULL, and need the scheduler's lock. */
mf_cpu_task *mf_cpu_task_retain(mf_cpu_task *task);
void mf_cpu_task_release(mf_cpu_task *task);

typedef struct mf_cpu_progress {
    mf_cpu_queue runnable; /* tasks that now need a thread */
    size_t weight;         /* of the stream tasks that finished */
    bool watched;          /* somebody waits for one of those */
} mf_cpu_progress;

/* Each also starts and finishes the successors that need no thread, such as marks and conditional
 * nodes. */
mf_cpu_progress mf_cpu_task_start(mf_cpu_task *task);
mf_cpu_progress mf_cpu_task_finish(mf_cpu_task *task);

static inline bool mf_cpu_task_done(const mf_cpu_task *task)
{
    return !task || atomic_load_explicit(&task->done, memory_order_acquire);
}

static inline void mf_cpu_queue_push(mf_cpu_queue *queue, mf_cpu_task *task)
{
    task->next = NULL;
    if (queue->first)
        queue->last->next = task;
    else
        queue->first = task;
    queue->last = task;
}

/* NULL if the queue is empty. */
static inline mf_cpu_task *mf_cpu_queue_pop(mf_cpu_queue *queue)
{
    mf_cpu_task *task = queue->first;
    if (task)
        queue->first = task->next;
    return task;
}

#endif
