/* The sections that each coroutine has open. */
#ifndef MF_BINDING_LIFETIME_SECTION_H
#define MF_BINDING_LIFETIME_SECTION_H

#include "binding/lifetime/coroutine.h"

/* The label of the running coroutine's innermost section, or NULL. */
const char *mf_lua_section_label(lua_State *L, mf_lua_context *context);

/* Call these before and after a core call that takes no task options, to put its tasks in the
 * current section. Nothing between them may raise. mf_lua_label_end returns its argument. */
void mf_lua_label_begin(lua_State *L, mf_lua_context *context);

mf_status mf_lua_label_end(mf_status status);

/* The coroutine's innermost section. NULL if it has none, or is NULL itself. */
const mf_lua_section *mf_lua_last_section(const mf_lua_coroutine *coroutine);

#endif
