/* Instances and their validity. Validity is kept by spans, so a slice moves alone, and a tile moves
 * with the rows that it lies in. */
#include "core/data/residence.h"

#include "core/data/aliases.h"
#include "core/data/transfer.h"
#include "core/data/unwritten.h"
#include "core/device/place.h"
#include "core/state/lock.h"

static uint64_t bit_of(const mf_instance *instance)
{
    return (uint64_t)1 << (instance->device_state ? instance->device_state->device->index + 1 : 0);
}

static bool is_evictable(const mf_instance *instance)
{
    return instance->device_state && instance->block;
}

mf_instance *mf_instance_on(const mf_datum *datum, const mf_device_state *device_state)
{
    mf_instance *instance = datum->instances;
    if (datum->fixed || datum->count == 0)
        return instance;
    while (instance && instance->device_state != device_state)
        instance = instance->next;
    return instance;
}

/* The entry that holds `position`. */
static size_t entry_at(const mf_datum *datum, uint64_t position)
{
    size_t low = 0;
    for (size_t high = datum->validity.count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(datum->validity.items[middle].first <= position ? &low : &high) = middle;
    }
    return low;
}

static bool entry_within(const mf_datum *datum, size_t index, mf_span span)
{
    return index < datum->validity.count && datum->validity.items[index].first < span.end &&
           span.first < span.end;
}

static mf_span span_of_entry(const mf_datum *datum, size_t index)
{
    const mf_validity *entry = &datum->validity.items[index];
    return (mf_span){entry->first,
                     index + 1 < datum->validity.count ? entry[1].first : datum->count};
}

static mf_status split_at(mf_datum *datum, uint64_t position)
{
    size_t index = entry_at(datum, position);
    if (position == datum->count || datum->validity.items[index].first == position)
        return MF_OK;
    MF_TRY(MF_RESERVE(datum->validity, 1));
    mf_validity *entry = &datum->validity.items[index];
    memmove(entry + 1, entry, (datum->validity.count++ - index) * sizeof *entry);
    entry[1].first = position;
    datum->untidy = true;
    return MF_OK;
}

static void tidy(mf_datum *datum)
{
    size_t kept = 1;
    for (size_t i = 1; i < datum->validity.count; i++)
        if (datum->validity.items[i].holders != datum->validity.items[kept - 1].holders)
            datum->validity.items[kept++] = datum->validity.items[i];
    datum->validity.count = kept;
    datum->untidy = false;
}

static mf_instance *holder_among(const mf_datum *datum, uint64_t holders)
{
    mf_instance *found = NULL;
    for (mf_instance *instance = datum->instances; instance; instance = instance->next)
        if (holders & bit_of(instance) && (!found || instance->device_state))
            found = instance;
    return found;
}

mf_instance *mf_instance_holding(const mf_datum *datum, mf_span span)
{
    uint64_t holders = UINT64_MAX;
    for (size_t i = entry_at(datum, span.first); entry_within(datum, i, span); i++)
        holders &= datum->validity.items[i].holders;
    return holder_among(datum, holders);
}

bool mf_instance_has(const mf_instance *instance, mf_span span)
{
    const mf_datum *datum = instance->datum;
    for (size_t i = entry_at(datum, span.first); entry_within(datum, i, span); i++)
        if (!(datum->validity.items[i].holders & bit_of(instance)))
            return false;
    return true;
}

static bool overwrites_span(const mf_operand *operand)
{
    return operand->mode == MF_WRITE && mf_is_contiguous(operand->region);
}

bool mf_reads_home(const mf_operand *operand)
{
    const mf_datum *datum = operand->datum;
    if (!mf_wraps_host_memory(datum) || overwrites_span(operand))
        return false;
    mf_span span = mf_span_of(datum, operand->region);
    for (size_t i = entry_at(datum, span.first); entry_within(datum, i, span); i++)
        if (datum->validity.items[i].holders == bit_of(datum->home))
            return true;
    return false;
}

void mf_forget_copies(mf_datum *datum)
{
    for (size_t i = 0; datum->home && i < datum->validity.count; i++)
        if (datum->validity.items[i].holders & bit_of(datum->home))
            datum->validity.items[i].holders = bit_of(datum->home);
    datum->untidy = true;
}

static mf_chain *chain_of(mf_context *context, const mf_datum *datum)
{
    return datum->home && !datum->fixed ? &context->wrapped : &context->data;
}

static mf_status new_instance(mf_datum *datum, mf_instance **out)
{
    if (datum->storage_freed)
        return mf_fail(MF_INVALID_STATE, "%s is freed", mf_datum_label(datum).text);
    if (datum->validity.count == 0)
        MF_TRY(MF_PUSH(datum->validity, (mf_validity){0, 0}));
    return MF_NEW(*out, 1);
}

static void enlist(mf_context *context, mf_datum *datum, mf_instance *instance,
                   mf_device_state *device_state)
{
    instance->datum = datum;
    instance->device_state = device_state;
    if (instance->block) {
        /* The new owner inherits the work that still uses the block. */
        const mf_marks *marks = &instance->block->marks;
        instance->memory = instance->block->memory;
        for (size_t i = 0; i < marks->count; i++)
            mf_track(context, instance, &(mf_operand){.mode = MF_WRITE}, marks->items[i], false);
    }
    if (is_evictable(instance))
        mf_chain_insert(&instance->device_state->residents, &instance->in_residents, NULL);
    if (!datum->instances)
        mf_chain_insert(chain_of(context, datum), &datum->in_context, NULL);
    instance->next = datum->instances;
    datum->instances = instance;
}

/* Gives the block back to the heap with the marks of the instance's work, and keeps `object` until
 * that work is done. */
static void hand_over(mf_context *context, mf_instance *instance, void *object)
{
    mf_marks own = {0};
    mf_marks *marks = instance->block ? &instance->block->marks : &own;
    marks->count = 0;
    if (mf_tracker_collect(&instance->tracker, NULL, MF_WRITE, marks) != MF_OK)
        mf_lanes_block(context);
    mf_marks_prune(context, marks);
    for (size_t i = 0; object && i < marks->count; i++)
        mf_keep_until(context, marks->items[i], object);
    if (instance->block)
        mf_heap_give(instance->block);
    free(own.items);
}

static void drop_instance(mf_context *context, mf_instance *instance)
{
    mf_datum *datum = instance->datum;
    hand_over(context, instance, instance == datum->home ? datum->owner : NULL);
    if (is_evictable(instance))
        mf_chain_remove(&instance->device_state->residents, &instance->in_residents);
    for (size_t i = 0; i < datum->validity.count; i++)
        datum->validity.items[i].holders &= ~bit_of(instance);
    datum->untidy = true;
    mf_instance **link = &datum->instances;
    while (*link != instance)
        link = &(*link)->next;
    *link = instance->next;
    if (!datum->instances)
        mf_chain_remove(chain_of(context, datum), &datum->in_context);
    mf_tracker_free(&instance->tracker);
    mf_allotment_close(&instance->allotment);
    free(instance);
}

void mf_datum_drop_instances(mf_context *context, mf_datum *datum)
{
    mf_aliases_remove(context, datum);
    for (mf_instance *instance = datum->instances, *next; instance; instance = next) {
        next = instance->next;
        drop_instance(context, instance);
    }
    datum->home = NULL;
    mf_release_later(context, datum->owner);
    datum->owner = NULL;
}

void mf_residence_close(mf_context *context)
{
    while (context->data.first)
        mf_datum_drop_instances(context, MF_MEMBER(context->data.first, mf_datum, in_context));
    while (context->wrapped.first)
        mf_datum_drop_instances(context, MF_MEMBER(context->wrapped.first, mf_datum, in_context));
}

mf_status mf_datum_set_home(mf_context *context, mf_datum *datum, const mf_home *home,
                            void **memory)
{
    mf_instance *instance;
    MF_TRY(new_instance(datum, &instance));
    instance->memory = *memory;
    mf_status status = home->pinner
                           ? mf_heap_take_idle(context, &home->pinner->staging,
                                               datum->count * datum->element_size, &instance->block)
                           : MF_OK;
    if (status != MF_OK) {
        free(instance);
        return status;
    }
    datum->home = instance;
    datum->fixed = home->fixed;
    datum->owner = mf_retain(home->owner);
    datum->written = true;
    datum->unwritten = 0;
    enlist(context, datum, instance, home->device_state);
    datum->validity.items[0].holders = bit_of(instance);
    *memory = instance->memory;
    return home->fixed ? MF_OK : mf_aliases_add(context, datum);
}

/* Zeroes the block. On failure, gives it back to the heap. */
static mf_status scrub(mf_context *context, mf_block *block)
{
    mf_lane *lane = NULL;
    mf_device_state *device_state = context->device_states[block->heap->device->index];
    mf_status status = mf_marks_block(context, &block->marks);
    if (status == MF_OK && block->heap->kind == MF_PINNED_MEMORY) {
        memset(block->memory, 0, block->size);
        return MF_OK;
    }
    if (status == MF_OK)
        status = mf_device_state_lane(context, device_state, NULL, &block->marks, &lane);
    if (status == MF_OK)
        status = mf_lane_zero(context, lane, block, block->size);
    if (status != MF_OK) {
        mf_heap_give(block);
        return status;
    }
    block->marks.items[0] = mf_lane_tail(lane);
    block->marks.count = 1;
    return MF_OK;
}

static mf_status create_instance(mf_context *context, mf_datum *datum,
                                 mf_device_state *device_state, mf_instance **out)
{
    mf_instance *instance;
    MF_TRY(new_instance(datum, &instance));
    uint64_t bytes = datum->count * datum->element_size;
    mf_status status = MF_OK;
    if (bytes && device_state) {
        if (device_state->device != context->place->device)
            status = mf_datum_allot(datum, MF_QUOTA_COPY_BYTES, mf_max(bytes, MF_BLOCK_ALIGNMENT),
                                    &instance->allotment);
        if (status == MF_OK)
            status = mf_take_memory(context, device_state, bytes, NULL, &instance->block);
    } else if (bytes) {
        mf_device_state *pinner = datum->instances
                                      ? datum->instances->device_state
                                      : context->device_states[context->place->device->index];
        status = mf_heap_take(context, &pinner->staging, bytes, NULL, &instance->block);
    }
    if (status == MF_OK && bytes && datum->scrubbed)
        status = scrub(context, instance->block);
    if (status != MF_OK) {
        mf_allotment_close(&instance->allotment);
        free(instance);
        return mf_fail(status, "no room for %s: %s", mf_datum_label(datum).text, mf_last_error());
    }
    enlist(context, datum, instance, bytes ? device_state : NULL);
    *out = instance;
    return MF_OK;
}

/* Copies into the instance what it lacks of one entry. */
static mf_status fetch_entry(mf_context *context, mf_instance *instance, size_t index,
                             mf_transfer_kind kind)
{
    mf_datum *datum = instance->datum;
    mf_validity *entry = &datum->validity.items[index];
    if (entry->holders == 0 || entry->holders & bit_of(instance))
        return MF_OK;
    MF_TRY(mf_transfer(context, instance, holder_among(datum, entry->holders),
                       span_of_entry(datum, index), kind));
    entry->holders |= bit_of(instance);
    datum->untidy = true;
    return MF_OK;
}

mf_status mf_make_present(mf_context *context, const mf_operand *operand,
                          mf_device_state *device_state, mf_instance **out)
{
    mf_datum *datum = operand->datum;
    mf_instance *instance = mf_instance_on(datum, device_state);
    if (datum->detached)
        return mf_fail(MF_INVALID_STATE, "%s is detached", mf_datum_label(datum).text);
    if (!instance)
        MF_TRY(create_instance(context, datum, device_state, &instance));
    if (instance->epoch != context->epoch && is_evictable(instance))
        mf_chain_move_last(&instance->device_state->residents, &instance->in_residents);
    instance->epoch = context->epoch;
    *out = instance;

    /* Merge entries only on the operation's first visit: mf_note_access needs the splits that it
     * makes. */
    if (datum->untidy && datum->epoch != context->epoch)
        tidy(datum);
    datum->epoch = context->epoch;
    mf_span span = mf_span_of(datum, operand->region);
    uint64_t bit = bit_of(instance);
    bool settled = true;
    for (size_t i = entry_at(datum, span.first); settled && entry_within(datum, i, span); i++) {
        uint64_t holders = datum->validity.items[i].holders;
        settled =
            holders == 0 || (operand->mode & MF_WRITE ? holders == bit : (holders & bit) != 0);
    }
    if (settled)
        return MF_OK;
    MF_TRY(split_at(datum, span.first));
    MF_TRY(split_at(datum, span.end));
    if (overwrites_span(operand))
        return MF_OK;
    for (size_t i = entry_at(datum, span.first); entry_within(datum, i, span); i++)
        MF_TRY(fetch_entry(context, instance, i, MF_FOR_ACCESS));
    return MF_OK;
}

void mf_note_access(const mf_operand *operand, const mf_instance *instance)
{
    mf_datum *datum = operand->datum;
    if (!(operand->mode & MF_WRITE))
        return;
    mf_span span = mf_span_of(datum, operand->region);
    for (size_t i = entry_at(datum, span.first); entry_within(datum, i, span); i++) {
        datum->untidy |= datum->validity.items[i].holders != bit_of(instance);
        datum->validity.items[i].holders = bit_of(instance);
    }
    mf_note_written(datum, operand->region);
    atomic_store_explicit(&datum->written, true, memory_order_relaxed);
}

void mf_track_whole(mf_context *context, mf_instance *instance, mf_mode mode, mf_mark mark)
{
    mf_tracker *tracker = &instance->tracker;
    if (is_evictable(instance))
        mf_chain_move_last(&instance->device_state->residents, &instance->in_residents);
    if (mode & MF_WRITE) {
        tracker->writers.count = tracker->readers.count = 0;
        mf_note_written(instance->datum, NULL);
    }
    if (mf_marks_add(mode & MF_WRITE ? &tracker->writers : &tracker->readers, mark) != MF_OK)
        mf_lanes_block(context);
}

/* Moves to the host what only this instance holds. */
static mf_status rescue(mf_context *context, const mf_instance *instance)
{
    mf_datum *datum = instance->datum;
    mf_instance *refuge = datum->home ? datum->home : mf_instance_on(datum, NULL);
    for (size_t i = 0; i < datum->validity.count; i++) {
        if (datum->validity.items[i].holders != bit_of(instance))
            continue;
        if (!refuge)
            MF_TRY(create_instance(context, datum, NULL, &refuge));
        MF_TRY(fetch_entry(context, refuge, i, MF_FOR_EVICTION));
    }
    return MF_OK;
}

static mf_status evict(mf_context *context, mf_instance *instance)
{
    /* Data that is queued to be freed need not be saved. Another thread may queue it at any
     * moment. */
    mf_status status = instance->datum->storage_freed ? MF_OK : rescue(context, instance);
    if (status != MF_OK && !(status == MF_INVALID_STATE && instance->datum->storage_freed))
        return status;
    instance->datum->evictions++;
    if (instance->datum->backlog)
        instance->datum->awaited = mf_span_of(instance->datum, NULL);
    drop_instance(context, instance);
    context->stats.evictions++;
    return MF_OK;
}

mf_status mf_take_memory(mf_context *context, mf_device_state *device_state, uint64_t bytes,
                         const mf_lane *lane, mf_block **out)
{
    mf_link *link = device_state->residents.first;
    bool hopeless =
        bytes > mf_min(device_state->memory.limit, device_state->device->info.memory_bytes);
    for (;;) {
        mf_status status = mf_heap_take(context, &device_state->memory, bytes, lane, out);
        mf_instance *victim = NULL;
        for (; link && !victim && status == MF_OUT_OF_MEMORY && !hopeless; link = link->next) {
            mf_instance *instance = MF_MEMBER(link, mf_instance, in_residents);
            victim = instance->epoch == context->epoch || instance->datum->eviction_locks
                         ? NULL
                         : instance;
        }
        if (!victim)
            return status;
        MF_TRY(evict(context, victim));
    }
}

mf_status mf_write_back_all(mf_context *context, bool host)
{
    for (mf_link *link = context->wrapped.first; link; link = link->next) {
        mf_datum *datum = MF_MEMBER(link, mf_datum, in_context);
        mf_instance *home;
        context->epoch++;
        if (host || datum->home->device_state)
            MF_TRY(mf_make_present(context, &(mf_operand){.datum = datum, .mode = MF_READ},
                                   datum->home->device_state, &home));
    }
    return MF_OK;
}

mf_status mf_collect_everywhere(const mf_operand *operand, mf_marks *out)
{
    for (const mf_instance *instance = operand->datum->instances; instance;
         instance = instance->next)
        MF_TRY(mf_tracker_collect(&instance->tracker, operand->region, operand->mode, out));
    return MF_OK;
}
