#include "core/tasks/body.h"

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
