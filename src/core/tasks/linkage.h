/* What a kernel task needs of its launch besides addresses. A generated kernel's body says so, and
 * for a kernel of a saved graph, which has no body, its mf_linkage. */
#ifndef MF_CORE_TASKS_LINKAGE_H
#define MF_CORE_TASKS_LINKAGE_H

#include "core/compile/kernel.h"
#include "core/tasks/body.h"
#include "core/tasks/list.h"

/* Whether it may use the fault record. */
static inline bool mf_task_reports(const mf_task *task)
{
    return task->body ? task->body->checks : task->kernel && task->kernel->linkage.fault;
}

static inline bool mf_sets_condition(const mf_task *task)
{
    return task->body ? task->body->sets_condition
                      : task->kernel && task->kernel->linkage.condition;
}

/* Whether the task is a part of a loop or branch itself, and not of its body. */
static inline bool mf_steers(const mf_task *task)
{
    return mf_opens_bracket(task) || task->kind == MF_TASK_END || mf_sets_condition(task);
}

/* The word, from 0, in which a task that sets a condition takes it. */
static inline size_t mf_condition_word(const mf_task *task)
{
    return (task->body ? task->body->word_count : task->kernel->linkage.condition) - 1U;
}

static inline bool mf_may_overlap(const mf_task *task)
{
    return task->body || (task->kernel && task->kernel->linkage.overlaps);
}

#endif
