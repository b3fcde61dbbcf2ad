/* A reduction or a shared loop keeps its own mapping, which fixes its order. Other pieces take
 * whichever mapping the kernel has. */
#include "core/tasks/joint_mapping.h"

#include "base/powers.h"
#include "core/tasks/mapping.h"

enum {
    MAX_BESIDE_SCAN = 160
};

bool mf_same_layout(mf_mapping a, mf_mapping b)
{
    return a.layout == b.layout && a.threads == b.threads && a.side == b.side &&
           a.unroll == b.unroll && a.width == b.width && a.scans == b.scans;
}

/* Of two mappings that are free to change, that of the piece with more to do at an index. */
static bool is_preferred(mf_mapping a, mf_mapping b)
{
    if (a.layout == MF_ROWS)
        return a.side < b.side;
    if (a.layout == MF_TRANSPOSED || b.layout == MF_TRANSPOSED)
        return a.layout == MF_TRANSPOSED;
    return a.unroll * a.width < b.unroll * b.width;
}

/* A scan's thread holds the elements of many indices, and has the code of each. */
static uint64_t weigh(const mf_body *body)
{
    if (body->scan)
        return 0;
    return body->traits.loops ? MAX_BESIDE_SCAN + 1
                              : body->traits.cost + 2 * mf_register_bytes(body);
}

bool mf_join_mapping(mf_joint_mapping *joint, const mf_piece *piece, bool tail)
{
    mf_mapping own = mf_mapping_of(piece->words);
    mf_mapping old = joint->started ? joint->mapping : own;
    mf_joint_mapping next = *joint;
    bool fixed = piece->body->reduction || own.scans || own.layout >= MF_ALONG;
    bool takes_over = false;
    if (joint->started && (own.binned || own.blocks || old.binned || old.blocks))
        return false;
    /* A cancel must end the one sweep, and must not end the other: it may fill a loop's gates. */
    if (own.stoppable != old.stoppable && own.layout != MF_SERIAL && old.layout != MF_SERIAL)
        return false;
    if (own.layout != MF_SERIAL) {
        next.weight += weigh(piece->body);
        if ((joint->started && old.scans && (!tail || fixed)) ||
            ((own.scans || old.scans) && next.weight > MAX_BESIDE_SCAN))
            return false;
    }
    if (own.layout != MF_SERIAL && !tail) {
        /* A loop that is not shared would run on the owners alone. */
        bool loops = piece->body->traits.loops && own.layout < MF_ALONG;
        if ((fixed && joint->fixed && !mf_same_layout(own, old)) ||
            (own.layout >= MF_ALONG && joint->loops) || (old.layout >= MF_ALONG && loops))
            return false;
        takes_over = !joint->fixed && (fixed || old.layout == MF_SERIAL || is_preferred(own, old));
        next.fixed |= fixed;
        next.loops |= loops;
        next.register_bytes += mf_register_bytes(piece->body);
    }
    next.started = true;
    next.mapping = takes_over ? own : old;
    next.mapping.narrow = own.narrow && old.narrow;
    next.mapping.aligned =
        (own.aligned || own.layout == MF_SERIAL) && (old.aligned || old.layout == MF_SERIAL);
    if (next.mapping.layout == MF_TRANSPOSED) {
        unsigned side = mf_square_side(next.register_bytes);
        if (!side)
            return false;
        next.mapping.side = mf_min(next.mapping.side, mf_log2_down(side));
    }
    *joint = next;
    return true;
}

bool mf_suits_tail(const mf_device *device, mf_mapping mapping, const mf_piece *lead,
                   const mf_piece *piece)
{
    const mf_body *body = piece->body;
    if (mapping.scans)
        return mf_same_range(lead, piece) && !mf_is_serial(piece);
    return mapping.layout == MF_ALONG && lead->body->rank == 1 && body->rank == 2 &&
           memcmp(mf_dimension(lead, 0), mf_dimension(piece, 0), 2 * sizeof(uint64_t)) == 0 &&
           !body->reduction && !body->traits.loops && !body->traits.transposed &&
           mf_dimension(piece, 0)[1] >> mapping.side >= 2 * mf_multiprocessors(device) &&
           mf_dimension(piece, 1)[1] >= (uint64_t)mapping.width << (mapping.threads - mapping.side);
}
