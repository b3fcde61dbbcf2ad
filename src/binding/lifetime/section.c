/* Sections. Like a scope, a section holds for the coroutine that opened it and for those that it
 * resumes. Its label is its name after those of the sections around it, one to a line. */
#include "binding/lifetime/section.h"

#include "binding/lifetime/context_handle.h"

const mf_lua_section *mf_lua_last_section(const mf_lua_coroutine *coroutine)
{
    if (!coroutine || !coroutine->sections.count)
        return NULL;
    return &coroutine->sections.items[coroutine->sections.count - 1];
}

const char *mf_lua_section_label(lua_State *L, mf_lua_context *context)
{
    if (!context->coroutines.section_count)
        return NULL;
    const mf_lua_section *latest = mf_lua_last_section(mf_lua_running(L, context));
    if (latest)
        return latest->label;
    for (mf_lua_coroutine *each = mf_lua_resumers(L, context); each; each = each->next_resumer) {
        const mf_lua_section *section = mf_lua_last_section(each);
        if (section && (!latest || section->id > latest->id))
            latest = section;
    }
    return latest ? latest->label : NULL;
}

void mf_lua_label_begin(lua_State *L, mf_lua_context *context)
{
    mf_section_adopt(mf_lua_section_label(L, context));
}

mf_status mf_lua_label_end(mf_status status)
{
    mf_section_adopt(NULL);
    return status;
}
