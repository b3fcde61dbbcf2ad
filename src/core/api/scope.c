/* Opening, recording into and closing scopes. A plain child is flattened into its parent. */
#include "core/api/scope.h"

#include <sched.h>

#include "base/process.h"
#include "core/data/data.h"
#include "core/device/place.h"
#include "core/schedule/submit.h"

const mf_task_options mf_no_options;

static void enter(mf_scope *scope)
{
    while (atomic_flag_test_and_set_explicit(&scope->busy, memory_order_acquire))
        sched_yield();
}

static mf_status leave(mf_scope *scope, mf_status status)
{
    atomic_flag_clear_explicit(&scope->busy, memory_order_release);
    return status;
}

static mf_status refuse_closed(void)
{
    return mf_fail(MF_INVALID_STATE, "the scope is closed");
}

static void count_tasks(mf_scope *scope, uint64_t count)
{
    uint64_t before = atomic_load_explicit(&scope->task_count, memory_order_relaxed);
    atomic_store_explicit(&scope->task_count, before + count, memory_order_relaxed);
}

/* Gives NULL if the scope was closed already. */
static mf_list *close_once(mf_scope *scope)
{
    enter(scope);
    mf_list *list = scope->list;
    scope->list = NULL;
    scope->open = false;
    leave(scope, MF_OK);
    if (!list)
        return NULL;
    pthread_mutex_lock(&scope->context->small_lock);
    mf_chain_remove(&scope->parent->children, &scope->in_parent);
    pthread_mutex_unlock(&scope->context->small_lock);
    for (size_t i = 0; i < scope->temps.count; i++) {
        scope->temps.items[i]->closed = true;
        mf_datum_free(scope->temps.items[i]);
        mf_release(scope->temps.items[i]);
    }
    return list;
}

static void destroy_scope(void *self)
{
    mf_scope *scope = self;
    if (mf_forked)
        return;
    mf_recycle_list(scope->context, close_once(scope));
    mf_release(scope->parent);
    mf_release(scope->quota);
    free(scope->temps.items);
    free(scope);
}

void mf_scope_set_quota(mf_scope *scope, mf_quota *quota)
{
    if (!quota || scope->quota)
        return;
    scope->quota = mf_retain(quota);
    scope->list->allotment = (mf_allotment){mf_retain(quota), MF_QUOTA_TASKS, 0};
}

mf_status mf_scope_open(mf_scope *parent, mf_scope **out)
{
    mf_context *context = parent->context;
    MF_TRY(mf_context_check(context));
    if (!parent->open)
        return refuse_closed();
    if (parent->depth == MF_MAX_DEPTH)
        return mf_fail(MF_INVALID_STATE, "scopes nest at most %d deep", MF_MAX_DEPTH);
    mf_scope *scope;
    MF_TRY(MF_NEW(scope, 1));
    if (mf_spare_list(context, &scope->list) != MF_OK) {
        free(scope);
        return MF_OUT_OF_MEMORY;
    }
    mf_object_init(&scope->object, destroy_scope);
    scope->context = context;
    scope->parent = mf_retain(parent);
    scope->depth = parent->depth + 1;
    atomic_init(&scope->open, true);
    mf_scope_set_quota(scope, parent->quota);
    pthread_mutex_lock(&context->small_lock);
    mf_chain_insert(&parent->children, &scope->in_parent, NULL);
    pthread_mutex_unlock(&context->small_lock);
    *out = scope;
    return MF_OK;
}

mf_status mf_scope_admit(mf_scope *scope, const mf_task_options *options, mf_place **place)
{
    mf_device_state *device_state;
    MF_TRY(mf_context_check(scope->context));
    if (!atomic_load_explicit(&scope->open, memory_order_relaxed))
        return refuse_closed();
    MF_TRY(MF_CHECK_RESERVED(options));
    *place = options->place ? options->place : mf_current_place(scope->context);
    if ((*place)->kind == MF_PLACE_DEVICE && (*place)->member < 0 &&
        scope->context->device_states[(*place)->device->index])
        return MF_OK;
    return mf_device_state_open(scope->context, *place, &device_state);
}

/* A temp is private, so its tasks run in the order of their recording and can be checked now. */
mf_status mf_check_temps(const mf_scope *scope, const mf_operand *operands, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const mf_datum *datum = operands[i].datum;
        const mf_scope *owner = scope;
        while (datum->temp && owner && owner != datum->scope)
            owner = owner->parent;
        if (!owner)
            return mf_fail(MF_INVALID_VALUE, "%s is a temp of another scope",
                           mf_datum_label(datum).text);
        if (datum->temp && operands[i].needs_value)
            MF_TRY(mf_check_written(datum));
    }
    return MF_OK;
}

static bool list_uses(const mf_list *list, const mf_operand *operand)
{
    size_t count = mf_list_find(list, operand->datum) ? list->uses.count : 0;
    for (size_t i = 0; i < count; i++) {
        mf_operand other = mf_use_operand(list, &list->uses.items[i]);
        if (other.datum == operand->datum && mf_regions_overlap(other.region, operand->region))
            return true;
    }
    return false;
}

bool mf_scope_uses(mf_scope *scope, const mf_operand *operand)
{
    bool found = false;
    for (; scope->depth > 0 && !found; scope = scope->parent) {
        enter(scope);
        found = scope->list && list_uses(scope->list, operand);
        leave(scope, MF_OK);
    }
    return found;
}

mf_status mf_submit(mf_scope *scope, const mf_task_request *request)
{
    bool temps = false;
    for (size_t i = 0; i < request->task.use_count; i++)
        temps |= request->operands[i].datum->temp;
    if (temps)
        MF_TRY(mf_check_temps(scope, request->operands, request->task.use_count));
    if (scope->depth == 0)
        return mf_submit_task(scope->context, request);
    enter(scope);
    mf_status status = scope->list ? mf_list_append(scope->list, request) : refuse_closed();
    if (status != MF_OK)
        return leave(scope, status);
    count_tasks(scope, 1);
    scope->recorded++;
    for (size_t i = 0; temps && i < request->task.use_count; i++)
        if (request->operands[i].datum->temp && request->operands[i].mode & MF_WRITE)
            request->operands[i].datum->written = true;
    return leave(scope, MF_OK);
}

mf_status mf_scope_extend(mf_scope *scope, const mf_list *list, unsigned loops, uint64_t count)
{
    enter(scope);
    if (!scope->list)
        return leave(scope, mf_fail(MF_INVALID_STATE, "the enclosing scope is closed"));
    mf_status status = mf_list_extend(scope->list, list, 0, list->tasks.count, loops);
    if (status == MF_OK)
        count_tasks(scope, count);
    return leave(scope, status);
}

mf_status mf_data_temp(mf_scope *scope, const mf_shape *shape, mf_data **out)
{
    mf_data *data;
    MF_TRY(mf_data_create(scope->context, shape, &data));
    if (scope->depth > 0) {
        enter(scope);
        mf_status status = scope->list ? mf_allot(&scope->list->allotment, 1) : refuse_closed();
        if (status == MF_OK)
            status = MF_PUSH(scope->temps, data->datum);
        if (status == MF_OK) {
            mf_retain(data->datum);
            data->datum->temp = true;
            data->datum->scope = scope;
        }
        if (leave(scope, status) != MF_OK) {
            mf_release(data);
            return status;
        }
    }
    *out = data;
    return MF_OK;
}

mf_status mf_scope_take(mf_scope *scope, mf_list **out)
{
    MF_TRY(mf_check_process());
    if (scope->depth == 0) {
        MF_TRY(mf_context_check(scope->context));
        return mf_fail(MF_INVALID_STATE, "no scope is open: the root cannot be popped");
    }
    *out = close_once(scope);
    if (!*out)
        return refuse_closed();
    mf_status status = mf_context_check(scope->context);
    if (status != MF_OK) {
        mf_release(*out);
        *out = NULL;
    }
    return status;
}

mf_status mf_scope_close_direct(mf_scope *scope, uint64_t count)
{
    mf_list *list;
    MF_TRY(mf_scope_take(scope, &list));
    mf_context *context = scope->context;
    list->direct = true;
    mf_status status = MF_OK;
    if (scope->depth > 1)
        status = mf_scope_extend(scope->parent, list, 0, count);
    else if (!context->has_event_loop)
        status = mf_list_load_kernels(context, list);
    if (scope->depth == 1 && status == MF_OK)
        status = mf_submit_list(context, list, NULL, NULL);
    context->tasks_recorded += status == MF_OK ? count : 0;
    mf_recycle_list(context, list);
    return status;
}

mf_status mf_scope_close(mf_scope *scope)
{
    mf_list *list;
    MF_TRY(mf_scope_take(scope, &list));
    mf_context *context = scope->context;
    context->tasks_recorded += scope->recorded;
    mf_status status = scope->depth > 1 ? mf_scope_extend(scope->parent, list, 0, 1)
                                        : mf_prepare_list(context, list, true);
    if (scope->depth == 1 && status == MF_OK)
        status = mf_submit_list(context, list, NULL, NULL);
    mf_recycle_list(context, list);
    return status;
}

mf_status mf_scope_discard(mf_scope *scope)
{
    MF_TRY(mf_check_process());
    if (scope->depth == 0)
        return mf_fail(MF_INVALID_STATE, "no scope is open: the root cannot be discarded");
    mf_list *list = close_once(scope);
    if (!list)
        return refuse_closed();
    mf_recycle_list(scope->context, list);
    return MF_OK;
}

size_t mf_scope_children(mf_scope *scope, mf_scope **out, size_t capacity)
{
    size_t count = 0;
    if (mf_forked)
        return 0;
    pthread_mutex_lock(&scope->context->small_lock);
    for (mf_link *link = scope->children.first; link; link = link->next) {
        mf_scope *child = MF_MEMBER(link, mf_scope, in_parent);
        if (count >= capacity)
            count++;
        else if (mf_try_retain(child))
            out[count++] = child;
    }
    pthread_mutex_unlock(&scope->context->small_lock);
    return count;
}

mf_scope *mf_root(mf_context *context)
{
    return &context->root;
}

mf_context *mf_scope_context(const mf_scope *scope)
{
    return scope->context;
}

mf_scope *mf_scope_parent(const mf_scope *scope)
{
    return scope->parent;
}

bool mf_scope_is_open(const mf_scope *scope)
{
    return scope->open;
}

size_t mf_scope_depth(const mf_scope *scope)
{
    return scope->depth;
}

uint64_t mf_scope_task_count(const mf_scope *scope)
{
    return scope->task_count;
}

mf_scope *mf_scope_retain(mf_scope *scope)
{
    return mf_retain(scope);
}

void mf_scope_release(mf_scope *scope)
{
    mf_release(scope);
}
