/* Programmatic dependent launch: a kernel is scheduled while its predecessor still runs.
 *
 * Legal when both are generated, neither is a whole loop, and the edge is the only one into the
 * second. Every generated kernel waits for its predecessor before it touches memory
 * (kernels/driver_gpu.cuh), and so also before it ends, which keeps the order of whatever follows.
 */
#include "core/lower/overlap.h"

#include "core/tasks/linkage.h"

static bool is_generated(const mf_list *list, const mf_node *node)
{
    return node->kind == MF_NODE_KERNEL && !node->is_loop &&
           mf_may_overlap(&list->tasks.items[node->first_task]);
}

void mf_overlap(mf_plan *plan, const mf_list *list)
{
    for (size_t i = 0; plan->device->overlaps_launches && i < plan->nodes.count; i++) {
        mf_node *node = &plan->nodes.items[i];
        const mf_vertex *vertex = &plan->edges.vertices.items[i];
        node->overlapped =
            vertex->edge_count == 1 && is_generated(list, node) &&
            is_generated(list, &plan->nodes.items[plan->edges.sources.items[vertex->first_edge]]);
    }
}
