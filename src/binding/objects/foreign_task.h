/* How a C module that does not link to Moonflow, such as moonflow.mpi, makes a task.
 *
 * It describes the task in a userdata that starts with mf_foreign_task, and gives that to the
 * native foreign_launch(ctx, name, place, description, source, target), which copies it. The task
 * reads `source` and overwrites `target`, either of which may be nil. It runs like a Lua host task,
 * with pointers into the memory of `place`, or of the host if that is nil.
 *
 * After foreign_open(ctx), the context ends its tasks before any older userdata is finalized. */
#ifndef MF_BINDING_OBJECTS_FOREIGN_TASK_H
#define MF_BINDING_OBJECTS_FOREIGN_TASK_H

#include "moonflow.h"

#define MF_FOREIGN_PROBLEM_SIZE 256

typedef struct mf_foreign_call {
    /* One per access. The array's address tells apart the runs of a recorded task. */
    void *const *pointers;
    bool closing;                          /* the context is being collected, or its state closed */
    bool done;                             /* cleared to be called again */
    char problem[MF_FOREIGN_PROBLEM_SIZE]; /* the message of a failure */
} mf_foreign_call;

typedef struct mf_foreign_task {
    mf_status (*advance)(struct mf_foreign_task *task, mf_foreign_call *call);
    void (*drop)(struct mf_foreign_task *task); /* on any thread, after the last `advance` */
} mf_foreign_task;

#endif
