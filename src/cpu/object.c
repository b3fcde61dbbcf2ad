/* Reads the symbol table of a 64-bit ELF file. No offset is followed before it is checked. */
#include "cpu/object.h"

#include <elf.h>

typedef struct reader {
    const mf_text *bytes; /* borrowed */
    Elf64_Ehdr header;
    Elf64_Shdr symbols;
    Elf64_Shdr names;
} reader;

static bool fetch(const reader *file, uint64_t start, uint64_t index, void *out, size_t size)
{
    if (start > file->bytes->count || index >= (file->bytes->count - start) / size)
        return false;
    memcpy(out, file->bytes->items + start + index * size, size);
    return true;
}

static bool fetch_section(const reader *file, uint64_t index, Elf64_Shdr *out)
{
    return index < file->header.e_shnum &&
           fetch(file, file->header.e_shoff, index, out, sizeof *out);
}

/* The symbol's name, or NULL past the last symbol. */
static const char *fetch_symbol(const reader *file, uint64_t index, Elf64_Sym *out)
{
    if (index >= file->symbols.sh_size / sizeof *out ||
        !fetch(file, file->symbols.sh_offset, index, out, sizeof *out))
        return NULL;
    uint64_t at = file->names.sh_offset + out->st_name;
    return at < file->bytes->count ? file->bytes->items + at : NULL;
}

static mf_status open_reader(const mf_text *bytes, reader *file)
{
    *file = (reader){.bytes = bytes};
    if (!fetch(file, 0, 0, &file->header, sizeof file->header) ||
        memcmp(file->header.e_ident, ELFMAG, SELFMAG) != 0 ||
        file->header.e_ident[EI_CLASS] != ELFCLASS64)
        return mf_fail(MF_COMPILE_ERROR, "the C++ compiler did not make a 64-bit ELF object");
    for (uint64_t i = 0; fetch_section(file, i, &file->symbols); i++) {
        if (file->symbols.sh_type == SHT_SYMTAB &&
            fetch_section(file, file->symbols.sh_link, &file->names))
            return MF_OK;
    }
    file->symbols.sh_size = 0;
    return MF_OK;
}

mf_status mf_cpu_aligned_functions(const mf_text *object, uint64_t alignment, mf_text *out)
{
    reader file;
    MF_TRY(open_reader(object, &file));
    Elf64_Sym symbol;
    Elf64_Shdr section;
    const char *name;
    for (uint64_t i = 0; (name = fetch_symbol(&file, i, &symbol)); i++) {
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
            fetch_section(&file, symbol.st_shndx, &section) && section.sh_addralign >= alignment)
            mf_text_format(out, "%s\n", name);
    }
    return mf_text_status(out);
}

mf_status mf_cpu_undefined_thread_locals(const mf_text *object, mf_text *out)
{
    reader file;
    MF_TRY(open_reader(object, &file));
    Elf64_Sym symbol;
    const char *name;
    for (uint64_t i = 0; (name = fetch_symbol(&file, i, &symbol)); i++) {
        if (ELF64_ST_TYPE(symbol.st_info) == STT_TLS && symbol.st_shndx == SHN_UNDEF)
            mf_text_format(out, "%s\n", name);
    }
    return mf_text_status(out);
}
