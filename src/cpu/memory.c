/* Device memory. Pages are committed when they are first touched, too late to fail cleanly, so
 * every allocation counts in full against the machine's memory from the start. */
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "base/testing.h"
#include "cpu/cpu.h"
#include "cpu/hostile.h"
#include "cpu/machine.h"
#include "cpu/scheduler.h"

enum {
    ALIGNMENT = 256,
    SMALLEST_MAPPING = 1 << 20,
    /* Large arrays start at different offsets, or they would compete for the same cache sets. */
    STAGGER_BYTES = 4096 + ALIGNMENT,
    STAGGER_STEPS = 16,
    POISON = 0xa5
};

/* Lies just before the memory that is handed out. */
typedef struct header {
    void *base;
    uint64_t size;
} header;

static atomic_uint_fast64_t bytes_taken;

static bool reserve(uint64_t size)
{
    uint64_t taken = atomic_load(&bytes_taken);
    do {
        if (size > mf_cpu_capacity() - taken)
            return false;
    } while (!atomic_compare_exchange_weak(&bytes_taken, &taken, taken + size));
    return true;
}

static char *obtain(uint64_t size)
{
    if (mf_fault_due())
        return NULL;
    if (size < SMALLEST_MAPPING)
        return aligned_alloc(ALIGNMENT, size);
    char *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return NULL;
    madvise(base, size, MADV_HUGEPAGE);
    return base;
}

/* Under the hostile order, overwrites new memory. Otherwise a read that lacks its edge could find
 * the right values there, left by an earlier owner. */
static void poison_if_hostile(char *base, uint64_t size)
{
    mf_cpu_lock();
    bool hostile = mf_cpu_hostile();
    mf_cpu_unlock();
    if (hostile)
        memset(base, POISON, size);
}

mf_status mf_cpu_allocate(mf_device *device, mf_memory_kind kind, uint64_t bytes, void **out)
{
    static atomic_uint turn;
    (void)kind;
    uint64_t offset = ALIGNMENT;
    if (bytes >= SMALLEST_MAPPING)
        offset += (uint64_t)(turn++ % STAGGER_STEPS) * STAGGER_BYTES;
    uint64_t size = offset + mf_round_up(mf_min(bytes, mf_cpu_capacity()), ALIGNMENT);
    if (!reserve(size))
        return mf_fail(MF_OUT_OF_MEMORY,
                       "%s cannot allocate %" PRIu64 " bytes: %" PRIu64 " of %" PRIu64 " are taken",
                       device->info.name, bytes, (uint64_t)bytes_taken, mf_cpu_capacity());
    char *base = obtain(size);
    if (!base) {
        bytes_taken -= size;
        return mf_fail(MF_OUT_OF_MEMORY, "%s cannot allocate %" PRIu64 " bytes", device->info.name,
                       bytes);
    }
    if (size < SMALLEST_MAPPING)
        poison_if_hostile(base, size);
    *out = base + offset;
    ((header *)*out)[-1] = (header){base, size};
    return MF_OK;
}

void mf_cpu_deallocate(mf_device *device, mf_memory_kind kind, void *memory)
{
    (void)device;
    (void)kind;
    if (!memory)
        return;
    header found = ((header *)memory)[-1];
    if (found.size < SMALLEST_MAPPING)
        free(found.base);
    else
        munmap(found.base, found.size);
    bytes_taken -= found.size;
}
