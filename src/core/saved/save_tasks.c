#include "core/saved/save_tasks.h"

#include "core/device/place.h"
#include "core/execute/describe.h"
#include "core/saved/encoding.h"
#include "core/saved/format.h"
#include "core/state/sites.h"
#include "core/tasks/linkage.h"
#include "core/tasks/task_objects.h"

typedef struct writer {
    const mf_list *list;
    const mf_plan *plan;
    size_t arena;
    mf_saved_kernels *kernels;
    MF_ARRAY(uint64_t) sites; /* owned: the process's numbers of the file's tables */
    mf_text tasks;            /* owned */
    size_t task_count;

    /* Of the current node. */
    mf_text accesses; /* owned */
    size_t access_count;
    uint64_t words[MF_MAX_NODE_BYTES / sizeof(uint64_t)];
} writer;

/* ---- Refusals ---- */

/* An address that the caller gave as a number means nothing in another process. */
static bool has_raw_pointer(const mf_list *list, const mf_task *task)
{
    for (uint32_t i = 0; i < task->kernel->parameter_count; i++) {
        const mf_parameter *parameter = &task->kernel->parameters[i];
        uint64_t address = 0;
        if (parameter->kind == MF_PARAMETER_POINTER ||
            parameter->kind == MF_PARAMETER_CONST_POINTER)
            memcpy(&address, list->bytes.items + task->first_byte + parameter->offset,
                   sizeof address);
        for (size_t k = task->first_use; k < task->first_use + task->use_count; k++)
            address = list->uses.items[k].argument == parameter->offset ? 0 : address;
        if (address)
            return true;
    }
    return false;
}

static const char *refusal_of(const mf_list *list, size_t index)
{
    const mf_task *task = &list->tasks.items[index];
    const mf_place *place = list->details.items[index].place;
    if (task->kind == MF_TASK_HOST || task->kind == MF_TASK_LIBRARY ||
        task->kind == MF_TASK_EXECUTOR)
        return "is a host task or a library task, whose code a file cannot hold; write it as a "
               "kernel";
    if (task->kind == MF_TASK_CONTROL)
        return "is driven by the host, as under the options check and host_loops";
    if (place->device != list->place->device)
        return "runs on a second device";
    if (mf_place_pool(place))
        return "runs on the caller's stream or a green context";
    if (task->kernel && has_raw_pointer(list, task))
        return "takes a raw pointer; wrap the memory as data";
    return NULL;
}

mf_status mf_check_savable(const mf_list *list)
{
    for (size_t i = 0; i < list->tasks.count; i++) {
        /* What a loop holds is the likelier cause. */
        const mf_control *control = list->details.items[i].object;
        for (size_t k = 0; list->tasks.items[i].kind == MF_TASK_CONTROL && k < 2; k++)
            if (control->bodies[k])
                MF_TRY(mf_check_savable(control->bodies[k]));
        const char *refusal = refusal_of(list, i);
        mf_task_text text = mf_list_text(list, i);
        if (refusal)
            return mf_fail(MF_UNSUPPORTED, "the task '%s'%s%s %s", text.name,
                           *text.position ? " at " : "", text.position, refusal);
    }
    return MF_OK;
}

/* ---- Accesses ---- */

/* A view that has the region's elements, in units of which an element has `scale`. */
static mf_saved_view view_of(const mf_region *region, uint64_t scale)
{
    mf_saved_view view = {.origin = region->span.first * scale, .shape.rank = region->level_count};
    for (uint32_t k = 0; k < region->level_count; k++) {
        uint64_t length = (region->levels[k].high - region->levels[k].low) * scale;
        view.shape.strides[k] =
            k + 1 < region->level_count ? region->levels[k + 1].pitch * scale : 1;
        view.shape.extents[k] = length / view.shape.strides[k];
    }
    return view;
}

/* `view` is NULL for all of the data. */
static void put_access(writer *self, size_t data, unsigned flags, size_t argument,
                       const mf_saved_view *view)
{
    self->access_count++;
    mf_put_number(&self->accesses, data);
    mf_put_number(&self->accesses, flags | (view ? MF_SAVED_HAS_VIEW : 0));
    mf_put_number(&self->accesses,
                  argument == MF_NO_ARGUMENT ? 0 : argument / sizeof(uint64_t) + 1);
    if (view)
        mf_put_view(&self->accesses, view);
}

/* The task's arguments start at `first_byte` among the node's. A write that may leave elements as
 * they were counts as a read too: one in a loop or branch, or to a region with gaps. */
static void put_use(writer *self, const mf_use *use, size_t first_byte, bool may_not_run)
{
    const mf_slot *slot = &self->list->slots.items[use->slot];
    const mf_temp_placement *placement = &self->plan->placements[use->slot];
    const mf_region *region = mf_use_region(self->list, use);
    if (slot->in_arena && placement->elided)
        return;
    bool reads = use->mode & MF_READ || may_not_run || !mf_is_contiguous(region);
    unsigned flags = (reads ? MF_SAVED_READS : 0) | (use->mode & MF_WRITE ? MF_SAVED_WRITES : 0);
    size_t argument = use->argument == MF_NO_ARGUMENT ? MF_NO_ARGUMENT : first_byte + use->argument;
    mf_region whole = mf_region_of_span(mf_span_of(slot->datum, NULL));
    mf_saved_view view =
        view_of(region ? region : &whole, slot->in_arena ? slot->datum->element_size : 1);
    if (!slot->in_arena) {
        put_access(self, use->slot, flags | (use->needs_value ? MF_SAVED_NEEDS_VALUE : 0), argument,
                   region ? &view : NULL);
        return;
    }
    view.origin += placement->offset;
    if (argument != MF_NO_ARGUMENT)
        self->words[argument / sizeof(uint64_t)] += placement->offset;
    put_access(self, self->arena, flags, argument, &view);
}

static void put_workspace(writer *self, const mf_node *node)
{
    mf_region region =
        mf_region_of_span((mf_span){node->workspace, node->workspace + node->workspace_bytes});
    mf_saved_view view = view_of(&region, 1);
    self->words[MF_WORD_WORKSPACE] = node->workspace;
    put_access(self, self->arena + 1, MF_SAVED_READS | MF_SAVED_WRITES,
               MF_WORD_WORKSPACE * sizeof(uint64_t), &view);
}

/* Gathers the node's words and accesses. */
static void gather(writer *self, const mf_node *node)
{
    const mf_list *list = self->list;
    const mf_task *tasks = &list->tasks.items[node->first_task];
    size_t first_byte = 0;
    size_t depth = 0;
    self->accesses.count = self->access_count = 0;
    for (const mf_task *task = tasks; task < tasks + node->task_count; task++) {
        depth += mf_opens_bracket(task);
        depth -= task->kind == MF_TASK_END;
        memcpy((char *)self->words + first_byte, list->bytes.items + task->first_byte,
               task->byte_count);
        for (size_t i = task->first_use; i < task->first_use + task->use_count; i++)
            put_use(self, &list->uses.items[i], first_byte, depth > 0);
        first_byte += task->byte_count;
    }
    if (node->word_count)
        memcpy((char *)self->words + first_byte, self->plan->words.items + node->first_word,
               node->word_count * sizeof(uint64_t));
    if (tasks->body)
        self->words[MF_WORD_FAULT] = self->words[MF_WORD_WORKSPACE] = 0;
    if (node->has_workspace)
        put_workspace(self, node);
}

/* ---- Kernels ---- */

/* All of it follows from the kernel's source, so the first node of each kernel tells it. */
static mf_status find_linkage(const writer *self, const mf_node *node, mf_linkage *out)
{
    const mf_task *tasks = &self->list->tasks.items[node->first_task];
    const mf_linkage *own = &node->kernel->linkage;
    const mf_task *last = &tasks[node->task_count - 1];
    out->fault = tasks->body ? MF_WORD_FAULT + 1 : own->fault;
    out->loops = own->loops;
    out->shrinks = mf_grid_may_shrink(node->kernel);
    for (size_t i = 0; i < own->sites.count; i++)
        MF_TRY(MF_PUSH(out->sites, own->sites.items[i]));
    size_t word = 0;
    for (const mf_task *task = tasks; task <= last; word += task++->byte_count / sizeof(uint64_t)) {
        out->loops |= task->kind == MF_TASK_WHILE;
        if (task->body)
            MF_TRY(MF_PUSH(out->sites, (uint16_t)(word + MF_WORD_SITES + 1)));
        if (task == last && mf_sets_condition(task))
            out->condition = (uint16_t)(word + mf_condition_word(task) + 1);
    }
    return MF_OK;
}

/* Turns the process's number for a table of sites into the file's. */
static mf_status renumber_sites(writer *self, uint64_t *word)
{
    size_t index = 0;
    while (index < self->sites.count && self->sites.items[index] != *word)
        index++;
    if (index == self->sites.count)
        MF_TRY(MF_PUSH(self->sites, *word));
    *word = index;
    return MF_OK;
}

static void put_shape(mf_text *out, const mf_launch_shape *shape)
{
    for (size_t k = 0; k < 3; k++) {
        mf_put_number(out, shape->grid[k]);
        mf_put_number(out, shape->block[k]);
        mf_put_number(out, shape->cluster[k]);
    }
    mf_put_number(out, shape->shared_bytes);
}

static mf_status put_launch(writer *self, const mf_node *node)
{
    size_t index;
    size_t known = self->kernels->kernels.count;
    MF_TRY(mf_saved_kernels_add(self->kernels, node->kernel, &index));
    mf_linkage *linkage = &self->kernels->kernels.items[index].linkage;
    if (index == known)
        MF_TRY(find_linkage(self, node, linkage));
    for (size_t i = 0; i < linkage->sites.count; i++)
        MF_TRY(renumber_sites(self, &self->words[linkage->sites.items[i] - 1]));
    const mf_launch_shape *shape = mf_node_shape(self->list, node);
    bool peer = self->list->tasks.items[node->first_task].flags & MF_TASK_PEER;
    mf_put_number(&self->tasks, index);
    mf_put_number(&self->tasks,
                  (peer ? MF_SAVED_PEER : 0) | (shape->cooperative ? MF_SAVED_COOPERATIVE : 0));
    put_shape(&self->tasks, shape);
    mf_put_bytes(&self->tasks, self->words, node->byte_count);
    return MF_OK;
}

/* Only kernels that this plan overlaps are known to allow it. */
static mf_status mark_overlap(writer *self, size_t index)
{
    const mf_plan *plan = self->plan;
    size_t ends[] = {index,
                     plan->edges.sources.items[plan->edges.vertices.items[index].first_edge]};
    for (size_t i = 0; i < MF_COUNT_OF(ends); i++) {
        size_t kernel;
        MF_TRY(mf_saved_kernels_add(self->kernels, plan->nodes.items[ends[i]].kernel, &kernel));
        self->kernels->kernels.items[kernel].linkage.overlaps = true;
    }
    return MF_OK;
}

/* ---- Tasks ---- */

/* The name, section and position are those that a profile shows. */
static mf_status put_texts(writer *self, const mf_node *node)
{
    mf_activity *activity;
    MF_TRY(mf_describe_node(self->plan, self->list, node, &activity));
    mf_put_text(&self->tasks, activity->texts[MF_ACTIVITY_NAME]);
    mf_put_text(&self->tasks, activity->texts[MF_ACTIVITY_SECTION]);
    mf_put_text(&self->tasks, activity->texts[MF_ACTIVITY_WHERE]);
    free(activity);
    return MF_OK;
}

static mf_status put_node(writer *self, const mf_node *node)
{
    self->task_count++;
    mf_put_number(&self->tasks, node->kind == MF_NODE_WHILE ? MF_SAVED_WHILE
                                : node->kind == MF_NODE_IF  ? MF_SAVED_IF
                                                            : MF_SAVED_KERNEL);
    MF_TRY(put_texts(self, node));
    gather(self, node);
    if (node->kind == MF_NODE_KERNEL)
        MF_TRY(put_launch(self, node));
    mf_put_number(&self->tasks, self->access_count);
    mf_text_append(&self->tasks, self->accesses.items, self->accesses.count);
    return mf_text_status(&self->accesses);
}

/* Ends the brackets from `open` outwards, until `parent` is the innermost. */
static void put_ends(writer *self, uint32_t open, uint32_t parent)
{
    for (; open != parent; open = self->plan->nodes.items[open].parent) {
        self->task_count++;
        mf_put_number(&self->tasks, MF_SAVED_END);
    }
}

static mf_status put_nodes(writer *self)
{
    uint32_t open = MF_NONE;
    for (uint32_t i = 0; self->plan && i < self->plan->nodes.count; i++) {
        const mf_node *node = &self->plan->nodes.items[i];
        if (node->kind != MF_NODE_KERNEL && !mf_is_conditional(node))
            continue;
        put_ends(self, open, node->parent);
        MF_TRY(put_node(self, node));
        if (node->overlapped)
            MF_TRY(mark_overlap(self, i));
        open = mf_is_conditional(node) ? i : node->parent;
    }
    put_ends(self, open, MF_NONE);
    return mf_text_status(&self->tasks);
}

mf_status mf_save_tasks(const mf_list *list, const mf_plan *plan, size_t arena,
                        mf_saved_kernels *kernels, mf_text *out)
{
    writer self = {.list = list, .plan = plan, .arena = arena, .kernels = kernels};
    mf_text whole = {0};
    mf_status status = put_nodes(&self);
    mf_put_number(&whole, self.sites.count);
    for (size_t i = 0; i < self.sites.count; i++)
        mf_put_text(&whole, mf_site_text(self.sites.items[i] << 32, &(int){0}));
    mf_put_number(&whole, self.task_count);
    mf_text_append(&whole, self.tasks.items, self.tasks.count);
    mf_put_bytes(out, whole.items, whole.count);
    out->failed |= whole.failed;
    free(self.sites.items);
    mf_text_free(&self.tasks);
    mf_text_free(&self.accesses);
    mf_text_free(&whole);
    return status == MF_OK ? mf_text_status(out) : status;
}
