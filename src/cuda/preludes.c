#include "cuda/preludes.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/interrupt.h"

#define CREATE_OPTION "--create-pch="

enum {
    MAX_PRELUDES = 8
};

typedef struct mf_prelude {
    char *text; /* owned */
    unsigned capability;
    int file;
    enum {
        ABSENT,
        BEING_MADE,
        READY,
        REFUSED /* NVRTC made no header */
    } state;
} mf_prelude;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mf_prelude preludes[MAX_PRELUDES];
static size_t count;

/* Writing past a limit on file size would raise a signal that kills the process. */
static bool may_write(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

static mf_prelude *find_or_add(const char *text, size_t size, unsigned capability)
{
    for (mf_prelude *each = preludes; each < preludes + count; each++)
        if (each->capability == capability && strncmp(each->text, text, size) == 0 &&
            each->text[size] == '\0')
            return each;
    char *copy = count < MAX_PRELUDES && may_write() ? strndup(text, size) : NULL;
    if (!copy)
        return NULL;
    preludes[count] = (mf_prelude){copy, capability, -1, ABSENT};
    return &preludes[count++];
}

void mf_prelude_begin(const char *text, size_t size, unsigned capability, mf_prelude_use *use)
{
    pthread_mutex_lock(&lock);
    mf_prelude *prelude = find_or_add(text, size, capability);
    if (prelude && prelude->state == READY) {
        snprintf(use->option, sizeof use->option, "--use-pch=/proc/self/fd/%d", prelude->file);
    } else if (prelude && prelude->state == ABSENT && mf_folder_create(use->folder) == MF_OK) {
        snprintf(use->option, sizeof use->option, CREATE_OPTION "%s/prelude.pch", use->folder);
        prelude->state = BEING_MADE;
    }
    pthread_mutex_unlock(&lock);
    if (prelude && use->option[0]) {
        use->prelude = prelude;
        use->text = prelude->text;
    }
}

void mf_prelude_end(mf_prelude_use *use, bool compiled)
{
    if (!use->folder[0])
        return;
    int file = compiled ? open(use->option + strlen(CREATE_OPTION), O_RDONLY | O_CLOEXEC) : -1;
    mf_folder_remove(use->folder);
    pthread_mutex_lock(&lock);
    use->prelude->file = file;
    use->prelude->state = file >= 0 ? READY : mf_interrupted() ? ABSENT : REFUSED;
    pthread_mutex_unlock(&lock);
}
