/* The natives under ctx:section. */
#include "binding/objects/section.h"

#include <stdio.h>

#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/section.h"
#include "binding/support/value.h"

/* Under a cap on tasks. Each section has a copy of its label. */
#define MAX_CAPPED_LABEL 1024

/* begin_section(ctx, name) gives the section's id. */
static int begin_section(lua_State *L)
{
    mf_lua_context *context = mf_lua_self(L);
    mf_lua_state *state = context->handle.state;
    const char *name = mf_lua_check_text(L, 2, "the section's name");
    mf_lua_check(L, mf_context_check(mf_lua_enter(L, context)));
    const char *outer = mf_lua_section_label(L, context);
    mf_lua_coroutine *running = mf_lua_add_running(L, context);
    mf_lua_section section;
    size_t start = outer ? strlen(outer) + 1 : 0;
    size_t size = start + strlen(name) + 1;
    if (state->limits.tasks && size > MAX_CAPPED_LABEL)
        mf_lua_fail(L, MF_FORBIDDEN, "the host allows %d bytes for the names of nested sections",
                    MAX_CAPPED_LABEL);
    mf_lua_check(L, MF_RESERVE(running->sections, 1));
    mf_lua_check(L, MF_NEW(section.label, size));
    snprintf(section.label, size, "%s%s%s", outer ? outer : "", outer ? "\n" : "", name);
    for (char *at = section.label + start; (at = strchr(at, '\n'));)
        *at = ' ';
    section.id = ++state->serial;
    section.range = mf_section_begin(name);
    running->sections.items[running->sections.count++] = section;
    context->coroutines.section_count++;
    lua_pushnumber(L, (double)section.id);
    return 1;
}

/* end_section(ctx, id) never raises. */
static int end_section(lua_State *L)
{
    mf_lua_context *context = mf_lua_test(L, 1, &mf_lua_context_class);
    mf_lua_coroutine *running = context ? mf_lua_running(L, context) : NULL;
    /* Sections inside it are still there only if Lua ran out of memory before it could end them. */
    while (mf_lua_last_section(running) &&
           (double)mf_lua_last_section(running)->id >= lua_tonumber(L, 2))
        mf_lua_drop_section(context, running);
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
