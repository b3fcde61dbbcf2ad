/* The graph of symbols, and the search through it. */
#include "core/device/symbols.h"

mf_status mf_symbols_add(mf_symbols *symbols, const char *name, size_t length, mf_symbol_kind kind)
{
    char *copy;
    MF_TRY(MF_RESERVE(*symbols, 1));
    MF_TRY(MF_NEW(copy, length + 1));
    memcpy(copy, name, length);
    symbols->items[symbols->count++] = (mf_symbol){.name = copy, .kind = kind};
    return MF_OK;
}

size_t mf_symbols_find(const mf_symbols *symbols, const char *name, size_t length)
{
    for (size_t i = 0; i < symbols->count; i++) {
        const char *known = symbols->items[i].name;
        if (strncmp(known, name, length) == 0 && known[length] == '\0')
            return i;
    }
    return MF_NO_SYMBOL;
}

mf_status mf_symbols_refer(mf_symbols *symbols, size_t from, size_t to, bool writes)
{
    mf_references *references = &symbols->items[from].references;
    for (size_t i = 0; i < references->count; i++) {
        if (references->items[i].symbol == to) {
            references->items[i].writes |= writes;
            return MF_OK;
        }
    }
    return MF_PUSH(*references, (mf_reference){to, writes});
}

/* Sets the mode in which each symbol is reached. */
static void visit(const mf_symbols *symbols, size_t from, uint8_t *modes)
{
    const mf_references *references = &symbols->items[from].references;
    for (size_t i = 0; i < references->count; i++) {
        mf_reference to = references->items[i];
        bool seen = modes[to.symbol];
        modes[to.symbol] |= to.writes ? MF_READ_WRITE : MF_READ;
        if (!seen)
            visit(symbols, to.symbol, modes);
    }
}

mf_status mf_symbols_reach(const mf_symbols *symbols, size_t root, mf_references *out)
{
    if (root == MF_NO_SYMBOL)
        return MF_OK;
    uint8_t *modes;
    MF_TRY(MF_NEW(modes, symbols->count));
    visit(symbols, root, modes);
    mf_status status = MF_OK;
    for (size_t i = 0; status == MF_OK && i < symbols->count; i++) {
        mf_symbol_kind kind = symbols->items[i].kind;
        bool writes = kind == MF_SYMBOL_VARIABLE && modes[i] & MF_WRITE;
        if (modes[i] && (kind == MF_SYMBOL_CONSTANT || kind == MF_SYMBOL_VARIABLE))
            status = MF_PUSH(*out, (mf_reference){i, writes});
    }
    free(modes);
    return status;
}

void mf_symbols_free(mf_symbols *symbols)
{
    for (size_t i = 0; i < symbols->count; i++) {
        free(symbols->items[i].name);
        free(symbols->items[i].references.items);
    }
    free(symbols->items);
    *symbols = (mf_symbols){0};
}
