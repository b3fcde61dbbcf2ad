/* Finds a plan's edges. Each bracket is analysed alone, and to its parent is one node with the
 * accesses of all its tasks. Marks are node numbers; a set that grows past CROWD is replaced by one
 * empty join node, so that many readers and many writers never make a full bipartite graph. */
#include "core/lower/link.h"

enum {
    CROWD = 32,
    REDUCTION_EFFORT = 256
};

typedef struct linker {
    mf_plan *plan;
    const mf_list *list;
    const mf_nodes *steps;
    size_t next; /* step */
    uint32_t parent;
    mf_marks after;
    MF_ARRAY(mf_tracker *) levels; /* owned: trackers by depth and slot */
} linker;

static mf_status add_node(linker *self, mf_node node, mf_marks *after)
{
    node.parent = self->parent;
    MF_TRY(MF_PUSH(self->plan->nodes, node));
    return mf_edges_add(&self->plan->edges, after);
}

static mf_status add_mark(void *owner, mf_marks *set, mf_mark mark)
{
    linker *self = owner;
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i] == mark)
            return MF_OK;
    if (set->count == CROWD) {
        MF_TRY(add_node(self, (mf_node){.kind = MF_NODE_EMPTY, .unused = true}, set));
        set->items[0] = self->plan->nodes.count - 1;
        set->count = 1;
    }
    return MF_PUSH(*set, mark);
}

static bool shares_bytes(const linker *self, const mf_use *use)
{
    return self->plan->placements[use->slot].tracked_as != MF_NONE;
}

static mf_tracker *tracker_of(const linker *self, mf_tracker *trackers, const mf_use *use)
{
    return &trackers[shares_bytes(self, use) ? self->plan->placements[use->slot].tracked_as
                                             : use->slot];
}

static mf_status visit(linker *self, mf_tracker *trackers, mf_uses uses,
                       enum mf_tracking_phase phase, mf_mark mark)
{
    mf_tracking what = {phase, &self->after, mark, &(mf_mark_policy){add_mark, self}};
    for (size_t i = 0; i < uses.count; i++) {
        const mf_use *use = &uses.items[i];
        const mf_region *region = shares_bytes(self, use) ? NULL : mf_use_region(self->list, use);
        MF_TRY(mf_tracker_visit(tracker_of(self, trackers, use), region, use->mode, &what));
    }
    return MF_OK;
}

static mf_uses uses_of_step(const linker *self, const mf_node *step)
{
    if (!mf_is_conditional(step))
        return mf_node_uses(self->list, step);
    return mf_uses_of(self->list, step->first_task,
                      mf_list_bracket_end(self->list, step->first_task));
}

/* Adds the next step and its peers. */
static mf_status link_group(linker *self, mf_tracker *trackers)
{
    const mf_node *group = &self->steps->items[self->next];
    size_t count = mf_list_peers_end(self->list, group->first_task) - group->first_task;
    size_t first_node = self->plan->nodes.count;
    for (size_t i = 0; i < count; i++) {
        self->after.count = 0;
        MF_TRY(visit(self, trackers, uses_of_step(self, &group[i]), MF_COLLECT, 0));
        MF_TRY(add_node(self, group[i], &self->after));
    }
    for (size_t i = 0; i < count; i++)
        MF_TRY(visit(self, trackers, uses_of_step(self, &group[i]), MF_CLEAR, 0));
    for (size_t i = 0; i < count; i++)
        MF_TRY(visit(self, trackers, uses_of_step(self, &group[i]), MF_ADD, first_node + i));
    self->next += count;
    return MF_OK;
}

/* Links the steps up to the end of the bracket that `parent` opens, or to the end of the list. */
static mf_status link_level(linker *self, uint32_t parent, size_t depth)
{
    if (depth == self->levels.count) {
        MF_TRY(MF_PUSH(self->levels, NULL));
        MF_TRY(MF_NEW(self->levels.items[depth], self->list->slots.count));
    }
    while (self->next < self->steps->count &&
           self->steps->items[self->next].kind != MF_NODE_EMPTY) {
        const mf_node *step = &self->steps->items[self->next];
        uint32_t node = (uint32_t)self->plan->nodes.count;
        self->parent = parent;
        MF_TRY(link_group(self, self->levels.items[depth]));
        if (!mf_is_conditional(step))
            continue;
        MF_TRY(link_level(self, node, depth + 1));
        mf_uses uses = uses_of_step(self, step);
        for (size_t i = 0; i < uses.count; i++)
            mf_tracker_free(tracker_of(self, self->levels.items[depth + 1], &uses.items[i]));
        self->next++;
    }
    return MF_OK;
}

static void find_used_joins(mf_plan *plan)
{
    for (size_t i = plan->nodes.count; i-- > 0;) {
        const mf_vertex *vertex = &plan->edges.vertices.items[i];
        for (size_t k = 0; k < vertex->edge_count && !plan->nodes.items[i].unused; k++)
            plan->nodes.items[plan->edges.sources.items[vertex->first_edge + k]].unused = false;
    }
}

mf_status mf_link_steps(mf_plan *plan, const mf_list *list, const mf_nodes *steps)
{
    linker self = {.plan = plan, .list = list, .steps = steps};
    plan->edges.effort = REDUCTION_EFFORT;
    mf_status status = link_level(&self, MF_NONE, 0);
    if (status == MF_OK)
        find_used_joins(plan);
    for (size_t depth = 0; depth < self.levels.count; depth++) {
        for (size_t i = 0; self.levels.items[depth] && i < list->slots.count; i++)
            mf_tracker_free(&self.levels.items[depth][i]);
        free(self.levels.items[depth]);
    }
    free(self.levels.items);
    free(self.after.items);
    return status;
}
