/* Putting tasks on streams, and the steps that launching a graph shares with that: bind the data,
 * collect what to wait for, and commit the accesses. Everything here needs the context's lock. */
#ifndef MF_CORE_EXECUTE_ISSUE_H
#define MF_CORE_EXECUTE_ISSUE_H

#include "core/tasks/list.h"

/* Where a slot's datum lies during the current operation. */
typedef struct mf_bound_slot {
    mf_instance *instance;
    uint64_t address;
} mf_bound_slot;

/* Begins an operation: makes the data present and fills context->bound. */
mf_status mf_bind(mf_context *context, const mf_list *list, mf_uses uses,
                  mf_device_state *device_state);

/* Replaces `after` by the marks that the uses must wait for. */
mf_status mf_collect(mf_context *context, const mf_list *list, mf_uses uses, mf_marks *after);

/* These two record in the trackers that the uses happen at `mark`. For tasks that are unordered
 * among themselves, clear the writes of all before committing any. */
void mf_clear_writes(mf_context *context, const mf_list *list, mf_uses uses);
void mf_commit(mf_context *context, const mf_list *list, mf_uses uses, mf_mark mark);

/* A task's arguments with the bound addresses in them. */
void mf_compose(const mf_context *context, const mf_list *list, const mf_task *task, char *out);

/* Puts task `first` and its peers on streams. For a library task it launches nothing: it makes a
 * lane wait for the task's data, and returns that lane. */
mf_status mf_issue(mf_context *context, const mf_list *list, size_t first, size_t end,
                   mf_lane **lane);

/* mf_issue for a single kernel. The common case skips building a list, which saves half of the
 * host's time: the data is whole, lies on this device alone, and has pending work on at most one
 * lane. */
mf_status mf_issue_request(mf_context *context, const mf_task_request *request);

mf_status mf_issue_all(mf_context *context, const mf_list *list);

/* Under `check`: waits for the mark, and blames the task for any failure. */
mf_status mf_check_task(mf_context *context, const mf_list *list, size_t task, mf_mark mark);

#endif
