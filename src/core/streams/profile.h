/* A profile: the calls that a timeline has measured, summed by kernel. */
#ifndef MF_CORE_STREAMS_PROFILE_H
#define MF_CORE_STREAMS_PROFILE_H

#include "core/state/context.h"
#include "core/streams/activity.h"

struct mf_profile {
    mf_object object;
    mf_context *context; /* borrowed: the caller keeps it until the profile ends */
    bool ended;
    MF_ARRAY(mf_profile_row) rows;
    MF_ARRAY(mf_activity *) activities; /* owned: they hold the rows' texts */
};

mf_status mf_profile_create(mf_context *context, mf_profile **out);

/* Needs the context's lock. */
mf_status mf_profile_add(mf_profile *profile, const mf_activity *activity, uint64_t calls,
                         double seconds);

/* Puts the slowest row first. */
void mf_profile_sort(mf_profile *profile);

#endif
