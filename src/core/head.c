/* What each thread has on a context: its head and its affinity. Only a thread that has either gets
 * a record, and only that thread reads or changes it, until the context's last reference goes. */
#include "base/process.h"
#include "core/context.h"

typedef struct affinity {
    struct affinity *outer; /* owned */
    size_t count;
    mf_place *places[]; /* retained */
} affinity;

typedef struct mf_visitor {
    uint64_t thread;
    mf_scope *head;     /* retained */
    affinity *affinity; /* owned */
} mf_visitor;

static mf_visitor *find(mf_context *context)
{
    if (atomic_load_explicit(&context->visitor_count, memory_order_relaxed) == 0 || mf_forked)
        return NULL;
    uint64_t thread = mf_thread_number();
    mf_visitor *found = NULL;
    pthread_mutex_lock(&context->small_lock);
    for (size_t i = 0; i < context->visitors.count && !found; i++)
        if (context->visitors.items[i]->thread == thread)
            found = context->visitors.items[i];
    pthread_mutex_unlock(&context->small_lock);
    return found;
}

static mf_status find_or_add(mf_context *context, mf_visitor **out)
{
    MF_TRY(mf_context_check(context));
    if ((*out = find(context)))
        return MF_OK;
    MF_TRY(MF_NEW(*out, 1));
    (*out)->thread = mf_thread_number();
    pthread_mutex_lock(&context->small_lock);
    mf_status status = MF_PUSH(context->visitors, *out);
    context->visitor_count = context->visitors.count;
    pthread_mutex_unlock(&context->small_lock);
    if (status != MF_OK)
        free(*out);
    return status;
}

static void remove_if_empty(mf_context *context, mf_visitor *visitor)
{
    if (visitor->head || visitor->affinity)
        return;
    pthread_mutex_lock(&context->small_lock);
    size_t i = 0;
    while (context->visitors.items[i] != visitor)
        i++;
    context->visitors.items[i] = context->visitors.items[--context->visitors.count];
    context->visitor_count = context->visitors.count;
    pthread_mutex_unlock(&context->small_lock);
    free(visitor);
}

mf_scope *mf_head(mf_context *context)
{
    const mf_visitor *visitor = find(context);
    mf_scope *head = visitor ? visitor->head : NULL;
    return head ? head : &context->root;
}

bool mf_has_head(mf_context *context)
{
    const mf_visitor *visitor = find(context);
    return visitor && visitor->head;
}

static void move_head(mf_context *context, mf_visitor *visitor, mf_scope *scope)
{
    mf_scope *old = visitor->head;
    visitor->head = mf_retain(scope);
    remove_if_empty(context, visitor);
    mf_release(old);
}

mf_status mf_set_head(mf_context *context, mf_scope *scope)
{
    if (scope && scope->context != context)
        return mf_fail(MF_INVALID_VALUE, "the scope belongs to another context");
    if (scope && !scope->open)
        return mf_fail(MF_INVALID_STATE, "the scope is closed");
    mf_visitor *visitor;
    MF_TRY(find_or_add(context, &visitor));
    move_head(context, visitor, scope);
    return MF_OK;
}

mf_status mf_push(mf_context *context)
{
    mf_scope *scope;
    MF_TRY(mf_scope_open(mf_head(context), &scope));
    mf_status status = mf_set_head(context, scope);
    mf_release(scope);
    return status;
}

/* Moves the head to its parent, and gives the old one, retained. At the root a thread has none. */
static mf_scope *leave_head(mf_context *context)
{
    mf_scope *scope = mf_retain(mf_head(context));
    if (scope->depth > 0)
        move_head(context, find(context), scope->depth > 1 ? scope->parent : NULL);
    return scope;
}

mf_status mf_pop(mf_context *context)
{
    mf_scope *scope = leave_head(context);
    mf_status status = mf_scope_close(scope);
    mf_release(scope);
    return status;
}

mf_status mf_discard(mf_context *context)
{
    mf_scope *scope = leave_head(context);
    mf_status status = mf_scope_discard(scope);
    mf_release(scope);
    return status;
}

mf_status mf_pop_graph(mf_context *context, mf_graph **out)
{
    if (mf_head(context)->depth > 1)
        return mf_scope_to_graph(mf_head(context), out); /* which refuses, and changes nothing */
    mf_scope *scope = leave_head(context);
    mf_status status = mf_scope_to_graph(scope, out);
    mf_release(scope);
    return status;
}

mf_status mf_push_affinity(mf_context *context, mf_place *const *places, size_t count)
{
    if (count == 0 || count > MF_MAX_STREAMS)
        return mf_fail(MF_INVALID_VALUE, "an affinity has 1 to %d places, not %zu", MF_MAX_STREAMS,
                       count);
    MF_TRY(mf_check_places(places, count));
    mf_visitor *visitor;
    MF_TRY(find_or_add(context, &visitor));
    affinity *level = mf_allocate(1, sizeof *level + count * sizeof(mf_place *));
    if (!level) {
        remove_if_empty(context, visitor);
        return MF_OUT_OF_MEMORY;
    }
    for (; level->count < count; level->count++)
        level->places[level->count] = mf_retain(places[level->count]);
    level->outer = visitor->affinity;
    visitor->affinity = level;
    return MF_OK;
}

static void drop_affinity(mf_visitor *visitor)
{
    affinity *level = visitor->affinity;
    visitor->affinity = level->outer;
    for (size_t i = 0; i < level->count; i++)
        mf_release(level->places[i]);
    free(level);
}

mf_status mf_pop_affinity(mf_context *context)
{
    MF_TRY(mf_context_check(context));
    mf_visitor *visitor = find(context);
    if (!visitor || !visitor->affinity)
        return mf_fail(MF_INVALID_STATE, "no affinity is pushed");
    drop_affinity(visitor);
    remove_if_empty(context, visitor);
    return MF_OK;
}

mf_place *const *mf_current_affinity(mf_context *context, size_t *count)
{
    const mf_visitor *visitor = find(context);
    *count = visitor && visitor->affinity ? visitor->affinity->count : 0;
    return *count ? visitor->affinity->places : NULL;
}

mf_place *mf_current_place(mf_context *context)
{
    const mf_visitor *visitor = find(context);
    return visitor && visitor->affinity ? visitor->affinity->places[0] : context->place;
}

void mf_visitors_close(mf_context *context)
{
    while (context->visitors.count) {
        mf_visitor *visitor = context->visitors.items[0];
        while (visitor->affinity)
            drop_affinity(visitor);
        move_head(context, visitor, NULL);
    }
}
