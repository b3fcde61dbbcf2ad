/* Entries are copied out, because nothing says that a file's tables are aligned. */
#include "base/elf.h"

#include <string.h>

static bool fits(const mf_elf *elf, uint64_t offset, uint64_t size)
{
    return offset <= elf->size && size <= elf->size - offset;
}

/* Entry `index` of a table of `count` entries at `start`. */
static bool read_entry(const mf_elf *elf, uint64_t start, uint64_t count, uint64_t index, void *out,
                       size_t size)
{
    if (index >= count || !fits(elf, start, count * size))
        return false;
    memcpy(out, elf->bytes + start + index * size, size);
    return true;
}

static bool read_section(const mf_elf *elf, uint64_t index, Elf64_Shdr *out)
{
    return read_entry(elf, elf->header.e_shoff, elf->header.e_shnum, index, out, sizeof *out);
}

static const char *read_string(const mf_elf *elf, uint64_t table, uint64_t offset)
{
    Elf64_Shdr strings;
    if (!read_section(elf, table, &strings) || !fits(elf, strings.sh_offset, strings.sh_size) ||
        offset >= strings.sh_size)
        return NULL;
    const char *string = elf->bytes + strings.sh_offset + offset;
    return memchr(string, 0, strings.sh_size - offset) ? string : NULL;
}

const char *mf_elf_section(const mf_elf *elf, uint64_t index, Elf64_Shdr *out)
{
    return read_section(elf, index, out) ? read_string(elf, elf->header.e_shstrndx, out->sh_name)
                                         : NULL;
}

const char *mf_elf_symbol(const mf_elf *elf, uint64_t index, Elf64_Sym *out)
{
    const Elf64_Shdr *table = &elf->symbols;
    return read_entry(elf, table->sh_offset, table->sh_size / sizeof *out, index, out, sizeof *out)
               ? read_string(elf, table->sh_link, out->st_name)
               : NULL;
}

bool mf_elf_relocation(const mf_elf *elf, const Elf64_Shdr *table, uint64_t index, Elf64_Rela *out)
{
    return read_entry(elf, table->sh_offset, table->sh_size / sizeof *out, index, out, sizeof *out);
}

static bool symbols_are_whole(const mf_elf *elf)
{
    Elf64_Sym symbol;
    if (elf->symbols.sh_entsize != sizeof symbol || elf->symbols.sh_size % sizeof symbol)
        return false;
    for (uint64_t i = 0; i < elf->symbols.sh_size / sizeof symbol; i++) {
        if (!mf_elf_symbol(elf, i, &symbol) ||
            (symbol.st_shndx >= elf->header.e_shnum && symbol.st_shndx < SHN_LORESERVE))
            return false;
    }
    return true;
}

static bool open_section(mf_elf *elf, uint64_t index)
{
    Elf64_Shdr section;
    if (!mf_elf_section(elf, index, &section) || section.sh_link >= elf->header.e_shnum)
        return false;
    /* A cubin's shared memory and zeroed variables have a size but no bytes, under several types.
     */
    bool has_no_bytes = section.sh_type == SHT_NOBITS ||
                        (section.sh_type >= SHT_LOPROC && (section.sh_flags & SHF_WRITE));
    if (!fits(elf, section.sh_offset, has_no_bytes ? 0 : section.sh_size))
        return false;
    if (section.sh_type != SHT_SYMTAB)
        return true;
    elf->symbols = section;
    return symbols_are_whole(elf);
}

bool mf_is_elf(const char *bytes, size_t size)
{
    return size >= SELFMAG && memcmp(bytes, ELFMAG, SELFMAG) == 0;
}

bool mf_elf_open(mf_elf *elf, const char *bytes, size_t size)
{
    *elf = (mf_elf){.bytes = bytes, .size = size};
    const Elf64_Ehdr *header = &elf->header;
    if (!mf_is_elf(bytes, size) || !read_entry(elf, 0, 1, 0, &elf->header, sizeof *header) ||
        header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_shnum == 0 ||
        header->e_shentsize != sizeof(Elf64_Shdr) ||
        (header->e_phnum && header->e_phentsize != sizeof(Elf64_Phdr)))
        return false;
    for (uint64_t i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment;
        if (!read_entry(elf, header->e_phoff, header->e_phnum, i, &segment, sizeof segment) ||
            !fits(elf, segment.p_offset, segment.p_filesz))
            return false;
    }
    for (uint64_t i = 0; i < header->e_shnum; i++) {
        if (!open_section(elf, i))
            return false;
    }
    return true;
}
