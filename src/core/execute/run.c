/* The steps from a list to a launch: find its plan, make its data present, choose a lane, allocate
 * the arena, find or build an executable, patch its arguments, launch it, and record its
 * accesses. */
#include "core/execute/run.h"

#include "core/data/residence.h"
#include "core/device/device.h"
#include "core/device/place.h"
#include "core/execute/issue.h"
#include "core/execute/planning.h"
#include "core/execute/timed.h"
#include "core/state/lock.h"
#include "core/state/thread.h"
#include "core/streams/fault.h"
#include "core/streams/timeline.h"

enum {
    MAX_REBUILDS = 8
};

/* Whether work after `after` on the lane would follow the mark anyway. */
static bool comes_after(const mf_context *context, mf_mark mark, const mf_lane *lane,
                        const mf_marks *after)
{
    if (mf_mark_reached(context, mark) || mf_mark_lane(context, mark) == lane)
        return true;
    for (size_t i = 0; i < after->count; i++)
        if (after->items[i] >= mark &&
            mf_mark_lane(context, after->items[i]) == mf_mark_lane(context, mark))
            return true;
    return false;
}

/* A graph's nodes run in the context that they were built for, whatever the stream. */
static mf_place *green_of(const mf_run *run)
{
    if (!run->place || run->place->kind != MF_PLACE_GREEN)
        return NULL;
    return run->place->whole ? run->place->whole : run->place;
}

/* Takes a cached executable. Launches of one executable run one after another, so independent
 * launches get different ones, up to the number of compute lanes. */
static mf_status take_cached_exec(mf_context *context, mf_run *run,
                                  const mf_device_state *device_state, const mf_lane *lane)
{
    const mf_key *key = &run->plan->structure_key;
    mf_exec *oldest = NULL;
    size_t count = 0;
    bool usable = false;
    for (mf_entry *entry = NULL; !usable && (entry = mf_cache_find(&context->cache, key, entry));) {
        if (((mf_exec *)entry)->green != green_of(run))
            continue;
        count++;
        oldest = (mf_exec *)entry;
        usable = run->goal == MF_MAKE_READY ||
                 comes_after(context, oldest->last, lane, &context->graph_after);
    }
    if (oldest && !usable && count < device_state->compute.count && run->goal == MF_LAUNCH) {
        MF_TRY(mf_marks_query(context, &(mf_marks){&oldest->last, 1, 1}, &usable));
        oldest = usable ? oldest : NULL;
    }
    if (oldest) {
        mf_cache_remove(&context->cache, &oldest->entry);
        context->stats.cache_hits += run->goal != MF_MAKE_READY;
    }
    run->exec = oldest;
    return MF_OK;
}

static mf_status bind_temps(mf_context *context, mf_run *run, mf_device_state *device_state,
                            const mf_lane *lane, mf_block **arena)
{
    const mf_plan *plan = run->plan;
    *arena = run->held ? run->held->arena : NULL;
    if (plan->arena_bytes && !*arena) {
        mf_status status = mf_take_memory(context, device_state, plan->arena_bytes, lane, arena);
        if (status != MF_OK)
            return mf_fail(status, "no room for the scope's temps: %s", mf_last_error());
        if (run->held && run->goal >= MF_EXPORT_GRAPH)
            run->held->arena = *arena;
    }
    for (size_t i = 0; i < run->list->slots.count; i++)
        if (run->list->slots.items[i].in_arena)
            context->bound.items[i].address =
                *arena && !plan->placements[i].elided
                    ? (uintptr_t)(*arena)->memory + plan->placements[i].offset
                    : 0;
    return MF_OK;
}

static void drop_exec(mf_context *context, mf_run *run)
{
    if (run->exec)
        mf_exec_retire(context, run->exec);
    run->exec = NULL;
}

/* Leaves run->exec with the right arguments, though perhaps not built; or, if it is not ready,
 * NULL. */
static mf_status prepare_exec(mf_context *context, mf_run *run, const mf_device_state *device_state,
                              const mf_lane *lane)
{
    /* An export never uses a cached executable: it has been patched, and its CUgraph does not show
     * the patches. */
    if (!run->exec && run->goal < MF_EXPORT_GRAPH && run->rebuilds == 0)
        MF_TRY(take_cached_exec(context, run, device_state, lane));
    if (run->exec) {
        mf_status status = mf_exec_update(context, run->exec, run->plan, run->list);
        if (status == MF_OK)
            return MF_OK;
        drop_exec(context, run);
        if (status != MF_UNSUPPORTED || ++run->rebuilds > MAX_REBUILDS)
            return status;
    }
    if (run->goal == MF_LAUNCH_IF_READY)
        return MF_OK;
    MF_TRY(mf_exec_create(context, run->plan, green_of(run), &run->exec));
    mf_status status = mf_exec_update(context, run->exec, run->plan, run->list);
    if (status != MF_OK)
        drop_exec(context, run);
    return status;
}

static mf_status build(mf_context *context, mf_run *run)
{
    bool instantiate = run->goal != MF_EXPORT_GRAPH;
    mf_lock_suspend(context);
    mf_status status = mf_exec_build(run->exec, run->plan, run->list, instantiate);
    mf_lock_resume(context);
    context->stats.instantiations += status == MF_OK && instantiate;
    if (status != MF_OK)
        drop_exec(context, run);
    return status;
}

static void count_launch(mf_context *context, mf_run *run)
{
    mf_plan *plan = run->plan;
    plan->runs++;
    context->stats.graph_launches++;
    context->stats.kernel_launches += plan->kernel_count;
    context->stats.fused_tasks += plan->fused_tasks;
    context->stats.fused_loops += plan->fused_loops;
    context->stats.overlapped_edges += plan->overlapped_edges;
}

static void keep_payloads(mf_context *context, const mf_run *run, mf_mark mark)
{
    const mf_plan *plan = run->plan;
    for (size_t i = 0; plan->has_objects && i < plan->nodes.count; i++)
        if (plan->nodes.items[i].kind == MF_NODE_HOST)
            mf_keep_until(context, mark,
                          run->list->details.items[plan->nodes.items[i].first_task].object);
}

static mf_status launch(mf_context *context, mf_run *run, mf_lane *lane, const mf_block *arena,
                        mf_mark *mark)
{
    mf_exec *exec = run->exec;
    /* Record an event first, so that others can wait for the earlier work without waiting for this
     * graph, which may be long. A graph that follows its own last launch needs none. */
    if (exec->last != mf_lane_tail(lane) && !lane->foreign && !lane->exposed)
        MF_TRY(mf_lane_record(lane));
    MF_TRY(MF_PUSH(context->graph_after, exec->last));
    MF_TRY(mf_lane_follow(context, lane, &context->graph_after));
    if (arena)
        MF_TRY(mf_lane_follow(context, lane, &arena->marks));
    if (exec->workspace && !exec->workspace_zeroed) {
        MF_TRY(mf_lane_zero(context, lane, exec->workspace, run->plan->workspace_bytes));
        exec->workspace_zeroed = true;
        exec->last = mf_lane_tail(lane);
    }
    bool exporting = run->goal >= MF_EXPORT_GRAPH;
    if (!exporting)
        MF_TRY(context->timeline ? mf_launch_timed(context, exec, run->plan, run->list, lane)
                                 : MF_CALL(lane->device, dag_launch, exec->dag, lane->stream));
    lane->exposed |= exporting;
    *mark = exec->last = mf_lane_finish(context, lane, run->place);
    mf_uses uses = {run->plan->uses.items, run->plan->uses.count};
    mf_clear_writes(context, run->list, uses);
    mf_commit(context, run->list, uses, *mark);
    if (!exporting)
        count_launch(context, run);
    if ((run->list->causes || run->list->has_loop) && mf_this_thread.account)
        mf_keep_until(context, *mark, mf_this_thread.account);
    /* The marks of an exposed lane are never reached, so payloads kept at the first export last
     * through all of the caller's launches. */
    if (!exporting || !run->held->exported)
        keep_payloads(context, run, *mark);
    return MF_OK;
}

static bool is_built(const mf_run *run)
{
    return run->exec->instantiated || (run->exec->dag && run->goal == MF_EXPORT_GRAPH);
}

static mf_status attempt(mf_context *context, mf_run *run)
{
    mf_device_state *device_state = context->device_states[run->plan->device->index];
    mf_uses uses = {run->plan->uses.items, run->plan->uses.count};
    if (run->plan->checks)
        MF_TRY(mf_select_fault(context, device_state));
    MF_TRY(mf_bind(context, run->list, uses, device_state));
    MF_TRY(mf_collect(context, run->list, uses, &context->graph_after));
    mf_lane *lane = run->held && !run->place ? run->held->support : NULL;
    if (!lane)
        MF_TRY(
            mf_device_state_lane(context, device_state, run->place, &context->graph_after, &lane));
    mf_block *arena;
    MF_TRY(bind_temps(context, run, device_state, lane, &arena));

    mf_mark mark = 0;
    mf_status status = prepare_exec(context, run, device_state, lane);
    bool ready = status == MF_OK && run->exec && is_built(run);
    if (ready && run->goal != MF_MAKE_READY)
        status = launch(context, run, lane, arena, &mark);
    if (arena && !(run->held && run->held->arena))
        mf_heap_give_after(arena, mark);
    MF_TRY(status);
    run->done = ready;
    run->unready |= !run->exec;
    if (!ready)
        return run->exec ? build(context, run) : MF_OK;
    return context->check && run->goal == MF_LAUNCH ? mf_check_task(context, run->list, 0, mark)
                                                    : MF_OK;
}

static void give_exec(mf_context *context, mf_exec *exec)
{
    if (exec && exec->instantiated && !context->finalized)
        mf_cache_add(&context->cache, &exec->entry);
    else if (exec)
        mf_exec_retire(context, exec);
}

static void start(mf_context *context, mf_run *run)
{
    mf_graph_state *held = run->held;
    run->started = true;
    if (!held || held->in_use || green_of(run)) {
        run->held = NULL;
        return;
    }
    held->in_use = true;
    run->plan = held->plan;
    run->exec = held->exec;
    held->plan = NULL;
    held->exec = NULL;
    if (run->goal >= MF_EXPORT_GRAPH && !held->exported) {
        give_exec(context, run->exec);
        run->exec = NULL;
    }
}

/* A profile measures the kernels that a graph settles on. */
static mf_demand demand_of(const mf_context *context, const mf_run *run)
{
    if (run->goal == MF_LAUNCH && context->timeline && mf_is_profiling(context))
        return MF_FINAL_PLAN;
    return run->goal >= MF_EXPORT_GRAPH ? MF_FINAL_PLAN
           : run->goal == MF_LAUNCH     ? MF_REQUESTED_PLAN
                                        : MF_AUTOMATIC_PLAN;
}

mf_status mf_run_step(mf_context *context, mf_run *run)
{
    MF_TRY(mf_context_check(context));
    if (!run->started)
        start(context, run);
    if (!run->plan) {
        run->plan = mf_find_plan(context, run->list, demand_of(context, run), &run->unready);
        if (run->unready && run->goal != MF_LAUNCH_IF_READY)
            return mf_improve_plan(context, run->list, demand_of(context, run), &run->plan);
    }
    if (!run->plan)
        return MF_OK;
    /* The caller launches an exported graph unseen, so its failures are nobody's in particular. */
    bool exported = run->goal >= MF_EXPORT_GRAPH || (run->held && run->held->exported);
    mf_account *account = mf_use_account(exported ? NULL : mf_this_thread.account);
    mf_status status = attempt(context, run);
    mf_use_account(account);
    return status;
}

void mf_run_end(mf_context *context, mf_run *run)
{
    mf_graph_state *held = run->started ? run->held : NULL;
    if (held)
        held->in_use = false;
    if (held && run->plan && !run->plan->provisional) {
        held->plan = run->plan;
        held->exec = run->exec;
        return;
    }
    give_exec(context, run->exec);
    mf_release_later(context, run->plan);
}

mf_status mf_run_all(mf_context *context, mf_run *run)
{
    mf_status status;
    do
        status = mf_run_step(context, run);
    while (status == MF_OK && !run->done && run->goal != MF_LAUNCH_IF_READY);
    mf_run_end(context, run);
    return status;
}

void mf_graph_state_drop(mf_context *context, mf_graph_state *held)
{
    mf_lane *lane = context->lanes.count ? held->support : NULL;
    if (lane && lane->exposed) {
        /* Its events are older than what the caller has put on the stream since. */
        lane->exposed = false;
        lane->first_record = lane->end_record;
    }
    if (lane && held->exported && held->exec) {
        (void)mf_lane_follow(context, lane, &(mf_marks){&held->exec->last, 1, 1});
        held->exec->last = mf_lane_advance(lane);
    }
    if (lane && held->arena)
        mf_heap_give_after(held->arena, held->exec ? held->exec->last : mf_lane_tail(lane));
    if (lane)
        lane->claimed = false;
    if (held->exported && held->exec)
        mf_exec_retire(context, held->exec);
    else
        give_exec(context, held->exec);
    mf_release_later(context, held->plan);
    *held = (mf_graph_state){0};
}
