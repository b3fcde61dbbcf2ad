/* Whether work conflicts with the jobs of the backlog. Everything here needs the context's lock. */
#ifndef MF_CORE_SCHEDULE_CONFLICT_H
#define MF_CORE_SCHEDULE_CONFLICT_H

#include "core/schedule/job.h"

/* Whether the list conflicts with a queued job, and so must be queued too. */
bool mf_backlog_blocks(const mf_context *context, const mf_list *list);

/* Whether some job conflicts with the access. */
bool mf_backlog_holds(const mf_context *context, const mf_operand *operand);

/* Some wrapped datum that a job writes, or NULL. */
mf_datum *mf_backlog_held_wrap(const mf_context *context);

/* Whether the data's counts alone show that no job conflicts with a list that is not queued. */
bool mf_is_apart(const mf_list *list);

/* The latest job from `link` backwards that conflicts with the list. */
mf_job *mf_find_conflict(mf_link *link, const mf_list *list);

/* Whether the job and the list access the same data, and one of them writes it. */
bool mf_job_shares_data(const mf_job *earlier, const mf_list *list);

#endif
