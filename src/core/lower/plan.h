/* A plan is a list lowered to the nodes and edges of a graph. It depends only on the list's plan
 * key, so it serves every list with that key. Making one needs no lock and calls no driver. */
#ifndef MF_CORE_LOWER_PLAN_H
#define MF_CORE_LOWER_PLAN_H

#include "core/deps/edges.h"
#include "core/tasks/list.h"

#define MF_NONE UINT32_MAX

typedef struct mf_node {
    mf_kernel *kernel;
    uint32_t first_task;
    uint32_t task_count; /* more than 1 if fused; 0 for a join or a spacer */
    uint32_t parent;     /* the conditional node that holds it, or MF_NONE */
    uint32_t condition;  /* a conditional node's own, or the first that a kernel sets */
    uint32_t first_byte; /* of its arguments, among all nodes' */
    uint32_t byte_count;
    uint32_t first_word; /* those of the plan's words that follow its tasks' arguments */
    uint32_t word_count;
    uint64_t workspace; /* an offset */
    uint32_t workspace_bytes;
    mf_launch_shape shape; /* if fused */
    uint8_t kind;          /* an mf_node_kind */
    bool has_workspace;
    bool is_loop; /* a kernel that runs a whole loop; see loop_kernel.c */
    bool overlapped;
    bool unused; /* a join node with no successor, which is left out of the graph */
} mf_node;

typedef MF_ARRAY(mf_node) mf_nodes;

/* Where a slot lives, if it is a temp in the arena. */
typedef struct mf_temp_placement {
    uint64_t offset;
    uint32_t tracked_as; /* the slot that tracks all temps that share these bytes, or MF_NONE */
    bool elided;         /* lives only in registers */
} mf_temp_placement;

typedef struct mf_plan {
    mf_entry entry;
    char *key_bytes; /* owned: the bytes of the entry's key */
    mf_objects code; /* retained */
    mf_device *device;
    mf_nodes nodes;                /* parents and predecessors first */
    mf_edges edges;                /* vertex i is node i */
    mf_temp_placement *placements; /* owned: by slot */
    MF_ARRAY(mf_use) uses;         /* of all but the temps, merged */
    /* The condition that each condition-setting task sets, in order. */
    MF_ARRAY(uint32_t) conditions;
    MF_ARRAY(uint64_t) words;
    MF_ARRAY(uint64_t) structure; /* the kernels and edges: the bytes of `structure_key` */
    mf_key structure_key;         /* finds a cached executable */
    uint64_t arena_bytes;
    uint64_t workspace_bytes;
    uint32_t argument_bytes;
    uint32_t condition_count;
    uint32_t kernel_count;
    uint32_t path_count; /* the paths of mf_edges, for estimating an executable's size */
    uint32_t fused_tasks;
    uint32_t fused_loops;
    uint32_t overlapped_edges;
    bool has_objects; /* host nodes, whose payloads a launch must keep */
    bool has_loop;    /* as a conditional node */
    bool checks;      /* some kernel may report a fault, or watches for one */
    bool provisional; /* replaced by a plan with better kernels if it runs again */

    /* Under the context's lock. */
    uint64_t runs;
    struct mf_plan *successor; /* retained: the better plan, while its kernels are compiled */
    size_t compiled_nodes;     /* a successor's first nodes, whose compiles have ended */
} mf_plan;

/* Which kernels a plan may generate in place of its tasks' own. */
typedef enum mf_effort {
    MF_PLAIN,
    MF_FUSED,      /* and inside a loop, which repeats by itself, specialised */
    MF_SPECIALISED /* with steady sizes as constants too */
} mf_effort;

mf_status mf_plan_create(const mf_list *list, bool optimize, mf_effort effort, mf_plan **out);

/* A step's uses. */
static inline mf_uses mf_node_uses(const mf_list *list, const mf_node *node)
{
    return mf_uses_of(list, node->first_task, node->first_task + node->task_count);
}

/* The shape of a node that has tasks. */
static inline const mf_launch_shape *mf_node_shape(const mf_list *list, const mf_node *node)
{
    return node->task_count > 1 ? &node->shape : &list->details.items[node->first_task].shape;
}

static inline bool mf_is_conditional(const mf_node *node)
{
    return node->kind == MF_NODE_WHILE || node->kind == MF_NODE_IF;
}

#endif
