/* The functions that set a kernel's arithmetic, and those of kernels that plain Lua lacks. */
#ifndef MF_BINDING_KERNELS_ARITHMETIC_H
#define MF_BINDING_KERNELS_ARITHMETIC_H

#include "binding/support/state.h"

/* If the value at `index` comes from mf.fast or mf.exact, puts its function there instead. Returns
 * whether the kernel is fast, which otherwise is `by_default`. */
bool mf_lua_unwrap_kernel(lua_State *L, int index, bool by_default);

/* Adds `fast`, `exact`, `unwrap`, `fma` and `f32` to the table on top of the stack. */
void mf_lua_open_arithmetic(lua_State *L);

#endif
