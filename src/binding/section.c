/* Sections. Like a scope, a section holds for the coroutine that opened it and for those that it
 * resumes. Its label is its name after those of the sections around it, one to a line. */
#include <stdio.h>

#include "binding/internal.h"

static void drop_section(mf_lua_context *context, size_t index)
{
    mf_lua_section *sections = context->sections.items;
    mf_section_end(sections[index].range);
    free(sections[index].label);
    memmove(&sections[index], &sections[index + 1],
            (--context->sections.count - index) * sizeof *sections);
}

void mf_lua_drop_sections(mf_lua_context *context)
{
    while (context->sections.count)
        drop_section(context, context->sections.count - 1);
    free(context->sections.items);
}

const char *mf_lua_section_label(lua_State *L, mf_lua_context *context)
{
    const char *inherited = NULL;
    for (size_t k = context->sections.count; k-- > 0;) {
        const mf_lua_section *section = &context->sections.items[k];
        mf_lua_standing standing = mf_lua_standing_of(L, context->handle.state, &section->owner);
        if (standing == MF_LUA_RUNNING)
            return section->label;
        if (standing == MF_LUA_RESUMER && !inherited)
            inherited = section->label;
        if (standing == MF_LUA_GONE)
            drop_section(context, k);
    }
    return inherited;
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

/* begin_section(ctx, name) gives the section's id. */
static int begin_section(lua_State *L)
{
    mf_lua_context *context = mf_lua_self(L);
    mf_lua_state *state = context->handle.state;
    const char *name = mf_lua_check_text(L, 2, "the section's name");
    mf_lua_check(L, mf_context_check(mf_lua_enter(L, context)));
    mf_lua_section section = {.owner = mf_lua_identify(L, state)};
    const char *outer = mf_lua_section_label(L, context);
    size_t start = outer ? strlen(outer) + 1 : 0;
    size_t size = start + strlen(name) + 1;
    mf_lua_check(L, MF_RESERVE(context->sections, 1));
    mf_lua_check(L, MF_NEW(section.label, size));
    snprintf(section.label, size, "%s%s%s", outer ? outer : "", outer ? "\n" : "", name);
    for (char *at = section.label + start; (at = strchr(at, '\n'));)
        *at = ' ';
    section.id = ++state->serial;
    section.range = mf_section_begin(name);
    context->sections.items[context->sections.count++] = section;
    lua_pushnumber(L, (double)section.id);
    return 1;
}

/* end_section(ctx, id) never raises. */
static int end_section(lua_State *L)
{
    mf_lua_context *context = mf_lua_test(L, 1, &mf_lua_context_class);
    for (size_t k = context ? context->sections.count : 0; k-- > 0;) {
        if ((double)context->sections.items[k].id == lua_tonumber(L, 2)) {
            drop_section(context, k);
            break;
        }
    }
    return 0;
}

void mf_lua_open_sections(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg natives[] = {
        {"begin_section", begin_section},
        {"end_section", end_section},
        {NULL, NULL},
    };
    mf_lua_register(L, tables->native, natives);
}
