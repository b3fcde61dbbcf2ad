/* Bodies. A body is a device function for one index, from which kernels are generated. A call of
 * one is an ordinary kernel task, whose arguments are laid out as in kernels/layout.h. */
#ifndef MF_CORE_TASKS_BODY_H
#define MF_CORE_TASKS_BODY_H

#include "core/data/datum.h"

enum {
    MF_MAX_FUSED_REDUCTIONS = 8,
    MF_MAX_CONSTANT_WORDS = 64,
    MF_MAX_BINNED = 6
};

/* The `argument` of the access that is a generated task's gate; see core/api/unroll.c. */
#define MF_GATE_ARGUMENT (MF_WORD_GATE * sizeof(uint64_t))

/* How a task's indices are dealt to threads; see core/tasks/mapping.h. It fills one word. */
typedef struct mf_mapping {
    unsigned layout : 4;  /* an mf_layout */
    unsigned threads : 4; /* log2, in a block */
    unsigned side : 4;    /* log2: a block's columns, or the indices whose loops it shares */
    unsigned blocks : 4;  /* log2, that share one loop */
    unsigned unroll : 8;  /* the packs that a thread has in flight, */
    unsigned width : 8;   /* and the neighbours in a pack */

    unsigned binned : MF_MAX_BINNED; /* which of the updated arrays a block has a copy of */
    unsigned capacity : 4;           /* log2, of each copy */
    unsigned copies : 3;             /* log2 */
    unsigned resident : 3; /* blocks that a multiprocessor must have registers for, or 0 */
    unsigned narrow : 1;   /* indices and offsets have 32 bits */
    unsigned aligned : 1;  /* all but scalars start at a multiple of 16 bytes */
    unsigned for_gpu : 1;
    unsigned emulated : 1;  /* for a GPU, but run on the CPU */
    unsigned stoppable : 1; /* a cancel ends its sweep; see kernels/stop.cuh */
    unsigned scans : 1;     /* blocks take tiles of the line by ticket; see kernels/scan.cuh */
    unsigned unused : 10;
} mf_mapping;

/* A value is one word. An element is an address and the outer strides. An array is an address, the
 * extents and the outer strides. A result is an address, and whether to accumulate. */
typedef struct mf_parameter_layout {
    mf_body_parameter parameter;
    uint32_t word;
    uint32_t operand; /* the accesses are the data parameters, the result, and then any others */
} mf_parameter_layout;

struct mf_body {
    mf_object object;
    char *name;      /* owned */
    char *source;    /* owned */
    char *hints;     /* owned */
    mf_quota *quota; /* retained; may be NULL */
    uint32_t sites;
    uint32_t rank;
    mf_parameter_layout *slots; /* owned */
    size_t slot_count;
    mf_reduction reduction; /* into a scalar */
    mf_scan_kind scan;
    mf_reduction scan_operation;
    mf_type result_type;
    mf_body_traits traits;
    uint64_t size_words;             /* those that it pays to compile in, as MF_WORD_CONSTANTS */
    struct mf_size_history *history; /* owned; see core/tasks/constants.h */
    bool updates;                    /* some parameter has an `update` */
    uint32_t data_count;
    uint32_t word_count;
    bool checks;                           /* it has sites, or is stoppable */
    bool sets_condition;                   /* its last word names the condition */
    bool reads_unwritten;                  /* a copy may read data that has no value */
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

static inline mf_mapping mf_mapping_of(const uint64_t *words)
{
    mf_mapping mapping;
    memcpy(&mapping, &words[MF_WORD_MAPPING], sizeof mapping);
    return mapping;
}

/* The first index and the count. */
static inline const uint64_t *mf_dimension(const mf_piece *piece, size_t dimension)
{
    return piece->words + MF_WORD_RANGE + MF_WORDS_PER_DIMENSION * dimension;
}

/* The elements from one value of a data parameter's first index to the next. */
static inline uint64_t mf_row_stride(const mf_parameter_layout *slot, const uint64_t *words)
{
    uint32_t rank = slot->parameter.rank;
    return rank < 2 ? 1
                    : words[slot->word + 1 + (slot->parameter.kind == MF_BODY_ARRAY ? rank : 0)];
}

/* A serial piece has one index. It runs on one thread, after all the others' indices. */
static inline bool mf_is_serial(const mf_piece *piece)
{
    mf_mapping mapping = mf_mapping_of(piece->words);
    return mapping.layout == MF_SERIAL;
}

static inline bool mf_is_result(const mf_piece *piece, size_t operand)
{
    return piece->body->reduction && operand == piece->body->data_count;
}

/* The parameters that the body's function takes. A scan's results go to the others. */
static inline size_t mf_count_taken(const mf_body *body)
{
    return body->slot_count - body->scan;
}

/* The parameter that an operand is for, or NULL. */
const mf_parameter_layout *mf_parameter_of(const mf_piece *piece, size_t operand);

bool mf_same_range(const mf_piece *a, const mf_piece *b);

/* What the body adds to the time of a compile, as bytes of ordinary source. */
size_t mf_bulk(const mf_body *body);

static inline bool mf_needs_workspace(bool gathers, mf_mapping mapping)
{
    return gathers || mapping.blocks || mapping.scans;
}

/* The workspace of a task that is a scan on a GPU, in few sizes; and 0 for any other task. */
uint64_t mf_ledger_bytes(const uint64_t *words);

/* What the task with `words` needs, in a kernel of `tasks`. */
uint64_t mf_workspace_bytes(const mf_launch_shape *shape, const uint64_t *words, uint64_t tasks);

/* Copies the words that decide how the task may be fused and specialised, and returns their number,
 * which is at most twice that of its words. */
size_t mf_body_fusion_key(const mf_body *body, const uint64_t *words, uint64_t *out);

#endif
