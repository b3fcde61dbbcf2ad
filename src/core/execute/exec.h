/* An executable: a back end's graph for one structure, and the arguments that its nodes hold now.
 * Whoever has taken it out of the cache is its only user. */
#ifndef MF_CORE_EXECUTE_EXEC_H
#define MF_CORE_EXECUTE_EXEC_H

#include "core/lower/plan.h"

typedef struct mf_exec_node {
    mf_dag_node *handle;
    mf_subgraph *inside;
    mf_object *invocation; /* retained: a host node's */
    mf_launch_shape wanted;
    mf_launch_shape shape; /* the same, unless the grid had to shrink */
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
    mf_block *workspace;  /* a twin borrows it */
    mf_object *timed;     /* retained: its twin (timed.h), once it has been timed */
    mf_block *stamps;     /* where that twin keeps its times */
    bool workspace_zeroed;
    bool instantiated;
    mf_mark last; /* its latest launch, which follows all the earlier ones */
} mf_exec;

/* These need the lock. */
mf_status mf_exec_create(mf_context *context, mf_plan *plan, mf_place *green, mf_exec **out);

/* One with the same plan, place and workspace, for another arrangement of the nodes. Its launches
 * must be ordered with those of `exec`, and it is released, never retired. */
mf_status mf_exec_create_twin(mf_context *context, const mf_exec *exec, mf_exec **out);

/* Brings the nodes' arguments in line with the list and context->bound. After a failure the
 * executable must be retired. */
mf_status mf_exec_update(mf_context *context, mf_exec *exec, const mf_plan *plan,
                         const mf_list *list);

/* Takes over a reference, and drops it after the last launch. */
void mf_exec_retire(mf_context *context, mf_exec *exec);

/* Builds the graph from updated arguments, and may instantiate it. It is slow: call it unlocked. */
mf_status mf_exec_build(mf_exec *exec, const mf_plan *plan, const mf_list *list, bool instantiate);

/* The steps of that: an empty graph with the plan's conditions, and then each node, after nodes of
 * the same body. */
mf_status mf_exec_open_graph(mf_exec *exec, const mf_plan *plan);
mf_status mf_exec_add_node(mf_exec *exec, const mf_plan *plan, const mf_list *list, size_t index,
                           mf_dag_node *const *after, size_t after_count, bool overlapped);

#endif
