/* CUDA C kernels and modules. */
#ifndef MF_BINDING_OBJECTS_KERNEL_H
#define MF_BINDING_OBJECTS_KERNEL_H

#include "binding/support/class.h"

void mf_lua_open_kernels(lua_State *L, const mf_lua_tables *tables);

extern const mf_lua_class mf_lua_kernel_class;

#endif
