/* Ctrl-C during a wait. The signal handler of `luajit`, like a host's watchdog, only sets a count
 * hook, which cannot run while the core waits. So a wait gives up once such a hook appears. */
#ifndef MF_BINDING_SUPPORT_INTERRUPT_H
#define MF_BINDING_SUPPORT_INTERRUPT_H

#include "binding/support/state.h"

/* Lets this thread's waits be interrupted, until one of the next two is called. */
void mf_lua_allow_interrupt(const mf_lua_state *state);
void mf_lua_forbid_interrupt(void);

/* The same after a failure. A hook that has appeared runs now, so that its error is the call's. */
void mf_lua_serve_interrupt(lua_State *L);

#endif
