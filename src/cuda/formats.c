/* Checks the framing of cubins (ELF), fatbins and PTX. The instructions are the driver's to judge.
 */
#include "cuda/formats.h"

#include "base/elf.h"
#include "cuda/ptx.h"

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

static bool open_cubin(mf_elf *elf, const char *code, size_t size)
{
    return mf_elf_open(elf, code, size) && elf->header.e_machine == EM_CUDA;
}

static bool is_fatbin(const char *code, size_t size)
{
    uint32_t magic = 0;
    return take(code, size, 0, &magic, sizeof magic) && magic == fatbin_magic;
}

/* Returns whether the fatbin is whole. Opens its last cubin that is not compressed, if any. */
static bool open_fatbin(mf_elf *cubin, const char *code, size_t size)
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
        if (mf_is_elf(code + at, entry.body_bytes) &&
            !open_cubin(cubin, code + at, entry.body_bytes))
            return false;
        at += entry.body_bytes;
    }
    return true;
}

mf_status mf_check_code(const char *code, size_t size)
{
    mf_elf cubin;
    if (mf_is_elf(code, size))
        return open_cubin(&cubin, code, size)
                   ? MF_OK
                   : mf_fail(MF_COMPILE_ERROR, "the cubin is truncated or malformed");
    if (is_fatbin(code, size))
        return open_fatbin(&cubin, code, size)
                   ? MF_OK
                   : mf_fail(MF_COMPILE_ERROR, "the fatbin is truncated or malformed");
    /* The driver knows other containers by their first bytes; PTX starts with none of them. */
    if (size && code[0] && strchr("/. \t\r\n", code[0]) &&
        memmem(code, strnlen(code, size), ".version", strlen(".version")))
        return MF_OK;
    return mf_fail(MF_COMPILE_ERROR, "the contents are not PTX, a cubin or a fatbin");
}

static mf_status add_variable(mf_symbols *symbols, const char *name, bool constant)
{
    MF_TRY(mf_symbols_add(symbols, name, strlen(name), mf_cuda_symbol_kind(name, constant)));
    return mf_symbols_refer(symbols, 0, symbols->count - 1, true);
}

static mf_status read_cubin_variables(const mf_elf *cubin, mf_symbols *out)
{
    Elf64_Sym symbol;
    Elf64_Shdr section;
    const char *name;
    for (uint64_t i = 0; (name = mf_elf_symbol(cubin, i, &symbol)); i++) {
        const char *space = mf_elf_section(cubin, symbol.st_shndx, &section);
        if (!space || !symbol.st_size || ELF64_ST_TYPE(symbol.st_info) == STT_SECTION)
            continue;
        bool constant = strcmp(space, ".nv.constant3") == 0;
        if (constant || strstr(space, ".nv.global") == space)
            MF_TRY(add_variable(out, name, constant));
    }
    return MF_OK;
}

mf_status mf_read_symbols(const char *code, size_t size, mf_symbols *out)
{
    mf_elf cubin = {0};
    if (!(is_fatbin(code, size) ? open_fatbin : open_cubin)(&cubin, code, size))
        return mf_ptx_symbols(code, out);
    MF_TRY(mf_symbols_add(out, "", 0, MF_SYMBOL_CODE));
    return cubin.bytes ? read_cubin_variables(&cubin, out) : add_variable(out, "", false);
}
