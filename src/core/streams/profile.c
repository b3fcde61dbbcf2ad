#include "core/streams/profile.h"

static void destroy_profile(void *self)
{
    mf_profile *profile = self;
    for (size_t i = 0; i < profile->activities.count; i++)
        free(profile->activities.items[i]);
    free((void *)profile->activities.items);
    free(profile->rows.items);
    free(profile);
}

mf_status mf_profile_create(mf_context *context, mf_profile **out)
{
    MF_TRY(MF_NEW(*out, 1));
    mf_object_init(&(*out)->object, destroy_profile);
    (*out)->context = context;
    return MF_OK;
}

static bool is_row_of(const mf_profile_row *row, const mf_activity *activity)
{
    return strcmp(row->name, activity->texts[MF_ACTIVITY_NAME]) == 0 &&
           strcmp(row->where, activity->texts[MF_ACTIVITY_WHERE]) == 0 &&
           strcmp(row->mapping, activity->texts[MF_ACTIVITY_MAPPING]) == 0 &&
           strcmp(row->hints, activity->texts[MF_ACTIVITY_HINTS]) == 0;
}

static mf_status add_row(mf_profile *profile, const mf_activity *activity)
{
    mf_activity *copy;
    MF_TRY(MF_RESERVE(profile->rows, 1));
    MF_TRY(MF_RESERVE(profile->activities, 1));
    MF_TRY(mf_activity_create(activity->texts, &copy));
    profile->activities.items[profile->activities.count++] = copy;
    profile->rows.items[profile->rows.count++] =
        (mf_profile_row){.where = copy->texts[MF_ACTIVITY_WHERE],
                         .name = copy->texts[MF_ACTIVITY_NAME],
                         .mapping = copy->texts[MF_ACTIVITY_MAPPING],
                         .hints = copy->texts[MF_ACTIVITY_HINTS]};
    return MF_OK;
}

mf_status mf_profile_add(mf_profile *profile, const mf_activity *activity, uint64_t calls,
                         double seconds)
{
    size_t index = 0;
    while (index < profile->rows.count && !is_row_of(&profile->rows.items[index], activity))
        index++;
    if (index == profile->rows.count)
        MF_TRY(add_row(profile, activity));
    mf_profile_row *row = &profile->rows.items[index];
    row->calls += calls;
    row->bytes += calls * activity->bytes;
    row->seconds += seconds;
    return MF_OK;
}

static int compare_rows(const void *first, const void *second)
{
    const mf_profile_row *a = first;
    const mf_profile_row *b = second;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

void mf_profile_sort(mf_profile *profile)
{
    if (profile->rows.count)
        qsort(profile->rows.items, profile->rows.count, sizeof *profile->rows.items, compare_rows);
}
