/* Lowering: group the tasks into steps, place the temps, link the nodes, then sum up what a launch
 * needs. A step is a node before it has edges. Steps are in program order, with an MF_NODE_EMPTY
 * for each end of a bracket. */
#include "core/lower/plan.h"

#include "base/hash.h"
#include "core/device/place.h"
#include "core/lower/fuse.h"
#include "core/lower/link.h"
#include "core/lower/loop_kernel.h"
#include "core/lower/nests.h"
#include "core/lower/overlap.h"
#include "core/lower/spacers.h"
#include "core/lower/temps.h"
#include "core/state/lock.h"
#include "core/tasks/linkage.h"
#include "core/tasks/seal.h"
#include "core/tasks/task_objects.h"

static void destroy_plan(void *self)
{
    mf_plan *plan = self;
    for (size_t i = 0; i < plan->code.count; i++)
        mf_release(plan->code.items[i]);
    mf_release(plan->successor);
    mf_edges_free(&plan->edges);
    free(plan->code.items);
    free(plan->key_bytes);
    free(plan->nodes.items);
    free(plan->placements);
    free(plan->uses.items);
    free(plan->conditions.items);
    free(plan->words.items);
    free(plan->structure.items);
    free(plan);
}

static void retire_plan(mf_context *context, mf_entry *entry)
{
    mf_release_later(context, entry);
}

/* The plan key names kernels by address, so they must live as long as it does. */
static mf_status keep_key(mf_plan *plan, const mf_list *list)
{
    mf_key *key = &plan->entry.key;
    *key = mf_plan_key(list);
    for (size_t i = 0; i < MF_KEY_PARTS; i++)
        plan->entry.bytes += key->parts[i].size;
    MF_TRY(MF_NEW(plan->key_bytes, plan->entry.bytes));
    char *at = plan->key_bytes;
    for (size_t i = 0; i < MF_KEY_PARTS; at += key->parts[i++].size)
        if (key->parts[i].size)
            key->parts[i].bytes = memcpy(at, key->parts[i].bytes, key->parts[i].size);
    MF_TRY(MF_RESERVE(plan->code, list->code.count));
    for (size_t i = 0; i < list->code.count; i++)
        plan->code.items[plan->code.count++] = mf_retain(list->code.items[i]);
    return MF_OK;
}

/* Brackets are numbered as they open. A step sets the condition of the bracket that follows it, or
 * else of the loop that it is in. */
static mf_status make_steps(mf_plan *plan, const mf_list *list, bool fuses, mf_nodes *steps)
{
    static const uint8_t kinds[] = {MF_NODE_KERNEL, MF_NODE_HOST, MF_NODE_CAPTURE,
                                    MF_NODE_WHILE,  MF_NODE_IF,   MF_NODE_EMPTY};
    MF_TRY(MF_RESERVE(*steps, list->tasks.count));
    uint32_t bracket = MF_NONE;
    for (uint32_t i = 0; i < list->tasks.count; i += steps->items[steps->count - 1].task_count) {
        const mf_task *task = &list->tasks.items[i];
        size_t loop_tasks = fuses ? mf_loop_kernel_tasks(list, i) : 0;
        mf_node *step = &steps->items[steps->count++];
        *step = (mf_node){.kernel = task->kernel,
                          .first_task = i,
                          .task_count = (uint32_t)mf_max(loop_tasks, 1),
                          .is_loop = loop_tasks > 0,
                          .parent = bracket,
                          .condition = (uint32_t)plan->conditions.count,
                          .byte_count = task->byte_count,
                          .kind = kinds[task->kind],
                          .has_workspace =
                              task->body &&
                              mf_needs_workspace(task->body->reduction,
                                                 mf_mapping_of(mf_task_words(list, task)))};
        plan->checks |= mf_task_reports(task) || task->kind == MF_TASK_WHILE || step->is_loop;
        plan->fused_loops += step->is_loop;
        plan->has_loop |= task->kind == MF_TASK_WHILE;
        if (mf_opens_bracket(task)) {
            step->condition = plan->condition_count++;
            bracket = (uint32_t)steps->count - 1;
        } else if (task->kind == MF_TASK_END) {
            bracket = steps->items[bracket].parent;
        } else if (mf_sets_condition(task) && !step->is_loop) {
            MF_TRY(MF_PUSH(plan->conditions, !mf_opens_bracket(task + 1)
                                                 ? steps->items[bracket].condition
                                                 : plan->condition_count));
        }
    }
    return MF_OK;
}

/* The first access to a region decides whether its old values are needed. */
static mf_status merge_use(mf_plan *plan, uint32_t *table, size_t mask, mf_use use)
{
    uint64_t at = mf_hash_word(0, (uint64_t)use.slot << 32 | use.region);
    for (; table[at & mask]; at++) {
        mf_use *known = &plan->uses.items[table[at & mask] - 1];
        if (known->slot == use.slot && known->region == use.region) {
            known->mode |= use.mode & MF_WRITE;
            return MF_OK;
        }
    }
    table[at & mask] = (uint32_t)plan->uses.count + 1;
    return MF_PUSH(plan->uses, use);
}

static mf_status merge_uses(mf_plan *plan, const mf_list *list, uint32_t *table, size_t mask)
{
    size_t depth = 0;
    for (size_t first = 0, end; first < list->tasks.count; first = end) {
        end = mf_list_peers_end(list, first);
        depth += mf_opens_bracket(&list->tasks.items[first]);
        depth -= list->tasks.items[first].kind == MF_TASK_END;
        mf_uses uses = mf_uses_of(list, first, end);
        /* Merge reads before writes. A write inside a bracket may not happen, so it counts as a
         * read too. */
        for (size_t i = 0; i < 2 * uses.count; i++) {
            mf_use use = uses.items[i % uses.count];
            use.mode |= depth ? MF_READ : 0;
            if (!list->slots.items[use.slot].in_arena &&
                (use.mode == MF_WRITE) == (i >= uses.count))
                MF_TRY(merge_use(plan, table, mask, use));
        }
    }
    return MF_OK;
}

static mf_status sum_up_uses(mf_plan *plan, const mf_list *list)
{
    size_t size = 2;
    while (size < 2 * list->uses.count)
        size *= 2;
    uint32_t *table;
    MF_TRY(MF_NEW(table, size));
    mf_status status = merge_uses(plan, list, table, size - 1);
    free(table);
    return status;
}

static mf_status describe_node(mf_plan *plan, const mf_list *list, size_t index)
{
    const mf_node *node = &plan->nodes.items[index];
    const mf_vertex *vertex = &plan->edges.vertices.items[index];
    const mf_captured *captured = list->details.items[node->first_task].object;
    uint64_t words[] = {node->kind == MF_NODE_CAPTURE ? captured->node_count
                                                      : (uintptr_t)node->kernel,
                        (uint64_t)node->parent << 32 | node->byte_count << 16 | node->kind << 8 |
                            node->overlapped << 1 | node->unused,
                        (uint64_t)vertex->edge_count << 32 | node->condition, node->workspace};
    MF_TRY(MF_RESERVE(plan->structure, MF_COUNT_OF(words) + vertex->edge_count));
    for (size_t i = 0; i < MF_COUNT_OF(words); i++)
        plan->structure.items[plan->structure.count++] = words[i];
    for (size_t i = 0; i < vertex->edge_count; i++)
        plan->structure.items[plan->structure.count++] =
            plan->edges.sources.items[vertex->first_edge + i];
    return MF_OK;
}

/* The tasks that run inside another's kernel. The ends of a bracket are no work. */
static uint32_t count_fused(const mf_list *list, const mf_node *node)
{
    uint32_t count = 0;
    for (size_t i = 1; i < node->task_count; i++)
        count += list->tasks.items[node->first_task + i].kind == MF_TASK_KERNEL;
    return count;
}

static uint32_t measure_workspace(const mf_list *list, const mf_node *node)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < node->task_count; i++) {
        const uint64_t *words = mf_task_words(list, &list->tasks.items[node->first_task + i]);
        bytes =
            mf_max(bytes, mf_workspace_bytes(mf_node_shape(list, node), words, node->task_count));
    }
    return (uint32_t)bytes;
}

static mf_status sum_up_nodes(mf_plan *plan, const mf_list *list)
{
    for (size_t i = 0; i < plan->nodes.count; i++) {
        mf_node *node = &plan->nodes.items[i];
        node->first_byte = plan->argument_bytes;
        plan->argument_bytes += (uint32_t)mf_round_up(node->byte_count, sizeof(uint64_t));
        if (node->has_workspace) {
            if (!node->is_loop)
                node->workspace_bytes = measure_workspace(list, node);
            node->workspace = plan->workspace_bytes;
            plan->workspace_bytes += node->workspace_bytes;
        }
        plan->kernel_count += node->kind == MF_NODE_KERNEL;
        plan->path_count += plan->edges.vertices.items[i].path == i;
        plan->fused_tasks += count_fused(list, node);
        plan->overlapped_edges += node->overlapped;
        plan->has_objects |= node->kind == MF_NODE_HOST;
        MF_TRY(describe_node(plan, list, i));
    }
    MF_TRY(MF_PUSH(plan->structure, plan->workspace_bytes << 8 | plan->device->index));
    size_t size = plan->structure.count * sizeof(uint64_t);
    plan->structure_key =
        (mf_key){mf_hash_bytes(0, plan->structure.items, size), {{plan->structure.items, size}}};
    plan->entry.bytes +=
        sizeof *plan + size + plan->nodes.count * (sizeof(mf_node) + sizeof(mf_vertex)) +
        plan->uses.count * sizeof(mf_use) + list->slots.count * sizeof(mf_temp_placement);
    return MF_OK;
}

static mf_status lower(mf_plan *plan, const mf_list *list, bool optimize, mf_effort effort,
                       mf_nodes *steps)
{
    MF_TRY(keep_key(plan, list));
    MF_TRY(MF_NEW(plan->placements, list->slots.count));
    bool fuses = effort != MF_PLAIN && list->has_key_words;
    MF_TRY(make_steps(plan, list, fuses, steps));
    if (fuses)
        MF_TRY(mf_fuse(plan, list, effort == MF_SPECIALISED, steps));
    MF_TRY(mf_place_temps(plan, list, steps));
    MF_TRY(mf_link_steps(plan, list, steps));
    MF_TRY(mf_isolate_nests(plan));
    if (optimize)
        mf_overlap(plan, list);
    MF_TRY(mf_add_spacers(plan));
    MF_TRY(sum_up_uses(plan, list));
    return sum_up_nodes(plan, list);
}

mf_status mf_plan_create(const mf_list *list, bool optimize, mf_effort effort, mf_plan **out)
{
    mf_plan *plan;
    MF_TRY(MF_NEW(plan, 1));
    mf_object_init(&plan->entry.object, destroy_plan);
    plan->entry.retire = retire_plan;
    plan->device = list->place->device;
    mf_nodes steps = {0};
    mf_status status = lower(plan, list, optimize, effort, &steps);
    free(steps.items);
    if (status == MF_OK)
        *out = plan;
    else
        mf_release(plan);
    return status;
}
