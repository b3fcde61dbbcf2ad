/* Warns of a body that swaps Lua variables which hold data, as in `a, b = b, a`. The body of a loop
 * or branch runs once, to be recorded, so the swap does not follow what the device does. */
#ifndef MF_BINDING_OBJECTS_SWAP_H
#define MF_BINDING_OBJECTS_SWAP_H

#include "binding/support/state.h"

/* Adds note_variables(body) and check_swaps(ctx, body, noted, text) to the table of natives. */
void mf_lua_open_swaps(lua_State *L, int natives);

#endif
