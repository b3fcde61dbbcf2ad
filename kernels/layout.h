/* What the runtime and generated kernels must agree on. This is both C and C++, includes nothing,
 * and is the first part of every generated source. */
#ifndef MF_LAYOUT_H
#define MF_LAYOUT_H

/* A task's arguments are 64-bit words: this header, the range, each parameter, and a reduction's
 * result. A fused kernel takes its tasks' words one after another. */
enum {
    MF_WORD_FAULT,     /* filled in at the launch */
    MF_WORD_WORKSPACE, /* likewise */
    MF_WORD_GATE,      /* 0, or the address of an i64 that is 0 if the kernel is to do nothing */
    MF_WORD_SITES,
    MF_WORD_TOTAL,
    MF_WORD_RANGE, /* per dimension: first, count, and (2^64 - 1) / count */
    MF_WORDS_PER_DIMENSION = 3,

    /* What a recorded task keeps in the words that its launch fills in. Words of their own would
     * cost small kernels one more miss of the constant cache. */
    MF_WORD_MAPPING = MF_WORD_FAULT,      /* its mf_mapping */
    MF_WORD_CONSTANTS = MF_WORD_WORKSPACE /* bit k: word MF_WORD_TOTAL + k may be compiled in */
};

/* A workspace has a count of the blocks that are done and each block's reductions. Where blocks
 * share a loop, it has a count for each group of indices and their partial results. Counts are zero
 * between launches. */
enum {
    MF_CPU_BLOCKS = 256, /* the most that a generated kernel has on the host */
    MF_MAX_GATHERING_BLOCKS = 4096,
    MF_MAX_SPANNING_GROUPS = 256,
    MF_WORKSPACE_HEADER = 64,
    MF_WORKSPACE_COUNTS = MF_WORKSPACE_HEADER + 8 * MF_MAX_GATHERING_BLOCKS,
    MF_WORKSPACE_PARTIALS = MF_WORKSPACE_COUNTS + 4 * MF_MAX_SPANNING_GROUPS,
    MF_MAX_WORKSPACE = MF_WORKSPACE_PARTIALS + (160 << 10)
};

/* The workspace of a scan is a ledger. The end of its header hands out the tiles, and on a GPU
 * their totals follow. It is zero before its first launch, and only scans write those parts. */
enum {
    MF_LEDGER_TICKETS = MF_WORKSPACE_HEADER - 16,
    MF_SCAN_SHARED_BYTES = 80 /* that a block needs besides its tile */
};

/* What a barrier of a loop kernel spans. */
typedef enum mf_loop_span {
    MF_CPU_SPAN,
    MF_BLOCK_SPAN,
    MF_CLUSTER_SPAN,
    MF_GRID_SPAN
} mf_loop_span;

enum {
    MF_LOOP_CLUSTER_BLOCKS = 16,   /* the most that any GPU has */
    MF_LOOP_CLUSTER_PARTIALS = 64, /* the blocks that a stage may have in a cluster, */
    MF_LOOP_GRID_PARTIALS = 2048,  /* and in a grid */
    MF_LOOP_GRID_COPIES = 4,       /* of each letter, so that fewer blocks wait at one address */
    MF_EMULATED_SHARED_BYTES = 64 << 10
};

#define MF_LOOP_PARTIALS(span)                                                                     \
    ((span) == MF_GRID_SPAN ? MF_LOOP_GRID_PARTIALS : MF_LOOP_CLUSTER_PARTIALS)

/* A loop kernel's workspace starts with two boxes of 16-byte letters (loop_mail.cuh), for stages of
 * up to `folds` reductions. That of a stage in which blocks share a loop may follow, and then a
 * ledger. */
#define MF_LOOP_WORKSPACE(span, folds)                                                             \
    (MF_WORKSPACE_HEADER +                                                                         \
     ((span) == MF_BLOCK_SPAN                                                                      \
          ? 0                                                                                      \
          : 2 * 16 * MF_LOOP_GRID_COPIES * MF_LOOP_PARTIALS(span) * ((folds) ? (folds) : 1)))

/* How indices are dealt to threads. From MF_ALONG on, a block's threads share the loops of a few
 * indices. */
typedef enum mf_layout {
    MF_SERIAL,     /* there is one index */
    MF_ROWS,       /* the CPU's: a block runs a stretch of the range, row by row */
    MF_LINE,       /* the range as one line */
    MF_TILES,      /* a block takes a box of the range */
    MF_TRANSPOSED, /* a block takes a square, and runs it with rows and columns exchanged */
    MF_ALONG,      /* neighbouring threads take neighbouring iterations */
    MF_ACROSS,     /* neighbouring threads take neighbouring indices */
    MF_RAGGED      /* the loops of a block's indices are laid end to end */
} mf_layout;

/* X(enumerator, name) for each reduction. MF_ALL and MF_ANY fold 0 and 1. */
// clang-format off
#define MF_REDUCTIONS(X) \
    X(MF_SUM, "sum") \
    X(MF_PRODUCT, "product") \
    X(MF_MIN, "min") \
    X(MF_MAX, "max") \
    X(MF_BAND, "band") \
    X(MF_BOR, "bor") \
    X(MF_BXOR, "bxor") \
    X(MF_ALL, "all") \
    X(MF_ANY, "any")
// clang-format on

#define MF_REDUCTION_ENUMERATOR(enumerator, name) enumerator,
#define MF_REDUCTION_NAME(enumerator, name) name,

typedef enum mf_reduction {
    MF_NO_REDUCTION,
    MF_REDUCTIONS(MF_REDUCTION_ENUMERATOR)
} mf_reduction;

#endif
