/* Guards. Finalizers run newest first. A guard is a handle newer than everything anchored so far,
 * whose finalizer closes the context; so the work ends before an `owner` userdata frees its memory.
 */
#ifndef MF_BINDING_LIFETIME_GUARD_H
#define MF_BINDING_LIFETIME_GUARD_H

#include "binding/support/state.h"

void mf_lua_open_guards(lua_State *L);

/* Renews the guard of self, a context. It allocates, so it comes before the checks.
 */
void mf_lua_renew_guard(lua_State *L);

#endif
