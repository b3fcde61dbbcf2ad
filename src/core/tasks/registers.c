/* Which elements a generated kernel holds in registers, and which parameters share one. */
#include "core/tasks/registers.h"

bool mf_same_element(const mf_piece *a, const mf_parameter_layout *x, const mf_piece *b,
                     const mf_parameter_layout *y)
{
    const mf_operand *p = &a->operands[x->operand];
    const mf_operand *q = &b->operands[y->operand];
    if (x->parameter.kind != MF_BODY_ELEMENT || y->parameter.kind != MF_BODY_ELEMENT ||
        p->datum != q->datum || a->body->rank != b->body->rank)
        return false;
    for (size_t k = 1; k < a->body->rank; k++)
        if (a->words[x->word + k] != b->words[y->word + k])
            return false;
    return mf_span_of(p->datum, p->region).first == mf_span_of(q->datum, q->region).first;
}

/* Walks the data parameters of the pieces that are not serial. */
typedef struct cursor {
    const mf_piece *piece;
    const mf_piece *end;
    size_t slot;
    size_t position;
} cursor;

static bool settle(cursor *at)
{
    for (; at->piece < at->end; at->piece++, at->slot = 0)
        for (; at->slot < at->piece->body->slot_count; at->slot++, at->position++)
            if (at->piece->body->slots[at->slot].parameter.kind != MF_BODY_VALUE &&
                !mf_is_serial(at->piece))
                return true;
    return false;
}

static void step(cursor *at)
{
    at->slot++;
    at->position++;
}

static const mf_parameter_layout *slot_at(const cursor *at)
{
    return &at->piece->body->slots[at->slot];
}

static const mf_operand *operand_at(const cursor *at)
{
    return &at->piece->operands[slot_at(at)->operand];
}

static uint16_t register_for(cursor all, const cursor *element)
{
    const mf_operand *own = operand_at(element);
    size_t first = element->position;
    bool written = false;
    bool reached = false;
    for (; settle(&all); step(&all)) {
        const mf_operand *other = operand_at(&all);
        if (other->datum != own->datum)
            continue;
        bool same = mf_same_element(element->piece, slot_at(element), all.piece, slot_at(&all));
        bool overlaps = same || mf_regions_overlap(own->region, other->region);
        first = same ? mf_min(first, all.position) : first;
        reached |= overlaps && !same;
        written |= overlaps && other->mode & MF_WRITE;
    }
    return reached && written ? MF_NO_REGISTER : (uint16_t)first;
}

size_t mf_assign_registers(const mf_piece *pieces, size_t count, size_t position,
                           uint16_t *registers)
{
    cursor all = {pieces, pieces + count, 0, position};
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < pieces[i].body->slot_count; k++)
            registers[position++] = MF_NO_REGISTER;
    for (cursor at = all; settle(&at); step(&at))
        if (slot_at(&at)->parameter.kind == MF_BODY_ELEMENT &&
            at.slot < mf_count_taken(at.piece->body))
            registers[at.position] = register_for(all, &at);
    return position;
}
