/* Graphviz pictures. Sections, loops and branches are clusters; a path names one, with a newline
 * between its levels. */
#include "core/lower/picture.h"

#include "base/quote.h"
#include "core/data/data.h"
#include "core/tasks/linkage.h"
#include "core/tasks/task_objects.h"

enum {
    REDUCTION_EFFORT = 1 << 16,
    LISTED_DATA = 6,
    LISTED_TASKS = 6,
    NAME_BYTES = 200 /* Graphviz refuses a string of more than 16 KiB */
};

/* The cluster that is being drawn. A figure is one node of the picture. */
typedef struct frame {
    const char *path;
    const char *section; /* the part of a task's section that `path` holds already */
    mf_mark entry;       /* the figure of its loop or branch, which all others follow, or MF_NONE */
} frame;

static const frame outermost = {"", "", MF_NONE};

typedef struct figure {
    size_t attributes; /* where they begin in the picture's text */
    size_t path;       /* likewise */
    bool overlapped;
    bool hidden;
} figure;

struct mf_picture {
    MF_ARRAY(figure) figures;
    mf_edges edges;
    mf_text text;
    MF_ARRAY(mf_tracker) trackers; /* by the datum's number */
    mf_marks after;
    size_t brackets; /* so far, to tell their clusters apart */
};

mf_status mf_picture_create(mf_picture **out)
{
    MF_TRY(MF_NEW(*out, 1));
    (*out)->edges.effort = REDUCTION_EFFORT;
    return MF_OK;
}

void mf_picture_destroy(mf_picture *picture)
{
    if (!picture)
        return;
    for (size_t i = 0; i < picture->trackers.count; i++)
        mf_tracker_free(&picture->trackers.items[i]);
    mf_edges_free(&picture->edges);
    mf_text_free(&picture->text);
    free(picture->figures.items);
    free(picture->trackers.items);
    free(picture->after.items);
    free(picture);
}

static void put_name(mf_text *out, const char *text, size_t length)
{
    mf_text_quote(out, text, mf_min(length, NAME_BYTES), false);
    mf_text_put(out, length > NAME_BYTES ? "..." : "");
}

static void put_quoted(mf_text *out, const char *text)
{
    put_name(out, text, strlen(text));
}

/* The path of a task of this section in the frame. */
static void put_path(mf_text *out, const frame *around, const char *section)
{
    size_t known = strlen(around->section);
    if (known && strncmp(section, around->section, known) == 0 && strchr("\n", section[known]))
        section += known + (section[known] != '\0');
    mf_text_format(out, "%s%s%s", around->path, section, *section ? "\n" : "");
}

/* One line per named datum, with all its modes. */
static void describe_data(mf_text *out, const mf_list *list, mf_uses uses)
{
    static const char *const modes[] = {"", "read", "write", "rw"};
    uint32_t listed[LISTED_DATA];
    size_t count = 0;
    for (size_t i = 0; i < uses.count && count < LISTED_DATA; i++) {
        uint32_t slot = uses.items[i].slot;
        const char *name = mf_datum_name(list->slots.items[slot].datum);
        for (size_t k = 0; k < count; k++)
            name = listed[k] == slot ? NULL : name;
        if (!name)
            continue;
        unsigned mode = 0;
        for (size_t k = i; k < uses.count; k++)
            mode |= uses.items[k].slot == slot ? uses.items[k].mode : 0;
        listed[count++] = slot;
        mf_text_put(out, "\\n");
        put_quoted(out, name);
        mf_text_format(out, " (%s)", modes[mode]);
    }
}

static void describe_tasks(mf_text *out, const mf_list *list, size_t first, size_t count)
{
    if (count == 0) {
        mf_text_put(out, "label=\"\" shape=point");
        return;
    }
    mf_text_put(out, "label=\"");
    bool is_loop = count > 1 && list->tasks.items[first + 1].kind == MF_TASK_WHILE;
    size_t shown = 0;
    for (size_t i = first; i < first + count; i++)
        shown += !is_loop || !mf_steers(&list->tasks.items[i]);
    if (count > 1)
        mf_text_format(out, "fused %s(%zu): ", is_loop ? "loop " : "", shown);
    for (size_t i = first, listed = 0; i < first + count && listed < LISTED_TASKS; i++) {
        if (is_loop && mf_steers(&list->tasks.items[i]))
            continue;
        mf_text_put(out, listed++ ? "\\n+ " : "");
        put_quoted(out, mf_list_text(list, i).name);
    }
    mf_text_put(out, shown > LISTED_TASKS ? "\\n+ ..." : "");
    const mf_task *task = &list->tasks.items[first];
    bool decides = mf_opens_bracket(task) || task->kind == MF_TASK_CONTROL;
    if (!decides)
        describe_data(out, list, mf_uses_of(list, first, first + count));
    const char *colour = count > 1                      ? "#cdeccd"
                         : task->kind == MF_TASK_KERNEL ? "#dce9f9"
                         : decides                      ? "#eeeeee"
                                                        : "#fbe8c8";
    mf_text_format(out, "\" fillcolor=\"%s\"%s", colour,
                   decides ? " shape=diamond style=filled" : "");
}

/* The figure follows picture->after, and the frame's entry. */
static mf_status add_figure(mf_picture *picture, const mf_list *list, size_t first, size_t count,
                            const frame *around)
{
    if (around->entry != MF_NONE)
        MF_TRY(MF_PUSH(picture->after, around->entry));
    mf_text *text = &picture->text;
    figure added = {.attributes = text->count};
    describe_tasks(text, list, first, count);
    mf_text_append(text, "", 1);
    added.path = text->count;
    put_path(text, around, count ? mf_list_text(list, first).section : "");
    mf_text_append(text, "", 1);
    mf_status status = mf_text_status(text);
    text->failed = false; /* only this figure is lost */
    MF_TRY(status);
    MF_TRY(MF_RESERVE(picture->figures, 1));
    MF_TRY(mf_edges_add(&picture->edges, &picture->after));
    picture->figures.items[picture->figures.count++] = added;
    return MF_OK;
}

static mf_status add_mark(void *self, mf_marks *set, mf_mark mark)
{
    (void)self;
    return set->count && set->items[set->count - 1] == mark ? MF_OK : MF_PUSH(*set, mark);
}

static mf_status tracker_of(mf_picture *picture, const mf_datum *datum, mf_tracker **out)
{
    while (picture->trackers.count <= datum->number)
        MF_TRY(MF_PUSH(picture->trackers, (mf_tracker){0}));
    *out = &picture->trackers.items[datum->number];
    return MF_OK;
}

static mf_status track(mf_picture *picture, const mf_list *list, size_t task,
                       enum mf_tracking_phase phase, mf_mark mark)
{
    static const mf_mark_policy policy = {add_mark, NULL};
    mf_tracking what = {phase, &picture->after, mark, &policy};
    mf_uses uses = mf_uses_of(list, task, task + 1);
    for (size_t i = 0; i < uses.count; i++) {
        mf_operand operand = mf_use_operand(list, &uses.items[i]);
        mf_tracker *tracker;
        MF_TRY(tracker_of(picture, operand.datum, &tracker));
        MF_TRY(mf_tracker_visit(tracker, operand.region, operand.mode, &what));
    }
    return MF_OK;
}

static mf_status add_peers(mf_picture *picture, const mf_list *list, size_t first, size_t end,
                           const frame *around)
{
    size_t first_figure = picture->figures.count;
    for (size_t task = first; task < end; task++) {
        picture->after.count = 0;
        MF_TRY(track(picture, list, task, MF_COLLECT, 0));
        MF_TRY(add_figure(picture, list, task, 1, around));
    }
    for (enum mf_tracking_phase phase = MF_CLEAR; phase <= MF_ADD; phase++)
        for (size_t task = first; task < end; task++)
            MF_TRY(track(picture, list, task, phase, first_figure + task - first));
    return MF_OK;
}

static mf_status add_range(mf_picture *picture, const mf_list *list, size_t first, size_t end,
                           const frame *around);

/* Draws a loop or branch, after whatever decides it, and then its bodies. */
static mf_status fill_cluster(mf_picture *picture, const mf_list *list, size_t task,
                              const mf_control *control, frame inside)
{
    mf_tracker *tracker;
    picture->after.count = 0;
    if (!control) {
        MF_TRY(track(picture, list, task, MF_COLLECT, 0));
    } else if (control->condition && !control->until) {
        MF_TRY(tracker_of(picture, control->condition->datum, &tracker));
        MF_TRY(mf_tracker_collect(tracker, control->condition->region, MF_READ, &picture->after));
    }
    MF_TRY(add_figure(picture, list, task, 1, &inside));
    inside.entry = picture->figures.count - 1;
    if (!control)
        return add_range(picture, list, task + 1, mf_list_bracket_end(list, task), &inside);
    for (size_t i = 0; i < 2 && control->bodies[i]; i++)
        MF_TRY(add_range(picture, control->bodies[i], 0, control->bodies[i]->tasks.count, &inside));
    return MF_OK;
}

static mf_status add_cluster(mf_picture *picture, const mf_list *list, size_t task,
                             const frame *around)
{
    const mf_control *control = list->details.items[task].object;
    bool loop = control ? control->counter != NULL : list->tasks.items[task].kind == MF_TASK_WHILE;
    const char *section = mf_list_text(list, task).section;
    mf_text path = {0};
    put_path(&path, around, section);
    mf_text_format(&path, "%s %zu\n", loop ? "loop" : "branch", ++picture->brackets);
    mf_status status = mf_text_status(&path);
    if (status == MF_OK)
        status =
            fill_cluster(picture, list, task, control, (frame){path.items, section, around->entry});
    mf_text_free(&path);
    return status;
}

static mf_status add_range(mf_picture *picture, const mf_list *list, size_t first, size_t end,
                           const frame *around)
{
    for (size_t task = first, next; task < end; task = next) {
        const mf_task *record = &list->tasks.items[task];
        next = mf_opens_bracket(record) ? mf_list_bracket_end(list, task) + 1
                                        : mf_list_peers_end(list, task);
        if (mf_opens_bracket(record) || record->kind == MF_TASK_CONTROL)
            MF_TRY(add_cluster(picture, list, task, around));
        else
            MF_TRY(add_peers(picture, list, task, next, around));
    }
    return MF_OK;
}

mf_status mf_picture_add_tasks(mf_picture *picture, const mf_list *list)
{
    return add_range(picture, list, 0, list->tasks.count, &outermost);
}

/* Writes the path of a conditional node's cluster, and gives the section that it holds. */
static const char *write_path(const mf_plan *plan, const mf_list *list, uint32_t bracket,
                              mf_text *out)
{
    if (bracket == MF_NONE)
        return "";
    const mf_node *node = &plan->nodes.items[bracket];
    const char *section = mf_list_text(list, node->first_task).section;
    put_path(out, &(frame){"", write_path(plan, list, node->parent, out), MF_NONE}, section);
    mf_text_format(out, "%s %u\n", node->kind == MF_NODE_WHILE ? "loop" : "branch",
                   node->condition + 1);
    return section;
}

static mf_status add_node(mf_picture *picture, const mf_plan *plan, const mf_list *list,
                          uint32_t index, mf_text *path)
{
    const mf_node *node = &plan->nodes.items[index];
    const mf_vertex *vertex = &plan->edges.vertices.items[index];
    picture->after.count = 0;
    for (size_t i = 0; i < vertex->edge_count; i++)
        MF_TRY(MF_PUSH(picture->after, plan->edges.sources.items[vertex->first_edge + i]));
    path->count = 0;
    mf_text_put(path, "");
    const char *section =
        write_path(plan, list, mf_is_conditional(node) ? index : node->parent, path);
    MF_TRY(mf_text_status(path));
    frame around = {path->items, section, vertex->edge_count ? MF_NONE : node->parent};
    MF_TRY(add_figure(picture, list, node->first_task, node->task_count, &around));
    picture->figures.items[index].overlapped = node->overlapped;
    picture->figures.items[index].hidden = node->unused || node->kind == MF_NODE_SPACER;
    return MF_OK;
}

mf_status mf_picture_add_plan(mf_picture *picture, const mf_plan *plan, const mf_list *list)
{
    mf_text path = {0};
    mf_status status = MF_OK;
    for (uint32_t i = 0; i < plan->nodes.count && status == MF_OK; i++)
        status = add_node(picture, plan, list, i, &path);
    mf_text_free(&path);
    return status;
}

/* Closes the clusters of `from` and opens those of `to`, beyond what they share. */
static void change_clusters(mf_text *out, const char *from, const char *to, size_t *clusters)
{
    size_t shared = 0;
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        shared = from[i] == '\n' ? i + 1 : shared;
    for (from += shared; *from; from++)
        mf_text_put(out, *from == '\n' ? "}\n" : "");
    for (to += shared; *to; to += strcspn(to, "\n") + 1) {
        mf_text_format(out, "subgraph cluster_%zu {\nlabel=\"", (*clusters)++);
        put_name(out, to, strcspn(to, "\n"));
        mf_text_put(out, "\";\n");
    }
}

mf_status mf_picture_write(const mf_picture *picture, mf_text *out)
{
    mf_text_put(out, "digraph moonflow {\n"
                     "graph [fontname=Helvetica style=rounded color=gray50 labeljust=l];\n"
                     "node [fontname=Helvetica shape=box style=\"rounded,filled\"];\n");
    const char *path = "";
    size_t clusters = 0;
    for (size_t i = 0; i < picture->figures.count; i++) {
        const figure *item = &picture->figures.items[i];
        if (item->hidden)
            continue;
        change_clusters(out, path, picture->text.items + item->path, &clusters);
        path = picture->text.items + item->path;
        mf_text_format(out, "n%zu [%s];\n", i, picture->text.items + item->attributes);
    }
    change_clusters(out, path, "", &clusters);
    for (size_t i = 0; i < picture->figures.count; i++) {
        const mf_vertex *vertex = &picture->edges.vertices.items[i];
        for (size_t k = vertex->edge_count; k-- > 0 && !picture->figures.items[i].hidden;)
            mf_text_format(
                out, "n%u -> n%zu%s;\n", picture->edges.sources.items[vertex->first_edge + k], i,
                picture->figures.items[i].overlapped ? " [style=dashed tooltip=overlapped]" : "");
    }
    mf_text_put(out, "}\n");
    return mf_text_status(out);
}
