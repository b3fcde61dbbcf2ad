/* Reads from PTX which variables each function uses, and which of them it may change. */
#ifndef MF_CUDA_PTX_H
#define MF_CUDA_PTX_H

#include "core/device/symbols.h"

/* Appends the symbols, without addresses. The text need not be valid PTX. */
mf_status mf_ptx_symbols(const char *text, mf_symbols *out);

/* What a symbol in global or constant memory is: the compiler's strings and tables are code. */
mf_symbol_kind mf_cuda_symbol_kind(const char *name, bool constant);

#endif
