/* Reads 64-bit ELF files in memory: cubins, and the C++ compiler's objects. Opening a file checks
 * that all its tables lie inside it, so that nothing after that can fail. */
#ifndef MF_BASE_ELF_H
#define MF_BASE_ELF_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct mf_elf {
    const char *bytes; /* borrowed */
    size_t size;
    Elf64_Ehdr header;
    Elf64_Shdr symbols; /* the symbol table; of size 0 if there is none */
} mf_elf;

/* Whether the bytes begin like an ELF file. */
bool mf_is_elf(const char *bytes, size_t size);

/* Returns false for a file that is truncated or malformed. */
bool mf_elf_open(mf_elf *elf, const char *bytes, size_t size);

/* These return false, or NULL in place of the name, for an index past the last. */
const char *mf_elf_section(const mf_elf *elf, uint64_t index, Elf64_Shdr *out);
const char *mf_elf_symbol(const mf_elf *elf, uint64_t index, Elf64_Sym *out);
bool mf_elf_relocation(const mf_elf *elf, const Elf64_Shdr *table, uint64_t index, Elf64_Rela *out);

#endif
