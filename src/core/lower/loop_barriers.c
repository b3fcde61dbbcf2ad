/* Two accesses need a barrier between them if they may overlap, one writes, and they may be made by
 * different threads. Folding a reduction makes all threads meet, which is enough to keep a write
 * after a read. It makes writes visible only if it is asked to, since that empties the caches.
 * Spreading elements to a cluster's blocks is such a meeting too, and makes those visible.
 *
 * The actions are walked in order with the set of accesses that no barrier has yet settled. Where
 * paths join, their sets are united, and a loop is walked until its set stops growing. Barriers are
 * only ever added, so those that earlier walks relied on stay. */
#include "core/lower/loop_barriers.h"

#include "core/tasks/registers.h"

/* The state of an access. */
enum {
    SETTLED,
    BEFORE_FOLD, /* a write that a barrier at the latest fold would settle */
    PENDING
};

typedef struct walk {
    mf_loop_layout *loop;
    uint8_t *states; /* by access */
    mf_action *fold; /* the latest, if all paths have just come through it */
} walk;

static bool same_threads(const mf_stage *a, const mf_stage *b)
{
    return a->sharers == b->sharers &&
           mf_same_layout(a->group.joint.mapping, b->group.joint.mapping) &&
           mf_same_range(a->group.lead, b->group.lead) &&
           memcmp(a->group.shape.grid, b->group.shape.grid, sizeof a->group.shape.grid) == 0;
}

bool mf_same_owner(const mf_loop_layout *loop, const mf_loop_access *a, const mf_loop_access *b)
{
    return a->owned && b->owned &&
           same_threads(loop->actions.items[a->action].stage,
                        loop->actions.items[b->action].stage) &&
           mf_same_element(a->piece, a->parameter, b->piece, b->parameter);
}

static bool is_leaders(const mf_loop_layout *loop, const mf_loop_access *access)
{
    const mf_action *action = &loop->actions.items[access->action];
    return action->kind != MF_SWEEP && !action->by_all;
}

static bool crosses_threads(const mf_loop_layout *loop, const mf_loop_access *a,
                            const mf_loop_access *b)
{
    return a->use->slot == b->use->slot && (a->use->mode | b->use->mode) & MF_WRITE &&
           loop->data[a->use->slot].residence != MF_IN_REGISTERS &&
           mf_regions_overlap(mf_use_region(loop->list, a->use),
                              mf_use_region(loop->list, b->use)) &&
           !mf_same_owner(loop, a, b) && !(is_leaders(loop, a) && is_leaders(loop, b));
}

static void settle(walk *self, uint8_t up_to)
{
    for (size_t i = 0; i < self->loop->accesses.count; i++)
        self->states[i] = self->states[i] <= up_to ? SETTLED : self->states[i];
}

/* The latest state of an access that the action must wait for. */
static uint8_t find_awaited(const walk *self, size_t action)
{
    const mf_loop_layout *loop = self->loop;
    uint8_t latest = SETTLED;
    for (size_t b = 0; b < loop->accesses.count; b++)
        for (size_t a = 0; loop->accesses.items[b].action == action && a < loop->accesses.count;
             a++)
            if (self->states[a] > latest &&
                crosses_threads(loop, &loop->accesses.items[a], &loop->accesses.items[b]))
                latest = self->states[a];
    return latest;
}

static void visit(walk *self, size_t index)
{
    mf_loop_layout *loop = self->loop;
    mf_action *action = &loop->actions.items[index];
    uint8_t awaited = action->barrier_before ? PENDING : find_awaited(self, index);
    if (awaited == BEFORE_FOLD && self->fold) {
        self->fold->barrier_after = true;
        settle(self, BEFORE_FOLD);
    } else if (awaited != SETTLED) {
        action->barrier_before = true;
        settle(self, PENDING);
    }
    bool folds = action->kind == MF_SWEEP && action->stage->group.reductions;
    bool meets = folds;
    for (size_t i = 0; i < loop->accesses.count; i++)
        meets |=
            loop->accesses.items[i].action == index && mf_spreads(loop, &loop->accesses.items[i]);
    for (size_t i = 0; i < loop->accesses.count; i++) {
        const mf_loop_access *access = &loop->accesses.items[i];
        self->states[i] = access->action == index ? PENDING : self->states[i];
        if (meets && self->states[i])
            self->states[i] =
                access->use->mode & MF_WRITE && !mf_spreads(loop, access) ? BEFORE_FOLD : SETTLED;
    }
    /* A cluster's folds pass no cache, so a barrier there would be one more step all the same. */
    self->fold = folds && loop->choice.span != MF_CLUSTER_SPAN ? action : self->fold;
    if (action->barrier_after)
        settle(self, PENDING);
}

/* Leaves the union in both sets, and tells whether `other` has grown. */
static bool join(walk *self, uint8_t *other)
{
    bool grown = false;
    for (size_t i = 0; i < self->loop->accesses.count; i++) {
        grown |= self->states[i] && !other[i];
        self->states[i] = other[i] = self->states[i] || other[i] ? PENDING : SETTLED;
    }
    self->fold = NULL;
    return grown;
}

static mf_status walk_level(walk *self, size_t *index);

/* From the action that opens a bracket to the one that closes it. */
static mf_status walk_bracket(walk *self, size_t *index)
{
    size_t opening = *index;
    bool repeats = self->loop->actions.items[opening].kind == MF_OPEN_LOOP;
    uint8_t *entry;
    MF_TRY(MF_NEW(entry, self->loop->accesses.count));
    join(self, entry);
    mf_status status;
    do {
        *index = opening + 1;
        status = walk_level(self, index);
    } while (join(self, entry) && repeats && status == MF_OK);
    free(entry);
    return status;
}

static mf_status walk_level(walk *self, size_t *index)
{
    const mf_loop_layout *loop = self->loop;
    for (; *index < loop->actions.count && loop->actions.items[*index].kind != MF_CLOSE; ++*index) {
        if (loop->actions.items[*index].stage)
            visit(self, *index);
        else
            MF_TRY(walk_bracket(self, index));
    }
    return MF_OK;
}

mf_status mf_place_barriers(mf_loop_layout *loop)
{
    if (loop->choice.span == MF_CPU_SPAN) /* there a sweep ends before anything else begins */
        return MF_OK;
    walk self = {.loop = loop};
    MF_TRY(MF_NEW(self.states, loop->accesses.count));
    mf_status status = walk_level(&self, &(size_t){0});
    free(self.states);
    return status;
}
