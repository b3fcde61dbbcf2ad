/* Bodies, and the kernels generated from them.
 *
 * A body's task is an ordinary kernel task whose arguments are 64-bit words: a header, the range,
 * each parameter, and a reduction's result. A fused kernel takes its tasks' words one after
 * another. */
#ifndef MF_CORE_TASKS_BODY_H
#define MF_CORE_TASKS_BODY_H

#include "core/data/datum.h"

enum {
    MF_WORD_FAULT,     /* filled in at the launch */
    MF_WORD_WORKSPACE, /* likewise */
    MF_WORD_GATE,      /* 0, or the address of an i64 that is 0 if the kernel is to do nothing */
    MF_WORD_SITES,
    MF_WORD_TOTAL,
    MF_WORD_RANGE, /* per dimension: first, count, and (2^64 - 1) / count */
    MF_WORDS_PER_DIMENSION = 3
};

enum {
    MF_GENERATED_BLOCK = 256,
    MF_MAX_GATHERING_BLOCKS = 4096,
    MF_MAX_FUSED_REDUCTIONS = 8,
    MF_WORKSPACE_HEADER = 64 /* counts the blocks that are done, and is zero between launches */
};

/* A value is one word. An element is an address and the outer strides. An array is an address, the
 * extents and the outer strides. A result is an address, and whether to accumulate. */
typedef struct mf_body_slot {
    mf_body_parameter parameter;
    uint32_t word;
    uint32_t operand; /* the accesses are the data parameters, the result, and then any others */
} mf_body_slot;

struct mf_body {
    mf_object object;
    char *name;   /* owned */
    char *source; /* owned */
    uint32_t sites;
    uint32_t rank;
    mf_body_slot *slots; /* owned */
    size_t slot_count;
    mf_reduction reduction;
    mf_type result_type;
    uint32_t data_count;
    uint32_t word_count;
    bool checks;                           /* it has sites */
    bool sets_condition;                   /* its last word names the condition */
    bool reads_unwritten;                  /* and that is no error */
    bool prepares;                         /* a fill or a copy */
    _Atomic(struct mf_variant *) variants; /* owned: its kernels so far */
};

/* One task of a generated kernel. */
typedef struct mf_piece {
    const mf_body *body;
    const uint64_t *words;
    const mf_operand *operands;
    size_t operand_count;
} mf_piece;

/* A piece with one index runs on one thread, after all the others' indices. */
static inline bool mf_is_serial(const mf_piece *piece)
{
    return piece->words[MF_WORD_TOTAL] == 1 && !piece->body->reduction;
}

static inline uint64_t mf_workspace_bytes(uint64_t blocks, uint64_t reductions)
{
    return MF_WORKSPACE_HEADER +
           mf_round_up(blocks * reductions * sizeof(uint64_t), MF_WORKSPACE_HEADER);
}

/* Copies the words that decide how the task may be fused, and returns their number. */
size_t mf_body_fusion_key(const mf_body *body, const uint64_t *words, uint64_t *out);

#endif
