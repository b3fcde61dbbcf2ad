/* A loop kernel saves about two microseconds for each fold. Where a kernel only waits for the one
 * before, a block's barrier saves one, a cluster's nothing, and a grid's loses half. The kernel has
 * half the threads of an ordinary launch, or fewer. So it takes small loops, and middling ones that
 * fold often enough. The numbers come from the `loops` cases of `make bench`. */
#include "core/lower/loop_choice.h"

#include "base/powers.h"
#include "core/lower/group.h"
#include "core/tasks/mapping.h"
#include "core/tasks/teams.h"

enum {
    /* These bound the time of the compile and the size of the code. */
    MAX_TASKS = 64,
    MAX_BRACKETS = 12,
    MAX_BULK = 128 << 10,
    OWN_BYTES = 3 << 10, /* of the arguments, for the loop's steps and its own words */

    SMALL = 12 << 10, /* elements: a loop whose tasks have no more is always taken */
    ROUNDS = 2,       /* in which the device's threads get through a light task */
    WAITS_PER_FOLD = 2,
    STATIC_SHARED_BYTES = 24 << 10,
    MAX_SHARED_BYTES = 160 << 10,  /* the rest is the cache's */
    STAGE_SHARED_BYTES = 48 << 10, /* the most that a block of a stage has */
    CPU_INDICES = 1 << 16,
    CPU_COST = 160 /* of one index of each block that a thread takes */
};

/* The most that any task has. */
typedef struct needs {
    uint64_t blocks;
    uint64_t threads; /* in all blocks */
    uint64_t block_threads;
    uint64_t elements;
    uint64_t cost; /* of all parallel tasks together, since they may fuse */
    bool heavy;
    bool too_large; /* to run as fast as in its own launch */
} needs;

/* What an iteration does. That of an inner bracket counts four times. */
typedef struct steps {
    uint64_t folds; /* and branches, which save as much */
    uint64_t waits;
} steps;

/* A loop that could be shared and is not, though its indices are few, is short. */
static bool is_heavy(const mf_body *body)
{
    return body->traits.cost > MF_HEAVY_COST || (body->traits.loops && !body->traits.sharing);
}

uint64_t mf_loop_cost(const mf_body *body)
{
    return body->traits.loops ? CPU_COST : mf_clamp(body->traits.cost, 8, CPU_COST);
}

uint32_t mf_loop_workers(const mf_device *device, uint64_t cost, uint64_t blocks)
{
    uint64_t workers = blocks * mf_min(cost, CPU_COST) / CPU_COST;
    return (uint32_t)mf_clamp(workers, 1, device->info.multiprocessors);
}

/* Whether the task belongs to a loop that has been unrolled instead. */
static bool is_gated(const mf_list *list, size_t task)
{
    mf_uses uses = mf_uses_of(list, task, task + 1);
    return uses.count && uses.items[uses.count - 1].argument == MF_GATE_ARGUMENT;
}

static bool add_task(const mf_list *list, size_t index, const mf_device *device, needs *most,
                     mf_mapping *joint)
{
    const mf_task *task = &list->tasks.items[index];
    const mf_launch_shape *shape = &list->details.items[index].shape;
    const uint64_t *words = mf_task_words(list, task);
    mf_mapping mapping = mf_mapping_of(words);
    uint64_t blocks = (uint64_t)shape->grid[0] * shape->grid[1] * shape->grid[2];
    uint64_t threads = blocks * shape->block[0];
    bool heavy = is_heavy(task->body) && mapping.layout != MF_SERIAL;
    most->blocks = mf_max(most->blocks, blocks);
    most->threads = mf_max(most->threads, threads);
    most->block_threads = mf_max(most->block_threads, shape->block[0]);
    most->cost += mapping.layout == MF_SERIAL ? 0 : mf_loop_cost(task->body);
    most->heavy |= heavy;
    joint->scans |= mapping.scans;
    joint->layout = mf_max(joint->layout, mapping.layout);
    joint->narrow &= mapping.narrow;
    joint->for_gpu = mapping.for_gpu;
    joint->emulated = mapping.emulated;
    if (!mapping.for_gpu)
        return words[MF_WORD_TOTAL] <= CPU_INDICES;
    bool is_team = mapping.layout >= MF_ALONG;
    uint64_t each = is_team ? MF_MAX_BLOCK / 2 : heavy ? MF_BLOCK : ROUNDS * MF_MAX_BLOCK;
    most->elements = mf_max(most->elements, is_team ? threads * mapping.unroll * mapping.width
                                                    : words[MF_WORD_TOTAL]);
    most->too_large |=
        threads > each * mf_multiprocessors(device) || (!is_team && mapping.unroll > 1);
    return blocks <= MF_LOOP_GRID_PARTIALS;
}

/* Whether the task indexes an array that tasks `first` up to `end` write. */
static bool gathers_results(const mf_list *list, size_t task, size_t first, size_t end)
{
    const mf_body *body = list->tasks.items[task].body;
    mf_uses all = mf_uses_of(list, first, end);
    for (const mf_parameter_layout *slot = body->slots; slot < body->slots + body->slot_count;
         slot++) {
        if (slot->parameter.kind != MF_BODY_ARRAY || slot->parameter.rank == 0)
            continue;
        const mf_use *use = &list->uses.items[list->tasks.items[task].first_use + slot->operand];
        for (size_t i = 0; i < all.count; i++)
            if (all.items[i].slot == use->slot && all.items[i].mode & MF_WRITE)
                return true;
    }
    return false;
}

/* An estimate, since the tasks are not grouped yet. */
static steps count_steps(const mf_list *list, size_t first, size_t end)
{
    steps count = {0};
    uint64_t weight = 1;
    mf_piece before = {0};
    for (size_t i = first; i < end; i++) {
        const mf_task *task = &list->tasks.items[i];
        mf_piece piece = {.body = task->body, .words = mf_task_words(list, task)};
        if (task->kind != MF_TASK_KERNEL) {
            count.folds += task->kind == MF_TASK_IF ? weight : 0;
            weight = task->kind == MF_TASK_END ? weight / 4 : weight * 4;
        } else if (!mf_is_serial(&piece)) {
            bool waits = gathers_results(list, i, first, end) ||
                         (before.body && !mf_same_range(&before, &piece));
            bool joins = !waits && before.body && before.body->reduction;
            count.waits += waits ? weight : 0;
            count.folds += piece.body->reduction && !joins ? weight : 0;
            before = piece;
        }
    }
    return count;
}

/* Each block of a task gets a multiprocessor to itself while there are enough, as it would in an
 * ordinary launch, unless the task is so light that a cheaper barrier matters more. */
static bool choose_threads(const mf_device *device, needs most, steps count, mf_loop_choice *out)
{
    bool emulated = out->mapping.emulated;
    uint64_t multiprocessors = mf_multiprocessors(device);
    uint64_t cluster = mf_min(MF_LOOP_CLUSTER_BLOCKS, multiprocessors / 2);
    bool light = !most.heavy && out->mapping.layout < MF_ALONG;
    uint64_t room = multiprocessors;
    if (most.blocks == 1 || (light && most.threads <= (count.folds ? 1U : 4U) * MF_MAX_BLOCK)) {
        out->span = MF_BLOCK_SPAN;
        room = 1;
    } else if ((device->has_clusters || emulated) && most.blocks <= (light ? 4 : 1) * cluster) {
        out->span = MF_CLUSTER_SPAN;
        room = cluster;
    } else if (device->has_grid_barriers || emulated) {
        out->span = MF_GRID_SPAN;
    } else {
        return false;
    }
    uint64_t rounds = mf_divide_up(most.blocks, room);
    uint64_t limit = light ? MF_MAX_BLOCK : MF_MAX_BLOCK / 2;
    out->blocks = (uint32_t)mf_divide_up(most.blocks, rounds);
    out->threads =
        (uint32_t)mf_max(mf_min(mf_power_above(mf_divide_up(most.threads, out->blocks)), limit),
                         mf_max(most.block_threads, MF_BLOCK));
    /* The emulator runs one block at a time, so its one block plays them all. */
    if (emulated)
        out->blocks = mf_min(out->blocks, MF_MAX_BLOCK / out->threads);
    out->shared_bytes =
        emulated ? MF_EMULATED_SHARED_BYTES
                 : (uint32_t)mf_min(device->shared_bytes - STATIC_SHARED_BYTES, MAX_SHARED_BYTES);
    return emulated || device->shared_bytes >= STATIC_SHARED_BYTES + STAGE_SHARED_BYTES;
}

bool mf_choose_loop(const mf_list *list, size_t first, size_t end, const mf_device *device,
                    mf_loop_choice *out)
{
    needs most = {0};
    size_t bytes = OWN_BYTES;
    size_t bulk = 0;
    size_t brackets = 0;
    *out = (mf_loop_choice){.mapping.narrow = true};
    if (end - first > MAX_TASKS || mf_keeps_kernels_separate())
        return false;
    for (size_t i = first; i < end; i++) {
        const mf_task *task = &list->tasks.items[i];
        brackets += mf_opens_bracket(task);
        if (mf_opens_bracket(task) || task->kind == MF_TASK_END)
            continue;
        if (!task->body || task->use_count > MF_GROUP_OPERANDS || is_gated(list, i) ||
            !add_task(list, i, device, &most, &out->mapping))
            return false;
        bytes += task->byte_count;
        bulk += mf_bulk(task->body);
    }
    if (!most.blocks || brackets > MAX_BRACKETS || bytes > MF_MAX_NODE_BYTES || bulk > MAX_BULK)
        return false;
    if (!out->mapping.for_gpu) {
        out->span = MF_CPU_SPAN;
        out->blocks = mf_loop_workers(device, most.cost, most.blocks);
        out->threads = 1;
        return true;
    }
    steps count = count_steps(list, first, end);
    return (most.elements <= SMALL ||
            (!most.too_large && count.waits <= WAITS_PER_FOLD * count.folds)) &&
           choose_threads(device, most, count, out);
}
