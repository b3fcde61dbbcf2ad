/* Automatic graphs. A task that has followed its predecessor before is held back in a batch. A
 * batch that has been seen before becomes a cached graph; any other goes out as plain launches.
 * After several of those in a row, batches are only hashed until one comes again, so a sequence
 * that never repeats pays for nothing else.
 *
 * Legal because a batch is a scope, closed before anything else reaches the root, at every wait,
 * and by the flush thread within a millisecond. Only tasks whose data already has memory are held
 * back, so that running out of it is still reported by the call that did; and none that needs an
 * upload of wrapped memory, which the caller may change after the call.
 *
 * A batch ends before its task with the lowest signature comes round again. That depends on the
 * tasks alone, so a loop falls into equal batches wherever the first one began. */
#include "core/schedule/batch.h"

#include "base/hash.h"
#include "core/data/residence.h"
#include "core/device/place.h"
#include "core/execute/issue.h"
#include "core/execute/run.h"
#include "core/schedule/flush_thread.h"
#include "core/state/lock.h"
#include "core/state/thread.h"
#include "core/tasks/seal.h"

enum {
    WORTH_A_GRAPH = 3,
    SHORTEST = 64,
    LONGEST = 2048,
    PATIENCE = 8,
    SUCCESSIONS = 1 << 14,
    BATCHES = 1 << 10
};

typedef struct mf_batch {
    mf_list *list;       /* retained; NULL if the batch is empty or only hashed */
    mf_list *promoted;   /* retained: a batch whose graph is to be built */
    mf_account *account; /* retained: of the tasks in `list` that have one */
    size_t count;
    size_t misses; /* full batches in a row that were new */
    const mf_device *device;
    uint64_t signature;
    uint64_t lowest;
    uint64_t previous;                 /* the signature of the previous task */
    size_t burst;                      /* tasks since the script last waited or went quiet */
    size_t last_burst;                 /* the length of the burst before this one */
    uint32_t successions[SUCCESSIONS]; /* hashes seen; a collision only costs speed */
    uint32_t batches[BATCHES];
} mf_batch;

mf_status mf_batch_open(mf_context *context)
{
    return MF_NEW(context->batch, 1);
}

void mf_batch_close(mf_context *context)
{
    if (!context->batch)
        return;
    mf_release_later(context, context->batch->list);
    mf_release_later(context, context->batch->promoted);
    mf_release(context->batch->account);
    free(context->batch);
    context->batch = NULL;
}

static bool seen_before(uint32_t *table, size_t size, uint64_t hash)
{
    uint32_t *entry = &table[hash & (size - 1)];
    bool seen = *entry == hash >> 32;
    *entry = (uint32_t)(hash >> 32);
    return seen;
}

/* Returns whether the batch ran as a graph. */
static bool replay(mf_context *context, mf_batch *batch, mf_list *list)
{
    if (mf_list_seal(list, false) != MF_OK)
        return false;
    mf_run run = {.list = list, .goal = MF_LAUNCH_IF_READY};
    mf_keep_device_error(context, mf_run_all(context, &run));
    if (run.unready && !batch->promoted)
        batch->promoted = mf_retain(list);
    context->stats.automatic_graphs += run.done;
    return run.done;
}

void mf_batch_flush(mf_context *context)
{
    mf_batch *batch = context->batch;
    if (!batch || batch->count == 0)
        return;
    bool repeats =
        batch->count >= WORTH_A_GRAPH && seen_before(batch->batches, BATCHES, batch->signature);
    batch->misses = repeats ? 0 : batch->misses + (batch->count >= SHORTEST);
    batch->count = 0;
    mf_list *list = batch->list;
    batch->list = NULL;
    if (!list)
        return;
    mf_account *account = batch->account;
    mf_account *outer = mf_use_account(account);
    batch->account = NULL;
    bool replayed =
        repeats && list->tasks.count && !context->finalized && replay(context, batch, list);
    for (size_t i = 0; !replayed && i < list->tasks.count; i++) {
        mf_status status = mf_issue(context, list, i, i + 1, NULL);
        if (status != MF_OK)
            mf_defer_failure(context, status);
    }
    mf_use_account(outer);
    mf_release(account);
    mf_recycle_list(context, list);
}

bool mf_batch_is_empty(const mf_context *context)
{
    return !context->batch || !context->batch->list;
}

void mf_batch_end_burst(mf_context *context)
{
    mf_batch *batch = context->batch;
    if (!batch || batch->burst == 0)
        return;
    mf_batch_flush(context);
    batch->last_burst = batch->burst;
    batch->burst = 0;
}

/* Leaves out the numbers and the launch shape, which a graph can have patched. */
static uint64_t signature_of(const mf_task_request *request)
{
    uint64_t hash = mf_hash_word(0, (uintptr_t)request->task.kernel);
    for (size_t i = 0; i < request->task.use_count; i++) {
        const mf_operand *operand = &request->operands[i];
        hash = mf_hash_word(hash, operand->datum->number +
                                      (operand->region ? operand->region->span.first << 24 : 0));
    }
    return hash;
}

static bool may_hold_back(const mf_context *context, const mf_task_request *request)
{
    const mf_device_state *device_state =
        context->device_states[request->detail.place->device->index];
    for (size_t i = 0; i < request->task.use_count; i++) {
        const mf_datum *datum = request->operands[i].datum;
        if (!mf_instance_on(datum, device_state) || datum->fixed || !datum->written ||
            (datum->home && mf_reads_home(&request->operands[i])))
            return false;
    }
    /* A script that waits after every launch or two wants each to start at once. */
    const mf_batch *batch = context->batch;
    return request->detail.place->member < 0 &&
           mf_max(batch->burst, batch->last_burst) >= WORTH_A_GRAPH;
}

/* Adds the task's signature to the batch, after starting a new batch if this one should end. */
static void join(mf_context *context, const mf_task_request *request, const mf_account *account,
                 uint64_t signature)
{
    mf_batch *batch = context->batch;
    if (batch->count == LONGEST || (batch->count >= SHORTEST && signature <= batch->lowest) ||
        batch->device != request->detail.place->device ||
        (account && batch->account && account != batch->account))
        mf_batch_flush(context);
    if (batch->count++ == 0) {
        batch->device = request->detail.place->device;
        batch->signature = 0;
        batch->lowest = signature;
        if (batch->misses < PATIENCE && mf_flush_thread_wake(context) == MF_OK)
            (void)mf_spare_list(context, &batch->list);
    }
    batch->signature = mf_hash_word(batch->signature, signature);
    batch->lowest = mf_min(batch->lowest, signature);
}

bool mf_batch_offer(mf_context *context, const mf_task_request *request, mf_account *account)
{
    mf_batch *batch = context->batch;
    if (!batch)
        return false;
    uint64_t signature = signature_of(request);
    bool familiar =
        seen_before(batch->successions, SUCCESSIONS, mf_hash_word(batch->previous * 3, signature));
    batch->previous = signature;
    batch->burst++;
    if (familiar && may_hold_back(context, request)) {
        join(context, request, account, signature);
        if (!batch->list)
            return false;
        if (!batch->account)
            batch->account = mf_retain(account);
        if (mf_list_append(batch->list, request) == MF_OK)
            return true;
    }
    mf_batch_flush(context);
    return false;
}

mf_status mf_batch_unlock(mf_context *context, mf_status status)
{
    mf_list *list = context->batch ? context->batch->promoted : NULL;
    if (list && status == MF_OK) {
        context->batch->promoted = NULL;
        /* The build may take long, and binds the data, which no job may be using. */
        mf_batch_flush(context);
        mf_run run = {.list = list, .goal = MF_MAKE_READY};
        mf_status built = MF_OK;
        while (!run.done && !context->backlog.count && built == MF_OK)
            built = mf_run_step(context, &run);
        mf_keep_device_error(context, built);
        mf_run_end(context, &run);
        mf_release_later(context, list);
    }
    return mf_unlock(context, status);
}
