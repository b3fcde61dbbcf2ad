/* Recording. An append reserves all its room first, so it either fails with nothing changed or
 * cannot fail; a list that is reused allocates nothing. Each datum and object is retained once per
 * list. */
#include "core/tasks/list.h"

#include "base/hash.h"
#include "core/compile/kernel.h"
#include "core/device/place.h"
#include "core/state/loading.h"
#include "core/tasks/body.h"
#include "core/tasks/task_objects.h"

enum {
    OBJECTS_PER_TASK = 2,
    MAX_ITEMS = INT32_MAX
};

typedef struct mf_index_entry {
    uintptr_t key;
    uint32_t generation; /* an entry of an earlier one is vacant */
    uint32_t slot;
} mf_index_entry;

/* What an append needs at most. */
typedef struct room {
    size_t tasks;
    size_t uses;
    size_t regions;
    size_t slots;
    size_t objects;
    size_t bytes;
    size_t text;
} room;

static inline mf_index_entry *look_up(const mf_list *list, uintptr_t key)
{
    size_t at = (key ^ key >> 32) * 0x9e3779b97f4a7c15u >> 32;
    for (;; at++) {
        mf_index_entry *entry = &list->index[at & (list->index_size - 1)];
        if (entry->generation != list->generation || entry->key == key)
            return entry;
    }
}

static mf_status grow_index(mf_list *list, size_t keys)
{
    size_t size = 64;
    while (size < 2 * keys)
        size *= 2;
    mf_index_entry *old = list->index;
    size_t old_size = list->index_size;
    mf_index_entry *index;
    MF_TRY(MF_NEW(index, size));
    list->index = index;
    list->index_size = size;
    for (size_t i = 0; i < old_size; i++)
        if (old[i].generation == list->generation)
            *look_up(list, old[i].key) = old[i];
    free(old);
    return MF_OK;
}

static inline mf_status make_room(mf_list *list, room need)
{
    if (((list->uses.count + need.uses) | (list->bytes.count + need.bytes) |
         (list->text.count + need.text)) > MAX_ITEMS)
        return mf_fail(MF_OUT_OF_MEMORY, "a scope holds at most 2 GiB of arguments");
    MF_TRY(mf_allot(&list->allotment, need.tasks + mf_tasks_for_text(need.text)));
    MF_TRY(MF_RESERVE(list->tasks, need.tasks));
    MF_TRY(MF_RESERVE(list->details, need.tasks));
    MF_TRY(MF_RESERVE(list->uses, need.uses));
    MF_TRY(MF_RESERVE(list->regions, need.regions));
    MF_TRY(MF_RESERVE(list->slots, need.slots));
    MF_TRY(MF_RESERVE(list->code, need.objects));
    MF_TRY(MF_RESERVE(list->objects, need.objects));
    MF_TRY(MF_RESERVE(list->bytes, need.bytes + sizeof(uint64_t)));
    MF_TRY(MF_RESERVE(list->text, need.text));
    size_t keys = list->slots.count + list->regions.count + list->code.count + list->objects.count +
                  need.slots + need.regions + 2 * need.objects;
    return 2 * keys <= list->index_size ? MF_OK : grow_index(list, keys);
}

static inline void hold(mf_list *list, mf_objects *objects, void *object)
{
    if (!object)
        return;
    mf_index_entry *entry = look_up(list, (uintptr_t)object);
    if (entry->generation == list->generation)
        return;
    *entry = (mf_index_entry){(uintptr_t)object, list->generation, 0};
    objects->items[objects->count++] = mf_retain(object);
}

/* Equal regions of one slot share a number. Their key is a hash, with a bit that no address has. */
static uint32_t add_region(mf_list *list, uint32_t slot, const mf_region *region)
{
    uintptr_t key = (uintptr_t)1 << 63 | (uintptr_t)slot << 32 |
                    (uint32_t)mf_hash_word(region->span.first, region->span.end << 20);
    mf_index_entry *entry = look_up(list, key);
    if (entry->generation == list->generation &&
        memcmp(&list->regions.items[entry->slot - 1], region, sizeof *region) == 0)
        return entry->slot;
    list->regions.items[list->regions.count++] = *region;
    *entry = (mf_index_entry){key, list->generation, (uint32_t)list->regions.count};
    return entry->slot;
}

static inline mf_slot *add_use(mf_list *list, const mf_operand *operand, uint16_t loop_depth)
{
    mf_index_entry *entry = look_up(list, (uintptr_t)operand->datum);
    if (entry->generation != list->generation) {
        *entry = (mf_index_entry){(uintptr_t)operand->datum, list->generation,
                                  (uint32_t)list->slots.count};
        list->slots.items[list->slots.count++] =
            (mf_slot){.datum = operand->datum, .loop_depth = loop_depth};
        mf_datum_use(operand->datum);
    }
    list->uses.items[list->uses.count++] =
        (mf_use){entry->slot, operand->region ? add_region(list, entry->slot, operand->region) : 0,
                 operand->argument, operand->mode, operand->needs_value};
    mf_slot *slot = &list->slots.items[entry->slot];
    slot->needs_value |= operand->needs_value && !slot->writes;
    slot->writes |= (operand->mode & MF_WRITE) != 0;
    return slot;
}

static void note_executor(mf_list *list, mf_executor *executor)
{
    list->several_runners |= executor && list->executor && list->executor != executor;
    list->executor = executor ? executor : list->executor;
}

/* The causes (state/failure.h) of what the task itself may report. */
static uint64_t causes_of(const mf_task *task)
{
    if (task->body)
        return task->body->checks ? mf_kernel_cause(task->body->sites) : 0;
    if (task->kernel)
        return task->kernel->linkage.causes;
    return task->kind == MF_TASK_HOST ? MF_CAUSE_HOST : 0;
}

static void note_special(mf_list *list, const mf_task *task, const mf_detail *detail)
{
    list->not_in_loop |= (task->flags & MF_TASK_NOT_IN_LOOP) != 0;
    list->needs_cut |= task->kind >= MF_TASK_EXECUTOR;
    list->has_key_words |= task->kind == MF_TASK_LIBRARY && detail->object;
    list->has_loop |= task->kind == MF_TASK_WHILE || task->kind == MF_TASK_CONTROL;
    if (task->kind == MF_TASK_EXECUTOR)
        note_executor(list, ((const mf_executor_task *)detail->object)->executor);
    for (size_t i = 0; task->kind == MF_TASK_CONTROL && i < 2; i++) {
        const mf_list *body = ((const mf_control *)detail->object)->bodies[i];
        note_executor(list, body ? body->executor : NULL);
        list->several_runners |= body && body->several_runners;
        list->causes |= body ? body->causes : 0;
    }
}

/* Appends a task, for which there is room. The caller then adds its uses. */
static inline mf_detail *add_task(mf_list *list, const mf_task *model, const mf_detail *detail,
                                  const void *arguments)
{
    mf_task *task = &list->tasks.items[list->tasks.count++];
    *task = *model;
    task->first_use = (uint32_t)list->uses.count;
    task->first_byte = (uint32_t)list->bytes.count;
    if (task->byte_count)
        memcpy(list->bytes.items + list->bytes.count, arguments, task->byte_count);
    list->bytes.count += mf_round_up(task->byte_count, sizeof(uint64_t));
    hold(list, &list->code, task->kernel);
    hold(list, &list->code, task->body);
    hold(list, &list->objects, detail->object);
    if (detail->place != list->place) {
        hold(list, &list->objects, detail->place);
        list->place = list->place ? list->place : detail->place;
        list->needs_cut |=
            detail->place->device != list->place->device || mf_place_pool(detail->place);
    }
    list->has_key_words |= task->body != NULL;
    list->has_loop |= task->kernel && task->kernel->linkage.loops;
    list->causes |= causes_of(task);
    if (task->kind != MF_TASK_KERNEL)
        note_special(list, task, detail);
    list->details.items[list->details.count] = *detail;
    return &list->details.items[list->details.count++];
}

static size_t text_size(const mf_task_text *text)
{
    const char *parts[] = {text->name, text->section, text->position};
    size_t size = 0;
    for (size_t i = 0; i < MF_COUNT_OF(parts); i++)
        size += (parts[i] ? strlen(parts[i]) : 0) + 1;
    return size;
}

static uint32_t add_text(mf_list *list, const mf_task_text *text)
{
    const char *parts[] = {text->name, text->section, text->position};
    uint32_t label = (uint32_t)list->text.count + 1;
    for (size_t i = 0; i < MF_COUNT_OF(parts); i++) {
        const char *part = parts[i] ? parts[i] : "";
        size_t size = strlen(part) + 1;
        memcpy(list->text.items + list->text.count, part, size);
        list->text.count += size;
    }
    return label;
}

static mf_task_text stored_text(const mf_list *list, uint32_t label)
{
    if (!label)
        return (mf_task_text){"", "", ""};
    const char *name = list->text.items + label - 1;
    const char *section = name + strlen(name) + 1;
    return (mf_task_text){name, section, section + strlen(section) + 1};
}

mf_status mf_list_append(mf_list *list, const mf_task_request *request)
{
    const mf_task_options *options = request->options;
    mf_task_text text = {options->name, options->section, options->position};
    size_t text_bytes = text.name || text.section || text.position ? text_size(&text) : 0;
    size_t uses = request->task.use_count;
    MF_TRY(make_room(
        list, (room){1, uses, uses, uses, OBJECTS_PER_TASK, request->task.byte_count, text_bytes}));
    add_task(list, &request->task, &request->detail, request->arguments)->label =
        text_bytes ? add_text(list, &text) : 0;
    for (size_t i = 0; i < uses; i++)
        add_use(list, &request->operands[i], 0);
    return MF_OK;
}

static room room_for(const mf_list *from, size_t first, size_t count)
{
    room need = {.tasks = count};
    for (size_t i = first; i < first + count; i++) {
        mf_task_text text = stored_text(from, from->details.items[i].label);
        need.uses += from->tasks.items[i].use_count;
        need.bytes += mf_round_up(from->tasks.items[i].byte_count, sizeof(uint64_t));
        need.text += from->details.items[i].label ? text_size(&text) : 0;
    }
    need.regions = from->regions.count ? need.uses : 0;
    need.slots = mf_min(need.uses, from->slots.count);
    need.objects = mf_min(OBJECTS_PER_TASK * count, mf_max(from->code.count, from->objects.count));
    return need;
}

mf_status mf_list_extend(mf_list *list, const mf_list *from, size_t first, size_t count,
                         unsigned loops)
{
    MF_TRY(make_room(list, room_for(from, first, count)));
    for (size_t i = first; i < first + count; i++) {
        const mf_task *task = &from->tasks.items[i];
        const mf_detail *detail = &from->details.items[i];
        mf_task_text text = stored_text(from, detail->label);
        add_task(list, task, detail, from->bytes.items + task->first_byte)->label =
            detail->label ? add_text(list, &text) : 0;
        for (size_t k = task->first_use; k < task->first_use + task->use_count; k++) {
            const mf_use *use = &from->uses.items[k];
            mf_operand operand = mf_use_operand(from, use);
            uint16_t depth =
                (uint16_t)(operand.datum->closed ? from->slots.items[use->slot].loop_depth + loops
                                                 : 0);
            mf_slot *slot = add_use(list, &operand, depth);
            slot->loop_depth = (uint16_t)mf_min(slot->loop_depth, depth);
        }
    }
    return MF_OK;
}

void mf_list_clear(mf_list *list)
{
    for (size_t i = 0; i < list->slots.count; i++)
        mf_datum_unuse(list->slots.items[i].datum);
    for (size_t i = 0; i < list->code.count; i++)
        mf_release(list->code.items[i]);
    for (size_t i = 0; i < list->objects.count; i++)
        mf_release(list->objects.items[i]);
    for (size_t i = 0; i < list->parts.count; i++)
        mf_release(list->parts.items[i]);
    list->tasks.count = list->uses.count = list->regions.count = list->details.count = 0;
    list->slots.count = list->bytes.count = list->text.count = 0;
    list->code.count = list->objects.count = list->parts.count = 0;
    mf_allotment_close(&list->allotment);
    list->place = NULL;
    list->executor = NULL;
    list->causes = 0;
    list->has_loop = false;
    list->several_runners = list->needs_cut = list->not_in_loop = list->has_key_words =
        list->direct = false;
    if (++list->generation == 0) {
        memset(list->index, 0, list->index_size * sizeof *list->index);
        list->generation = 1;
    }
}

static void destroy_list(void *self)
{
    mf_list *list = self;
    mf_list_clear(list);
    void *arrays[] = {list->tasks.items,     list->uses.items,    list->regions.items,
                      list->key_words.items, list->details.items, list->slots.items,
                      list->bytes.items,     list->text.items,    list->code.items,
                      list->objects.items,   list->parts.items,   list->index};
    for (size_t i = 0; i < MF_COUNT_OF(arrays); i++)
        free(arrays[i]);
    free(list);
}

mf_status mf_list_create(mf_list **out)
{
    mf_list *list;
    MF_TRY(MF_NEW(list, 1));
    mf_object_init(&list->object, destroy_list);
    list->generation = 1;
    *out = list;
    return MF_OK;
}

mf_status mf_list_load_kernels(const mf_context *context, const mf_list *list)
{
    for (size_t i = 1; i < list->tasks.count; i++)
        if (list->tasks.items[i].kernel)
            MF_TRY(mf_kernel_request(list->tasks.items[i].kernel,
                                     list->details.items[i].place->device, true));
    for (size_t i = 0; i < list->tasks.count; i++)
        if (list->tasks.items[i].kernel)
            MF_TRY(mf_load_kernel(context, list->tasks.items[i].kernel,
                                  list->details.items[i].place->device));
    return MF_OK;
}

void mf_list_lock_eviction(const mf_list *list, int change)
{
    for (size_t i = 0; i < list->slots.count; i++)
        if (!list->slots.items[i].in_arena)
            list->slots.items[i].datum->eviction_locks += (unsigned)change;
}

const mf_slot *mf_list_find(const mf_list *list, const mf_datum *datum)
{
    const mf_index_entry *entry = list->slots.count ? look_up(list, (uintptr_t)datum) : NULL;
    return entry && entry->generation == list->generation ? &list->slots.items[entry->slot] : NULL;
}

mf_task_text mf_list_text(const mf_list *list, size_t task)
{
    static const char *const kinds[] = {"kernel", "host task", "library task", "loop",
                                        "branch", "end",       "host task",    "loop or branch"};
    const mf_task *record = &list->tasks.items[task];
    mf_task_text text = stored_text(list, list->details.items[task].label);
    if (!*text.name)
        text.name = record->body     ? record->body->name
                    : record->kernel ? record->kernel->name
                                     : kinds[record->kind];
    return text;
}

size_t mf_list_bracket_end(const mf_list *list, size_t task)
{
    for (size_t depth = 0;; task++) {
        depth += mf_opens_bracket(&list->tasks.items[task]);
        if (list->tasks.items[task].kind == MF_TASK_END && --depth == 0)
            return task;
    }
}

size_t mf_list_peers_end(const mf_list *list, size_t task)
{
    do
        task++;
    while (task < list->tasks.count && list->tasks.items[task].flags & MF_TASK_PEER);
    return task;
}

mf_status mf_spare_list(mf_context *context, mf_list **out)
{
    for (size_t i = 0; i < MF_COUNT_OF(context->spare_lists); i++)
        if (context->spare_lists[i] && (*out = atomic_exchange(&context->spare_lists[i], NULL)))
            return MF_OK;
    return mf_list_create(out);
}

void mf_recycle_list(mf_context *context, mf_list *list)
{
    /* A spare list keeps its room, which a small graph could then hold beyond any quota. */
    if (list && list->object.references == 1 && !list->allotment.quota) {
        mf_list_clear(list);
        for (size_t i = 0; i < MF_COUNT_OF(context->spare_lists) && list; i++)
            list = atomic_exchange(&context->spare_lists[i], list);
    }
    mf_release(list);
}
