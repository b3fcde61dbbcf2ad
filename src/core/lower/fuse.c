/* Fusion gives each group of neighbouring generated tasks (group.c) one kernel, and so each loop
 * that is to be one (loop_kernel.c).
 *
 * Specialising is done here too: a group, even of one piece, gets its steady sizes as constants. */
#include "core/lower/fuse.h"

#include "core/compile/kernel.h"
#include "core/lower/group.h"
#include "core/lower/loop_kernel.h"

/* For one list. */
enum {
    MAX_COMPILES = 12
};

typedef struct fuser {
    mf_grouping grouping;
    mf_group group;
    size_t depth; /* in brackets */
    size_t compiles;
    bool specialise;
    size_t first_fused; /* in the plan's code */
} fuser;

/* Keeps the kernel, unless it would be one compile too many. */
static mf_status adopt(fuser *self, mf_kernel *kernel, bool *adopted)
{
    mf_objects *code = &self->grouping.plan->code;
    *adopted = true;
    if (!mf_kernel_loaded(kernel, self->grouping.plan->device)) {
        for (size_t i = self->first_fused; i < code->count; i++)
            if (code->items[i] == &kernel->object)
                return MF_OK;
        *adopted = self->compiles++ < MAX_COMPILES;
    }
    if (*adopted) {
        MF_TRY(MF_PUSH(*code, &kernel->object));
        mf_retain(kernel);
    }
    return MF_OK;
}

static mf_status merge(fuser *self, bool specialised, mf_node *step)
{
    mf_group *group = &self->group;
    mf_kernel *kernel;
    bool adopted;
    mf_group_close(&self->grouping, self->depth, specialised, group);
    MF_TRY(mf_generate(&group->fusion, &kernel));
    mf_status status = adopt(self, kernel, &adopted);
    if (status == MF_OK && adopted) {
        step->kernel = kernel;
        step->task_count = (uint32_t)group->count;
        step->byte_count = (uint32_t)group->bytes;
        step->has_workspace = mf_needs_workspace(group->gathers, group->joint.mapping);
        step->shape = group->shape;
        mf_group_adopt(&self->grouping, group);
    }
    mf_release(kernel);
    return status;
}

/* The task at which a group that starts with `step` must end. */
static size_t group_limit(const mf_nodes *steps, size_t step, size_t end)
{
    size_t count = 0;
    while (step + count < end && count < MF_GROUP_PIECES && !steps->items[step + count].is_loop)
        count++;
    return steps->items[step].first_task + count;
}

static mf_status fuse_all(fuser *self, mf_nodes *steps)
{
    mf_group *group = &self->group;
    size_t step_count = steps->count;
    steps->count = 0;
    for (size_t i = 0; i < step_count;) {
        mf_node step = steps->items[i];
        mf_group_open(&self->grouping, step.first_task, group_limit(steps, i, step_count), group);
        self->depth += mf_is_conditional(&step);
        self->depth -= step.kind == MF_NODE_EMPTY;
        bool specialised = group->has_constants && (self->specialise || self->depth > 0);
        self->grouping.plan->provisional |= group->has_constants && !specialised;
        if (step.is_loop)
            MF_TRY(mf_make_loop_kernel(&self->grouping, self->depth, &step));
        else if (group->count > 1 || specialised)
            MF_TRY(merge(self, specialised, &step));
        steps->items[steps->count++] = step;
        size_t end = i + mf_max(group->count, 1);
        for (i += step.is_loop ? 1 : step.task_count; i < end; i++) /* if it was not adopted */
            steps->items[steps->count++] = steps->items[i];
    }
    return MF_OK;
}

mf_status mf_fuse(mf_plan *plan, const mf_list *list, bool specialise, mf_nodes *steps)
{
    fuser *self;
    MF_TRY(MF_NEW(self, 1));
    self->specialise = specialise;
    self->first_fused = plan->code.count;
    mf_status status = mf_grouping_start(&self->grouping, plan, list);
    if (status == MF_OK)
        status = fuse_all(self, steps);
    mf_grouping_free(&self->grouping);
    free(self);
    return status;
}

/* Counts distinct kernels that are not loaded, up to a number beyond which the answer is the same.
 */
typedef struct tally {
    const mf_kernel *kernels[MAX_COMPILES];
    size_t count;
} tally;

static void count_missing(tally *missing, mf_kernel *kernel, const mf_device *device)
{
    for (size_t i = 0; i < missing->count; i++)
        if (missing->kernels[i] == kernel)
            return;
    if (missing->count < MAX_COMPILES && !mf_kernel_loaded(kernel, device))
        missing->kernels[missing->count++] = kernel;
}

bool mf_fusion_is_free(const mf_plan *plan, const mf_list *list)
{
    tally fused = {0};
    tally alone = {0};
    for (const mf_node *node = plan->nodes.items; node < plan->nodes.items + plan->nodes.count;
         node++) {
        if (node->task_count < 2)
            continue;
        count_missing(&fused, node->kernel, plan->device);
        for (size_t i = 0; i < node->task_count; i++)
            count_missing(&alone, list->tasks.items[node->first_task + i].kernel, plan->device);
    }
    return fused.count <= alone.count;
}
