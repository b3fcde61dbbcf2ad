/* What the parts of the loop pass share: a loop as a sequence of actions on data. */
#ifndef MF_CORE_LOWER_LOOP_LAYOUT_H
#define MF_CORE_LOWER_LOOP_LAYOUT_H

#include "core/lower/group.h"
#include "core/lower/loop_choice.h"

/* A stage is a group of the loop's tasks, which would else be a kernel. */
typedef struct mf_stage {
    mf_group group;
    uint32_t first_word; /* among the kernel's arguments */
    uint32_t sharers;    /* the stage's blocks that one block of the kernel runs at a time */
} mf_stage;

typedef enum mf_action_kind {
    MF_SWEEP,      /* a stage's parallel pieces, and the folding of its reductions */
    MF_DELIVER,    /* the store of one reduction's result */
    MF_RUN_SERIAL, /* one serial piece */
    MF_OPEN_LOOP,
    MF_OPEN_BRANCH,
    MF_CLOSE
} mf_action_kind;

typedef struct mf_action {
    mf_action_kind kind;
    const mf_stage *stage; /* NULL for an end of a bracket */
    uint32_t piece;        /* in the stage, unless it is a sweep */
    bool by_all;           /* every thread does it, to its own scalars; else the leader does */
    bool barrier_before;
    bool barrier_after; /* of a sweep; one that folds gets it almost for nothing */
} mf_action;

/* One use of a datum, by an action. */
typedef struct mf_loop_access {
    const mf_use *use;
    uint32_t action;
    const mf_piece *piece;
    const mf_parameter_layout *parameter; /* NULL for a result or a declared dependency */
    uint32_t word;                        /* of its address among the kernel's, or 0 for none */
    bool owned; /* an element, which the same thread reaches whenever the stage runs */
} mf_loop_access;

typedef enum mf_residence {
    MF_IN_MEMORY,
    MF_IN_REGISTERS, /* a scalar, of which each thread has a copy */
    MF_IN_SHARED     /* each block has a copy */
} mf_residence;

/* A datum that the loop uses. */
typedef struct mf_loop_datum {
    mf_residence residence;
    const mf_loop_access *cover; /* one whose view holds those of all the others, or NULL */
    uint64_t count;              /* that view's elements */
    uint32_t offset;             /* of the copy in shared memory */
    /* In a cluster, one of its writes, all of which have one owner. Where others read what that
     * owner writes, it is `spread` to every block's copy. */
    const mf_loop_access *writer;
    bool spread;
    bool written;
    bool local; /* a temp of the loop's, which has no value before or after it */
} mf_loop_datum;

typedef struct mf_loop_layout {
    const mf_list *list;
    mf_loop_choice choice;
    MF_ARRAY(mf_stage *) stages; /* owned */
    MF_ARRAY(mf_action) actions;
    MF_ARRAY(mf_loop_access) accesses; /* in the order of their actions */
    mf_loop_datum *data;               /* owned: by slot */
    uint32_t word_count;               /* of the tasks */
    uint32_t fold_words;               /* the most reductions that a stage has */
    uint32_t shared_bytes;             /* the stages' own, and then the data's copies */
} mf_loop_layout;

/* Whether the access's sweep ends by sending the elements to all blocks of the cluster. */
static inline bool mf_spreads(const mf_loop_layout *loop, const mf_loop_access *access)
{
    const mf_loop_datum *datum = &loop->data[access->use->slot];
    return access->use->mode & MF_WRITE && datum->spread && datum->residence == MF_IN_SHARED;
}

#endif
