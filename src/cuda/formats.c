/* Checks the framing of cubins (ELF), fatbins and PTX. The instructions are the driver's to judge.
 */
#include "cuda/formats.h"

#include <elf.h>
#include <string.h>

static const uint32_t fatbin_magic = 0xba55ed50;

typedef struct fatbin_header {
    uint32_t magic;
    uint16_t version;
    uint16_t header_bytes;
    uint64_t body_bytes;
} fatbin_header;

/* The start of the header of each piece of code in a fatbin. */
typedef struct fatbin_entry {
    uint16_t kind;
    uint16_t version;
    uint32_t header_bytes;
    uint64_t body_bytes;
    uint32_t compressed_bytes; /* 0 if the body is not compressed */
} fatbin_entry;

static bool fits(uint64_t offset, uint64_t bytes, size_t size)
{
    return offset <= size && bytes <= size - offset;
}

/* Copies, because nothing says that a file's tables are aligned. */
static bool take(const char *code, size_t size, uint64_t offset, void *out, size_t bytes)
{
    if (!fits(offset, bytes, size))
        return false;
    memcpy(out, code + offset, bytes);
    return true;
}

static bool is_elf(const char *code, size_t size)
{
    return size >= SELFMAG && memcmp(code, ELFMAG, SELFMAG) == 0;
}

typedef struct elf_file {
    const char *code;
    size_t size;
    Elf64_Ehdr header;
} elf_file;

static bool get_section(const elf_file *elf, uint64_t index, Elf64_Shdr *section)
{
    return index < elf->header.e_shnum &&
           take(elf->code, elf->size, elf->header.e_shoff + index * sizeof *section, section,
                sizeof *section);
}

static bool has_string(const elf_file *elf, uint64_t table, uint64_t offset)
{
    Elf64_Shdr strings;
    return get_section(elf, table, &strings) &&
           fits(strings.sh_offset, strings.sh_size, elf->size) && offset < strings.sh_size &&
           memchr(elf->code + strings.sh_offset + offset, 0, strings.sh_size - offset);
}

static bool symbols_are_whole(const elf_file *elf, const Elf64_Shdr *table)
{
    Elf64_Sym symbol;
    if (table->sh_entsize != sizeof symbol)
        return false;
    for (uint64_t at = 0; at < table->sh_size; at += sizeof symbol) {
        if (!take(elf->code, elf->size, table->sh_offset + at, &symbol, sizeof symbol) ||
            !has_string(elf, table->sh_link, symbol.st_name) ||
            (symbol.st_shndx >= elf->header.e_shnum && symbol.st_shndx < SHN_LORESERVE))
            return false;
    }
    return true;
}

static bool section_is_whole(const elf_file *elf, uint64_t index)
{
    Elf64_Shdr section;
    if (!get_section(elf, index, &section) || section.sh_link >= elf->header.e_shnum ||
        !has_string(elf, elf->header.e_shstrndx, section.sh_name))
        return false;
    /* Shared memory and zeroed variables have a size but no bytes, under several type numbers. */
    bool may_be_empty = section.sh_type == SHT_NOBITS ||
                        (section.sh_type >= SHT_LOPROC && (section.sh_flags & SHF_WRITE));
    if (!fits(section.sh_offset, may_be_empty ? 0 : section.sh_size, elf->size))
        return false;
    return section.sh_type != SHT_SYMTAB || symbols_are_whole(elf, &section);
}

static bool cubin_is_whole(const char *code, size_t size)
{
    elf_file elf = {.code = code, .size = size};
    const Elf64_Ehdr *header = &elf.header;
    if (!take(code, size, 0, &elf.header, sizeof elf.header) ||
        header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_CUDA ||
        header->e_shnum == 0 || header->e_shentsize != sizeof(Elf64_Shdr) ||
        (header->e_phnum && header->e_phentsize != sizeof(Elf64_Phdr)) ||
        !fits(header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr), size))
        return false;
    for (uint64_t i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment;
        if (!take(code, size, header->e_phoff + i * sizeof segment, &segment, sizeof segment) ||
            !fits(segment.p_offset, segment.p_filesz, size))
            return false;
    }
    for (uint64_t i = 0; i < header->e_shnum; i++) {
        if (!section_is_whole(&elf, i))
            return false;
    }
    return true;
}

static bool fatbin_is_whole(const char *code, size_t size)
{
    fatbin_header header;
    if (!take(code, size, 0, &header, sizeof header) || header.header_bytes < sizeof header ||
        header.body_bytes == 0 || !fits(header.header_bytes, header.body_bytes, size))
        return false;
    size_t end = header.header_bytes + header.body_bytes;
    for (size_t at = header.header_bytes; at < end;) {
        fatbin_entry entry;
        if (!take(code, end, at, &entry, sizeof entry) || entry.header_bytes < sizeof entry ||
            !fits(at + entry.header_bytes, entry.body_bytes, end) ||
            entry.compressed_bytes > entry.body_bytes)
            return false;
        at += entry.header_bytes;
        if (is_elf(code + at, entry.body_bytes) && !cubin_is_whole(code + at, entry.body_bytes))
            return false;
        at += entry.body_bytes;
    }
    return true;
}

mf_status mf_check_code(const char *code, size_t size)
{
    uint32_t magic = 0;
    if (is_elf(code, size))
        return cubin_is_whole(code, size)
                   ? MF_OK
                   : mf_fail(MF_COMPILE_ERROR, "the cubin is truncated or malformed");
    if (take(code, size, 0, &magic, sizeof magic) && magic == fatbin_magic)
        return fatbin_is_whole(code, size)
                   ? MF_OK
                   : mf_fail(MF_COMPILE_ERROR, "the fatbin is truncated or malformed");
    /* The driver knows other containers by their first bytes; PTX starts with none of them. */
    if (size && code[0] && strchr("/. \t\r\n", code[0]) &&
        memmem(code, strnlen(code, size), ".version", strlen(".version")))
        return MF_OK;
    return mf_fail(MF_COMPILE_ERROR, "the contents are not PTX, a cubin or a fatbin");
}
