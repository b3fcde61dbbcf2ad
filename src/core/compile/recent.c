/* A short list, the most recently used first. */
#include "core/compile/recent.h"

#include <pthread.h>

#include "base/object.h"

enum {
    CAPACITY = 64
};

typedef struct entry {
    mf_text key;       /* owned */
    mf_module *module; /* retained; NULL in an unused entry */
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry entries[CAPACITY];

/* Overwrites the entry at `index`. */
static void put_first(entry first, size_t index)
{
    memmove(entries + 1, entries, index * sizeof *entries);
    entries[0] = first;
}

mf_module *mf_recent_find(const mf_text *key)
{
    mf_module *found = NULL;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; !found && i < CAPACITY && entries[i].module; i++) {
        const mf_text *kept = &entries[i].key;
        if (kept->count == key->count && memcmp(kept->items, key->items, key->count) == 0) {
            found = mf_retain(entries[i].module);
            put_first(entries[i], i);
        }
    }
    pthread_mutex_unlock(&lock);
    return found;
}

void mf_recent_keep(mf_text *key, mf_module *module)
{
    pthread_mutex_lock(&lock);
    entry oldest = entries[CAPACITY - 1];
    put_first((entry){*key, mf_retain(module)}, CAPACITY - 1);
    pthread_mutex_unlock(&lock);
    *key = (mf_text){0};
    mf_text_free(&oldest.key);
    mf_release(oldest.module);
}
