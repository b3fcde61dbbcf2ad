/* Prints the variables that a kernel of a .ptx, .cubin or .fatbin file uses, with no GPU.
 *
 *     symbols_probe FILE KERNEL   one line: "reads a, writes b" */
#include <stdio.h>

#include "base/text.h"
#include "cuda/formats.h"

static mf_text code;
static mf_symbols symbols;
static mf_references uses;

static mf_status run(const char *path, const char *kernel)
{
    MF_TRY(mf_text_read_file(&code, path));
    MF_TRY(mf_check_code(code.items, code.count));
    MF_TRY(mf_read_symbols(code.items, code.count, &symbols));
    MF_TRY(mf_symbols_reach(&symbols, mf_symbols_find(&symbols, kernel, strlen(kernel)), &uses));
    for (size_t i = 0; i < uses.count; i++)
        printf("%s%s %s", i ? ", " : "", uses.items[i].writes ? "writes" : "reads",
               symbols.items[uses.items[i].symbol].name);
    return MF_OK;
}

int main(int count, char **words)
{
    if (count != 3)
        return 2;
    if (run(words[1], words[2]) != MF_OK)
        fputs(mf_last_error(), stdout);
    return 0;
}
