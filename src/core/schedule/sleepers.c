#include "core/schedule/sleepers.h"

#include <time.h>

#include "base/process.h"
#include "core/compile/workers.h"
#include "core/device/device.h"
#include "core/state/lock.h"

typedef struct alarm_cause {
    enum {
        NOTHING,
        RECORD,
        COMPILE,
        TIME,
        KNOCK,
        AWAKE /* and perhaps loading code, so not to be given another cause */
    } kind;
    mf_lane *lane;
    mf_record record;
    uint64_t number; /* the compiles that had ended, or the nanoseconds to sleep */
} alarm_cause;

/* It belongs to its thread, which retains the context's struct. */
typedef struct sleeper {
    mf_link in_all;
    mf_sleepers *sleepers;
    sem_t called; /* posted once for each cause, and once at the close */
    alarm_cause cause;
} sleeper;

static mf_status sleep_on(mf_sleepers *sleepers, const alarm_cause *cause)
{
    if (cause->kind == RECORD)
        return MF_CALL(cause->lane->device, event_sleep, cause->record.event);
    if (cause->kind == COMPILE)
        mf_sleep_until_compile_ends(cause->number);
    else if (cause->kind == KNOCK)
        sem_wait(&sleepers->knocks);
    else
        nanosleep(&(struct timespec){.tv_nsec = (long)cause->number}, NULL);
    return MF_OK;
}

static void wake_up(sleeper *self, mf_status status)
{
    mf_context *context = self->sleepers->context;
    pthread_mutex_lock(&context->lock);
    alarm_cause cause = self->cause;
    self->cause.kind = AWAKE;
    context->suspended_calls -= cause.kind == RECORD;
    if (!context->finalized) {
        if (status == MF_OK && cause.kind == RECORD)
            status = mf_lane_note_reached(context, cause.lane, &cause.record);
        if (status != MF_OK)
            mf_defer_failure(context, status);
        self->sleepers->on_wake(context);
    }
    self->cause.kind = NOTHING;
    mf_unlock(context, MF_OK);
}

static void *serve(void *argument)
{
    sleeper *self = argument;
    for (;;) {
        while (sem_wait(&self->called) != 0)
            continue;
        if (self->cause.kind == NOTHING)
            break;
        wake_up(self, sleep_on(self->sleepers, &self->cause));
    }
    mf_release(self->sleepers->context);
    free(self);
    return NULL;
}

static mf_status add_sleeper(mf_sleepers *sleepers, sleeper **out)
{
    sleeper *self;
    pthread_t thread;
    MF_TRY(MF_NEW(self, 1));
    self->sleepers = sleepers;
    sem_init(&self->called, 0, 0);
    mf_status status = mf_thread_start(&thread, "moonflow-watch", serve, self);
    if (status != MF_OK) {
        free(self);
        return status;
    }
    pthread_detach(thread);
    mf_retain(sleepers->context);
    mf_chain_insert(&sleepers->all, &self->in_all, NULL);
    *out = self;
    return MF_OK;
}

/* A sleeper with that kind of cause; for a record, one that wakes no later. */
static sleeper *find_sleeper(const mf_sleepers *sleepers, const alarm_cause *cause)
{
    for (mf_link *link = sleepers->all.first; link; link = link->next) {
        sleeper *each = MF_MEMBER(link, sleeper, in_all);
        if (each->cause.kind == cause->kind &&
            (cause->kind != RECORD ||
             (each->cause.lane == cause->lane && each->cause.record.tick <= cause->record.tick)))
            return each;
    }
    return NULL;
}

static mf_status assign(mf_sleepers *sleepers, alarm_cause cause)
{
    if (find_sleeper(sleepers, &cause))
        return MF_OK;
    MF_TRY(mf_context_check(sleepers->context));
    sleeper *chosen = find_sleeper(sleepers, &(alarm_cause){.kind = NOTHING});
    if (!chosen)
        MF_TRY(add_sleeper(sleepers, &chosen));
    chosen->cause = cause;
    sleepers->context->suspended_calls += cause.kind == RECORD; /* the event must outlast it */
    sem_post(&chosen->called);
    return MF_OK;
}

mf_status mf_wake_at_mark(mf_sleepers *sleepers, mf_mark mark, bool *reached)
{
    mf_context *context = sleepers->context;
    *reached = mf_mark_reached(context, mark);
    if (*reached)
        return MF_OK;
    alarm_cause cause = {
        .kind = RECORD, .lane = mf_mark_lane(context, mark), .record.tick = mf_mark_tick(mark)};
    if (find_sleeper(sleepers, &cause))
        return MF_OK;
    MF_TRY(mf_marks_query(context, &(mf_marks){&mark, 1, 1}, reached));
    if (*reached)
        return MF_OK;
    MF_TRY(mf_lane_sleeping_record(cause.lane, mf_mark_tick(mark), &cause.record));
    return assign(sleepers, cause);
}

mf_status mf_wake_after_compile(mf_sleepers *sleepers, uint64_t ended)
{
    return assign(sleepers, (alarm_cause){.kind = COMPILE, .number = ended});
}

mf_status mf_wake_after(mf_sleepers *sleepers, uint64_t nanoseconds)
{
    return assign(sleepers, (alarm_cause){.kind = TIME, .number = nanoseconds});
}

mf_status mf_wake_at_knock(mf_sleepers *sleepers)
{
    return assign(sleepers, (alarm_cause){.kind = KNOCK});
}

void mf_knock(mf_sleepers *sleepers)
{
    sem_post(&sleepers->knocks);
}

void mf_sleepers_open(mf_sleepers *sleepers, mf_context *context, void (*on_wake)(mf_context *))
{
    *sleepers = (mf_sleepers){.context = context, .on_wake = on_wake};
    sem_init(&sleepers->knocks, 0, 0);
}

void mf_sleepers_close(mf_sleepers *sleepers)
{
    mf_knock(sleepers);
    while (sleepers->all.first) {
        sleeper *each = MF_MEMBER(sleepers->all.first, sleeper, in_all);
        mf_chain_remove(&sleepers->all, &each->in_all);
        sem_post(&each->called);
    }
}
