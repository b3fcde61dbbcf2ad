#include "core/execute/describe.h"

#include <inttypes.h>

#include "core/device/place.h"
#include "core/streams/timeline.h"
#include "core/tasks/joint_mapping.h"
#include "core/tasks/linkage.h"

/* The tasks of one launch. */
typedef struct group {
    const mf_list *list;
    size_t first;
    size_t end;
    const mf_launch_shape *shape;
    const mf_temp_placement *placements; /* NULL outside a graph */
    bool is_loop;
} group;

/* Appends an item to those in `text` from `from` on, unless it is empty or among them. */
static void put_once(mf_text *text, size_t from, const char *separator, const char *item,
                     size_t length)
{
    const char *at = mf_text_string(text) + from;
    while (*at && length) {
        const char *end = strstr(at, separator);
        end = end ? end : at + strlen(at);
        if ((size_t)(end - at) == length && memcmp(at, item, length) == 0)
            return;
        at = *end ? end + strlen(separator) : end;
    }
    mf_text_put(text, length && text->count > from ? separator : "");
    mf_text_append(text, item, length);
}

/* ---- Bytes ---- */

/* Of an element parameter, only the range is reached. */
static uint64_t bytes_of_use(const mf_list *list, const mf_task *task, size_t operand)
{
    mf_operand access = mf_use_operand(list, &list->uses.items[task->first_use + operand]);
    uint64_t count = access.region ? mf_region_count(access.region) : access.datum->count;
    for (size_t i = 0; task->body && i < task->body->slot_count; i++)
        if (task->body->slots[i].parameter.kind == MF_BODY_ELEMENT &&
            task->body->slots[i].operand == operand)
            count = mf_task_words(list, task)[MF_WORD_TOTAL];
    return count * access.datum->element_size;
}

/* The modes in which the uses before `use` reach its elements. */
static unsigned earlier_modes(const mf_list *list, const mf_use *first, const mf_use *use)
{
    const mf_region *region = mf_use_region(list, use);
    unsigned modes = 0;
    for (const mf_use *other = first; other < use; other++) {
        const mf_region *seen = mf_use_region(list, other);
        if (other->slot == use->slot &&
            (!seen || (region && memcmp(seen, region, sizeof *seen) == 0)))
            modes |= other->mode;
    }
    return modes;
}

/* The least that the launch moves: each view is read once and written once at most, and a value
 * that an earlier task of the group left is not read. */
static uint64_t count_bytes(const group *self)
{
    const mf_list *list = self->list;
    size_t first_use = list->tasks.items[self->first].first_use;
    uint64_t bytes = 0;
    for (size_t index = self->first; index < self->end; index++) {
        const mf_task *task = &list->tasks.items[index];
        for (size_t i = 0; i < task->use_count; i++) {
            const mf_use *use = &list->uses.items[task->first_use + i];
            bool is_gate = task->body && use->argument == MF_GATE_ARGUMENT;
            if (is_gate || (self->placements && self->placements[use->slot].elided))
                continue;
            unsigned earlier = earlier_modes(list, &list->uses.items[first_use], use);
            bool reads = (task->body ? use->needs_value : use->mode & MF_READ) && !earlier;
            bool writes = use->mode & MF_WRITE && !(earlier & MF_WRITE);
            bytes += bytes_of_use(list, task, i) * (reads + writes);
        }
    }
    return bytes;
}

/* ---- The mapping ---- */

/* Joins the tasks' mappings as fusion did. A piece of more dimensions than the first is a tail, as
 * is one after a scan. */
static mf_mapping joint_mapping(const group *self)
{
    mf_joint_mapping joint = {0};
    const mf_body *lead = NULL;
    for (size_t i = self->first; i < self->end; i++) {
        const mf_task *task = &self->list->tasks.items[i];
        mf_piece piece = {.body = task->body, .words = mf_task_words(self->list, task)};
        (void)mf_join_mapping(&joint, &piece,
                              joint.mapping.scans || (lead && task->body->rank > lead->rank));
        lead = lead || mf_is_serial(&piece) ? lead : task->body;
    }
    return joint.mapping;
}

static void describe_mapping(mf_mapping mapping, mf_text *out)
{
    unsigned threads = 1U << mapping.threads;
    unsigned side = 1U << mapping.side;
    switch ((mf_layout)mapping.layout) {
    case MF_SERIAL:
        mf_text_put(out, "one thread");
        break;
    case MF_ROWS:
        mf_text_put(out, "a stretch of the range per core");
        break;
    case MF_LINE:
    case MF_TILES:
        if (mapping.unroll * mapping.width > 1)
            mf_text_format(out, "%u indices per thread", (unsigned)mapping.unroll * mapping.width);
        else
            mf_text_put(out, "a thread per index");
        if (mapping.width > 1)
            mf_text_put(out, ", wide loads");
        if (mapping.layout == MF_TILES)
            mf_text_format(out, ", tiles of %u x %u threads", threads / side, side);
        break;
    case MF_TRANSPOSED:
        mf_text_format(out, "transposed in squares of %u x %u", side, side);
        break;
    case MF_ALONG:
    case MF_ACROSS:
        mf_text_format(out, "%u threads share each loop", threads / side);
        if (mapping.blocks)
            mf_text_format(out, " in each of %u blocks", 1U << mapping.blocks);
        mf_text_put(out, mapping.layout == MF_ALONG ? ", along it" : ", across indices");
        break;
    case MF_RAGGED:
        mf_text_format(out, "%u threads share the loops of %u indices", threads, side);
        break;
    }
    if (mapping.scans)
        mf_text_put(out, ", scanned in one pass");
    if (mapping.binned)
        mf_text_put(out, ", atomics kept per block");
}

static void describe_shape(const mf_launch_shape *shape, mf_text *out)
{
    mf_text_format(out, "%" PRIu64 " blocks of %u threads",
                   (uint64_t)shape->grid[0] * shape->grid[1] * shape->grid[2],
                   shape->block[0] * shape->block[1] * shape->block[2]);
}

static void describe_loop(const mf_launch_shape *shape, mf_text *out)
{
    mf_text_put(out, "a loop as one kernel, ");
    if (shape->block[0] == 1)
        mf_text_format(out, "on %u core%s", shape->grid[0], shape->grid[0] > 1 ? "s" : "");
    else if (!mf_needs_residency(shape))
        mf_text_format(out, "in one block of %u threads", shape->block[0]);
    else
        mf_text_format(out, "in a %s of %u blocks of %u threads",
                       shape->cooperative ? "cooperative grid" : "cluster", shape->grid[0],
                       shape->block[0]);
}

/* ---- Texts ---- */

/* The sections that hold all the tasks, and then as one the next section of each. */
static void describe_section(const group *self, mf_text *out)
{
    const char *first = mf_list_text(self->list, self->first).section;
    size_t shared = strlen(first);
    for (size_t i = self->first + 1; i < self->end; i++) {
        const char *own = mf_list_text(self->list, i).section;
        while (shared && (strncmp(own, first, shared) != 0 || !strchr("\n", own[shared])))
            while (--shared && first[shared] != '\n')
                continue;
    }
    mf_text_append(out, first, shared);
    size_t from = 0;
    for (size_t i = self->first; i < self->end && !out->failed; i++) {
        const char *rest = mf_list_text(self->list, i).section + shared;
        if (shared && *rest && !from) {
            mf_text_put(out, "\n");
            from = out->count;
        }
        rest += shared && *rest;
        if (*rest)
            put_once(out, from, " + ", rest, strcspn(rest, "\n"));
    }
}

/* Each name once, with the number of its tasks. An unrolled loop repeats them. */
static void describe_names(const group *self, mf_text *out)
{
    mf_text_put(out, self->is_loop ? "loop" : "");
    for (size_t i = self->first; i < self->end; i++) {
        const char *name = mf_list_text(self->list, i).name;
        size_t earlier = 0;
        size_t count = 0;
        for (size_t k = self->first; k < self->end; k++) {
            bool same = strcmp(mf_list_text(self->list, k).name, name) == 0;
            earlier += same && k < i;
            count += same && !(self->is_loop && mf_steers(&self->list->tasks.items[k]));
        }
        if (earlier || count == 0)
            continue;
        mf_text_format(out, "%s%s", out->count ? " + " : "", name);
        if (count > 1)
            mf_text_format(out, " x%zu", count);
    }
}

static void describe_task(const mf_list *list, size_t index, mf_text *texts)
{
    const mf_body *body = list->tasks.items[index].body;
    mf_task_text text = mf_list_text(list, index);
    bool in_lua = body && !body->prepares && !body->sets_condition;
    const char *where = in_lua ? body->name : text.position;
    put_once(&texts[MF_ACTIVITY_WHERE], 0, ", ", where, strlen(where));
    for (const char *hint = body ? body->hints : ""; *hint;) {
        size_t length = strcspn(hint, "\n");
        put_once(&texts[MF_ACTIVITY_HINTS], 0, "\n", hint, length);
        hint += length + (hint[length] != '\0');
    }
}

static mf_status describe(const group *self, mf_activity **out)
{
    const mf_task *first = &self->list->tasks.items[self->first];
    mf_text texts[MF_ACTIVITY_TEXTS] = {{0}};
    for (size_t i = self->first; i < self->end; i++)
        describe_task(self->list, i, texts);
    describe_names(self, &texts[MF_ACTIVITY_NAME]);
    describe_section(self, &texts[MF_ACTIVITY_SECTION]);
    if (self->is_loop)
        describe_loop(self->shape, &texts[MF_ACTIVITY_MAPPING]);
    else if (first->body)
        describe_mapping(joint_mapping(self), &texts[MF_ACTIVITY_MAPPING]);
    else if (first->kind == MF_TASK_KERNEL)
        describe_shape(self->shape, &texts[MF_ACTIVITY_MAPPING]);

    const char *strings[MF_ACTIVITY_TEXTS];
    mf_status status = MF_OK;
    for (size_t i = 0; i < MF_ACTIVITY_TEXTS; i++) {
        strings[i] = texts[i].items;
        status = status == MF_OK ? mf_text_status(&texts[i]) : status;
    }
    if (status == MF_OK)
        status = mf_activity_create(strings, out);
    for (size_t i = 0; i < MF_ACTIVITY_TEXTS; i++)
        mf_text_free(&texts[i]);
    MF_TRY(status);
    (*out)->bytes = count_bytes(self);
    (*out)->is_kernel = first->kind != MF_TASK_HOST;
    return MF_OK;
}

mf_status mf_describe_node(const mf_plan *plan, const mf_list *list, const mf_node *node,
                           mf_activity **out)
{
    const mf_launch_shape *shape = mf_node_shape(list, node);
    return describe(&(group){list, node->first_task, node->first_task + node->task_count, shape,
                             plan->placements, node->is_loop},
                    out);
}

void mf_timeline_end_task(mf_context *context, mf_lane *lane, const mf_list *list, size_t task)
{
    if (!context->timeline)
        return;
    mf_activity *activity = NULL;
    mf_status status = describe(
        &(group){list, task, task + 1, &list->details.items[task].shape, NULL, false}, &activity);
    if (status != MF_OK)
        mf_defer_failure(context, status);
    mf_timeline_stop(context, lane, activity);
}
