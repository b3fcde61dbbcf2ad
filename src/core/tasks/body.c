#include "core/tasks/body.h"

size_t mf_body_fusion_key(const mf_body *body, const uint64_t *words, uint64_t *out)
{
    size_t count = 0;
    for (size_t k = 0; k < body->rank; k++) {
        out[count++] = words[MF_WORD_RANGE + MF_WORDS_PER_DIMENSION * k];
        out[count++] = words[MF_WORD_RANGE + MF_WORDS_PER_DIMENSION * k + 1];
    }
    for (size_t i = 0; body->rank > 1 && i < body->slot_count; i++)
        for (size_t k = 1; body->slots[i].parameter.kind == MF_BODY_ELEMENT && k < body->rank; k++)
            out[count++] = words[body->slots[i].word + k];
    return count;
}
