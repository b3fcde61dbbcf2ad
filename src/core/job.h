/* One job of the backlog: a list that is one graph, goes straight to streams, or holds a single
 * task that the host takes part in. */
#ifndef MF_CORE_JOB_H
#define MF_CORE_JOB_H

#include "core/backlog.h"

struct mf_job {
    mf_object object;
    mf_link in_backlog;
    mf_list *list;          /* retained until it is done */
    mf_place *place;        /* retained; optional */
    mf_account *account;    /* retained; optional */
    uint64_t submission;    /* shared by the parts of one list, and by a loop's passes */
    struct mf_job *parent;  /* the loop or branch that queued it, which outlasts it */
    struct mf_job *blocker; /* retained: the conflict last found */
    size_t children;
    bool clear;     /* nothing before it conflicts with it */
    bool running;   /* some thread has it in hand */
    bool cancelled; /* another job of its submission has failed */
    bool started;   /* a runner's task has its data; a branch has chosen */
    bool called;    /* a runner's function has asked to be called again */
    bool anchored;  /* its data must stay on the device */
    bool done;
    mf_marks awaited;  /* what it needs from the devices */
    void **pointers;   /* owned: a runner's task's */
    mf_block *reading; /* where a condition arrives */
    uint64_t pass;
};

/* Takes the job as far as it goes without waiting. *over: it is complete. */
mf_status mf_job_advance(mf_context *context, mf_job *job, bool own_tasks, bool *over);

/* Undoes what mf_job_advance holds. */
void mf_job_let_go(mf_job *job);

/* Queues a list's jobs before `parent`, or last if that is NULL. */
mf_status mf_jobs_insert(mf_context *context, mf_list *list, mf_place *place, mf_job *parent);

/* Whether the calling thread runs this runner's tasks. */
static inline bool mf_runner_is_mine(const mf_runner *runner)
{
    return runner && runner->thread == mf_thread_number();
}

#endif
