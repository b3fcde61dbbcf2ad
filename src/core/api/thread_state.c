/* What each thread has on a context: its head and its affinity. Only a thread that has either gets
 * a record, and only that thread reads or changes it, until the context's last reference goes. */
#include "core/api/thread_state.h"

#include "base/process.h"
#include "core/device/place.h"
#include "core/state/context.h"
#include "core/state/thread.h"

typedef struct affinity {
    struct affinity *outer; /* owned */
    size_t count;
    mf_place *places[]; /* retained */
} affinity;

typedef struct mf_thread_state {
    uint64_t thread;
    mf_scope *head;     /* retained */
    affinity *affinity; /* owned */
} mf_thread_state;

static mf_thread_state *find(mf_context *context)
{
    if (atomic_load_explicit(&context->thread_state_count, memory_order_relaxed) == 0 || mf_forked)
        return NULL;
    uint64_t thread = mf_thread_number();
    mf_thread_state *found = NULL;
    pthread_mutex_lock(&context->small_lock);
    for (size_t i = 0; i < context->thread_states.count && !found; i++)
        if (context->thread_states.items[i]->thread == thread)
            found = context->thread_states.items[i];
    pthread_mutex_unlock(&context->small_lock);
    return found;
}

static mf_status find_or_add(mf_context *context, mf_thread_state **out)
{
    MF_TRY(mf_context_check(context));
    if ((*out = find(context)))
        return MF_OK;
    MF_TRY(MF_NEW(*out, 1));
    (*out)->thread = mf_thread_number();
    pthread_mutex_lock(&context->small_lock);
    mf_status status = MF_PUSH(context->thread_states, *out);
    context->thread_state_count = context->thread_states.count;
    pthread_mutex_unlock(&context->small_lock);
    if (status != MF_OK)
        free(*out);
    return status;
}

static void remove_if_empty(mf_context *context, mf_thread_state *state)
{
    if (state->head || state->affinity)
        return;
    pthread_mutex_lock(&context->small_lock);
    size_t i = 0;
    while (context->thread_states.items[i] != state)
        i++;
    context->thread_states.items[i] = context->thread_states.items[--context->thread_states.count];
    context->thread_state_count = context->thread_states.count;
    pthread_mutex_unlock(&context->small_lock);
    free(state);
}

mf_scope *mf_head(mf_context *context)
{
    const mf_thread_state *state = find(context);
    mf_scope *head = state ? state->head : NULL;
    return head ? head : &context->root;
}

bool mf_has_head(mf_context *context)
{
    const mf_thread_state *state = find(context);
    return state && state->head;
}

static void move_head(mf_context *context, mf_thread_state *state, mf_scope *scope)
{
    mf_scope *old = state->head;
    state->head = mf_retain(scope);
    remove_if_empty(context, state);
    mf_release(old);
}

mf_status mf_set_head(mf_context *context, mf_scope *scope)
{
    if (scope && scope->context != context)
        return mf_fail(MF_INVALID_VALUE, "the scope belongs to another context");
    if (scope && !scope->open)
        return mf_fail(MF_INVALID_STATE, "the scope is closed");
    mf_thread_state *state;
    MF_TRY(find_or_add(context, &state));
    move_head(context, state, scope);
    return MF_OK;
}

mf_scope *mf_leave_head(mf_context *context)
{
    mf_scope *scope = mf_retain(mf_head(context));
    if (scope->depth > 0)
        move_head(context, find(context), scope->depth > 1 ? scope->parent : NULL);
    return scope;
}

mf_status mf_push_affinity(mf_context *context, mf_place *const *places, size_t count)
{
    if (count == 0 || count > MF_MAX_STREAMS)
        return mf_fail(MF_INVALID_VALUE, "an affinity has 1 to %d places, not %zu", MF_MAX_STREAMS,
                       count);
    MF_TRY(mf_check_places(places, count));
    mf_thread_state *state;
    MF_TRY(find_or_add(context, &state));
    affinity *level = mf_allocate(1, sizeof *level + count * sizeof(mf_place *));
    if (!level) {
        remove_if_empty(context, state);
        return MF_OUT_OF_MEMORY;
    }
    for (; level->count < count; level->count++)
        level->places[level->count] = mf_retain(places[level->count]);
    level->outer = state->affinity;
    state->affinity = level;
    return MF_OK;
}

static void drop_affinity(mf_thread_state *state)
{
    affinity *level = state->affinity;
    state->affinity = level->outer;
    for (size_t i = 0; i < level->count; i++)
        mf_release(level->places[i]);
    free(level);
}

mf_status mf_pop_affinity(mf_context *context)
{
    MF_TRY(mf_context_check(context));
    mf_thread_state *state = find(context);
    if (!state || !state->affinity)
        return mf_fail(MF_INVALID_STATE, "no affinity is pushed");
    drop_affinity(state);
    remove_if_empty(context, state);
    return MF_OK;
}

mf_place *const *mf_current_affinity(mf_context *context, size_t *count)
{
    const mf_thread_state *state = find(context);
    *count = state && state->affinity ? state->affinity->count : 0;
    return *count ? state->affinity->places : NULL;
}

mf_place *mf_current_place(mf_context *context)
{
    const mf_thread_state *state = find(context);
    return state && state->affinity ? state->affinity->places[0] : context->place;
}

void mf_thread_states_close(mf_context *context)
{
    while (context->thread_states.count) {
        mf_thread_state *state = context->thread_states.items[0];
        while (state->affinity)
            drop_affinity(state);
        move_head(context, state, NULL);
    }
}
