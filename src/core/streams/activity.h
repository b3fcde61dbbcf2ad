/* What one slice of a timeline did, in words. */
#ifndef MF_CORE_STREAMS_ACTIVITY_H
#define MF_CORE_STREAMS_ACTIVITY_H

#include "base/text.h"

typedef enum mf_activity_text {
    MF_ACTIVITY_WHERE,
    MF_ACTIVITY_NAME,
    MF_ACTIVITY_MAPPING,
    MF_ACTIVITY_HINTS,   /* one a line */
    MF_ACTIVITY_SECTION, /* its name after those of the sections around it, one a line */
    MF_ACTIVITY_TEXTS
} mf_activity_text;

/* One allocation, for free(). */
typedef struct mf_activity {
    const char *texts[MF_ACTIVITY_TEXTS]; /* in `storage` */
    uint64_t bytes;                       /* read and written by one call */
    bool is_kernel;                       /* or a library's task: it has a row in a profile */
    char storage[];
} mf_activity;

/* Copies the texts, of which a NULL stands for an empty one. */
mf_status mf_activity_create(const char *const texts[MF_ACTIVITY_TEXTS], mf_activity **out);

#endif
