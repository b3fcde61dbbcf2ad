/* Graphviz pictures. Sections, loops and branches are clusters; a path names one, with a newline
 * between its levels. */
#include "core/picture.h"

#include "core/backlog.h"

enum {
    REDUCTION_EFFORT = 1 << 16,
    LISTED_DATA = 6,
    LISTED_TASKS = 6
};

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

/* The length of the valid UTF-8 sequence at `at`, or 0. */
static size_t sequence_length(const unsigned char *at, size_t left)
{
    size_t length = *at < 0x80   ? 1
                    : *at < 0xc2 ? 0
                    : *at < 0xe0 ? 2
                    : *at < 0xf0 ? 3
                    : *at < 0xf5 ? 4
                                 : 0;
    for (size_t i = 1; i < length; i++)
        if (i >= left || (at[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

void mf_text_quote(mf_text *out, const char *text, size_t length, bool json)
{
    for (size_t i = 0, size; i < length; i += size ? size : 1) {
        size = sequence_length((const unsigned char *)text + i, length - i);
        if (size == 0 || (unsigned char)text[i] < ' ')
            mf_text_put(out, size ? " " : "?");
        else if (text[i] == '"' || text[i] == '\\')
            mf_text_format(out, "\\%c", text[i]);
        else if (text[i] == '&' && !json)
            mf_text_put(out, "&amp;");
        else
            mf_text_append(out, text + i, size);
    }
}

static void put_quoted(mf_text *out, const char *text)
{
    mf_text_quote(out, text, strlen(text), false);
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
    if (count > 1)
        mf_text_format(out, "fused (%zu): ", count);
    for (size_t i = 0; i < mf_min(count, LISTED_TASKS); i++) {
        mf_text_put(out, i ? "\\n+ " : "");
        put_quoted(out, mf_list_text(list, first + i).name);
    }
    mf_text_put(out, count > LISTED_TASKS ? "\\n+ ..." : "");
    const mf_task *task = &list->tasks.items[first];
    if (!mf_opens_bracket(task))
        describe_data(out, list, mf_uses_of(list, first, first + count));
    const char *colour = count > 1                      ? "#cdeccd"
                         : task->kind == MF_TASK_KERNEL ? "#dce9f9"
                         : mf_opens_bracket(task)       ? "#eeeeee"
                                                        : "#fbe8c8";
    mf_text_format(out, "\" fillcolor=\"%s\"%s", colour,
                   mf_opens_bracket(task) ? " shape=diamond style=filled" : "");
}

/* The figure follows picture->after. */
static mf_status add_figure(mf_picture *picture, const mf_list *list, size_t first, size_t count,
                            const char *path)
{
    mf_text *text = &picture->text;
    figure added = {.attributes = text->count};
    describe_tasks(text, list, first, count);
    mf_text_append(text, "", 1);
    added.path = text->count;
    const char *section = count ? mf_list_text(list, first).section : "";
    mf_text_format(text, "%s%s%s", path, section, *section ? "\n" : "");
    mf_text_append(text, "", 1);
    MF_TRY(mf_text_status(text));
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

static mf_status track(mf_picture *picture, const mf_list *list, size_t task, int phase,
                       mf_mark mark)
{
    static const mf_mark_policy policy = {add_mark, NULL};
    mf_uses uses = mf_uses_of(list, task, task + 1);
    for (size_t i = 0; i < uses.count; i++) {
        mf_operand operand = mf_use_operand(list, &uses.items[i]);
        while (picture->trackers.count <= operand.datum->number)
            MF_TRY(MF_PUSH(picture->trackers, (mf_tracker){0}));
        mf_tracker *tracker = &picture->trackers.items[operand.datum->number];
        if (phase == 0)
            MF_TRY(mf_tracker_collect(tracker, operand.region, operand.mode, &picture->after));
        else if (phase == 1 && operand.mode & MF_WRITE)
            MF_TRY(mf_tracker_clear(tracker, operand.region));
        else if (phase == 2)
            MF_TRY(mf_tracker_add(tracker, operand.region, operand.mode, mark, &policy));
    }
    return MF_OK;
}

static mf_status add_peers(mf_picture *picture, const mf_list *list, size_t first, size_t end,
                           const char *path)
{
    size_t first_figure = picture->figures.count;
    for (size_t task = first; task < end; task++) {
        picture->after.count = 0;
        MF_TRY(track(picture, list, task, 0, 0));
        MF_TRY(add_figure(picture, list, task, 1, path));
    }
    for (int phase = 1; phase <= 2; phase++)
        for (size_t task = first; task < end; task++)
            MF_TRY(track(picture, list, task, phase, first_figure + task - first));
    return MF_OK;
}

static mf_status add_range(mf_picture *picture, const mf_list *list, size_t first, size_t end,
                           const char *path);

static mf_status add_cluster(mf_picture *picture, const mf_list *list, size_t first, size_t end,
                             const char *path, bool loop)
{
    mf_text inner = {0};
    mf_text_format(&inner, "%s%s %zu\n", path, loop ? "loop" : "branch", ++picture->brackets);
    mf_status status = mf_text_status(&inner);
    if (status == MF_OK)
        status = add_range(picture, list, first, end, inner.items);
    mf_text_free(&inner);
    return status;
}

static mf_status add_range(mf_picture *picture, const mf_list *list, size_t first, size_t end,
                           const char *path)
{
    for (size_t task = first, next; task < end; task = next) {
        const mf_task *record = &list->tasks.items[task];
        const mf_control *control = list->details.items[task].object;
        next = mf_opens_bracket(record) ? mf_list_bracket_end(list, task) + 1
                                        : mf_list_peers_end(list, task);
        if (mf_opens_bracket(record))
            MF_TRY(add_cluster(picture, list, task + 1, next - 1, path,
                               record->kind == MF_TASK_WHILE));
        else if (record->kind != MF_TASK_CONTROL)
            MF_TRY(add_peers(picture, list, task, next, path));
        for (size_t i = 0; record->kind == MF_TASK_CONTROL && i < 2 && control->bodies[i]; i++)
            MF_TRY(add_cluster(picture, control->bodies[i], 0, control->bodies[i]->tasks.count,
                               path, control->counter));
    }
    return MF_OK;
}

mf_status mf_picture_add_tasks(mf_picture *picture, const mf_list *list)
{
    return add_range(picture, list, 0, list->tasks.count, "");
}

static void write_path(const mf_plan *plan, uint32_t bracket, mf_text *out)
{
    if (bracket == MF_NONE)
        return;
    const mf_node *node = &plan->nodes.items[bracket];
    write_path(plan, node->parent, out);
    mf_text_format(out, "%s %u\n", node->kind == MF_NODE_WHILE ? "loop" : "branch",
                   node->condition + 1);
}

static mf_status add_node(mf_picture *picture, const mf_plan *plan, const mf_list *list,
                          uint32_t index, mf_text *path)
{
    const mf_node *node = &plan->nodes.items[index];
    const mf_vertex *vertex = &plan->edges.vertices.items[index];
    picture->after.count = 0;
    for (size_t i = 0; i < vertex->edge_count; i++)
        MF_TRY(MF_PUSH(picture->after, plan->edges.sources.items[vertex->first_edge + i]));
    if (vertex->edge_count == 0 && node->parent != MF_NONE)
        MF_TRY(MF_PUSH(picture->after, node->parent));
    path->count = 0;
    mf_text_put(path, "");
    write_path(plan, mf_is_conditional(node) ? index : node->parent, path);
    MF_TRY(mf_text_status(path));
    MF_TRY(add_figure(picture, list, node->first_task, node->task_count, path->items));
    picture->figures.items[index].overlapped = node->overlapped;
    picture->figures.items[index].hidden = node->unused;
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
        mf_text_quote(out, to, strcspn(to, "\n"), false);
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
