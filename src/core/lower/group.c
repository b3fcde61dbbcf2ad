/* A fused kernel has two phases: its parallel pieces run in order at each index, and then
 * one thread delivers the reductions and runs the serial pieces (those with one index) in order.
 *
 * Pieces must have the same gate, or none (see unroll.c). Then a serial piece may always join, and
 * a parallel piece if
 *   - it has the range of the other parallel pieces,
 *   - wherever it conflicts with one of them, both reach the same element at their own index, and
 *   - it does not conflict with the second phase, which it overtakes.
 * Two accesses conflict if they may overlap and one writes. A reduction's result belongs to the
 * second phase. Each operation is the same as before and a reduction keeps its order, so the bits
 * stay.
 *
 * Where a block shares the loops of a few indices, pieces over their rows may follow as a tail, if
 * each conflict is on the index's own row. The rows are then still in the cache. What follows a
 * scan is a tail too, since a tile has its results only after all its indices have run. */
#include "core/lower/group.h"

#include "core/tasks/mapping.h"
#include "core/tasks/registers.h"

/* With the number of pieces, this bounds the time of one compile. */
enum {
    MAX_BULK = 48 << 10
};

static bool conflict(const mf_operand *a, const mf_operand *b)
{
    return a->datum == b->datum && (a->mode | b->mode) & MF_WRITE &&
           mf_regions_overlap(a->region, b->region);
}

static bool same_row(const mf_piece *a, const mf_parameter_layout *x, const mf_piece *b,
                     const mf_parameter_layout *y)
{
    const mf_operand *p = &a->operands[x->operand];
    const mf_operand *q = &b->operands[y->operand];
    return x->parameter.own_row && y->parameter.own_row &&
           mf_row_stride(x, a->words) == mf_row_stride(y, b->words) &&
           mf_span_of(p->datum, p->region).first == mf_span_of(q->datum, q->region).first;
}

static bool may_follow(const mf_piece *earlier, size_t a, const mf_piece *later, size_t b)
{
    if (mf_is_serial(later))
        return true;
    if (mf_is_serial(earlier))
        return false;
    if (mf_is_result(later, b) || mf_is_result(earlier, a))
        return mf_is_result(later, b);
    const mf_parameter_layout *x = mf_parameter_of(earlier, a);
    const mf_parameter_layout *y = mf_parameter_of(later, b);
    bool in_tail = earlier->body->rank < later->body->rank;
    return x && y && (in_tail ? same_row : mf_same_element)(earlier, x, later, y);
}

static const mf_operand *gate_of(const mf_piece *piece)
{
    const mf_operand *last =
        piece->operand_count ? &piece->operands[piece->operand_count - 1] : NULL;
    return last && last->argument == MF_GATE_ARGUMENT ? last : NULL;
}

static bool same_gate(const mf_piece *a, const mf_piece *b)
{
    const mf_operand *x = gate_of(a);
    const mf_operand *y = gate_of(b);
    return x && y ? x->datum == y->datum && mf_regions_overlap(x->region, y->region) : x == y;
}

static bool may_share_kernel(const mf_piece *earlier, const mf_piece *later, bool *gathers)
{
    for (size_t a = 0; a < earlier->operand_count; a++) {
        for (size_t b = 0; b < later->operand_count; b++) {
            if (!conflict(&earlier->operands[a], &later->operands[b]))
                continue;
            if (!may_follow(earlier, a, later, b))
                return false;
            *gathers |= mf_is_serial(later) && !mf_is_serial(earlier);
        }
    }
    return true;
}

static bool may_start_tail(const mf_group *self, const mf_piece *piece, const mf_device *device)
{
    return self->lead && !self->reductions && !self->has_serial &&
           mf_suits_tail(device, self->joint.mapping, self->lead, piece);
}

static bool may_join(const mf_group *self, const mf_piece *piece, bool in_tail, bool *gathers)
{
    *gathers = piece->body->reduction;
    if (self->count && !same_gate(self->pieces, piece))
        return false;
    if (self->tail
            ? !in_tail || !mf_same_range(&self->pieces[self->tail], piece)
            : !in_tail && !mf_is_serial(piece) && self->lead && !mf_same_range(self->lead, piece))
        return false;
    for (size_t i = 0; i < self->count; i++)
        if (!may_share_kernel(&self->pieces[i], piece, gathers))
            return false;
    return true;
}

static bool try_add(mf_group *self, const mf_list *list, size_t index, const mf_device *device)
{
    const mf_task *task = &list->tasks.items[index];
    if (!task->body || self->count == MF_GROUP_PIECES ||
        self->operand_count + task->use_count > MF_GROUP_OPERANDS ||
        self->bytes + task->byte_count > MF_MAX_ARGUMENT_BYTES)
        return false;
    size_t bulk = self->bulk + mf_bulk(task->body);
    size_t reductions = self->reductions + (task->body->reduction != MF_NO_REDUCTION);
    mf_operand *operands = self->operands + self->operand_count;
    for (size_t i = 0; i < task->use_count; i++)
        operands[i] = mf_use_operand(list, &list->uses.items[task->first_use + i]);
    mf_piece *piece = &self->pieces[self->count];
    *piece = (mf_piece){task->body, mf_task_words(list, task), operands, task->use_count};
    bool gathers;
    bool in_tail = may_start_tail(self, piece, device);
    if ((self->count && bulk > MAX_BULK) || reductions > MF_MAX_FUSED_REDUCTIONS ||
        !may_join(self, piece, in_tail, &gathers) || !mf_join_mapping(&self->joint, piece, in_tail))
        return false;
    self->tail = in_tail && !self->tail ? self->count : self->tail;
    self->has_serial |= mf_is_serial(piece);
    self->has_constants |= piece->words[MF_WORD_CONSTANTS] != 0;
    self->count++;
    self->operand_count += task->use_count;
    self->parameter_count += task->body->slot_count;
    self->bytes += task->byte_count;
    self->bulk = bulk;
    self->reductions = reductions;
    self->gathers |= gathers;
    self->lead = self->lead || mf_is_serial(piece) ? self->lead : piece;
    return true;
}

void mf_group_open(const mf_grouping *self, size_t first, size_t end, mf_group *group)
{
    memset(&group->count, 0, sizeof *group - offsetof(mf_group, count));
    group->first_task = first;
    while (first + group->count < end &&
           try_add(group, self->list, first + group->count, self->plan->device))
        continue;
}

/* ---- Temps that live in registers ---- */

typedef struct outlook {
    size_t task;    /* of the next use, plus 1 */
    size_t segment; /* between brackets */
    bool overwrites;
    bool final; /* for the uses of `task` */
} outlook;

/* A use is final if the next one, with no bracket between, overwrites everything; or if none
 * follows. */
static mf_status find_final_uses(mf_grouping *self)
{
    const mf_list *list = self->list;
    outlook *ahead;
    MF_TRY(MF_NEW(ahead, list->slots.count));
    for (size_t i = list->tasks.count, segment = 0; i-- > 0;) {
        const mf_task *task = &list->tasks.items[i];
        segment += mf_opens_bracket(task) || task->kind == MF_TASK_END;
        for (size_t k = task->first_use; k < task->first_use + task->use_count; k++) {
            const mf_use *use = &list->uses.items[k];
            outlook *next = &ahead[use->slot];
            if (next->task != i + 1)
                *next = (outlook){i + 1, segment, true,
                                  !next->task || (next->overwrites && next->segment == segment)};
            next->overwrites &= use->mode == MF_WRITE && !use->region;
            self->final[k] = next->final;
            self->stored[use->slot] = ++self->total[use->slot];
        }
    }
    free(ahead);
    return MF_OK;
}

mf_status mf_grouping_start(mf_grouping *self, mf_plan *plan, const mf_list *list)
{
    *self = (mf_grouping){.plan = plan, .list = list};
    MF_TRY(MF_NEW(self->total, list->slots.count));
    MF_TRY(MF_NEW(self->stored, list->slots.count));
    MF_TRY(MF_NEW(self->final, list->uses.count));
    return find_final_uses(self);
}

void mf_grouping_free(mf_grouping *self)
{
    free(self->total);
    free(self->stored);
    free(self->final);
}

/* The number of uses that a register takes off its temp's memory: all that the group has, or none.
 * The register must not begin with values from before the group, nor leave any that something later
 * sees. */
static uint32_t count_elided(const mf_grouping *self, const mf_group *group, size_t depth,
                             size_t number, const mf_body_parameter *first)
{
    size_t first_use = self->list->tasks.items[group->first_task].first_use;
    const mf_slot *slot = &self->list->slots.items[group->slots[number]];
    uint32_t members = 0;
    uint32_t uses = 0;
    bool final = false;
    for (size_t i = 0; i < group->parameter_count; i++)
        members += group->registers[i] == number;
    for (size_t i = 0; i < group->operand_count; i++) {
        uses += group->operands[i].datum == slot->datum;
        final = group->operands[i].datum == slot->datum ? self->final[first_use + i] : final;
    }
    bool sole_user = uses == self->total[group->slots[number]];
    bool overwrites = first->always_writes && !first->reads;
    bool undefined = slot->loop_depth >= depth; /* at the start of each iteration */
    bool confined = sole_user ? overwrites || undefined : overwrites && undefined && final;
    return slot->in_arena && members == uses && confined ? uses : 0;
}

static void find_elided(const mf_grouping *self, size_t depth, mf_group *group)
{
    size_t position = 0;
    for (const mf_piece *piece = group->pieces; piece < group->pieces + group->count; piece++) {
        for (size_t i = 0; i < piece->body->slot_count; i++, position++) {
            const mf_parameter_layout *slot = &piece->body->slots[i];
            group->savings[position] = 0;
            if (group->registers[position] == position) {
                const mf_datum *datum = piece->operands[slot->operand].datum;
                group->slots[position] =
                    (uint32_t)(mf_list_find(self->list, datum) - self->list->slots.items);
                group->savings[position] =
                    count_elided(self, group, depth, position, &slot->parameter);
            }
            group->elided[position] = group->savings[position] != 0;
        }
    }
}

void mf_group_close(const mf_grouping *self, size_t depth, bool specialised, mf_group *group)
{
    size_t tail = group->tail ? group->tail : group->count;
    size_t position = mf_assign_registers(group->pieces, tail, 0, group->registers);
    mf_assign_registers(group->pieces + tail, group->count - tail, position, group->registers);
    find_elided(self, depth, group);
    mf_mapping mapping = group->joint.mapping;
    group->fusion = (mf_fusion){.pieces = group->pieces,
                                .count = group->count,
                                .tail = tail,
                                .mapping = mapping,
                                .registers = group->registers,
                                .elided = group->elided,
                                .gathers = group->gathers,
                                .specialised = specialised};
    group->shape =
        mf_generated_shape(self->plan->device, mapping, group->lead ? group->lead : group->pieces,
                           group->fusion.gathers);
}

void mf_group_adopt(mf_grouping *self, const mf_group *group)
{
    for (size_t i = 0; i < group->parameter_count; i++) {
        if (!group->elided[i])
            continue;
        self->stored[group->slots[i]] -= group->savings[i];
        self->plan->placements[group->slots[i]].elided = self->stored[group->slots[i]] == 0;
    }
}
