/* The functions and variables of loaded code, and which refers to which. A back end reads this from
 * what its compiler made; the core follows it from a kernel to the variables that the kernel uses.
 */
#ifndef MF_CORE_DEVICE_SYMBOLS_H
#define MF_CORE_DEVICE_SYMBOLS_H

#include "base/alloc.h"

#define MF_NO_SYMBOL SIZE_MAX

typedef enum mf_symbol_kind {
    MF_SYMBOL_CODE,      /* a function, or data of the compiler's own */
    MF_SYMBOL_READ_ONLY, /* a variable that nothing can change */
    MF_SYMBOL_CONSTANT,  /* __constant__: only tasks on its data change it */
    MF_SYMBOL_VARIABLE   /* kernels may change it too */
} mf_symbol_kind;

typedef struct mf_reference {
    size_t symbol;
    bool writes; /* may change the symbol, if that is an MF_SYMBOL_VARIABLE */
} mf_reference;

typedef MF_ARRAY(mf_reference) mf_references;

typedef struct mf_symbol {
    char *name; /* owned; as linked, and possibly empty */
    mf_symbol_kind kind;
    void *address; /* on the device; NULL if it is not known, and then `bytes` is 0 */
    uint64_t bytes;
    mf_references references; /* owned */
} mf_symbol;

typedef MF_ARRAY(mf_symbol) mf_symbols;

/* Appends a symbol, with a copy of the name. */
mf_status mf_symbols_add(mf_symbols *symbols, const char *name, size_t length, mf_symbol_kind kind);

/* The index of the first symbol of this name, or MF_NO_SYMBOL. */
size_t mf_symbols_find(const mf_symbols *symbols, const char *name, size_t length);

mf_status mf_symbols_refer(mf_symbols *symbols, size_t from, size_t to, bool writes);

/* Appends the variables that can change and that `root` reaches, once each. */
mf_status mf_symbols_reach(const mf_symbols *symbols, size_t root, mf_references *out);

void mf_symbols_free(mf_symbols *symbols);

#endif
