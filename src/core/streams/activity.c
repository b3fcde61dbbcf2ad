#include "core/streams/activity.h"

mf_status mf_activity_create(const char *const texts[MF_ACTIVITY_TEXTS], mf_activity **out)
{
    size_t size = sizeof **out;
    for (size_t i = 0; i < MF_ACTIVITY_TEXTS; i++)
        size += (texts[i] ? strlen(texts[i]) : 0) + 1;
    mf_activity *activity = mf_allocate(1, size);
    if (!activity)
        return MF_OUT_OF_MEMORY;
    char *at = activity->storage;
    for (size_t i = 0; i < MF_ACTIVITY_TEXTS; i++) {
        activity->texts[i] = at;
        at = stpcpy(at, texts[i] ? texts[i] : "") + 1;
    }
    *out = activity;
    return MF_OK;
}
