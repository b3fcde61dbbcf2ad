/* A body remembers the sizes of its first call over each range: extents, strides and the integers
 * that its indices use. One that then changes over the same range, such as a step's number, stays a
 * parameter for good. So does everything once the body has seen many ranges. Both bound the number
 * of kernels, and keep changing numbers out of the keys of plans. */
#include "core/tasks/constants.h"

#include "core/tasks/body.h"

enum {
    MAX_RANGES = 16
};

typedef struct mf_size_history {
    size_t count;
    struct known_range {
        uint64_t steady;
        uint64_t words[MF_MAX_CONSTANT_WORDS];
    } ranges[];
} mf_size_history;

static uint64_t add_range(mf_body *body, const uint64_t *sizes)
{
    size_t count = body->history ? body->history->count : 0;
    mf_size_history *grown =
        count < MAX_RANGES
            ? realloc(body->history, sizeof *grown + (count + 1) * sizeof *grown->ranges)
            : NULL;
    if (!grown)
        return 0;
    body->history = grown;
    grown->count = count + 1;
    grown->ranges[count].steady = body->size_words;
    memcpy(grown->ranges[count].words, sizes,
           mf_min(body->word_count - MF_WORD_TOTAL, MF_MAX_CONSTANT_WORDS) * sizeof *sizes);
    return body->size_words;
}

uint64_t mf_steady_words(mf_body *body, const uint64_t *words)
{
    const uint64_t *sizes = words + MF_WORD_TOTAL;
    size_t range_bytes = (1 + (size_t)MF_WORDS_PER_DIMENSION * body->rank) * sizeof *sizes;
    for (size_t i = 0; body->history && i < body->history->count; i++) {
        struct known_range *known = &body->history->ranges[i];
        if (memcmp(known->words, sizes, range_bytes) != 0)
            continue;
        for (uint64_t rest = known->steady; rest; rest &= rest - 1) {
            int k = __builtin_ctzll(rest);
            known->steady &= ~((uint64_t)(known->words[k] != sizes[k]) << k);
        }
        return known->steady;
    }
    return add_range(body, sizes);
}
