/* The plan key must hold everything that lowering reads, or a cached plan would be wrong. It should
 * hold little else, or equal work would miss the cache. */
#include "core/tasks/seal.h"

#include "base/hash.h"
#include "core/device/place.h"
#include "core/tasks/body.h"
#include "core/tasks/task_objects.h"

typedef struct slice {
    uint64_t slot;
    mf_span span;
} slice;

static int by_position(const void *a, const void *b)
{
    const slice *x = a;
    const slice *y = b;
    if (x->slot != y->slot)
        return x->slot < y->slot ? -1 : 1;
    return (x->span.first > y->span.first) - (x->span.first < y->span.first);
}

/* If no two regions of a slot overlap, lowering needs only their numbers, not their bounds. A scope
 * that is recorded again over other slices then keeps its plan. */
static mf_status find_if_disjoint(mf_list *list)
{
    slice *slices;
    size_t count = list->regions.count;
    list->disjoint = true;
    if (count == 0)
        return MF_OK;
    MF_TRY(MF_NEW(slices, count));
    for (const mf_use *use = list->uses.items; use < list->uses.items + list->uses.count; use++)
        if (use->region)
            slices[use->region - 1] = (slice){use->slot, mf_use_region(list, use)->span};
    qsort(slices, count, sizeof *slices, by_position);
    for (size_t i = 0; i < count; i++) {
        bool meets = i > 0 && slices[i - 1].slot == slices[i].slot &&
                     slices[i - 1].span.end > slices[i].span.first;
        list->disjoint &= !meets && slices[i].span.first < slices[i].span.end;
    }
    free(slices);
    return MF_OK;
}

/* What decides whether the data of a loop's task can stay on chip. */
static mf_status add_sizes(mf_list *list, size_t task)
{
    mf_uses uses = mf_uses_of(list, task, task + 1);
    for (size_t i = 0; i < uses.count; i++) {
        mf_operand operand = mf_use_operand(list, &uses.items[i]);
        mf_span span = mf_span_of(operand.datum, operand.region);
        MF_TRY(MF_PUSH(list->key_words,
                       (span.end - span.first) << 1 | mf_is_contiguous(operand.region)));
    }
    return MF_OK;
}

static mf_status gather_key_words(mf_list *list, bool owns_temps)
{
    list->key_words.count = 0;
    MF_TRY(MF_PUSH(list->key_words, list->place ? list->place->device->index : 0));
    for (size_t i = 0; owns_temps && i < list->slots.count; i++) {
        mf_slot *slot = &list->slots.items[i];
        slot->in_arena = slot->datum->temp && !slot->datum->eviction_locks && slot->datum->count &&
                         !slot->datum->scrubbed;
        if (!slot->in_arena)
            continue;
        MF_TRY(MF_PUSH(list->key_words, (uint64_t)i << 16 | slot->loop_depth));
        MF_TRY(MF_PUSH(list->key_words, slot->datum->count * slot->datum->element_size));
    }
    /* Whether each view starts at element 0: only then can it fuse with an access to the whole
     * datum. */
    for (size_t i = 0; list->has_key_words && i < list->regions.count; i++)
        MF_TRY(MF_PUSH(list->key_words, list->regions.items[i].span.first == 0));
    for (size_t i = 0, depth = 0; list->has_key_words && i < list->tasks.count; i++) {
        const mf_task *task = &list->tasks.items[i];
        const mf_captured *captured = list->details.items[i].object;
        if (task->kind == MF_TASK_LIBRARY && captured)
            MF_TRY(MF_PUSH(list->key_words, captured->node_count));
        depth += task->kind == MF_TASK_WHILE || (depth && task->kind == MF_TASK_IF);
        depth -= depth && task->kind == MF_TASK_END;
        if (!task->body)
            continue;
        if (depth)
            MF_TRY(add_sizes(list, i));
        MF_TRY(MF_RESERVE(list->key_words, 2 * (size_t)task->body->word_count));
        list->key_words.count += mf_body_fusion_key(task->body, mf_task_words(list, task),
                                                    list->key_words.items + list->key_words.count);
    }
    return MF_OK;
}

mf_status mf_list_seal(mf_list *list, bool owns_temps)
{
    MF_TRY(gather_key_words(list, owns_temps));
    MF_TRY(find_if_disjoint(list));
    /* The hash may skip parts of the key, since a match is compared in full. */
    uint64_t hash =
        mf_hash_bytes(0, list->key_words.items, list->key_words.count * sizeof(uint64_t));
    for (size_t i = 0; i < list->tasks.count; i++)
        hash = mf_hash_word(hash, (uintptr_t)list->tasks.items[i].kernel +
                                      list->tasks.items[i].first_use);
    for (size_t i = 0; i < list->uses.count; i++)
        hash = hash * 33 + list->uses.items[i].slot + list->uses.items[i].region;
    for (size_t i = 0; !list->disjoint && i < list->regions.count; i++)
        hash = mf_hash_word(hash, list->regions.items[i].span.first * 33 +
                                      list->regions.items[i].span.end);
    list->hash = mf_hash_word(hash, list->tasks.count);
    return MF_OK;
}

mf_key mf_plan_key(const mf_list *list)
{
    return (mf_key){
        list->hash,
        {{list->tasks.items, list->tasks.count * sizeof(mf_task)},
         {list->uses.items, list->uses.count * sizeof(mf_use)},
         {list->regions.items, list->disjoint ? 0 : list->regions.count * sizeof(mf_region)},
         {list->key_words.items, list->key_words.count * sizeof(uint64_t)}}};
}
