/* Host allocations and growable arrays. All of the runtime's allocations pass through here, so that
 * tests can fail each one. Memory is given back with free(). */
#ifndef MF_BASE_ALLOC_H
#define MF_BASE_ALLOC_H

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* Zeroed memory, or NULL with the message set. */
void *mf_allocate(size_t count, size_t size);

/* A copy of `text`, or NULL with the message set. */
char *mf_duplicate(const char *text);

/* Points `pointer` at `count` zeroed objects and gives a status. */
#define MF_NEW(pointer, count)                                                                     \
    (((pointer) = mf_allocate((count), sizeof(__typeof__(*(pointer))))) ? MF_OK : MF_OUT_OF_MEMORY)

#define MF_ARRAY(type)                                                                             \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

/* `items` is the address of an array's pointer. */
mf_status mf_grow(void *items, size_t *capacity, size_t wanted, size_t size);

#define MF_ITEM_SIZE(array) sizeof(__typeof__(*(array).items))

/* Makes room for `more` items, which are not zeroed. */
#define MF_RESERVE(array, more)                                                                    \
    ((array).count + (more) <= (array).capacity                                                    \
         ? MF_OK                                                                                   \
         : mf_grow(&(array).items, &(array).capacity, (array).count + (more),                      \
                   MF_ITEM_SIZE(array)))

#define MF_PUSH(array, ...)                                                                        \
    (MF_RESERVE(array, 1) == MF_OK ? ((array).items[(array).count++] = (__VA_ARGS__), MF_OK)       \
                                   : MF_OUT_OF_MEMORY)

#define MF_COUNT_OF(array) (sizeof(array) / sizeof(__typeof__(*(array))))

static inline uint64_t mf_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t mf_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t mf_round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

#endif
