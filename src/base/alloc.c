/* Host allocations. */
#include "base/alloc.h"

#include "base/testing.h"

void *mf_allocate(size_t count, size_t size)
{
    void *memory = mf_fault_due() ? NULL : calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        mf_set_error("the host cannot allocate %zu x %zu bytes", count, size);
    return memory;
}

char *mf_duplicate(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = mf_allocate(size, 1);
    return copy ? memcpy(copy, text, size) : NULL;
}

mf_status mf_grow(void *items, size_t *capacity, size_t wanted, size_t size)
{
    size_t grown = mf_max(mf_max(wanted, 2 * *capacity), 4);
    void *memory;
    memcpy(&memory, items, sizeof memory);
    memory = mf_fault_due() ? NULL : reallocarray(memory, grown, size);
    if (!memory)
        return mf_fail(MF_OUT_OF_MEMORY, "the host cannot allocate %zu x %zu bytes", grown, size);
    memcpy(items, &memory, sizeof memory);
    *capacity = grown;
    return MF_OK;
}
