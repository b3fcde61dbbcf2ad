/* Failures that come after their call has returned, and who is told of them.
 *
 * Work that may fail is charged to an account of its submitter, a coroutine or a thread. Each
 * account has a fault record on each device, where generated kernels report. Each datum lists its
 * suspects: the accounts whose work wrote it, or wrote what it was computed from. A wait takes the
 * failures of its caller's accounts and of its data's suspects. An account closes once its work has
 * ended and nothing is left to report, and that clears it as a suspect everywhere.
 *
 * A failure with no account, such as a device's, goes to the next wait of anyone. So does a cancel,
 * which also counts as the failure of every account that is open. Later work gets new accounts, and
 * so fault records that are not stopped. */
#ifndef MF_CORE_TASKS_ACCOUNT_H
#define MF_CORE_TASKS_ACCOUNT_H

#include "core/tasks/list.h"

typedef struct mf_suspect {
    mf_account *account; /* the context's */
    uint64_t closings;   /* the entry is stale once the account's differ */
    uint64_t causes;
    mf_span span; /* covers the elements that are in doubt */
} mf_suspect;

/* Everything here needs the context's lock. */

/* The calling submitter's account; `loops` is as in mf_account. NULL if there is no room. */
mf_account *mf_account_open(mf_context *context, uint64_t loops);

/* The account for a list that the caller submits, or NULL if it needs none. */
mf_account *mf_account_for_list(mf_context *context, const mf_list *list);

/* Passes on the suspects of what a submission reads, and its own account, to what it writes.
 * A task request has an account only if it is a kernel with checks. */
void mf_pass_on_suspects(const mf_task_request *request, mf_account *account);
void mf_list_pass_on_suspects(mf_context *context, const mf_list *list, mf_account *account,
                              uint64_t causes);

/* Whether some work of the account has failed. False for NULL. */
bool mf_account_failed(mf_context *context, const mf_account *account);

/* Returns one failure, once. The caller's own come before others'. */
mf_status mf_take_failure(mf_context *context);

/* The same among those that concern the caller, or the data of `operand` if that is not NULL. */
mf_status mf_take_failure_of(mf_context *context, const mf_operand *operand);

/* Takes them all: the first, with the number of the others in its message. */
mf_status mf_take_all_failures(mf_context *context);

#endif
