/* Walks the declarations at file scope. It knows brackets and a few keywords, and no types. */
#include "core/compile/source_scan.h"

#include "core/compile/includes.h"
#include "core/compile/tokens.h"

/* The declaration so far, outside its brackets. */
typedef struct declaration {
    mf_token first;
    mf_token previous;
    mf_token name; /* what came before its latest "(" */
    bool is_kernel;
    bool is_constant;
    bool has_value;
    bool has_pointer;
} declaration;

typedef struct walk {
    mf_source_scan *scan;
    const char *at;
    int depth;          /* of brackets, besides the braces of `extern "C"` */
    int conditions;     /* open #if lines */
    mf_text directives; /* the text of every #define */
    declaration current;
} walk;

static void give_up(walk *walk)
{
    walk->scan->lists_all = false;
    walk->scan->stateless = false;
}

/* A macro is harmless if it can neither make a declaration nor hide a bracket. */
static void read_macro(walk *walk, const char **at)
{
    int depth = 0;
    mf_token previous = {"", 0};
    for (mf_token token; !mf_ends_line(token = mf_next_token(at)); previous = token) {
        depth += mf_token_is(token, "( [ {") - mf_token_is(token, ") ] }");
        if (mf_token_is(token, "__global__ namespace template") ||
            (mf_token_is(token, "#") && mf_token_is(previous, "#")))
            give_up(walk);
        if (mf_token_is(token, "static ;"))
            walk->scan->stateless = false;
        mf_text_format(&walk->directives, " %.*s ", (int)token.length, token.text);
    }
    if (depth)
        give_up(walk);
}

static void read_directive(walk *walk)
{
    mf_token token = mf_next_token(&walk->at);
    if (mf_token_is(token, "define")) {
        read_macro(walk, &walk->at);
        return;
    }
    walk->conditions += mf_token_is(token, "if ifdef ifndef") - mf_token_is(token, "endif");
    while (!mf_ends_line(token))
        token = mf_next_token(&walk->at);
}

static void add_kernel(walk *walk, mf_token token)
{
    mf_text name = {0};
    mf_text_format(&name, " %.*s ", (int)token.length, token.text);
    if (name.failed || walk->conditions || strstr(mf_text_string(&walk->directives), name.items)) {
        walk->scan->lists_all = false;
    } else {
        name.items[name.count - 1] = '\0';
        if (mf_strings_add(&walk->scan->kernels, name.items + 1) != MF_OK)
            give_up(walk);
    }
    mf_text_free(&name);
}

static bool declares_no_state(const declaration *current)
{
    if (!current->first.length || current->is_kernel || current->is_constant)
        return true;
    if (mf_token_is(current->first, "const"))
        return !current->has_pointer;
    return mf_token_is(current->first, "struct union enum") && !current->has_value &&
           mf_token_is(current->previous, "}");
}

/* Returns whether the brace opens a bracket, as that of `extern "C" {` does not. */
static bool open_brace(walk *walk)
{
    declaration *current = &walk->current;
    if (mf_token_is(current->first, "extern") && mf_token_is(current->previous, "\"C\"")) {
        *current = (declaration){0};
        return false;
    }
    if (current->is_kernel && !mf_token_is(current->first, "template"))
        add_kernel(walk, current->name);
    return true;
}

/* A function ends with its body; a type or a value goes on to a semicolon. */
static void close_brace(walk *walk)
{
    declaration *current = &walk->current;
    if (mf_token_is(current->previous, ")")) {
        *current = (declaration){0};
        return;
    }
    if (current->name.length && !mf_token_is(current->name, "__align__ alignas"))
        give_up(walk);
    current->previous = (mf_token){"}", 1};
}

static void read_at_file_scope(walk *walk, mf_token token)
{
    declaration *current = &walk->current;
    if (mf_token_is(token, "; }")) {
        walk->scan->stateless &= declares_no_state(current);
        *current = (declaration){0};
        return;
    }
    if (mf_token_is(token, "{")) {
        walk->depth += open_brace(walk);
        return;
    }
    if (mf_token_is(token, "namespace") && !mf_token_is(current->first, "using"))
        give_up(walk);
    if (!current->first.length)
        current->first = token;
    if (mf_token_is(token, "("))
        current->name = current->previous;
    walk->depth += mf_token_is(token, "( [");
    walk->scan->lists_all &= !(walk->conditions && mf_token_is(token, "__global__"));
    current->is_kernel |= mf_token_is(token, "__global__");
    current->is_constant |= mf_token_is(token, "typedef using constexpr __constant__ __shared__");
    current->has_value |= mf_token_is(token, "=") && !mf_token_is(current->first, "template");
    current->has_pointer |= mf_token_is(token, "*");
    current->previous = token;
}

static void read_in_brackets(walk *walk, mf_token token)
{
    if (mf_token_is(token, "__global__"))
        give_up(walk);
    if (mf_token_is(token, "static")) {
        const char *ahead = walk->at;
        walk->scan->stateless &= mf_token_is(mf_next_token(&ahead), "constexpr __shared__");
    }
    walk->depth += mf_token_is(token, "( [ {") - mf_token_is(token, ") ] }");
    if (walk->depth == 0 && mf_token_is(token, "}"))
        close_brace(walk);
    else if (walk->depth == 0)
        walk->current.previous = token;
}

static void read_text(walk *walk)
{
    for (mf_token token; (token = mf_next_token(&walk->at)).length;) {
        if (mf_token_is(token, "#"))
            read_directive(walk);
        else if (mf_token_is(token, "\n"))
            continue;
        else if (walk->depth)
            read_in_brackets(walk, token);
        else
            read_at_file_scope(walk, token);
    }
    if (walk->depth || walk->current.first.length || walk->directives.failed)
        give_up(walk);
}

void mf_scan_source(const mf_source *source, mf_source_scan *out)
{
    mf_text included = {0};
    mf_text joined = {0};
    *out = (mf_source_scan){0};
    if (mf_collect_includes(source, &included) && included.count == 0 &&
        mf_join_lines(source->text, &joined)) {
        walk walk = {.scan = out, .at = joined.items};
        out->lists_all = true;
        out->stateless = true;
        out->has_constants = strstr(joined.items, "__constant__");
        for (const char *const *define = source->defines; *define; define++)
            read_macro(&walk, &(const char *){*define});
        read_text(&walk);
        mf_text_free(&walk.directives);
    }
    mf_text_free(&included);
    mf_text_free(&joined);
}

static bool is_host_code(mf_token token, const char *rest)
{
    if (mf_token_is(token, "<"))
        return strncmp(rest, "<<", 2) == 0;
    return mf_token_is(token, "main cudaMalloc cudaMallocManaged cudaMemcpy cudaMemcpyToSymbol "
                              "cudaDeviceSynchronize cudaGetLastError") &&
           mf_token_is(mf_next_token(&rest), "(");
}

void mf_blame_host_code(const mf_source *source)
{
    const char *at = source->text;
    mf_token token = mf_next_token(&at);
    while (token.length && !is_host_code(token, at))
        token = mf_next_token(&at);
    if (!token.length)
        return;
    unsigned line = 1;
    for (const char *before = source->text; before < token.text; before++)
        line += *before == '\n';
    mf_set_error(
        "line %u looks like host code, which a module cannot hold. Leave out main, <<<...>>> "
        "launches, calls of the CUDA runtime, and the headers that only they need.\n%s",
        line, mf_last_error());
}
