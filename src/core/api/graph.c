/* Launchable graphs. Each is a sealed list with a plan and an executable of its own, outside the
 * cache. */
#include "core/api/graph.h"

#include <sched.h>

#include "base/process.h"
#include "core/api/scope.h"
#include "core/device/device.h"
#include "core/device/place.h"
#include "core/device/pool.h"
#include "core/execute/trace.h"
#include "core/schedule/backlog.h"
#include "core/schedule/batch.h"
#include "core/schedule/conflict.h"
#include "core/schedule/submit.h"
#include "core/schedule/turns.h"
#include "core/state/lock.h"
#include "core/tasks/account.h"

/* What a launch retains, so that another thread may invalidate the graph meanwhile. It is freed
 * under the lock. */
typedef struct contents {
    mf_object object;
    mf_context *context; /* its struct is retained */
    mf_list *list;       /* retained */
    mf_graph_state held; /* under the context's lock */
    mf_deferred_free deferred;
} contents;

struct mf_graph {
    mf_object object;
    mf_context *context; /* its struct is retained */
    contents *contents;  /* retained; under the context's small lock; NULL once invalidated */
    MF_ARRAY(mf_named_data) named; /* of a loaded graph; names are owned, and data retained */
};

static void free_contents(mf_context *context, mf_deferred_free *deferred)
{
    contents *self = MF_MEMBER(deferred, contents, deferred);
    mf_graph_state_drop(context, &self->held);
    mf_release(context); /* whoever holds the lock has a reference too */
    free(self);
}

static void destroy_contents(void *object)
{
    contents *self = object;
    if (mf_forked)
        return;
    if (self->held.exported)
        mf_list_lock_eviction(self->list, -1);
    mf_list *list = self->list;
    mf_defer_free(self->context, &self->deferred);
    mf_release(list);
}

void mf_graph_invalidate(mf_graph *graph)
{
    if (!graph || mf_forked)
        return;
    pthread_mutex_lock(&graph->context->small_lock);
    contents *self = graph->contents;
    graph->contents = NULL;
    pthread_mutex_unlock(&graph->context->small_lock);
    mf_release(self);
}

static void destroy_graph(void *self)
{
    mf_graph *graph = self;
    mf_graph_invalidate(graph);
    for (size_t i = 0; !mf_forked && i < graph->named.count; i++) {
        free((void *)graph->named.items[i].name);
        mf_release(graph->named.items[i].data);
    }
    free(graph->named.items);
    mf_release(graph->context);
    free(graph);
}

mf_status mf_graph_of_list(mf_context *context, mf_list *list, mf_graph **out)
{
    mf_graph *graph = NULL;
    contents *self = NULL;
    mf_status status = mf_prepare_list(context, list, true);
    if (status != MF_OK || MF_NEW(graph, 1) != MF_OK || MF_NEW(self, 1) != MF_OK) {
        free(graph);
        mf_release(list);
        return status == MF_OK ? MF_OUT_OF_MEMORY : status;
    }
    mf_object_init(&self->object, destroy_contents);
    self->context = mf_retain(context);
    self->list = list;
    self->deferred.run = free_contents;
    mf_object_init(&graph->object, destroy_graph);
    graph->context = mf_retain(context);
    graph->contents = self;
    *out = graph;
    return MF_OK;
}

mf_status mf_scope_to_graph(mf_scope *scope, mf_graph **out)
{
    if (scope->depth > 1)
        return mf_fail(MF_INVALID_STATE, "only a top-level scope can become a launchable graph");
    mf_list *list;
    mf_context *context = scope->context;
    MF_TRY(mf_scope_take(scope, &list));
    MF_TRY(mf_graph_of_list(context, list, out));
    context->tasks_recorded += scope->recorded;
    return MF_OK;
}

static mf_status borrow(mf_graph *graph, contents **out)
{
    if (!graph)
        return mf_fail(MF_INVALID_VALUE, "the graph is NULL");
    MF_TRY(mf_context_check(graph->context));
    pthread_mutex_lock(&graph->context->small_lock);
    *out = mf_retain(graph->contents);
    pthread_mutex_unlock(&graph->context->small_lock);
    return *out ? MF_OK : mf_fail(MF_INVALID_STATE, "the graph is released");
}

mf_status mf_graph_list(mf_graph *graph, mf_list **out)
{
    contents *self;
    MF_TRY(borrow(graph, &self));
    *out = mf_retain(self->list);
    mf_release(self);
    return MF_OK;
}

static mf_status launch(mf_scope *scope, contents *self, mf_place *place)
{
    mf_list *list = self->list;
    mf_device_state *device_state;
    if (scope->context != self->context)
        return mf_fail(MF_INVALID_VALUE, "the graph belongs to another context");
    if (place && list->place && place->device != list->place->device)
        return mf_fail(MF_INVALID_VALUE, "a graph recorded for %s cannot run on %s",
                       list->place->device->info.name, place->device->info.name);
    const mf_pool *pool = place ? mf_place_pool(place) : NULL;
    /* Under `check` the graph runs task by task before the call returns, so waiting for the
     * caller's stream first gives the right order. */
    bool stepwise = pool && scope->depth == 0 && self->context->check;
    if (stepwise && pool->borrowed)
        MF_TRY(MF_CALL(pool->device, stream_synchronize, pool->streams[0]));
    if (pool && !stepwise && (scope->depth > 0 || list->needs_cut))
        return mf_fail(
            MF_UNSUPPORTED,
            "only a graph that is launched whole, at the root, can take a stream or green place");
    if (place)
        MF_TRY(mf_device_state_open(self->context, place, &device_state));
    if (scope->depth > 0)
        return mf_scope_extend(scope, list, 0, 1);
    return mf_submit_list(self->context, list, place, &self->held);
}

mf_status mf_graph_launch(mf_scope *scope, mf_graph *graph, mf_place *place)
{
    contents *self;
    MF_TRY(borrow(graph, &self));
    mf_status status = launch(scope, self, place);
    mf_release(self);
    return status;
}

static mf_status claim_support(mf_context *context, mf_device_state *device_state,
                               mf_graph_state *held)
{
    mf_lane *lane = NULL;
    for (size_t i = 0; i < device_state->support.count && !lane && !held->support; i++)
        lane = device_state->support.items[i]->claimed ? NULL : device_state->support.items[i];
    if (!lane && !held->support) {
        MF_TRY(mf_device_state_add_lane(context, device_state, &lane));
        MF_TRY(MF_PUSH(device_state->support, lane));
    }
    if (held->support)
        return MF_OK;
    if (held->exec)
        MF_TRY(mf_lane_follow(context, lane, &(mf_marks){&held->exec->last, 1, 1}));
    lane->claimed = true;
    held->support = lane;
    return MF_OK;
}

static mf_status export(mf_context *context, contents *self, mf_goal goal)
{
    if (self->list->needs_cut || self->list->tasks.count == 0)
        return mf_fail(MF_UNSUPPORTED,
                       "the graph is not one CUDA graph: it is empty, or has Lua host tasks, loops "
                       "that the host drives, several devices or a caller's streams");
    mf_run run = {.list = self->list, .held = &self->held, .goal = goal};
    mf_status status = mf_take_turns(context, self->list);
    while (status == MF_OK && !run.done) {
        if (!run.started && self->held.in_use) {
            mf_lock_suspend(context);
            sched_yield();
            mf_lock_resume(context);
            continue;
        }
        if (mf_backlog_blocks(context, self->list)) {
            status = mf_backlog_await(context, self->list);
            continue;
        }
        mf_batch_flush(context);
        status = mf_check_list(context, self->list);
        if (status == MF_OK)
            status = mf_run_step(context, &run);
    }
    mf_run_end(context, &run);
    if (status == MF_OK)
        mf_list_pass_on_suspects(context, self->list, NULL, 0);
    if (status == MF_OK && !self->held.exported)
        mf_list_lock_eviction(self->list, 1);
    self->held.exported |= status == MF_OK;
    return status;
}

static mf_status expose(mf_graph *graph, mf_goal goal, void **out)
{
    contents *self;
    mf_device_state *device_state;
    mf_context *context = graph->context;
    MF_TRY(borrow(graph, &self));
    mf_status status = mf_device_state_open(
        context, self->list->place ? self->list->place : context->place, &device_state);
    if (status == MF_OK && (status = mf_lock(context)) == MF_OK) {
        status = claim_support(context, device_state, &self->held);
        if (status == MF_OK && goal != MF_LAUNCH)
            status = export(context, self, goal);
        if (status == MF_OK && goal == MF_LAUNCH) {
            *out = self->held.support->stream;
        } else if (status == MF_OK) {
            /* The CPU back end has no CUgraph or CUgraphExec, so its own graph is given for
             * both. */
            void *handles[] = {self->held.exec->dag, self->held.exec->dag};
            if (device_state->device->backend->dag_handles)
                device_state->device->backend->dag_handles(self->held.exec->dag, &handles[0],
                                                           &handles[1]);
            *out = handles[goal == MF_EXPORT_EXEC];
        }
        mf_unlock(context, status);
    }
    mf_release(self);
    return status;
}

mf_status mf_graph_exec(mf_graph *graph, void **exec)
{
    return expose(graph, MF_EXPORT_EXEC, exec);
}

mf_status mf_graph_handle(mf_graph *graph, void **handle)
{
    return expose(graph, MF_EXPORT_GRAPH, handle);
}

mf_status mf_graph_stream(mf_graph *graph, void **stream)
{
    return expose(graph, MF_LAUNCH, stream);
}

bool mf_graph_valid(mf_graph *graph)
{
    contents *self;
    if (borrow(graph, &self) != MF_OK)
        return false;
    bool valid = true;
    for (size_t i = 0; i < self->list->slots.count && valid; i++)
        valid = !self->list->slots.items[i].datum->detached;
    mf_release(self);
    return valid;
}

mf_status mf_graph_dot(mf_graph *graph, char **out)
{
    contents *self;
    MF_TRY(borrow(graph, &self));
    mf_status status = mf_draw_list(self->list, graph->context->optimize, out);
    mf_release(self);
    return status;
}

mf_status mf_graph_add_data(mf_graph *graph, const char *name, mf_data *data)
{
    MF_TRY(MF_RESERVE(graph->named, 1));
    char *copy = mf_duplicate(name);
    if (!copy)
        return MF_OUT_OF_MEMORY;
    graph->named.items[graph->named.count++] = (mf_named_data){copy, mf_retain(data)};
    return MF_OK;
}

const char *mf_graph_data_name(const mf_graph *graph, size_t index)
{
    return graph && index < graph->named.count ? graph->named.items[index].name : NULL;
}

mf_status mf_graph_data(mf_graph *graph, const char *name, mf_data **out)
{
    if (!graph || !name || !out)
        return mf_fail(MF_INVALID_VALUE, "the graph, the name or the place for the result is NULL");
    for (size_t i = 0; i < graph->named.count; i++) {
        if (strcmp(graph->named.items[i].name, name) == 0) {
            *out = mf_retain(graph->named.items[i].data);
            return MF_OK;
        }
    }
    mf_text names = {0};
    for (size_t i = 0; i < graph->named.count; i++)
        mf_text_format(&names, "%s%s", i ? ", " : "", graph->named.items[i].name);
    mf_set_error("the graph has no data named '%s'; it has %s", name,
                 names.count ? names.items : "none");
    mf_text_free(&names);
    return MF_INVALID_VALUE;
}

mf_context *mf_graph_context(const mf_graph *graph)
{
    return graph->context;
}

size_t mf_graph_use_count(const mf_graph *graph)
{
    return graph->object.references;
}

mf_graph *mf_graph_retain(mf_graph *graph)
{
    return mf_retain(graph);
}

void mf_graph_release(mf_graph *graph)
{
    mf_release(graph);
}
