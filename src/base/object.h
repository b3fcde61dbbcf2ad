/* Reference counts. An mf_object is the first member of whatever is shared, so that lists of things
 * to keep alive need not know their types. */
#ifndef MF_BASE_OBJECT_H
#define MF_BASE_OBJECT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct mf_object {
    atomic_size_t references;
    void (*destroy)(void *self);
    struct mf_object *next; /* links objects whose last release is put off */
} mf_object;

static inline void mf_object_init(mf_object *object, void (*destroy)(void *self))
{
    atomic_init(&object->references, 1);
    object->destroy = destroy;
}

/* Like mf_release, accepts NULL. */
static inline void *mf_retain(void *self)
{
    if (self)
        atomic_fetch_add_explicit(&((mf_object *)self)->references, 1, memory_order_relaxed);
    return self;
}

/* For finding an object through a pointer that holds no reference: fails if it is being destroyed.
 */
static inline bool mf_try_retain(void *self)
{
    atomic_size_t *references = &((mf_object *)self)->references;
    size_t count = atomic_load(references);
    while (count && !atomic_compare_exchange_weak(references, &count, count + 1))
        continue;
    return count != 0;
}

static inline void mf_release(void *self)
{
    mf_object *object = self;
    if (object && atomic_fetch_sub_explicit(&object->references, 1, memory_order_acq_rel) == 1)
        object->destroy(self);
}

#endif
