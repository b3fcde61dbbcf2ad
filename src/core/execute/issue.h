/* Putting tasks on streams, and the steps that launching a graph shares with that: bind the data,
 * collect what to wait for, and commit the accesses. Everything here needs the context's lock. */
#ifndef MF_CORE_EXECUTE_ISSUE_H
#define MF_CORE_EXECUTE_ISSUE_H

#include "core/tasks/list.h"

/* A slot's memory for the operation in hand. */
typedef struct mf_bound_slot {
    mf_instance *instance;
    uint64_t address;
} mf_bound_slot;

/* Begins an operation: makes the data present and fills context->bound. */
mf_status mf_bind(mf_context *context, const mf_list *list, mf_uses uses,
                  mf_device_state *device_state);

/* Replaces `after` by the marks that the uses must wait for. */
mf_status mf_collect(mf_context *context, const mf_list *list, mf_uses uses, mf_marks *after);

/* Records that the uses happen at `mark`. All that is unordered is cleared before any is committed.
 */
void mf_clear_writes(mf_context *context, const mf_list *list, mf_uses uses);
void mf_commit(mf_context *context, const mf_list *list, mf_uses uses, mf_mark mark);

/* A task's arguments with the bound addresses in them. */
void mf_compose(const mf_context *context, const mf_list *list, const mf_task *task, char *out);

/* Puts task `first` and its peers on streams. A library task only orders a lane, and gives it. */
mf_status mf_issue(mf_context *context, const mf_list *list, size_t first, size_t end,
                   mf_lane **lane);

/* mf_issue for a kernel that is in no list. The commonest needs none: its data is whole, lies on
 * its device alone and has work on one lane, which saves half of the host's time. */
mf_status mf_issue_request(mf_context *context, const mf_task_request *request);

mf_status mf_issue_all(mf_context *context, const mf_list *list);

/* Under `check`: waits for the mark, and blames the task for any failure. */
mf_status mf_check_task(mf_context *context, const mf_list *list, size_t task, mf_mark mark);

#endif
