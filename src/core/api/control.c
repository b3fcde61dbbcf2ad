/* Closing scopes as loops and branches. A body that a conditional node can hold is recorded inline,
 * between brackets, with one-thread steps that set the condition. Any other becomes one task that
 * the host drives. Either is put together in a scope of its own, so the parent gets all or nothing.
 */
#include "base/element_types.h"
#include "core/api/builtin.h"
#include "core/api/device_loop.h"
#include "core/api/scope.h"
#include "core/api/unroll.h"
#include "core/data/data.h"
#include "core/device/place.h"
#include "core/lower/loop_choice.h"
#include "core/schedule/submit.h"
#include "core/state/thread.h"
#include "core/tasks/task_objects.h"

enum {
    MAX_COPIED_BULK = 3 << 10 /* so that one kernel can still hold all copies of a loop's tasks */
};

static mf_status check_scalar(const mf_context *context, const mf_data *data, mf_mode mode,
                              const char *what)
{
    mf_operand operand;
    mf_status status = mf_operand_of(context, data, mode, MF_NO_ARGUMENT, &operand);
    if (status != MF_OK)
        return mf_fail(status, "the %s: %s", what, mf_last_error());
    if (mf_type_is_record(data->shape.type))
        return mf_fail(MF_INVALID_VALUE, "the %s must be a number, not %s", what,
                       mf_type_name(data->shape.type));
    return data->count == 1 ? MF_OK : mf_fail(MF_INVALID_VALUE, "the %s must be a scalar", what);
}

/* The first arm may change the condition, so the second reads a copy. */
static mf_status record_device_branch(mf_scope *scope, mf_place *place, mf_list *const *arms,
                                      mf_data *condition, mf_data *flag)
{
    for (size_t i = 0; i < 2; i++) {
        if (!arms[i] || arms[i]->tasks.count == 0)
            continue;
        MF_TRY(mf_branch_step(scope, place, flag, condition, i == 1));
        MF_TRY(mf_add_bracket(scope, place, MF_TASK_IF, flag));
        MF_TRY(mf_scope_extend(scope, arms[i], 1, 0));
        MF_TRY(mf_add_bracket(scope, place, MF_TASK_END, NULL));
        condition = flag;
    }
    return MF_OK;
}

static void destroy_control(void *self)
{
    mf_control *control = self;
    mf_release(control->bodies[0]);
    mf_release(control->bodies[1]);
    mf_release(control->counter);
    mf_release(control->condition);
    free(control);
}

typedef MF_ARRAY(mf_operand) operand_array;

static mf_status add_scalar(operand_array *operands, const mf_data *data, mf_mode mode)
{
    return data ? MF_PUSH(*operands, (mf_operand){data->datum, data->region, MF_NO_ARGUMENT, mode,
                                                  mode == MF_READ})
                : MF_OK;
}

/* Lists the accesses in the order of the first iteration, which decides what must have been written
 * beforehand. */
static mf_status gather_operands(mf_context *context, mf_control *control, operand_array *operands)
{
    MF_TRY(add_scalar(operands, control->counter, MF_WRITE));
    MF_TRY(add_scalar(operands, control->until ? NULL : control->condition, MF_READ));
    for (size_t i = 0; i < 2; i++) {
        mf_list *body = control->bodies[i];
        if (body)
            MF_TRY(mf_prepare_list(context, body, false));
        for (size_t k = 0; body && k < body->uses.count; k++) {
            MF_TRY(MF_PUSH(*operands, mf_use_operand(body, &body->uses.items[k])));
            operands->items[operands->count - 1].argument = MF_NO_ARGUMENT;
        }
    }
    return add_scalar(operands, control->until ? control->condition : NULL, MF_READ);
}

static mf_status record_host_driven(mf_scope *scope, mf_place *place, mf_list *const *bodies,
                                    const mf_loop *loop)
{
    mf_control *control;
    MF_TRY(MF_NEW(control, 1));
    *control = (mf_control){.bodies = {mf_retain(bodies[0]), mf_retain(bodies[1])},
                            .counter = mf_retain(loop->counter),
                            .condition = mf_retain(loop->condition),
                            .max = loop->max,
                            .until = loop->until};
    mf_object_init(&control->object, destroy_control);
    operand_array operands = {0};
    mf_task_options options = {.name = loop->counter ? "loop" : "branch",
                               .section = mf_this_thread.section};
    mf_status status = gather_operands(scope->context, control, &operands);
    /* Append directly, without mf_submit: it would refuse the bodies' temps, which are closed by
     * now. They were checked when the bodies were recorded. */
    if (status == MF_OK)
        status = mf_list_append(scope->list,
                                &(mf_task_request){.task = {.kind = MF_TASK_CONTROL,
                                                            .use_count = (uint32_t)operands.count},
                                                   .detail = {.place = place, .object = control},
                                                   .options = &options,
                                                   .operands = operands.items});
    if (status == MF_OK && loop->counter && loop->counter->datum->temp)
        loop->counter->datum->written = true;
    free(operands.items);
    mf_release(control);
    return status;
}

/* Whether one conditional node can hold the bodies. Also chooses the place for the kernels that set
 * the condition. */
static bool fits_device(mf_context *context, mf_list *const *bodies, mf_place **place)
{
    *place = NULL;
    bool fits = !context->check;
    for (size_t i = 0; i < 2; i++) {
        if (!bodies[i] || !bodies[i]->place)
            continue;
        fits = fits && !bodies[i]->needs_cut && !bodies[i]->not_in_loop &&
               (!*place || (*place)->device == bodies[i]->place->device);
        *place = bodies[i]->place;
    }
    *place = *place && !mf_place_pool(*place) ? *place : context->place;
    return fits;
}

static bool list_writes(const mf_list *list, const mf_data *data)
{
    for (size_t i = 0; i < list->uses.count; i++) {
        mf_operand operand = mf_use_operand(list, &list->uses.items[i]);
        if (operand.datum == data->datum && operand.mode & MF_WRITE &&
            mf_regions_overlap(operand.region, data->region))
            return true;
    }
    return false;
}

/* Whether copies of the body would fuse, and are small enough to compile together. */
static bool is_element_wise(const mf_list *body)
{
    for (const mf_task *task = body->tasks.items; task < body->tasks.items + body->tasks.count;
         task++) {
        mf_piece piece = {.body = task->body, .words = mf_task_words(body, task)};
        mf_piece first = {.body = body->tasks.items->body,
                          .words = mf_task_words(body, body->tasks.items)};
        if (!task->body || task->body->reduction || task->body->scan || task->body->traits.loops ||
            mf_bulk(task->body) > MAX_COPIED_BULK || !mf_same_range(&first, &piece))
            return false;
        for (size_t i = 0; i < task->body->slot_count; i++) {
            const mf_parameter_layout *slot = &task->body->slots[i];
            if (slot->parameter.kind == MF_BODY_ARRAY && !mf_is_serial(&piece) &&
                body->slots.items[body->uses.items[task->first_use + slot->operand].slot].writes)
                return false;
        }
    }
    return true;
}

/* A loop that lowering will make one kernel gains by being unrolled only if its copies fuse. */
static bool stays_rolled(const mf_list *body, const mf_loop *loop, const mf_device *device)
{
    bool copies_fuse = is_element_wise(body) && !mf_list_find(body, loop->counter->datum);
    return mf_choose_loop(body, 0, body->tasks.count, device, &(mf_loop_choice){0}) &&
           (loop->condition || (loop->max > 1 && !copies_fuse));
}

/* Records a loop, or a branch if `loop->counter` is NULL. */
static mf_status record(mf_scope *scope, mf_list *const *bodies, const mf_loop *loop)
{
    mf_context *context = scope->context;
    mf_place *place;
    mf_device_state *device_state;
    /* A device loop counts in the counter itself, so a body that writes that would escape `max`. */
    bool fits = fits_device(context, bodies, &place) &&
                !(loop->counter && list_writes(bodies[0], loop->counter));
    MF_TRY(mf_device_state_open(context, place, &device_state));
    if (loop->counter && loop->max == 0)
        return mf_fill(scope, place, loop->counter, &loop->max);
    bool reshapes = loop->counter && fits && context->optimize;
    bool unrolls = reshapes && mf_can_unroll(bodies[0], loop) &&
                   (!context->host_loops || mf_unrolls_whole(bodies[0], loop));
    context->loops_unrolled += unrolls;
    if (unrolls && (context->host_loops || !stays_rolled(bodies[0], loop, place->device)))
        return mf_unroll(scope, place, bodies[0], loop);
    if (!fits || (loop->counter && context->host_loops))
        return record_host_driven(scope, place, bodies, loop);
    if (loop->counter)
        return mf_record_device_loop(scope, place, bodies[0], loop, 1);
    mf_data *flag;
    MF_TRY(mf_data_temp(scope, &(mf_shape){.type = MF_I32}, &flag));
    mf_status status = record_device_branch(scope, place, bodies, loop->condition, flag);
    mf_release(flag);
    return status;
}

static mf_status close_as(mf_scope *parent, mf_list *const *bodies, const mf_loop *loop,
                          uint64_t recorded)
{
    mf_scope *scope;
    MF_TRY(mf_scope_open(parent, &scope));
    mf_scope_set_quota(scope, bodies[0]->allotment.quota);
    mf_status status = record(scope, bodies, loop);
    scope->recorded = recorded;
    if (status == MF_OK)
        status = mf_scope_close(scope);
    mf_release(scope);
    return status;
}

static mf_status check_loop(const mf_context *context, const mf_loop *loop)
{
    MF_TRY(MF_CHECK_RESERVED(loop));
    MF_TRY(check_scalar(context, loop->counter, MF_WRITE, "loop's counter"));
    if (loop->counter->shape.type != MF_I64)
        return mf_fail(MF_INVALID_VALUE, "the loop's counter must be an i64");
    if (!loop->condition && loop->until)
        return mf_fail(MF_INVALID_VALUE, "a loop that runs until a condition holds needs one");
    return loop->condition ? check_scalar(context, loop->condition, MF_READ, "loop's condition")
                           : MF_OK;
}

mf_status mf_scope_close_loop(mf_scope *body, const mf_loop *loop)
{
    mf_list *bodies[2] = {NULL, NULL};
    MF_TRY(mf_scope_take(body, &bodies[0]));
    mf_status status = check_loop(body->context, loop);
    if (status == MF_OK)
        status = close_as(body->parent, bodies, loop, body->recorded);
    mf_recycle_list(body->context, bodies[0]);
    return status;
}

mf_status mf_scope_close_branch(mf_scope *yes, mf_scope *no, mf_data *condition)
{
    mf_list *bodies[2] = {NULL, NULL};
    mf_status status = mf_scope_take(yes, &bodies[0]);
    mf_status second = no ? mf_scope_take(no, &bodies[1]) : MF_OK;
    status = second == MF_OK ? status : second;
    if (status == MF_OK && no && no->parent != yes->parent)
        status = mf_fail(MF_INVALID_VALUE, "the arms of a branch must have one parent");
    if (status == MF_OK)
        status = check_scalar(yes->context, condition, MF_READ, "branch's condition");
    if (status == MF_OK)
        status = close_as(yes->parent, bodies, &(mf_loop){.condition = condition},
                          yes->recorded + (no ? no->recorded : 0));
    mf_recycle_list(yes->context, bodies[0]);
    mf_recycle_list(yes->context, bodies[1]);
    return status;
}
