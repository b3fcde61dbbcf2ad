/* The data of a variable is made, as bytes, by whoever needs it first. It gets its element type
 * when a caller takes it, which may be after launches have been recorded. The table's lock is never
 * held across a call on a context. */
#include "core/api/variables.h"

#include <inttypes.h>

#include "core/api/scope.h"
#include "core/compile/kernel.h"
#include "core/compile/module.h"
#include "core/data/data.h"
#include "core/device/abi.h"
#include "core/device/place.h"
#include "core/state/lock.h"

/* For one variable of a launch. Both are retained. */
typedef struct copies {
    mf_data *own;
    mf_data *taken; /* the caller's, if that is another copy; else NULL */
} copies;

static bool is_live(const mf_variable *entry)
{
    return !entry->data->datum->context->finalized && !entry->data->datum->detached;
}

static bool is_of(const mf_variable *entry, const mf_context *context)
{
    return entry->data->datum->context == context && is_live(entry);
}

/* With the table's lock held. */
static mf_variable *find_entry(const mf_variable_table *table, const mf_context *context,
                               const mf_symbol *symbol)
{
    for (size_t i = 0; i < table->entries.count; i++) {
        mf_variable *entry = &table->entries.items[i];
        if (entry->symbol == symbol && is_of(entry, context))
            return entry;
    }
    return NULL;
}

/* Likewise. */
static const mf_variable *find_taken(const mf_variable_table *table, const mf_context *context,
                                     const char *name)
{
    for (size_t i = 0; i < table->entries.count; i++) {
        const mf_variable *entry = &table->entries.items[i];
        if (entry->taken && is_of(entry, context) && strcmp(entry->name, name) == 0)
            return entry;
    }
    return NULL;
}

static copies look_up(mf_variable_table *table, const mf_context *context, const mf_symbol *symbol)
{
    pthread_mutex_lock(&table->lock);
    const mf_variable *own = find_entry(table, context, symbol);
    const mf_variable *taken = own && !own->taken ? find_taken(table, context, own->name) : NULL;
    copies found = {own ? mf_retain(own->data) : NULL, taken ? mf_retain(taken->data) : NULL};
    pthread_mutex_unlock(&table->lock);
    return found;
}

/* Takes over the data. A new entry takes the place of a dead one, so the table stays small. */
static mf_status add_entry(mf_variable_table *table, mf_variable entry)
{
    mf_status status = MF_OK;
    mf_retain(entry.unit);
    pthread_mutex_lock(&table->lock);
    if (!find_entry(table, entry.data->datum->context, entry.symbol)) {
        size_t index = 0;
        while (index < table->entries.count && is_live(&table->entries.items[index]))
            index++;
        if (index == table->entries.count)
            status = MF_PUSH(table->entries, (mf_variable){0});
        if (status == MF_OK) {
            mf_variable replaced = table->entries.items[index];
            table->entries.items[index] = entry;
            entry = replaced;
        }
    }
    pthread_mutex_unlock(&table->lock);
    mf_release(entry.data);
    mf_release(entry.unit);
    return status;
}

static mf_status wrap(mf_context *context, mf_device *device, mf_variable *entry)
{
    const mf_symbol *symbol = entry->symbol;
    mf_shape bytes = {.type = MF_U8, .rank = 1, .extents = {symbol->bytes}};
    mf_place *place;
    MF_TRY(mf_place_on(device, &place));
    mf_payload owner = {.pointer = mf_retain(entry->unit), .release = mf_release};
    mf_status status = mf_data_wrap(context, &bytes, symbol->address, place, &owner, &entry->data);
    mf_release(place);
    MF_TRY(status);
    mf_text name = {0};
    bool plain = mf_name_of_symbol(symbol->name, &name);
    status = mf_text_status(&name);
    if (status == MF_OK)
        status = mf_data_set_name(entry->data, plain ? mf_text_string(&name) : symbol->name);
    if (status == MF_OK && symbol->kind == MF_SYMBOL_READ_ONLY)
        status = mf_data_set_read_only(entry->data);
    mf_text_free(&name);
    if (status != MF_OK)
        mf_release(entry->data);
    else
        entry->name = mf_datum_name(entry->data->datum);
    return status;
}

static mf_status get_copies(mf_variable_table *table, mf_context *context, mf_unit *unit,
                            mf_device *device, const mf_symbol *symbol, copies *out)
{
    while (!(*out = look_up(table, context, symbol)).own) {
        mf_variable entry = {.unit = unit, .symbol = symbol};
        MF_TRY(wrap(context, device, &entry));
        MF_TRY(add_entry(table, entry));
    }
    return MF_OK;
}

/* Legal while all accesses have been to the whole, so that no position in it is recorded. */
static mf_status set_type(mf_data *data, mf_type type)
{
    mf_datum *datum = data->datum;
    MF_TRY(mf_lock(datum->context));
    if (datum->type != type) {
        datum->count = datum->count * datum->element_size / mf_type_size(type);
        datum->element_size = (uint32_t)mf_type_size(type);
        datum->type = data->shape.type = type;
        data->count = data->shape.extents[0] = datum->count;
        data->bounds = mf_region_of_view(0, &data->shape);
    }
    return mf_unlock(datum->context, MF_OK);
}

/* ---- Launching ---- */

static mf_status check_fit(const mf_symbol *symbol, const char *name, mf_type type, uint64_t bytes)
{
    if (bytes != symbol->bytes)
        return mf_fail(MF_INVALID_VALUE,
                       "the variable %s has %" PRIu64 " bytes, but the data has %" PRIu64, name,
                       symbol->bytes, bytes);
    if ((uintptr_t)symbol->address % mf_type_alignment(type))
        return mf_fail(MF_INVALID_VALUE, "the variable %s is not aligned for %s", name,
                       mf_type_name(type));
    return MF_OK;
}

static mf_status copy_in(mf_scope *scope, const mf_symbol *symbol, const copies *variable)
{
    const mf_datum *taken = variable->taken->datum;
    MF_TRY(check_fit(symbol, mf_datum_name(variable->own->datum), taken->type,
                     taken->count * taken->element_size));
    MF_TRY(set_type(variable->own, taken->type));
    return mf_data_copy(scope, variable->own, variable->taken);
}

static mf_status submit(mf_scope *scope, mf_task_request request, const mf_function *function,
                        mf_operand *operands, copies *variables)
{
    mf_kernel *kernel = request.task.kernel;
    const mf_references *uses = &function->variables;
    memcpy(operands, request.operands, request.task.use_count * sizeof *operands);
    request.operands = operands;
    for (size_t i = 0; i < uses->count; i++) {
        const mf_symbol *symbol = &function->symbols->items[uses->items[i].symbol];
        bool writes = uses->items[i].writes;
        MF_TRY(get_copies(kernel->variables, scope->context, kernel->unit,
                          request.detail.place->device, symbol, &variables[i]));
        MF_TRY(mf_operand_of(scope->context, variables[i].own, writes ? MF_READ_WRITE : MF_READ,
                             MF_NO_ARGUMENT, &operands[request.task.use_count++]));
        if (variables[i].taken)
            MF_TRY(copy_in(scope, symbol, &variables[i]));
        /* Launches of a set are unordered, but the caller cannot know that they share this
         * variable, so order them. */
        if (writes || variables[i].taken)
            request.task.flags &= (uint8_t)~MF_TASK_PEER;
    }
    MF_TRY(mf_submit(scope, &request));
    for (size_t i = 0; i < uses->count; i++) {
        if (variables[i].taken && uses->items[i].writes && !variables[i].taken->datum->read_only)
            MF_TRY(mf_data_copy(scope, variables[i].taken, variables[i].own));
    }
    return MF_OK;
}

mf_status mf_submit_with_variables(mf_scope *scope, const mf_task_request *request,
                                   const mf_function *function)
{
    size_t count = function->variables.count;
    mf_operand *operands = NULL;
    copies *variables;
    MF_TRY(MF_NEW(variables, count));
    mf_status status = MF_NEW(operands, request->task.use_count + count);
    if (status == MF_OK)
        status = submit(scope, *request, function, operands, variables);
    for (size_t i = 0; i < count; i++) {
        mf_release(variables[i].own);
        mf_release(variables[i].taken);
    }
    free(variables);
    free(operands);
    return status;
}

/* ---- Taking a variable as data ---- */

static mf_status find_symbol(const mf_symbols *symbols, const char *name, const mf_symbol **out)
{
    mf_text names = {0};
    *out = NULL;
    for (size_t i = 0; i < symbols->count && !*out; i++) {
        const mf_symbol *symbol = &symbols->items[i];
        mf_text plain = {0};
        if (symbol->kind == MF_SYMBOL_CODE || !symbol->address)
            continue;
        bool has_name = mf_name_of_symbol(symbol->name, &plain);
        if (strcmp(symbol->name, name) == 0 ||
            (has_name && strcmp(mf_text_string(&plain), name) == 0))
            *out = symbol;
        else if (has_name)
            mf_text_format(&names, "%s%s", names.count ? ", " : "", mf_text_string(&plain));
        names.failed |= plain.failed;
        mf_text_free(&plain);
    }
    mf_status status = mf_text_status(&names);
    if (status == MF_OK && !*out)
        status = mf_fail(MF_INVALID_VALUE,
                         "the module has no variable named %s; it has %s (a compiler may drop "
                         "one that is static or const, and a compressed fatbin shows none)",
                         name, names.count ? names.items : "none");
    mf_text_free(&names);
    return status;
}

static mf_status check_shape(const mf_symbol *symbol, const char *name, const mf_shape *shape)
{
    if (shape->type == MF_TOKEN || !mf_type_name(shape->type) || shape->rank > MF_MAX_RANK)
        return mf_fail(MF_INVALID_VALUE,
                       "a variable needs an element type, and at most %d dimensions", MF_MAX_RANK);
    uint64_t bytes = mf_type_size(shape->type);
    for (size_t k = 0; k < shape->rank; k++) {
        if (__builtin_mul_overflow(bytes, shape->extents[k], &bytes))
            return mf_fail(MF_INVALID_VALUE, "the size of the data for %s overflows", name);
    }
    return check_fit(symbol, name, shape->type, bytes);
}

/* Marks the entry, unless it was taken with another type before. Gives that type. */
static mf_type take(mf_variable_table *table, const mf_context *context, const mf_symbol *symbol,
                    mf_type type)
{
    pthread_mutex_lock(&table->lock);
    mf_variable *entry = find_entry(table, context, symbol);
    if (entry && !entry->taken)
        entry->type = type;
    if (entry) {
        entry->taken = true;
        type = entry->type;
    }
    pthread_mutex_unlock(&table->lock);
    return type;
}

mf_status mf_module_variable(mf_module *module, mf_context *context, const char *name,
                             const mf_shape *shape, mf_data **out)
{
    if (!module || !context || !name || !shape || !out)
        return mf_fail(MF_INVALID_VALUE, "a variable needs a module, a context, a name, a shape, "
                                         "and a place for the result");
    mf_device *device = context->place->device;
    mf_variable_table *table;
    mf_unit *unit;
    mf_image *image;
    const mf_symbol *symbol;
    copies variable;
    MF_TRY(mf_context_check(context));
    mf_module_parts(module, &unit, &table);
    MF_TRY(mf_unit_image(unit, device, &image));
    MF_TRY(find_symbol(device->backend->symbols(image), name, &symbol));
    MF_TRY(check_shape(symbol, name, shape));
    MF_TRY(get_copies(table, context, unit, device, symbol, &variable));
    mf_type type = take(table, context, symbol, shape->type);
    mf_status status = type == shape->type
                           ? set_type(variable.own, type)
                           : mf_fail(MF_INVALID_VALUE, "the variable %s is %s data already, not %s",
                                     name, mf_type_name(type), mf_type_name(shape->type));
    if (status == MF_OK)
        status = mf_data_reshape(variable.own, shape->rank, shape->extents, out);
    mf_release(variable.own);
    mf_release(variable.taken);
    return status;
}
