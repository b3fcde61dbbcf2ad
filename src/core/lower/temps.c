/* Places a plan's temps in one arena. A temp lives from its first step to its last, and throughout
 * any loop or branch that it was made outside of. Sharing bytes orders tasks, so it begins only
 * once the arena is large enough for that to pay. */
#include "core/lower/temps.h"

#include "base/testing.h"

enum {
    SHARE_BEYOND = 1 << 20,
    CANDIDATES = 64
};

typedef struct life {
    uint32_t slot;
    uint32_t first;
    uint32_t last;
    uint32_t buffer;
    uint64_t bytes;
} life;

typedef struct buffer {
    uint64_t bytes;
    uint64_t offset;
    uint32_t busy_until;
    uint32_t first_tenant;
    uint32_t tenants;
} buffer;

/* Times are task numbers. Peers and fused tasks all count as the whole of their group. */
static void measure_lives(const mf_list *list, const mf_nodes *steps, life *lives)
{
    mf_span brackets[MF_MAX_DEPTH * 2];
    size_t depth = 0;
    mf_span now = {0, 0};
    for (size_t i = 0; i < steps->count; i++) {
        const mf_node *step = &steps->items[i];
        if (step->first_task >= now.end)
            now = (mf_span){step->first_task,
                            mf_list_peers_end(list, step->first_task + step->task_count - 1)};
        if (mf_is_conditional(step))
            brackets[depth++] =
                (mf_span){step->first_task, mf_list_bracket_end(list, step->first_task) + 1};
        depth -= step->kind == MF_NODE_EMPTY;
        mf_uses uses = mf_node_uses(list, step);
        for (size_t k = 0; k < uses.count; k++) {
            size_t made_at = list->slots.items[uses.items[k].slot].loop_depth;
            mf_span span = made_at < depth ? brackets[made_at] : now;
            life *temp = &lives[uses.items[k].slot];
            temp->first = temp->last ? temp->first : (uint32_t)span.first;
            temp->last = (uint32_t)mf_max(temp->last, span.end);
        }
    }
}

static int by_birth(const void *a, const void *b)
{
    const life *x = a;
    const life *y = b;
    return x->first != y->first ? (x->first > y->first) - (x->first < y->first)
                                : (x->slot > y->slot) - (x->slot < y->slot);
}

/* The free buffer that is nearest in size among the latest, or `count`. */
static size_t choose_buffer(const buffer *buffers, size_t count, const life *temp)
{
    size_t best = count;
    uint64_t least = UINT64_MAX;
    for (size_t i = count - mf_min(count, CANDIDATES); i < count; i++) {
        uint64_t larger = mf_max(buffers[i].bytes, temp->bytes);
        uint64_t smaller = mf_min(buffers[i].bytes, temp->bytes);
        if (buffers[i].busy_until <= temp->first && smaller >= larger / 8 &&
            larger - smaller < least) {
            best = i;
            least = larger - smaller;
        }
    }
    return best;
}

static mf_status assign(mf_plan *plan, life *lives, size_t count, buffer *buffers)
{
    size_t buffer_count = 0;
    uint64_t total = 0;
    for (life *temp = lives; temp < lives + count; temp++) {
        size_t index = total + temp->bytes > SHARE_BEYOND
                           ? choose_buffer(buffers, buffer_count, temp)
                           : buffer_count;
        if (index == buffer_count)
            buffers[buffer_count++].first_tenant = temp->slot;
        total += mf_max(buffers[index].bytes, temp->bytes) - buffers[index].bytes;
        if (total >> 62)
            return mf_fail(MF_OUT_OF_MEMORY, "the scope's temps need more than 2^62 bytes");
        buffers[index].bytes = mf_max(buffers[index].bytes, temp->bytes);
        buffers[index].busy_until = temp->last;
        buffers[index].tenants++;
        temp->buffer = (uint32_t)index;
    }
    for (size_t i = 0; i < buffer_count; i++) {
        buffers[i].offset = plan->arena_bytes;
        plan->arena_bytes += buffers[i].bytes;
    }
    for (const life *temp = lives; temp < lives + count; temp++) {
        const buffer *home = &buffers[temp->buffer];
        plan->placements[temp->slot].offset = home->offset;
        if (home->tenants > 1 && !mf_edge_dropped(MF_MEMORY_REUSE))
            plan->placements[temp->slot].tracked_as = home->first_tenant;
    }
    return MF_OK;
}

mf_status mf_place_temps(mf_plan *plan, const mf_list *list, const mf_nodes *steps)
{
    size_t count = 0;
    for (size_t i = 0; i < list->slots.count; i++) {
        plan->placements[i].tracked_as = MF_NONE;
        count += list->slots.items[i].in_arena && !plan->placements[i].elided;
    }
    if (count == 0)
        return MF_OK;
    life *lives;
    buffer *buffers;
    MF_TRY(MF_NEW(lives, list->slots.count));
    mf_status status = MF_NEW(buffers, count);
    if (status == MF_OK) {
        measure_lives(list, steps, lives);
        for (uint32_t i = 0, kept = 0; i < list->slots.count; i++) {
            const mf_datum *datum = list->slots.items[i].datum;
            if (list->slots.items[i].in_arena && !plan->placements[i].elided)
                lives[kept++] =
                    (life){i, lives[i].first, lives[i].last, 0,
                           mf_round_up(datum->count * datum->element_size, MF_BLOCK_ALIGNMENT)};
        }
        qsort(lives, count, sizeof *lives, by_birth);
        status = assign(plan, lives, count, buffers);
    }
    free(buffers);
    free(lives);
    return status;
}
