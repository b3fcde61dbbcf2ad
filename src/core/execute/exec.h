/* An executable: a back end's graph for one structure, and the arguments that its nodes hold now.
 * Whoever has taken it out of the cache is its only user. */
#ifndef MF_CORE_EXECUTE_EXEC_H
#define MF_CORE_EXECUTE_EXEC_H

#include "core/lower/plan.h"

typedef struct mf_exec_node {
    mf_dag_node *handle;
    mf_subgraph *inside;
    mf_object *invocation; /* retained: a host node's */
    mf_launch_shape shape;
} mf_exec_node;

typedef struct mf_exec {
    mf_entry entry;
    mf_plan *plan; /* retained: the first of this structure */
    mf_device_state *device_state;
    mf_place *green;      /* retained: the green place that its nodes are confined to, or NULL */
    mf_dag *dag;          /* owned; NULL until built */
    mf_exec_node *nodes;  /* owned */
    char *arguments;      /* owned */
    uint64_t *conditions; /* owned */
    mf_block *workspace;
    bool workspace_zeroed;
    bool instantiated;
    mf_mark last; /* its latest launch, which follows all the earlier ones */
} mf_exec;

/* These need the lock. */
mf_status mf_exec_create(mf_context *context, mf_plan *plan, mf_place *green, mf_exec **out);

/* Brings the nodes' arguments in line with the list and context->bound. After a failure the
 * executable must be retired. */
mf_status mf_exec_update(mf_context *context, mf_exec *exec, const mf_plan *plan,
                         const mf_list *list);

/* Takes over a reference, and drops it after the last launch. */
void mf_exec_retire(mf_context *context, mf_exec *exec);

/* Builds the graph from updated arguments, and may instantiate it. It is slow: call it unlocked. */
mf_status mf_exec_build(mf_exec *exec, const mf_plan *plan, const mf_list *list, bool instantiate);

#endif
