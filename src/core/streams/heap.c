/* Blocks are whole allocations of the driver's, binned by size in steps of an eighth. They are
 * never split, so each stays bounded for compute-sanitizer. Reusing a busy block orders unrelated
 * work, so a small request takes fresh memory instead until a few blocks are in flight. */
#include "core/streams/heap.h"

#include <inttypes.h>

#include "core/device/device.h"

enum {
    CANDIDATES = 8,
    SMALL_BYTES = 64 << 20,
    SLACK_BYTES = 64 << 20
};

static mf_chain *bin_for(mf_heap *heap, uint64_t size)
{
    int power = 63 - __builtin_clzll(size);
    return &heap->bins[(size_t)power * 8 + (size >> (power - 3) & 7)];
}

static void unlist(mf_heap *heap, mf_block *block)
{
    mf_chain_remove(&heap->spare, &block->in_heap);
    mf_chain_remove(bin_for(heap, block->size), &block->in_bin);
}

/* Frees a spare block, and gives the next. */
static mf_link *destroy(mf_heap *heap, mf_block *block)
{
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it takes a block for its own successor
    mf_link *next = block->in_heap.next;
    unlist(heap, block);
    MF_CALL(heap->device, deallocate, heap->kind, block->memory);
    heap->reserved -= block->size;
    free(block->marks.items);
    free(block);
    return next;
}

/* Frees spare blocks, oldest first, until at most `goal` bytes are reserved. */
static mf_status trim(mf_context *context, mf_heap *heap, uint64_t goal)
{
    for (mf_link *link = heap->spare.first; link && heap->reserved > goal;) {
        mf_block *block = MF_MEMBER(link, mf_block, in_heap);
        MF_TRY(mf_marks_block(context, &block->marks));
        link = destroy(heap, block);
    }
    return MF_OK;
}

static mf_status reserve(mf_context *context, mf_heap *heap, uint64_t size, void **memory)
{
    if (size > heap->limit - heap->in_use)
        return mf_fail(MF_OUT_OF_MEMORY,
                       "%s cannot hold %" PRIu64 " more bytes: %" PRIu64 " of %" PRIu64
                       " are in use",
                       heap->device->info.name, size, heap->in_use, heap->limit);
    MF_TRY(trim(context, heap, mf_min(heap->limit - size, 2 * heap->peak + SLACK_BYTES)));
    mf_status status = MF_CALL(heap->device, allocate, heap->kind, size, memory);
    if (status != MF_OUT_OF_MEMORY || heap->reserved == heap->in_use)
        return status;
    MF_TRY(trim(context, heap, 0));
    return MF_CALL(heap->device, allocate, heap->kind, size, memory);
}

static mf_status create(mf_context *context, mf_heap *heap, uint64_t size, mf_block **out)
{
    mf_block *block;
    void *memory = NULL;
    MF_TRY(MF_NEW(block, 1));
    mf_status status = MF_RESERVE(block->marks, 1);
    if (status == MF_OK)
        status = reserve(context, heap, size, &memory);
    if (status != MF_OK) {
        free(block->marks.items);
        free(block);
        return status;
    }
    block->heap = heap;
    block->memory = memory;
    block->size = size;
    heap->reserved += size;
    *out = block;
    return MF_OK;
}

/* A recent block that needs no waiting. The latest comes first, so that addresses repeat. */
static mf_block *find_ready(const mf_context *context, const mf_chain *bin, uint64_t size,
                            const mf_lane *lane)
{
    mf_link *link = bin->last;
    for (size_t i = 0; link && i < CANDIDATES; i++, link = link->previous) {
        mf_block *block = MF_MEMBER(link, mf_block, in_bin);
        mf_marks_prune(context, &block->marks);
        bool ready =
            block->marks.count == 0 ||
            (block->marks.count == 1 && mf_mark_lane(context, block->marks.items[0]) == lane);
        if (ready && block->size >= size)
            return block;
    }
    return NULL;
}

static mf_block *find_oldest(const mf_chain *bin, uint64_t size)
{
    mf_link *link = bin->first;
    for (size_t i = 0; link && i < CANDIDATES; i++, link = link->next)
        if (MF_MEMBER(link, mf_block, in_bin)->size >= size)
            return MF_MEMBER(link, mf_block, in_bin);
    return NULL;
}

static mf_status take(mf_context *context, mf_heap *heap, uint64_t bytes, const mf_lane *lane,
                      bool idle, mf_block **out)
{
    uint64_t size = mf_round_up(mf_max(bytes, 1), MF_BLOCK_ALIGNMENT);
    const mf_chain *bin = bin_for(heap, size);
    mf_block *block = find_ready(context, bin, size, lane);
    if (!block && (block = find_oldest(bin, size))) {
        bool reuse = !idle && (size > SMALL_BYTES || bin->count >= CANDIDATES ||
                               size > heap->limit - heap->reserved);
        if (!reuse)
            MF_TRY(mf_marks_query(context, &block->marks, &reuse));
        block = reuse ? block : NULL;
    }
    if (block)
        unlist(heap, block);
    else
        MF_TRY(create(context, heap, size, &block));
    if (!idle && mf_edge_dropped(MF_MEMORY_REUSE))
        block->marks.count = 0;
    mf_chain_insert(&heap->taken, &block->in_heap, NULL);
    heap->in_use += block->size;
    heap->peak = mf_max(heap->peak, heap->in_use);
    *out = block;
    return MF_OK;
}

mf_status mf_heap_take(mf_context *context, mf_heap *heap, uint64_t bytes, const mf_lane *lane,
                       mf_block **out)
{
    return take(context, heap, bytes, lane, false, out);
}

mf_status mf_heap_take_idle(mf_context *context, mf_heap *heap, uint64_t bytes, mf_block **out)
{
    return take(context, heap, bytes, NULL, true, out);
}

void mf_heap_give(mf_block *block)
{
    mf_heap *heap = block->heap;
    heap->in_use -= block->size;
    mf_chain_remove(&heap->taken, &block->in_heap);
    mf_chain_insert(&heap->spare, &block->in_heap, NULL);
    mf_chain_insert(bin_for(heap, block->size), &block->in_bin, NULL);
}

void mf_heap_give_after(mf_block *block, mf_mark mark)
{
    if (mark) {
        block->marks.items[0] = mark;
        block->marks.count = 1;
    }
    mf_heap_give(block);
}

void mf_heap_forget(mf_block *block)
{
    mf_heap *heap = block->heap;
    heap->in_use -= block->size;
    heap->reserved -= block->size;
    mf_chain_remove(&heap->taken, &block->in_heap);
    free(block->marks.items);
    free(block);
}

void mf_heap_close(mf_heap *heap)
{
    while (heap->taken.first)
        mf_heap_give(MF_MEMBER(heap->taken.first, mf_block, in_heap));
    for (mf_link *link = heap->spare.first; link;)
        link = destroy(heap, MF_MEMBER(link, mf_block, in_heap));
}
