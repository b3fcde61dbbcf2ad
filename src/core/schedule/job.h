/* One job of the backlog: a list that is one graph, goes straight to streams, or holds a single
 * task that the host takes part in. */
#ifndef MF_CORE_SCHEDULE_JOB_H
#define MF_CORE_SCHEDULE_JOB_H

#include "core/state/thread.h"
#include "core/tasks/task_objects.h"

struct mf_job {
    mf_object object;
    mf_link in_backlog;
    mf_list *list;          /* retained until it is done */
    mf_place *place;        /* retained; optional */
    mf_account *account;    /* retained; optional */
    uint64_t submission;    /* shared by the parts of one list, and by a loop's iterations */
    uint64_t cancels;       /* the context's count when it was submitted */
    struct mf_job *parent;  /* the loop or branch that queued it, which outlasts it */
    struct mf_job *blocker; /* retained: the conflict last found */
    size_t children;
    bool clear;     /* nothing before it conflicts with it */
    bool running;   /* a thread is advancing it */
    bool cancelled; /* another job of its submission has failed, or mf_cancel was called */
    bool started;   /* an executor's task has its data; a branch has chosen */
    bool called;    /* an executor's function has asked to be called again */
    bool locked;    /* its data must stay on the device */
    bool compiles;  /* a launch that waits for its kernel's compile, or for another such job */
    bool requested; /* the compiles that it needs have been started */
    bool done;
    struct mf_plan *plan; /* retained, so that its compiles go on; optional */
    mf_marks awaited;     /* the device work that it waits for */
    void **pointers;      /* owned: an executor's task's */
    mf_block *reading;    /* page-locked memory that a condition is being copied to */
    uint64_t iteration;
};

typedef struct mf_job mf_job;

/* What a thread that advances jobs may do, as bits. */
enum {
    MF_RUN_OWN_TASKS = 1, /* those of its executors */
    /* Load code and build a first graph, even under an event loop. On a GPU that may wait for the
     * kernels that are running. */
    MF_LOAD_CODE = 2
};

/* Takes the job as far as it goes without waiting. *over: it is complete. */
mf_status mf_job_advance(mf_context *context, mf_job *job, unsigned duties, bool *over);

/* Starts the compiles that a launch needs, and may suspend the lock. For a list that runs as a
 * graph, *plan may be set to what keeps them going, which is then the caller's. */
mf_status mf_request_compiles(mf_context *context, const mf_list *list, struct mf_plan **plan);

/* Whether the list, with such a plan, has yet to have its code loaded. */
bool mf_needs_loading(const mf_list *list, const struct mf_plan *plan);

/* A kernel whose compile is in the way of a job, and its device. */
typedef struct mf_compiling {
    mf_kernel *kernel; /* borrowed; NULL if there is none */
    const mf_device *device;
} mf_compiling;

mf_compiling mf_job_compiling(const mf_job *job);

/* mf_list_load_kernels, with the lock suspended if there is anything to load. */
mf_status mf_load_unlocked(mf_context *context, const mf_list *list);

/* Queues a list's jobs before `parent`, or last if that is NULL. */
mf_status mf_jobs_insert(mf_context *context, mf_list *list, mf_place *place, mf_job *parent);

/* Whether the calling thread runs this executor's tasks. */
static inline bool mf_executor_is_mine(const mf_executor *executor)
{
    return executor && executor->thread == mf_thread_number();
}

static inline mf_job *mf_job_of(mf_link *link)
{
    return link ? MF_MEMBER(link, mf_job, in_backlog) : NULL;
}

void mf_job_finish(mf_context *context, mf_job *job);

/* Queues one job for the whole list before `parent`, or last if that is NULL. */
mf_status mf_job_insert(mf_context *context, mf_list *list, mf_place *place, mf_job *parent,
                        mf_job **out);

#endif
