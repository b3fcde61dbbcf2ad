/* The trace of a context, the picture of a graph, and their files. */
#include "core/execute/trace.h"

#include <errno.h>
#include <stdio.h>

#include "core/lower/picture.h"
#include "core/state/lock.h"
#include "core/streams/timeline.h"

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

mf_status mf_trace_open(mf_context *context, bool wanted)
{
    if (wanted || variable("MOONFLOW_DOT"))
        MF_TRY(mf_picture_create(&context->picture));
    return variable("MOONFLOW_TRACE") ? mf_timeline_open(context) : MF_OK;
}

static mf_status save(const char *path, mf_text *text, mf_status status)
{
    if (path && status == MF_OK) {
        FILE *file = fopen(path, "we");
        bool written = file && fwrite(text->items, 1, text->count, file) == text->count;
        if (!file || fclose(file) != 0 || !written)
            status = mf_fail(MF_IO_ERROR, "cannot write %s: %s", path, strerror(errno));
    }
    mf_text_free(text);
    return status;
}

mf_status mf_trace_close(mf_context *context)
{
    mf_text text = {0};
    mf_status drawn = MF_OK;
    if (context->picture && variable("MOONFLOW_DOT"))
        drawn = save(variable("MOONFLOW_DOT"), &text, mf_picture_write(context->picture, &text));
    mf_picture_destroy(context->picture);
    context->picture = NULL;
    const char *path = mf_timeline_has_file(context) ? variable("MOONFLOW_TRACE") : NULL;
    mf_status timed =
        context->timeline ? save(path, &text, mf_timeline_close(context, &text)) : MF_OK;
    return timed == MF_OK ? drawn : timed;
}

void mf_trace_list(mf_context *context, const mf_list *list)
{
    mf_status status = context->picture ? mf_picture_add_tasks(context->picture, list) : MF_OK;
    if (status != MF_OK)
        mf_defer_failure(context, status);
}

void mf_trace_request(mf_context *context, const mf_task_request *request)
{
    mf_status status = mf_list_append(context->single, request);
    if (status == MF_OK)
        mf_trace_list(context, context->single);
    else
        mf_defer_failure(context, status);
    mf_list_clear(context->single);
}

static mf_status to_string(const mf_picture *picture, char **out)
{
    mf_text text = {0};
    mf_status status = mf_picture_write(picture, &text);
    if (status == MF_OK)
        *out = text.items;
    else
        mf_text_free(&text);
    return status;
}

mf_status mf_draw_list(const mf_list *list, bool optimize, char **out)
{
    mf_picture *picture;
    mf_plan *plan = NULL;
    MF_TRY(mf_picture_create(&picture));
    mf_status status = list->needs_cut || !list->place
                           ? mf_picture_add_tasks(picture, list)
                           : mf_plan_create(list, optimize, optimize ? MF_FUSED : MF_PLAIN, &plan);
    if (plan)
        status = mf_picture_add_plan(picture, plan, list);
    if (status == MF_OK)
        status = to_string(picture, out);
    mf_release(plan);
    mf_picture_destroy(picture);
    return status;
}

mf_status mf_context_dot(mf_context *context, char **out)
{
    MF_TRY(mf_lock(context));
    if (!context->picture)
        return mf_unlock(
            context,
            mf_fail(MF_INVALID_STATE, "the context keeps no tasks: make it with the trace option"));
    return mf_unlock(context, to_string(context->picture, out));
}

void mf_string_release(char *text)
{
    free(text);
}
