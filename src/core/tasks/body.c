#include "core/tasks/body.h"

#include "base/powers.h"
#include "core/tasks/teams.h"

enum {
    BYTES_PER_INSTRUCTION = 8,
    /* NVRTC makes dozens of copies of a loop whose length it knows, up to about this cost. */
    UNROLLED_COPIES = 32,
    UNROLLED_COST = 2048
};

size_t mf_bulk(const mf_body *body)
{
    uint64_t cost = body->traits.cost;
    cost += body->traits.loops ? mf_min(UNROLLED_COPIES * cost, UNROLLED_COST) : 0;
    return mf_max(strlen(body->source), BYTES_PER_INSTRUCTION * cost);
}

const mf_parameter_layout *mf_parameter_of(const mf_piece *piece, size_t operand)
{
    for (size_t i = 0; i < piece->body->slot_count; i++)
        if (piece->body->slots[i].parameter.kind != MF_BODY_VALUE &&
            piece->body->slots[i].operand == operand)
            return &piece->body->slots[i];
    return NULL;
}

bool mf_same_range(const mf_piece *a, const mf_piece *b)
{
    size_t size = (size_t)a->body->rank * MF_WORDS_PER_DIMENSION * sizeof(uint64_t);
    return a->body->rank == b->body->rank &&
           memcmp(a->words + MF_WORD_RANGE, b->words + MF_WORD_RANGE, size) == 0;
}

uint64_t mf_ledger_bytes(const uint64_t *words)
{
    mf_mapping mapping = mf_mapping_of(words);
    if (!mapping.scans || !mapping.for_gpu)
        return 0;
    uint64_t tiles =
        mf_divide_up(words[MF_WORD_TOTAL], (uint64_t)mapping.unroll << mapping.threads);
    uint64_t totals = tiles + tiles / (MF_WARP - 1); /* on all levels; each has up to two words */
    return mf_power_above(MF_WORKSPACE_HEADER + 2 * sizeof(uint64_t) * totals);
}

uint64_t mf_workspace_bytes(const mf_launch_shape *shape, const uint64_t *words, uint64_t tasks)
{
    mf_mapping mapping = mf_mapping_of(words);
    if (mapping.scans)
        return mf_max(mf_ledger_bytes(words), MF_WORKSPACE_HEADER);
    uint64_t blocks = (uint64_t)shape->grid[0] * shape->grid[1] * shape->grid[2];
    uint64_t partials = blocks * mf_min(tasks, MF_MAX_FUSED_REDUCTIONS) * sizeof(uint64_t);
    return mapping.blocks ? MF_MAX_WORKSPACE
                          : MF_WORKSPACE_HEADER + mf_round_up(partials, MF_WORKSPACE_HEADER);
}

size_t mf_body_fusion_key(const mf_body *body, const uint64_t *words, uint64_t *out)
{
    size_t count = 0;
    for (size_t k = 0; k < body->rank; k++) {
        out[count++] = words[MF_WORD_RANGE + MF_WORDS_PER_DIMENSION * k];
        out[count++] = words[MF_WORD_RANGE + MF_WORDS_PER_DIMENSION * k + 1];
    }
    for (const mf_parameter_layout *slot = body->slots; slot < body->slots + body->slot_count;
         slot++) {
        for (size_t k = 1; slot->parameter.kind == MF_BODY_ELEMENT && k < body->rank; k++)
            out[count++] = words[slot->word + k];
        if (slot->parameter.kind == MF_BODY_ARRAY && slot->parameter.own_row)
            out[count++] = mf_row_stride(slot, words);
    }
    out[count++] = words[MF_WORD_MAPPING];
    out[count++] = words[MF_WORD_CONSTANTS];
    for (uint64_t rest = words[MF_WORD_CONSTANTS]; rest; rest &= rest - 1)
        out[count++] = words[MF_WORD_TOTAL + __builtin_ctzll(rest)];
    return count;
}
