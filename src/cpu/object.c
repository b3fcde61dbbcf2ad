/* Reads symbol tables and relocations. */
#include "cpu/object.h"

#include "base/elf.h"

enum {
    SECTION_RETAINED = 1 << 21 /* SHF_GNU_RETAIN, which the prelude gives __constant__ variables */
};

typedef bool (*symbol_test)(const Elf64_Sym *symbol, const Elf64_Shdr *section, uint64_t argument);

static mf_status open_file(mf_elf *elf, const char *bytes, size_t size)
{
    if (!mf_elf_open(elf, bytes, size))
        return mf_fail(MF_COMPILE_ERROR, "the C++ compiler did not make a 64-bit ELF file");
    return MF_OK;
}

static mf_status list(const mf_text *object, symbol_test test, uint64_t argument, mf_text *out)
{
    mf_elf elf;
    Elf64_Sym symbol;
    Elf64_Shdr section;
    const char *name;
    MF_TRY(open_file(&elf, object->items, object->count));
    for (uint64_t i = 0; (name = mf_elf_symbol(&elf, i, &symbol)); i++) {
        if (mf_elf_section(&elf, symbol.st_shndx, &section) && test(&symbol, &section, argument))
            mf_text_format(out, "%s\n", name);
    }
    return mf_text_status(out);
}

static bool is_aligned_function(const Elf64_Sym *symbol, const Elf64_Shdr *section,
                                uint64_t alignment)
{
    return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && section->sh_addralign >= alignment;
}

static bool is_undefined(const Elf64_Sym *symbol, const Elf64_Shdr *section, uint64_t type)
{
    (void)section;
    return ELF64_ST_TYPE(symbol->st_info) == type && symbol->st_shndx == SHN_UNDEF;
}

static bool is_global(const Elf64_Sym *symbol, const Elf64_Shdr *section, uint64_t type)
{
    (void)section;
    return ELF64_ST_TYPE(symbol->st_info) == type && ELF64_ST_BIND(symbol->st_info) == STB_GLOBAL;
}

mf_status mf_cpu_aligned_functions(const mf_text *object, uint64_t alignment, mf_text *out)
{
    return list(object, is_aligned_function, alignment, out);
}

mf_status mf_cpu_undefined_thread_locals(const mf_text *object, mf_text *out)
{
    return list(object, is_undefined, STT_TLS, out);
}

mf_status mf_cpu_global_variables(const mf_text *object, mf_text *out)
{
    return list(object, is_global, STT_OBJECT, out);
}

static mf_symbol_kind kind_of_variable(const char *section_name, const Elf64_Shdr *section)
{
    if (!(section->sh_flags & SHF_WRITE) || strstr(section_name, ".data.rel.ro") == section_name)
        return MF_SYMBOL_READ_ONLY;
    return section->sh_flags & SECTION_RETAINED ? MF_SYMBOL_CONSTANT : MF_SYMBOL_VARIABLE;
}

/* Names each section's entry after the function or variable in it. */
static mf_status name_sections(const mf_elf *elf, mf_symbols *out)
{
    Elf64_Sym symbol;
    Elf64_Shdr section;
    const char *name;
    for (uint64_t i = 0; (name = mf_elf_symbol(elf, i, &symbol)); i++) {
        int type = ELF64_ST_TYPE(symbol.st_info);
        const char *section_name = mf_elf_section(elf, symbol.st_shndx, &section);
        if (symbol.st_shndx == SHN_UNDEF || !section_name ||
            (type != STT_FUNC && type != STT_OBJECT))
            continue;
        mf_symbol *entry = &out->items[symbol.st_shndx];
        char *copy = mf_duplicate(name);
        if (!copy)
            return MF_OUT_OF_MEMORY;
        free(entry->name);
        entry->name = copy;
        bool ours = strncmp(name, "mf_cpu_", strlen("mf_cpu_")) == 0;
        entry->kind =
            type == STT_FUNC || ours ? MF_SYMBOL_CODE : kind_of_variable(section_name, &section);
    }
    return MF_OK;
}

static mf_status read_references(const mf_elf *elf, const Elf64_Shdr *table, mf_symbols *out)
{
    Elf64_Rela relocation;
    Elf64_Sym symbol;
    for (uint64_t i = 0; mf_elf_relocation(elf, table, i, &relocation); i++) {
        if (mf_elf_symbol(elf, ELF64_R_SYM(relocation.r_info), &symbol) &&
            symbol.st_shndx < out->count)
            MF_TRY(mf_symbols_refer(out, table->sh_info, symbol.st_shndx, true));
    }
    return MF_OK;
}

mf_status mf_cpu_read_symbols(const char *object, size_t size, mf_symbols *out)
{
    mf_elf elf;
    Elf64_Shdr section;
    MF_TRY(open_file(&elf, object, size));
    while (out->count < elf.header.e_shnum)
        MF_TRY(mf_symbols_add(out, "", 0, MF_SYMBOL_CODE));
    MF_TRY(name_sections(&elf, out));
    for (uint64_t i = 0; mf_elf_section(&elf, i, &section); i++) {
        if (section.sh_type == SHT_RELA && section.sh_info < out->count)
            MF_TRY(read_references(&elf, &section, out));
    }
    return MF_OK;
}

mf_status mf_cpu_read_variables(const char *library, size_t size, mf_symbols *out)
{
    mf_elf elf;
    Elf64_Sym symbol;
    Elf64_Shdr section;
    const char *name;
    MF_TRY(open_file(&elf, library, size));
    for (uint64_t i = 0; (name = mf_elf_symbol(&elf, i, &symbol)); i++) {
        const char *section_name = mf_elf_section(&elf, symbol.st_shndx, &section);
        if (section_name && symbol.st_shndx != SHN_UNDEF &&
            ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT)
            MF_TRY(
                mf_symbols_add(out, name, strlen(name), kind_of_variable(section_name, &section)));
    }
    return MF_OK;
}

mf_status mf_cpu_locate_symbols(const char *library, size_t size, uintptr_t base,
                                mf_symbols *symbols)
{
    mf_elf elf;
    Elf64_Sym symbol;
    const char *name;
    MF_TRY(open_file(&elf, library, size));
    for (uint64_t i = 0; (name = mf_elf_symbol(&elf, i, &symbol)); i++) {
        size_t index = *name ? mf_symbols_find(symbols, name, strlen(name)) : MF_NO_SYMBOL;
        if (index != MF_NO_SYMBOL && symbol.st_shndx != SHN_UNDEF) {
            symbols->items[index].address = (void *)(base + symbol.st_value);
            symbols->items[index].bytes = symbol.st_size;
        }
    }
    return MF_OK;
}
