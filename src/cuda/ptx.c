/* A function only reads a variable if the variable's address, followed through arithmetic from
 * register to register, goes to nothing but loads. Any other use counts as a write.
 *
 * A variable may hold a pointer, such as one from malloc, and then stands for that memory too. So a
 * 64-bit value loaded from it is followed as well, and is a write if it is stored through or passed
 * to a function. The order of instructions is ignored, which can only find too many writes. */
#include "cuda/ptx.h"

#include <ctype.h>
#include <search.h>

typedef struct token {
    const char *text;
    size_t length; /* 0 at the end */
} token;

/* Where the value of a register comes from. */
typedef struct origin {
    token name; /* the register's */
    size_t variable;
    bool loaded; /* it is the variable's contents, not its address */
} origin;

typedef struct reader {
    const char *at;
    mf_symbols *symbols;
    size_t function;
    void *origins; /* owned: a tsearch tree of the function's registers that have one */
    bool learned;  /* an origin was added or changed in this pass */
} reader;

typedef enum operation {
    LOAD,
    LOAD_64,
    ARITHMETIC,
    ARGUMENT,
    OTHER
} operation;

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_word_character(char c)
{
    return c && (isalnum((unsigned char)c) || strchr("_$%.:@!", c));
}

/* Line information counts as blank: it has no semicolon, and may name a function. */
static const char *skip_blanks(const char *at)
{
    for (;;) {
        at += strspn(at, " \t\r\n\f");
        if (starts_with(at, "//") || (starts_with(at, ".loc") && !is_word_character(at[4]))) {
            at += strcspn(at, "\n");
        } else if (starts_with(at, "/*") || *at == '"') {
            const char *closer = *at == '"' ? "\"" : "*/";
            const char *end = strstr(at + strlen(closer), closer);
            at = end ? end + strlen(closer) : at + strlen(at);
        } else {
            return at;
        }
    }
}

/* A word, or one other character. */
static token next(reader *self)
{
    const char *start = skip_blanks(self->at);
    self->at = start + (*start != '\0');
    while (is_word_character(*start) && is_word_character(*self->at))
        self->at++;
    return (token){start, (size_t)(self->at - start)};
}

static bool is(token word, const char *text)
{
    return word.length == strlen(text) && starts_with(word.text, text);
}

static bool is_name(token word)
{
    return is_word_character(*word.text) && !strchr(".0123456789", *word.text);
}

static bool ends_statement(token word)
{
    return word.length == 0 || *word.text == ';';
}

static size_t find(const reader *self, token name)
{
    return mf_symbols_find(self->symbols, name.text, name.length);
}

/* A symbol may be declared before it is defined. */
static mf_status declare(reader *self, token name, mf_symbol_kind kind, size_t *out)
{
    *out = find(self, name);
    if (*out != MF_NO_SYMBOL)
        return MF_OK;
    *out = self->symbols->count;
    return mf_symbols_add(self->symbols, name.text, name.length, kind);
}

mf_symbol_kind mf_cuda_symbol_kind(const char *name, bool constant)
{
    static const char *const reserved[] = {"$",    ".",         "__const",    "__cudart",
                                           "__nv", "__unnamed", "_Z8mf_probe"};
    for (size_t i = 0; i < MF_COUNT_OF(reserved); i++) {
        if (starts_with(name, reserved[i]))
            return MF_SYMBOL_CODE;
    }
    return constant ? MF_SYMBOL_CONSTANT : MF_SYMBOL_VARIABLE;
}

/* After ".global" or ".const". Whoever uses a variable may change what its initialiser names. */
static mf_status read_variables(reader *self, bool constant)
{
    size_t variable = MF_NO_SYMBOL;
    int depth = 0;
    for (token word; !ends_statement(word = next(self));) {
        depth += is(word, "{") - is(word, "}");
        if (is(word, ",") && depth == 0)
            variable = MF_NO_SYMBOL;
        else if (is_name(word) && variable == MF_NO_SYMBOL)
            MF_TRY(declare(self, word, mf_cuda_symbol_kind(word.text, constant), &variable));
        else if (is_name(word) && find(self, word) != MF_NO_SYMBOL)
            MF_TRY(mf_symbols_refer(self->symbols, variable, find(self, word), true));
    }
    return MF_OK;
}

static int by_name(const void *a, const void *b)
{
    token x = ((const origin *)a)->name;
    token y = ((const origin *)b)->name;
    return x.length == y.length ? memcmp(x.text, y.text, x.length) : x.length < y.length ? -1 : 1;
}

static origin *origin_of_register(const reader *self, token name)
{
    origin **found = tfind(&(origin){.name = name}, &self->origins, by_name);
    return found ? *found : NULL;
}

static mf_status refer(reader *self, size_t symbol, bool writes)
{
    return mf_symbols_refer(self->symbols, self->function, symbol, writes);
}

/* A register has one origin. A second variable that reaches it is no longer followed. */
static mf_status assign(reader *self, token target, origin source)
{
    origin *known = origin_of_register(self, target);
    if (known && known->variable != source.variable)
        return refer(self, source.variable, true);
    if (known) {
        self->learned |= known->loaded && !source.loaded;
        known->loaded &= source.loaded;
        return MF_OK;
    }
    MF_TRY(MF_NEW(known, 1));
    *known = (origin){target, source.variable, source.loaded};
    self->learned = true;
    if (tsearch(known, &self->origins, by_name))
        return MF_OK;
    free(known);
    return mf_fail(MF_OUT_OF_MEMORY, "out of host memory");
}

/* Gives the origin to the register, or the registers in braces, of the first operand. */
static mf_status assign_results(reader *self, const char *operands, origin source)
{
    reader results = {.at = operands};
    bool several = *skip_blanks(operands) == '{';
    for (token word; !ends_statement(word = next(&results)) && !is(word, several ? "}" : ",");) {
        if (is_name(word))
            MF_TRY(assign(self, word, source));
    }
    return MF_OK;
}

static operation classify(token opcode)
{
    static const char *const arithmetic[] = {"mov.", "cvta.", "cvt.", "add.", "sub.",
                                             "mad.", "selp.", "and.", "or."};
    const char *type = opcode.text + opcode.length - mf_min(opcode.length, strlen("u64"));
    if (starts_with(opcode.text, "ld.") || starts_with(opcode.text, "ldu."))
        return starts_with(type, "u64") || starts_with(type, "b64") ? LOAD_64 : LOAD;
    if (starts_with(opcode.text, "setp.") || starts_with(opcode.text, "prefetch"))
        return LOAD;
    for (size_t i = 0; i < MF_COUNT_OF(arithmetic); i++) {
        if (starts_with(opcode.text, arithmetic[i]))
            return ARITHMETIC;
    }
    return starts_with(opcode.text, "st.param") ? ARGUMENT : OTHER;
}

/* Notes a reference if the name is a symbol's. The result has MF_NO_SYMBOL if the operand has
 * nothing to do with a variable that kernels can change. */
static mf_status read_operand(reader *self, token name, origin *out)
{
    const origin *known = origin_of_register(self, name);
    size_t symbol = known || *name.text == '%' ? MF_NO_SYMBOL : find(self, name);
    *out = known ? *known : (origin){.variable = MF_NO_SYMBOL};
    if (symbol == MF_NO_SYMBOL)
        return MF_OK;
    if (self->symbols->items[symbol].kind == MF_SYMBOL_VARIABLE)
        out->variable = symbol;
    return refer(self, symbol, false);
}

static mf_status read_instruction(reader *self, operation kind)
{
    const char *operands = self->at;
    bool is_address = false;
    for (token word; !ends_statement(word = next(self));) {
        origin source = {.variable = MF_NO_SYMBOL};
        is_address = is(word, "[") || (is_address && !is(word, "]"));
        if (is_name(word))
            MF_TRY(read_operand(self, word, &source));
        if (source.variable == MF_NO_SYMBOL || kind == LOAD)
            continue;
        if (kind == ARITHMETIC || kind == LOAD_64) {
            source.loaded |= kind == LOAD_64;
            MF_TRY(assign_results(self, operands, source));
        } else if (!source.loaded || is_address || kind == ARGUMENT) {
            MF_TRY(refer(self, source.variable, true));
        }
    }
    return MF_OK;
}

/* One pass, from after the opening brace to after the closing one. */
static mf_status read_body(reader *self)
{
    token word;
    for (int depth = 1; depth > 0 && (word = next(self)).length;) {
        bool is_label_or_guard = word.text[word.length - 1] == ':' || *word.text == '@';
        depth += is(word, "{") - is(word, "}");
        if (is(word, ".global") || is(word, ".const"))
            MF_TRY(read_variables(self, is(word, ".const")));
        else if (is_word_character(*word.text) && !is_label_or_guard)
            MF_TRY(read_instruction(self, classify(word)));
    }
    return MF_OK;
}

/* After ".entry" or ".func". */
static mf_status read_function(reader *self)
{
    token word;
    int depth = 0;
    self->function = MF_NO_SYMBOL;
    while (!ends_statement(word = next(self)) && !is(word, "{")) {
        depth += is(word, "(") - is(word, ")");
        if (is_name(word) && depth == 0 && self->function == MF_NO_SYMBOL)
            MF_TRY(declare(self, word, MF_SYMBOL_CODE, &self->function));
    }
    if (!is(word, "{") || self->function == MF_NO_SYMBOL)
        return MF_OK;
    const char *body = self->at;
    mf_status status;
    do {
        self->at = body;
        self->learned = false;
        status = read_body(self);
    } while (status == MF_OK && self->learned);
    tdestroy(self->origins, free);
    self->origins = NULL;
    return status;
}

mf_status mf_ptx_symbols(const char *text, mf_symbols *out)
{
    reader self = {.at = text, .symbols = out};
    for (token word; (word = next(&self)).length;) {
        if (is(word, ".entry") || is(word, ".func"))
            MF_TRY(read_function(&self));
        else if (is(word, ".global") || is(word, ".const"))
            MF_TRY(read_variables(&self, is(word, ".const")));
    }
    return MF_OK;
}
