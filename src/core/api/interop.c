/* Sharing data with the caller's own code: wrapped memory, the caller's streams, loans, prefetches
 * and flushes. */
#include "core/api/interop.h"

#include "core/api/scope.h"
#include "core/api/wait.h"
#include "core/data/data.h"
#include "core/data/lending.h"
#include "core/data/residence.h"
#include "core/device/place.h"
#include "core/schedule/backlog.h"
#include "core/schedule/batch.h"
#include "core/schedule/conflict.h"
#include "core/schedule/turns.h"
#include "core/state/lock.h"
#include "core/tasks/account.h"

typedef mf_status (*action)(mf_context *context, const mf_operand *operand,
                            mf_device_state *device_state, void *argument);

/* Does something to the data with the lock held, and the batch flushed. */
static mf_status act(mf_data *data, mf_mode mode, mf_device_state *device_state, action what,
                     void *argument)
{
    mf_context *context = data->datum->context;
    mf_operand operand;
    MF_TRY(mf_context_check(context));
    MF_TRY(mf_operand_of(context, data, MF_READ, MF_NO_ARGUMENT, &operand));
    MF_TRY(mf_check_temps(&context->root, &operand, 1));
    operand.mode = (uint8_t)mode;
    MF_TRY(mf_lock(context));
    mf_batch_flush(context);
    return mf_unlock(context, what(context, &operand, device_state, argument));
}

static mf_status settle(mf_context *context, const mf_operand *operand)
{
    MF_TRY(mf_backlog_settle(context, operand, false));
    mf_batch_flush(context);
    context->epoch++;
    return MF_OK;
}

static mf_status write_back(mf_context *context, const mf_operand *operand)
{
    mf_instance *home;
    mf_operand read = {.datum = operand->datum, .region = operand->region, .mode = MF_READ};
    return mf_make_present(context, &read, operand->datum->home->device_state, &home);
}

static mf_status wait_everywhere(mf_context *context, const mf_operand *operand)
{
    mf_marks marks = {0};
    mf_status status = mf_collect_everywhere(operand, &marks);
    if (status == MF_OK)
        status = mf_marks_wait(context, &marks);
    free(marks.items);
    return status;
}

static mf_status let_go(mf_context *context, mf_datum *datum, bool writes_back)
{
    mf_operand whole = {.datum = datum, .mode = MF_READ_WRITE};
    MF_TRY(settle(context, &whole));
    if (!datum->home)
        return MF_OK;
    if (writes_back)
        MF_TRY(write_back(context, &whole));
    datum->detached = true; /* no task can come while the lock is let go */
    if (mf_keep_device_error(context, wait_everywhere(context, &whole)) != MF_OK)
        mf_lanes_block(context);
    mf_datum_drop_instances(context, datum);
    mf_datum_free(datum);
    return MF_OK;
}

static mf_status detach(mf_context *context, const mf_operand *operand,
                        mf_device_state *device_state, void *argument)
{
    (void)device_state;
    (void)argument;
    MF_TRY(mf_check_wrapped(operand->datum));
    MF_TRY(mf_take_turn(context, operand->datum, MF_READ));
    MF_TRY(mf_backlog_settle(context, operand, true));
    MF_TRY(let_go(context, operand->datum, true));
    return mf_take_failure_of(context, operand);
}

mf_status mf_data_detach(mf_data *data)
{
    MF_TRY(mf_check_may_wait(data->datum->context, "detach"));
    return act(data, MF_READ_WRITE, NULL, detach, NULL);
}

static mf_datum *find_owned(const mf_context *context, bool (*matches)(const mf_payload *, void *),
                            void *who)
{
    for (mf_link *link = context->wrapped.first; link; link = link->next) {
        mf_datum *datum = MF_MEMBER(link, mf_datum, in_context);
        if (datum->owner && !datum->detached && matches(mf_payload_of(datum->owner), who))
            return datum;
    }
    return NULL;
}

static mf_mark latest_owned(const mf_lane *lane, bool (*matches)(const mf_payload *, void *),
                            void *who)
{
    mf_mark mark = 0;
    for (size_t i = 0; i < lane->kept.count; i++) {
        const mf_payload *payload = mf_payload_of(lane->kept.items[i].object);
        if (payload && matches(payload, who))
            mark = mf_max(mark, (mf_mark)lane->index << MF_TICK_BITS | lane->kept.items[i].tick);
    }
    return mark;
}

void mf_context_disown(mf_context *context, bool (*matches)(const mf_payload *, void *), void *who)
{
    if (mf_lock(context) != MF_OK)
        return;
    mf_batch_flush(context);
    for (mf_datum *datum; (datum = mf_retain(find_owned(context, matches, who)));) {
        mf_status status = let_go(context, datum, false);
        if (status != MF_OK) {
            mf_defer_failure(context, status);
            datum->detached = true;
        }
        mf_release_later(context, datum);
    }
    /* Data that is gone already may still have copies in flight. */
    for (size_t i = 0; i < context->lanes.count; i++) {
        mf_mark mark = latest_owned(context->lanes.items[i], matches, who);
        if (mf_marks_wait(context, &(mf_marks){&mark, 1, 1}) != MF_OK)
            mf_lanes_block(context);
    }
    mf_unlock(context, MF_OK);
}

static mf_status open_stream_device_state(mf_data *data, void *stream, mf_device_state **out)
{
    mf_place *place;
    MF_TRY(mf_data_check(data));
    MF_TRY(mf_place_stream(stream, &place));
    mf_status status = mf_device_state_open(data->datum->context, place, out);
    mf_release(place);
    return status;
}

static mf_status acquire(mf_context *context, const mf_operand *operand,
                         mf_device_state *device_state, void *stream)
{
    mf_datum *datum = operand->datum;
    mf_instance *instance;
    mf_lane *lane;
    MF_TRY(mf_take_turn(context, datum, operand->mode));
    MF_TRY(settle(context, operand));
    /* The stream may write wrapped memory, so other copies go stale. */
    MF_TRY(mf_make_present(context, operand, datum->home ? datum->home->device_state : device_state,
                           &instance));
    MF_TRY(mf_foreign_lane(context, device_state, stream, &lane));
    MF_TRY(mf_lane_follow(context, lane, &(mf_marks){0}));
    mf_track(context, instance, operand, mf_lane_finish(context, lane, NULL), false);
    bool written = datum->written;
    mf_note_access(operand, instance);
    datum->written = written;
    return MF_OK;
}

mf_status mf_data_acquire_stream(mf_data *data, void *stream)
{
    mf_device_state *device_state;
    MF_TRY(open_stream_device_state(data, stream, &device_state));
    return act(data, MF_READ_WRITE, device_state, acquire, stream);
}

static mf_status release(mf_context *context, const mf_operand *operand,
                         mf_device_state *device_state, void *stream)
{
    mf_lane *lane;
    MF_TRY(mf_take_turn(context, operand->datum, operand->mode));
    MF_TRY(settle(context, operand));
    if (operand->datum->home && operand->datum->home->device_state)
        MF_TRY(write_back(context, operand));
    context->after.count = 0;
    MF_TRY(mf_collect_everywhere(operand, &context->after));
    mf_marks_prune(context, &context->after);
    MF_TRY(mf_foreign_lane(context, device_state, stream, &lane));
    return mf_lane_follow(context, lane, &context->after);
}

mf_status mf_data_release_stream(mf_data *data, void *stream)
{
    mf_device_state *device_state;
    MF_TRY(open_stream_device_state(data, stream, &device_state));
    return act(data, MF_READ_WRITE, device_state, release, stream);
}

/* The borrower may write the memory, so other copies go stale and the elements count as written. */
static mf_status lend(mf_context *context, const mf_operand *operand, mf_device_state *device_state,
                      void *argument)
{
    mf_datum *datum = operand->datum;
    mf_loan *loan = argument;
    mf_instance *instance;
    MF_TRY(mf_take_turn(context, datum, operand->mode));
    MF_TRY(settle(context, operand));
    device_state = datum->home ? datum->home->device_state : device_state;
    MF_TRY(mf_make_present(context, operand, device_state, &instance));
    MF_TRY(mf_lend_instance(context, instance));
    mf_note_access(operand, instance);
    if (device_state && !device_state->device->backend->host_addressable)
        loan->gpu = device_state->device;
    loan->address = instance->memory;
    loan->owner = mf_retain(datum->owner);
    return MF_OK;
}

static mf_status await_tasks(mf_context *context, const mf_operand *operand,
                             mf_device_state *device_state, void *argument)
{
    (void)device_state;
    (void)argument;
    MF_TRY(wait_everywhere(context, operand));
    return mf_take_failure_of(context, operand);
}

mf_status mf_data_lend(mf_data *data, void *stream, mf_loan *out)
{
    mf_context *context = data->datum->context;
    mf_device_state *device_state;
    MF_TRY(mf_check_may_wait(context, "to_dlpack"));
    MF_TRY(mf_data_check(data));
    mf_place *place = mf_current_place(context);
    MF_TRY(mf_device_state_open(context, place->kind == MF_PLACE_HOST ? context->place : place,
                                &device_state));
    mf_loan loan = {.read_only = data->read_only || data->datum->read_only};
    mf_mode mode = loan.read_only ? MF_READ : MF_READ_WRITE;
    if (loan.read_only && data->count)
        MF_TRY(mf_check_written(data->datum));
    mf_status status = act(data, mode, device_state, lend, &loan);
    if (status == MF_OK)
        status = stream && loan.gpu ? mf_data_release_stream(data, stream)
                                    : act(data, mode, NULL, await_tasks, NULL);
    if (status != MF_OK) {
        mf_release(loan.owner);
        return status;
    }
    loan.address = data->count ? (char *)loan.address + data->byte_offset : NULL;
    *out = loan;
    return MF_OK;
}

/* A hint, so it does nothing for data that the backlog or an alias has yet to write. */
static mf_status prefetch(mf_context *context, const mf_operand *operand,
                          mf_device_state *device_state, void *argument)
{
    mf_instance *instance;
    (void)argument;
    context->epoch++;
    return operand->datum->barred & MF_READ || mf_backlog_holds(context, operand)
               ? MF_OK
               : mf_make_present(context, operand, device_state, &instance);
}

mf_status mf_data_prefetch(mf_data *data, mf_place *place)
{
    mf_context *context = data->datum->context;
    mf_device_state *device_state;
    MF_TRY(mf_data_check(data));
    place = place ? place : mf_current_place(context);
    bool host = place->kind == MF_PLACE_HOST;
    MF_TRY(mf_device_state_open(context, host ? context->place : place, &device_state));
    return act(data, MF_READ, host ? NULL : device_state, prefetch, NULL);
}

/* Starts the write-back. If a job of the backlog must come first, it only stores the home's place
 * in `argument`, for the caller to queue a task there. */
static mf_status flush(mf_context *context, const mf_operand *operand,
                       mf_device_state *device_state, void *argument)
{
    (void)device_state;
    MF_TRY(mf_take_turn(context, operand->datum, MF_READ));
    const mf_instance *home = operand->datum->home;
    bool held = mf_backlog_holds(context, operand);
    context->epoch++;
    if (!home || !held)
        return home ? write_back(context, operand) : MF_OK;
    return home->device_state ? mf_place_on(home->device_state->device, argument)
                              : mf_place_host(argument);
}

mf_status mf_data_flush(mf_data *data)
{
    mf_task_options options = {
        .name = "flush", .deps = &(mf_access){data, MF_READ}, .dep_count = 1};
    mf_status status = act(data, MF_READ, NULL, flush, &options.place);
    if (status == MF_OK && options.place)
        status = mf_executor_launch(&data->datum->context->root, NULL, NULL, NULL, &options);
    mf_release(options.place);
    return status;
}

static mf_status is_ready(mf_context *context, const mf_operand *operand,
                          mf_device_state *device_state, void *ready)
{
    (void)device_state;
    *(bool *)ready = false;
    if (context->backlog.count)
        MF_TRY(mf_backlog_run(context, false));
    if (mf_backlog_holds(context, operand))
        return MF_OK;
    context->after.count = 0;
    MF_TRY(mf_collect_everywhere(operand, &context->after));
    mf_marks_prune(context, &context->after);
    return mf_marks_query(context, &context->after, ready);
}

mf_status mf_data_ready(mf_data *data, bool *ready)
{
    return act(data, MF_READ_WRITE, NULL, is_ready, ready);
}
