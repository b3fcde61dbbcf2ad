/* Groups: neighbouring generated tasks that one kernel can run. group.c has the rule. */
#ifndef MF_CORE_LOWER_GROUP_H
#define MF_CORE_LOWER_GROUP_H

#include "core/lower/plan.h"
#include "core/tasks/generate.h"
#include "core/tasks/joint_mapping.h"

enum {
    MF_GROUP_PIECES = 32,
    MF_GROUP_OPERANDS = 256,
    MF_GROUP_PARAMETERS = MF_MAX_ARGUMENT_BYTES / sizeof(uint64_t)
};

typedef struct mf_group {
    mf_piece pieces[MF_GROUP_PIECES];
    mf_operand operands[MF_GROUP_OPERANDS];

    /* By parameter, once it is closed. */
    uint16_t registers[MF_GROUP_PARAMETERS];
    bool elided[MF_GROUP_PARAMETERS];
    uint32_t savings[MF_GROUP_PARAMETERS]; /* the uses that an elided register takes off its temp */
    uint32_t slots[MF_GROUP_PARAMETERS];   /* and that temp's slot */

    size_t count;
    size_t first_task;
    size_t operand_count;
    size_t parameter_count;
    size_t bytes;
    size_t bulk;
    size_t reductions;
    const mf_piece *lead; /* the first parallel piece */
    size_t tail;          /* the first piece of the tail, or 0 */
    mf_joint_mapping joint;
    bool has_serial;
    bool has_constants;
    bool gathers;
    mf_fusion fusion;      /* once it is closed; it points into the group */
    mf_launch_shape shape; /* likewise */
} mf_group;

/* Which of a list's temps still need memory, as its groups are chosen. */
typedef struct mf_grouping {
    mf_plan *plan;
    const mf_list *list;
    uint32_t *total;  /* owned: by slot, its uses */
    uint32_t *stored; /* owned: by slot, the uses that need its memory */
    bool *final;      /* owned: by use, whether nothing later sees the values that it leaves */
} mf_grouping;

/* `self` must be freed even if this fails. */
mf_status mf_grouping_start(mf_grouping *self, mf_plan *plan, const mf_list *list);
void mf_grouping_free(mf_grouping *self);

/* Takes as many tasks from `first` on as it can, and none from `end` on. */
void mf_group_open(const mf_grouping *self, size_t first, size_t end, mf_group *group);

/* Works out the kernel of a group that is not empty, and lies in `depth` brackets. */
void mf_group_close(const mf_grouping *self, size_t depth, bool specialised, mf_group *group);

/* The plan will use that kernel: marks the temps that need no memory any more. */
void mf_group_adopt(mf_grouping *self, const mf_group *group);

#endif
