/* A copy on chip is read from memory when the kernel starts, and written back when it ends. That is
 * legal if one contiguous view holds all that the loop reaches of the datum, and, if the loop
 * writes it, that view is written: no other task can then touch it meanwhile.
 *
 * Every thread has its own copy of a scalar, and runs the serial pieces that compute it, so that no
 * barrier is needed to pass it on. That takes pieces which write nothing else, and report nothing.
 *
 * Shared memory takes the smallest arrays first. Each block of a cluster has a whole copy, so data
 * that is written must have an owner for each element, who writes it back. If other threads read
 * it, the owners also send it to the other blocks' copies, which pays only for small data. A grid's
 * blocks are too many for any copy to pay. */
#include "core/lower/loop_memory.h"

#include "base/element_types.h"
#include "core/lower/loop_barriers.h"

enum {
    MAX_SCALARS = 16,
    MAX_SPREAD_BYTES = 12 << 10,
    COPY_ALIGNMENT = 16
};

static mf_loop_datum *datum_of(const mf_loop_layout *loop, const mf_loop_access *access)
{
    return &loop->data[access->use->slot];
}

static bool covers_all(const mf_loop_layout *loop, const mf_loop_access *cover)
{
    for (size_t i = 0; i < loop->accesses.count; i++) {
        const mf_use *use = loop->accesses.items[i].use;
        if (use->slot == cover->use->slot &&
            ((cover->use->region && use->region != cover->use->region) ||
             use->mode & ~cover->use->mode & MF_WRITE))
            return false;
    }
    return mf_is_contiguous(mf_use_region(loop->list, cover->use));
}

static void find_covers(mf_loop_layout *loop, size_t depth)
{
    for (size_t i = 0; i < loop->accesses.count; i++) {
        const mf_loop_access *access = &loop->accesses.items[i];
        const mf_slot *slot = &loop->list->slots.items[access->use->slot];
        mf_loop_datum *datum = datum_of(loop, access);
        datum->written |= access->use->mode & MF_WRITE;
        datum->local = slot->in_arena && slot->loop_depth > depth;
        if (!datum->cover && access->word && covers_all(loop, access)) {
            mf_span span = mf_span_of(slot->datum, mf_use_region(loop->list, access->use));
            datum->cover = access;
            datum->count = span.end - span.first;
        }
    }
}

/* ---- Scalars ---- */

static bool may_be_by_all(const mf_action *action)
{
    const mf_body *body = action->stage->group.pieces[action->piece].body;
    return action->kind == MF_DELIVER ||
           (action->kind == MF_RUN_SERIAL && !body->checks && !body->traits.loops);
}

/* A scalar that some threads write and others do not goes back to memory, and so the action that
 * writes anything in memory is the leader's. Returns whether that changed anything. */
static bool settle_scalars(mf_loop_layout *loop)
{
    bool changed = false;
    for (size_t i = 0; i < loop->accesses.count; i++) {
        const mf_loop_access *access = &loop->accesses.items[i];
        mf_action *action = &loop->actions.items[access->action];
        mf_loop_datum *datum = datum_of(loop, access);
        if (!(access->use->mode & MF_WRITE) ||
            action->by_all == (datum->residence == MF_IN_REGISTERS))
            continue;
        action->by_all = false;
        datum->residence = MF_IN_MEMORY;
        changed = true;
    }
    return changed;
}

static void choose_scalars(mf_loop_layout *loop, bool written, size_t *count)
{
    for (size_t i = 0; i < loop->accesses.count && *count < MAX_SCALARS; i++) {
        const mf_loop_access *access = &loop->accesses.items[i];
        mf_loop_datum *datum = datum_of(loop, access);
        if (datum->cover == access && datum->count == 1 && datum->written == written &&
            mf_type_is_number(loop->list->slots.items[access->use->slot].datum->type)) {
            datum->residence = MF_IN_REGISTERS;
            ++*count;
        }
    }
}

static void place_scalars(mf_loop_layout *loop)
{
    size_t count = 0;
    for (mf_action *action = loop->actions.items;
         action < loop->actions.items + loop->actions.count; action++)
        action->by_all = action->stage && may_be_by_all(action);
    choose_scalars(loop, true, &count);
    while (settle_scalars(loop))
        continue;
    choose_scalars(loop, false, &count);
}

/* ---- Arrays ---- */

static uint64_t bytes_of(const mf_loop_layout *loop, const mf_loop_datum *datum)
{
    return datum->count * loop->list->slots.items[datum->cover->use->slot].datum->element_size;
}

/* Finds the datum's writer, if it has one and may be copied. */
static void find_writer(const mf_loop_layout *loop, mf_loop_datum *datum)
{
    const mf_loop_access *end = loop->accesses.items + loop->accesses.count;
    const mf_loop_access *writer = datum->cover;
    for (const mf_loop_access *access = loop->accesses.items; access < end; access++) {
        if (datum_of(loop, access) != datum || mf_same_owner(loop, writer, access))
            continue;
        if (access->use->mode & MF_WRITE)
            return;
        datum->spread = true;
    }
    uint64_t size = bytes_of(loop, datum) / datum->count;
    if (!datum->spread || ((size == 4 || size == 8) && bytes_of(loop, datum) <= MAX_SPREAD_BYTES))
        datum->writer = writer;
}

static mf_loop_datum *smallest_array(const mf_loop_layout *loop)
{
    mf_loop_datum *smallest = NULL;
    for (size_t i = 0; i < loop->accesses.count; i++) {
        mf_loop_datum *datum = datum_of(loop, &loop->accesses.items[i]);
        if (datum->cover && datum->residence == MF_IN_MEMORY &&
            (!datum->written || datum->writer || loop->choice.span == MF_BLOCK_SPAN) &&
            (!smallest || bytes_of(loop, datum) < bytes_of(loop, smallest)))
            smallest = datum;
    }
    return smallest;
}

static void place_arrays(mf_loop_layout *loop)
{
    for (size_t i = 0; loop->choice.span == MF_CLUSTER_SPAN && i < loop->accesses.count; i++) {
        mf_loop_datum *datum = datum_of(loop, &loop->accesses.items[i]);
        if (datum->cover == &loop->accesses.items[i] && datum->written)
            find_writer(loop, datum);
    }
    for (mf_loop_datum *datum; (datum = smallest_array(loop));) {
        uint64_t end = loop->shared_bytes + mf_round_up(bytes_of(loop, datum), COPY_ALIGNMENT);
        if (end > loop->choice.shared_bytes)
            return;
        datum->residence = MF_IN_SHARED;
        datum->offset = loop->shared_bytes;
        loop->shared_bytes = (uint32_t)end;
    }
}

void mf_place_loop_data(mf_loop_layout *loop, size_t depth)
{
    if (loop->choice.span == MF_CPU_SPAN)
        return;
    find_covers(loop, depth);
    place_scalars(loop);
    if (loop->choice.span != MF_GRID_SPAN)
        place_arrays(loop);
}
