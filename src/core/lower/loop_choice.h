/* Which loops become one kernel, and with what threads. */
#ifndef MF_CORE_LOWER_LOOP_CHOICE_H
#define MF_CORE_LOWER_LOOP_CHOICE_H

#include "core/tasks/body.h"
#include "core/tasks/list.h"

typedef struct mf_loop_choice {
    mf_loop_span span;
    uint32_t blocks;
    uint32_t threads;      /* in each */
    uint32_t shared_bytes; /* that each may have for its stages and data */
    mf_mapping mapping;    /* what the kernel's prelude needs to know of all its tasks' */
} mf_loop_choice;

/* Whether tasks `first` up to `end`, which are a loop or its body, are faster as one kernel. */
bool mf_choose_loop(const mf_list *list, size_t first, size_t end, const mf_device *device,
                    mf_loop_choice *out);

/* The threads of the CPU back end that should share a stage's `blocks`, given the sum of its
 * bodies' costs. */
uint64_t mf_loop_cost(const mf_body *body);
uint32_t mf_loop_workers(const mf_device *device, uint64_t cost, uint64_t blocks);

#endif
