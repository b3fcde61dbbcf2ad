/* Launching a list as a graph. A step either does all that is left with the lock held throughout,
 * or lets go of it to do one slow thing: lower the list, or instantiate the graph. So a caller
 * repeats it, and between steps looks again at whatever other threads may have changed. */
#ifndef MF_CORE_EXECUTE_RUN_H
#define MF_CORE_EXECUTE_RUN_H

#include "core/execute/exec.h"

/* What a launchable graph keeps between launches. */
typedef struct mf_graph_state {
    mf_plan *plan;    /* retained */
    mf_exec *exec;    /* retained, and out of the cache */
    mf_lane *support; /* the stream that was given to the caller, or NULL */
    mf_block *arena;  /* the temps' memory, kept once the graph is exported */
    bool exported;    /* the caller has the executable's handles, so it is never replaced */
    bool in_use;      /* by a run; a concurrent run uses the cache instead */
} mf_graph_state;

typedef enum mf_goal {
    MF_LAUNCH,
    MF_LAUNCH_IF_READY, /* never lets go of the lock; sets `unready` instead */
    MF_MAKE_READY,      /* lowers and instantiates, but does not launch */
    MF_EXPORT_GRAPH,
    MF_EXPORT_EXEC
} mf_goal;

typedef struct mf_run {
    const mf_list *list;
    mf_place *place;      /* optional */
    mf_graph_state *held; /* optional */
    mf_goal goal;
    bool done;
    bool unready; /* MF_MAKE_READY has something to do */

    bool started;
    mf_plan *plan; /* retained */
    mf_exec *exec; /* retained */
    unsigned rebuilds;
} mf_run;

mf_status mf_run_step(mf_context *context, mf_run *run);

/* Always called, after any number of steps. */
void mf_run_end(mf_context *context, mf_run *run);

/* Takes all the steps and ends the run. Only for a list that other threads cannot affect between
 * steps. */
mf_status mf_run_all(mf_context *context, mf_run *run);

/* Gives back all that a graph holds. */
void mf_graph_state_drop(mf_context *context, mf_graph_state *held);

#endif
