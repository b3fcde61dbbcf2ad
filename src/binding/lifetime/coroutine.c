/* Lua does not say who resumed a coroutine, so that is worked out from the other end. In plain Lua,
 * every other coroutine that is neither suspended nor dead has resumed the running one. That fails
 * in two kinds of host. nginx suspends a coroutine while the one that it resumed runs, and
 * Tarantool leaves one as it is while its fiber sleeps. There a coroutine counts only if the chain
 * of resumes that starts at it, read from the coroutines' stacks, leads to the running one.
 *
 * A few records are simply asked in turn. Among many, only those of the running flow are asked, or
 * the chain is followed from the main thread, so that the time does not grow with their number. */
#include "binding/lifetime/coroutine.h"

#include "base/hash.h"
#include "binding/lifetime/context_handle.h"

#define FEW_RECORDS 64
#define MOST_LEVELS 64 /* finding a level of a stack takes time in proportion to its depth */
#define LEAST_BUCKETS 8

typedef struct mf_lua_bucket {
    mf_chain by_thread;
    mf_chain by_flow;
} mf_lua_bucket;

/* ---- Frames and sections ---- */

MF_LUA_RELEASER(release_scope, mf_scope_release)

void mf_lua_add_frame(mf_lua_context *context, mf_lua_frame frame)
{
    frame.coroutine->frames.items[frame.coroutine->frames.count++] = frame;
    context->coroutines.frame_count++;
}

mf_lua_frame mf_lua_take_frame(mf_lua_context *context, mf_lua_frame *frame)
{
    mf_lua_frame taken = *frame;
    const mf_lua_frame *last = &taken.coroutine->frames.items[--taken.coroutine->frames.count];
    memmove(frame, frame + 1, (size_t)(last - frame) * sizeof taken);
    context->coroutines.frame_count--;
    return taken;
}

void mf_lua_drop_frame(mf_lua_context *context, mf_lua_frame *frame)
{
    mf_lua_frame taken = mf_lua_take_frame(context, frame);
    if (taken.id && mf_scope_is_open(taken.scope))
        (void)mf_scope_discard(taken.scope);
    mf_lua_release(context->handle.state, release_scope, taken.scope);
}

static void drop_frames_of(mf_lua_context *context, mf_lua_coroutine *coroutine)
{
    for (size_t k = coroutine->frames.count; k-- > 0;)
        mf_lua_drop_frame(context, &coroutine->frames.items[k]);
}

void mf_lua_drop_frames(mf_lua_context *context)
{
    for (mf_lua_coroutine *each = NULL; (each = mf_lua_next_coroutine(context, each));)
        drop_frames_of(context, each);
}

void mf_lua_drop_section(mf_lua_context *context, mf_lua_coroutine *coroutine)
{
    const mf_lua_section *section = &coroutine->sections.items[--coroutine->sections.count];
    mf_section_end(section->range);
    free(section->label);
    context->coroutines.section_count--;
}

/* ---- The table of records ---- */

static mf_lua_bucket *bucket_of(const mf_lua_coroutines *table, uint64_t key)
{
    return &table->buckets[mf_hash_word(0, key) & (table->bucket_count - 1)];
}

static void index_record(const mf_lua_coroutines *table, mf_lua_coroutine *coroutine)
{
    mf_chain_insert(&bucket_of(table, (uintptr_t)coroutine->thread)->by_thread,
                    &coroutine->in_thread_bucket, NULL);
    mf_chain_insert(&bucket_of(table, coroutine->flow)->by_flow, &coroutine->in_flow_bucket, NULL);
}

static void unindex_record(const mf_lua_coroutines *table, mf_lua_coroutine *coroutine)
{
    mf_chain_remove(&bucket_of(table, (uintptr_t)coroutine->thread)->by_thread,
                    &coroutine->in_thread_bucket);
    mf_chain_remove(&bucket_of(table, coroutine->flow)->by_flow, &coroutine->in_flow_bucket);
}

static void drop_record(mf_lua_context *context, mf_lua_coroutine *coroutine)
{
    drop_frames_of(context, coroutine);
    while (coroutine->sections.count)
        mf_lua_drop_section(context, coroutine);
    unindex_record(&context->coroutines, coroutine);
    mf_chain_remove(&context->coroutines.all, &coroutine->in_all);
    if (context->coroutines.main == coroutine)
        context->coroutines.main = NULL;
    free(coroutine->frames.items);
    free(coroutine->sections.items);
    free(coroutine);
}

mf_lua_coroutine *mf_lua_next_coroutine(const mf_lua_context *context, mf_lua_coroutine *previous)
{
    mf_link *link = previous ? previous->in_all.next : context->coroutines.all.first;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a record leaves the chain before it is freed */
    return link ? MF_MEMBER(link, mf_lua_coroutine, in_all) : NULL;
}

void mf_lua_forget_coroutines(mf_lua_context *context)
{
    for (mf_lua_coroutine *each = mf_lua_next_coroutine(context, NULL), *next; each; each = next) {
        next = mf_lua_next_coroutine(context, each);
        drop_record(context, each);
    }
    free(context->coroutines.buckets);
    context->coroutines = (mf_lua_coroutines){0};
}

static bool is_collected(lua_State *L, const mf_lua_state *state, const mf_lua_coroutine *coroutine)
{
    if (!coroutine->serial)
        return false;
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->weak);
    lua_pushnumber(L, (double)coroutine->serial);
    lua_rawget(L, -2);
    bool collected = lua_isnil(L, -1);
    lua_pop(L, 2);
    return collected;
}

/* Whether it is in a call and has not yielded: Lua's "running" or "normal". */
static bool is_active(lua_State *thread)
{
    lua_Debug call;
    return lua_status(thread) == 0 && lua_getstack(thread, 0, &call);
}

/* Drops the record, and returns true, if it is empty or its coroutine is gone. */
static bool prune(lua_State *L, mf_lua_context *context, mf_lua_coroutine *coroutine)
{
    bool needed = coroutine->frames.count || coroutine->sections.count;
    if (needed && coroutine->serial)
        needed = !is_collected(L, context->handle.state, coroutine) &&
                 (lua_status(coroutine->thread) == LUA_YIELD || is_active(coroutine->thread));
    if (!needed)
        drop_record(context, coroutine);
    return !needed;
}

void mf_lua_sweep_frames(lua_State *L, mf_lua_context *context)
{
    context->coroutines.searches = 0;
    for (mf_lua_coroutine *each = mf_lua_next_coroutine(context, NULL), *next; each; each = next) {
        next = mf_lua_next_coroutine(context, each);
        prune(L, context, each);
    }
}

static mf_lua_coroutine *find_record(lua_State *L, mf_lua_context *context, const lua_State *thread)
{
    const mf_lua_coroutines *table = &context->coroutines;
    mf_link *link = table->buckets ? bucket_of(table, (uintptr_t)thread)->by_thread.first : NULL;
    for (; link; link = link->next) {
        mf_lua_coroutine *coroutine = MF_MEMBER(link, mf_lua_coroutine, in_thread_bucket);
        if (coroutine->thread != thread)
            continue;
        if (!is_collected(L, context->handle.state, coroutine))
            return coroutine;
        /* A new coroutine has its address. */
        drop_record(context, coroutine);
        break;
    }
    return NULL;
}

static mf_status make_room(lua_State *L, mf_lua_context *context)
{
    mf_lua_coroutines *table = &context->coroutines;
    if (table->all.count < table->bucket_count)
        return MF_OK;
    mf_lua_sweep_frames(L, context);
    if (table->all.count < table->bucket_count / 2)
        return MF_OK;
    size_t count = mf_max(LEAST_BUCKETS, 2 * table->bucket_count);
    mf_lua_bucket *buckets;
    MF_TRY(MF_NEW(buckets, count));
    free(table->buckets);
    table->buckets = buckets;
    table->bucket_count = count;
    for (mf_lua_coroutine *each = NULL; (each = mf_lua_next_coroutine(context, each));)
        index_record(table, each);
    return MF_OK;
}

/* ---- The running coroutine ---- */

/* A number for the name on top of the stack, which is 0 only for nil and false. */
static uint64_t flow_number(lua_State *L)
{
    if (lua_type(L, -1) == LUA_TNUMBER) {
        lua_Number number = lua_tonumber(L, -1);
        return mf_hash_bytes(0, &number, sizeof number) | 1;
    }
    if (lua_type(L, -1) == LUA_TSTRING)
        return mf_hash_bytes(1, lua_tostring(L, -1), lua_objlen(L, -1)) | 1;
    return (uintptr_t)lua_topointer(L, -1);
}

/* 0 where the host has no flows, or runs none now. */
static uint64_t current_flow(lua_State *L, mf_lua_state *state)
{
    if (!state->host.current)
        return 0;
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->host.current);
    state->holding++;
    uint64_t flow = lua_pcall(L, 0, 1, 0) == 0 ? flow_number(L) : 0;
    state->holding--;
    lua_pop(L, 1);
    return flow;
}

/* Whether the host resumes coroutines itself, as nginx does. Each then stays in one flow. */
static bool host_resumes(const mf_lua_state *state)
{
    return state->host.resume != 0;
}

static mf_lua_coroutine *running_in(lua_State *L, mf_lua_context *context, uint64_t flow)
{
    mf_lua_coroutine *coroutine = find_record(L, context, L);
    if (!coroutine || !flow || coroutine->flow == flow)
        return coroutine;
    if (coroutine->flow && host_resumes(context->handle.state)) {
        /* The host has reused the thread of a flow that ended, perhaps inside a scope. */
        drop_record(context, coroutine);
        return NULL;
    }
    unindex_record(&context->coroutines, coroutine);
    coroutine->flow = flow;
    index_record(&context->coroutines, coroutine);
    return coroutine;
}

mf_lua_coroutine *mf_lua_running(lua_State *L, mf_lua_context *context)
{
    mf_lua_state *state = context->handle.state;
    if (L != state->host.main || state->host.current)
        return running_in(L, context, current_flow(L, state));
    if (!context->coroutines.main)
        context->coroutines.main = find_record(L, context, L);
    return context->coroutines.main;
}

/* The running coroutine's key in the weak table, which maps each to the other. */
static uint64_t identify(lua_State *L, mf_lua_state *state)
{
    if (lua_pushthread(L)) {
        lua_pop(L, 1);
        state->host.main = L;
        return 0;
    }
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->weak);
    lua_insert(L, -2);
    lua_rawget(L, -2);
    uint64_t serial = (uint64_t)lua_tonumber(L, -1);
    if (!serial) {
        serial = ++state->serial;
        lua_pushnumber(L, (double)serial);
        lua_pushthread(L);
        lua_rawset(L, -4);
        lua_pushthread(L);
        lua_pushnumber(L, (double)serial);
        lua_rawset(L, -4);
    }
    lua_pop(L, 2);
    return serial;
}

mf_lua_coroutine *mf_lua_add_running(lua_State *L, mf_lua_context *context)
{
    uint64_t flow = current_flow(L, context->handle.state);
    mf_lua_coroutine *coroutine = running_in(L, context, flow);
    if (coroutine)
        return coroutine;
    uint64_t serial = identify(L, context->handle.state);
    mf_lua_check(L, make_room(L, context));
    mf_lua_check(L, MF_NEW(coroutine, 1));
    *coroutine = (mf_lua_coroutine){.thread = L, .serial = serial, .flow = flow};
    mf_chain_insert(&context->coroutines.all, &coroutine->in_all, NULL);
    index_record(&context->coroutines, coroutine);
    return coroutine;
}

/* ---- Who resumed it ---- */

/* If that call of `thread` is a resume, the coroutine that it waits for. The functions that
 * coroutine.wrap makes hold it as their upvalue, and coroutine.resume as its first argument. */
static lua_State *resumed_by_call(lua_State *L, const mf_lua_state *state, lua_State *thread,
                                  lua_Debug *call)
{
    int top = lua_gettop(L);
    if (!lua_checkstack(thread, 1))
        return NULL;
    lua_getinfo(thread, "f", call);
    lua_xmove(thread, L, 1);
    if (lua_status(thread) == 0) {
        /* Both are built into LuaJIT, which has no lua_CFunction for them. */
        bool is_built_in = lua_iscfunction(L, -1) && !lua_tocfunction(L, -1);
        if (is_built_in && !lua_getupvalue(L, -1, 1) && lua_getlocal(thread, call, 1))
            lua_xmove(thread, L, 1);
    } else if (host_resumes(state) && lua_iscfunction(L, -1)) {
        lua_rawgeti(L, LUA_REGISTRYINDEX, state->host.resume);
        if (lua_rawequal(L, -1, -2)) {
            lua_rawgeti(L, LUA_REGISTRYINDEX, state->host.resumed);
            lua_pushthread(thread);
            lua_xmove(thread, L, 1);
            lua_rawget(L, -2);
        } else {
            lua_getupvalue(L, -2, 1);
        }
    }
    lua_State *resumed = lua_tothread(L, -1);
    lua_settop(L, top);
    return resumed;
}

static lua_State *resumed_by(lua_State *L, const mf_lua_state *state, lua_State *thread)
{
    lua_Debug call;
    return lua_getstack(thread, 0, &call) ? resumed_by_call(L, state, thread, &call) : NULL;
}

/* For a coroutine that is alive and is not L. */
static bool is_resumer(lua_State *L, const mf_lua_state *state, const mf_lua_coroutine *coroutine,
                       uint64_t flow)
{
    lua_State *thread = coroutine->thread;
    if (host_resumes(state)) {
        if (flow && coroutine->flow && coroutine->flow != flow)
            return false;
        while (thread && lua_status(thread) == LUA_YIELD)
            thread = resumed_by(L, state, thread);
        return thread && (!coroutine->serial || is_active(thread));
    }
    if (!flow || lua_status(thread) != 0)
        return lua_status(thread) == 0;
    /* A thread that cannot yield cannot have moved to another fiber either. */
    if (!lua_isyieldable(thread))
        return coroutine->flow == flow;
    while (thread && thread != L)
        thread = resumed_by(L, state, thread);
    return thread == L;
}

/* Whether no call of the thread but the innermost can be a resume. One is, where C code that a
 * coroutine has called calls back on a thread that resumed it. */
static bool has_no_buried_resume(lua_State *L, const mf_lua_state *state, lua_State *thread)
{
    lua_Debug call;
    for (int level = 1; lua_getstack(thread, level, &call); level++) {
        if (level == MOST_LEVELS || resumed_by_call(L, state, thread, &call))
            return false;
    }
    return true;
}

/* Follows the resumes from the main thread. False unless they lead to L, as when C code resumes. */
static bool follow_resumes(lua_State *L, mf_lua_context *context, mf_lua_coroutine **out)
{
    const mf_lua_state *state = context->handle.state;
    mf_lua_coroutine *found = NULL;
    for (lua_State *thread = state->host.main; thread && has_no_buried_resume(L, state, thread);
         thread = resumed_by(L, state, thread)) {
        if (thread == L) {
            *out = found;
            return true;
        }
        mf_lua_coroutine *coroutine = find_record(L, context, thread);
        if (coroutine) {
            coroutine->next_resumer = found;
            found = coroutine;
        }
    }
    return false;
}

static void add_if_resumer(lua_State *L, mf_lua_context *context, mf_lua_coroutine *coroutine,
                           uint64_t flow, mf_lua_coroutine **found)
{
    if (coroutine->thread == L || prune(L, context, coroutine) ||
        !is_resumer(L, context->handle.state, coroutine, flow))
        return;
    coroutine->next_resumer = *found;
    *found = coroutine;
}

/* Asks the records of the flow `wanted`. */
static void ask_flow(lua_State *L, mf_lua_context *context, uint64_t wanted, uint64_t flow,
                     mf_lua_coroutine **found)
{
    mf_link *link = bucket_of(&context->coroutines, wanted)->by_flow.first;
    while (link) {
        mf_lua_coroutine *coroutine = MF_MEMBER(link, mf_lua_coroutine, in_flow_bucket);
        link = link->next;
        if (coroutine->flow == wanted)
            add_if_resumer(L, context, coroutine, flow, found);
    }
}

mf_lua_coroutine *mf_lua_resumers(lua_State *L, mf_lua_context *context)
{
    mf_lua_state *state = context->handle.state;
    mf_lua_coroutines *table = &context->coroutines;
    uint64_t flow = current_flow(L, state);
    mf_lua_coroutine *found = NULL;
    if (table->all.count > FEW_RECORDS) {
        if (++table->searches > table->all.count)
            mf_lua_sweep_frames(L, context);
        /* A fiber's own thread cannot yield. Its coroutines may have come from other fibers. */
        if (flow && (host_resumes(state) || !lua_isyieldable(L))) {
            ask_flow(L, context, flow, flow, &found);
            ask_flow(L, context, 0, flow, &found);
            return found;
        }
        if (!state->host.current && follow_resumes(L, context, &found))
            return found;
    }
    for (mf_lua_coroutine *each = mf_lua_next_coroutine(context, NULL), *next; each; each = next) {
        next = mf_lua_next_coroutine(context, each);
        add_if_resumer(L, context, each, flow, &found);
    }
    return found;
}

/* ---- The host ---- */

static int reference_field(lua_State *L, const char *name)
{
    lua_getfield(L, 1, name);
    int reference = luaL_ref(L, LUA_REGISTRYINDEX);
    return reference == LUA_REFNIL ? 0 : reference;
}

/* set_host(host) */
static int set_host(lua_State *L)
{
    mf_lua_host *host = &mf_lua_state_of(L)->host;
    host->current = reference_field(L, "current");
    host->resumed = reference_field(L, "resumed");
    host->resume = reference_field(L, "resume");
    host->recognised = true;
    return 0;
}

/* set_current(current or nil), for a scheduler. */
static int set_current(lua_State *L)
{
    mf_lua_host *host = &mf_lua_state_of(L)->host;
    if (host->recognised)
        return 0;
    lua_settop(L, 1);
    int current = lua_isnil(L, 1) ? 0 : luaL_ref(L, LUA_REGISTRYINDEX);
    if (host->current)
        luaL_unref(L, LUA_REGISTRYINDEX, host->current);
    host->current = current;
    return 0;
}

void mf_lua_open_coroutines(lua_State *L, int natives)
{
    static const luaL_Reg functions[] = {
        {"set_host", set_host}, {"set_current", set_current}, {NULL, NULL}};
    mf_lua_register(L, natives, functions);
    identify(L, mf_lua_state_of(L));
}
