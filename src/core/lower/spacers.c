/* NVIDIA's driver 580 can fail the whole context when a node both begins and ends the body of a
 * WHILE node, and another conditional node or another process uses the GPU meanwhile. The next
 * iteration seems to start the node again before the GPU has let go of it (Xid 13,
 * INVALIDATE_ACTIVE_QMD). So such nodes are followed by a kernel that does nothing. An empty node
 * does not help, and overlapped edges and captures are not trusted to. */
#include "core/lower/spacers.h"

/* Marks the nodes that a later kernel waits for, directly or not, by edges that are not
 * overlapped. */
static void find_followed(const mf_plan *plan, bool *followed)
{
    for (size_t i = plan->nodes.count; i-- > 0;) {
        const mf_node *node = &plan->nodes.items[i];
        const mf_vertex *vertex = &plan->edges.vertices.items[i];
        bool waits = node->kind == MF_NODE_KERNEL ? !node->overlapped : mf_is_conditional(node);
        for (size_t k = 0; (waits || followed[i]) && k < vertex->edge_count; k++)
            followed[plan->edges.sources.items[vertex->first_edge + k]] = true;
    }
}

/* A node is exposed if it is not followed, and starts the body or comes after an exposed one.
 * `safe` begins as the followed nodes, and has gained the other unexposed ones before `index`. */
static bool is_exposed(const mf_plan *plan, const bool *safe, size_t index)
{
    const mf_vertex *vertex = &plan->edges.vertices.items[index];
    bool at_start = vertex->edge_count == 0;
    for (size_t k = 0; k < vertex->edge_count; k++)
        at_start |= !safe[plan->edges.sources.items[vertex->first_edge + k]];
    return at_start && !safe[index] && !plan->nodes.items[index].unused;
}

/* A body's nodes follow its loop's, among joins and the nodes of the brackets inside it. The spacer
 * waits only for the exposed ones, so it seldom makes an iteration longer. */
static mf_status pad(mf_plan *plan, uint32_t loop, size_t end, bool *safe, mf_marks *exposed)
{
    exposed->count = 0;
    for (size_t i = loop + 1; i < end; i++) {
        const mf_node *node = &plan->nodes.items[i];
        if (node->kind != MF_NODE_EMPTY && (node->parent == MF_NONE || node->parent < loop))
            break;
        if (node->parent != loop)
            continue;
        safe[i] = !is_exposed(plan, safe, i);
        if (!safe[i])
            MF_TRY(MF_PUSH(*exposed, i));
    }
    if (exposed->count == 0)
        return MF_OK;
    MF_TRY(MF_PUSH(plan->nodes, (mf_node){.kind = MF_NODE_SPACER, .parent = loop}));
    return mf_edges_add(&plan->edges, exposed);
}

mf_status mf_add_spacers(mf_plan *plan)
{
    if (!plan->has_loop)
        return MF_OK;
    bool *safe;
    size_t end = plan->nodes.count;
    MF_TRY(MF_NEW(safe, end));
    find_followed(plan, safe);
    mf_marks exposed = {0};
    mf_status status = MF_OK;
    for (uint32_t i = 0; i < end && status == MF_OK; i++)
        if (plan->nodes.items[i].kind == MF_NODE_WHILE)
            status = pad(plan, i, end, safe, &exposed);
    free(exposed.items);
    free(safe);
    return status;
}
