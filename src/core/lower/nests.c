/* NVIDIA's driver 580 can deadlock when the body of a conditional node holds others that run side
 * by side. So a conditional node in a body runs alone: after all that comes before it there, and
 * before all that follows. Those at the top of a graph have shown no such fault. */
#include "core/lower/nests.h"

static bool has_nest(const mf_plan *plan)
{
    for (size_t i = 0; plan->condition_count > 1 && i < plan->nodes.count; i++)
        if (mf_is_conditional(&plan->nodes.items[i]) && plan->nodes.items[i].parent != MF_NONE)
            return true;
    return false;
}

/* Finds a node's new predecessors. `barrier` is the latest conditional node before it in the same
 * body, or 0 if there is none. */
static mf_status gather(const mf_plan *plan, uint32_t index, uint32_t barrier, mf_marks *after)
{
    const mf_node *node = &plan->nodes.items[index];
    const mf_vertex *vertex = &plan->edges.vertices.items[index];
    after->count = 0;
    for (size_t i = vertex->first_edge; i < vertex->first_edge + vertex->edge_count; i++)
        if (plan->edges.sources.items[i] >= barrier)
            MF_TRY(MF_PUSH(*after, plan->edges.sources.items[i]));
    if (barrier && after->count == 0)
        MF_TRY(MF_PUSH(*after, barrier));
    if (node->parent == MF_NONE || !mf_is_conditional(node))
        return MF_OK;
    for (uint32_t i = mf_max(barrier, node->parent) + 1; i < index; i++)
        if (plan->nodes.items[i].parent == node->parent && !plan->nodes.items[i].unused)
            MF_TRY(MF_PUSH(*after, i));
    return MF_OK;
}

/* Rebuilds all edges. `barriers` holds each body's latest conditional node, indexed by the node
 * that owns the body. */
static mf_status relink(const mf_plan *plan, uint32_t *barriers, mf_marks *after, mf_edges *edges)
{
    for (uint32_t i = 0; i < plan->nodes.count; i++) {
        const mf_node *node = &plan->nodes.items[i];
        bool inside = node->parent != MF_NONE;
        MF_TRY(gather(plan, i, inside ? barriers[node->parent] : 0, after));
        MF_TRY(mf_edges_add(edges, after));
        if (inside && mf_is_conditional(node))
            barriers[node->parent] = i;
    }
    return MF_OK;
}

mf_status mf_isolate_nests(mf_plan *plan)
{
    if (!has_nest(plan))
        return MF_OK;
    uint32_t *barriers;
    MF_TRY(MF_NEW(barriers, plan->nodes.count));
    mf_marks after = {0};
    mf_edges edges = {.effort = plan->edges.effort};
    mf_status status = relink(plan, barriers, &after, &edges);
    mf_edges_free(&plan->edges);
    plan->edges = edges;
    free(after.items);
    free(barriers);
    return status;
}
