/* The stream-ordered memory pool. A block is given back at once, with the marks of the work that
 * still uses it, and its next owner is ordered after them. Everything here needs the context's
 * lock. */
#ifndef MF_CORE_STREAMS_HEAP_H
#define MF_CORE_STREAMS_HEAP_H

#include "core/streams/lane.h"

enum {
    MF_BLOCK_ALIGNMENT = 256,
    MF_BINS = 64 * 8
};

typedef struct mf_block {
    struct mf_heap *heap;
    char *memory;
    uint64_t size;
    mf_marks marks; /* work of earlier owners that may still run; has capacity for one mark */
    mf_link in_heap;
    mf_link in_bin;
} mf_block;

typedef struct mf_heap {
    mf_device *device;
    mf_memory_kind kind;
    uint64_t limit; /* on `reserved` */
    uint64_t reserved;
    uint64_t in_use;
    uint64_t peak;
    mf_chain taken;
    mf_chain spare; /* oldest first, like each bin */
    mf_chain bins[MF_BINS];
} mf_heap;

/* A block that work on `lane` (which may be NULL) can use with as little waiting as possible. */
mf_status mf_heap_take(mf_context *context, mf_heap *heap, uint64_t bytes, const mf_lane *lane,
                       mf_block **out);

/* A block that the host can write at once. */
mf_status mf_heap_take_idle(mf_context *context, mf_heap *heap, uint64_t bytes, mf_block **out);

/* Gives back a block whose `marks` cover all its work. */
void mf_heap_give(mf_block *block);

/* Gives back a block whose work, and that of its earlier owners, ends at `mark`. */
void mf_heap_give_after(mf_block *block, mf_mark mark);

/* Ends the heap's record of a taken block. Its memory is then the caller's to deallocate. */
void mf_heap_forget(mf_block *block);

/* Frees every block, taken or not. The device is idle. */
void mf_heap_close(mf_heap *heap);

#endif
