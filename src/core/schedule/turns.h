/* Program order among aliases. Tasks are ordered by datum, so wraps of one buffer take turns: one
 * may write, or any number may read. An access out of turn first waits for the other wraps and
 * writes them back. Everything here needs the context's lock, and may let go of it. */
#ifndef MF_CORE_SCHEDULE_TURNS_H
#define MF_CORE_SCHEDULE_TURNS_H

#include "core/tasks/list.h"

/* Makes it the datum's turn for accesses of that mode. */
mf_status mf_take_turn(mf_context *context, mf_datum *datum, mf_mode mode);

/* The same for all the data of a list. Fails if its own tasks would have to take turns. */
mf_status mf_take_turns(mf_context *context, const mf_list *list);

#endif
