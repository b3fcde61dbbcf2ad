/* Kernel names. Only the name part of the Itanium C++ mangling is read; types never are. */
#include "core/compile/names.h"

#include "core/compile/tokens.h"

#define ANONYMOUS_NAMESPACE "_GLOBAL__N"

bool mf_name_of_symbol(const char *symbol, mf_text *out)
{
    if (strncmp(symbol, "_Z", 2) != 0) {
        mf_text_put(out, symbol);
        return true;
    }
    const char *at = symbol + 2;
    bool nested = *at == 'N';
    const char *separator = "";
    at += nested;
    do {
        at += *at == 'L'; /* static */
        char *part;
        size_t length = strtoul(at, &part, 10);
        if (length == 0 || strnlen(part, length) < length)
            return false;
        if (strncmp(part, ANONYMOUS_NAMESPACE, strlen(ANONYMOUS_NAMESPACE)) != 0) {
            mf_text_format(out, "%s%.*s", separator, (int)length, part);
            separator = "::";
        }
        at = part + length;
    } while (nested && *at != 'E' && *at != 'I');
    return *at != 'I';
}

mf_status mf_check_kernel_name(const char *name)
{
    bool valid = mf_is_word_character(name[0]) || name[0] == ':';
    int depth = 0;
    for (const char *at = name; valid && *at; at++) {
        depth += (*at == '<') - (*at == '>');
        valid = depth >= 0 &&
                (mf_is_word_character(*at) || strchr(depth ? ":<>, *&()[]+-." : ":>", *at));
    }
    if (!valid || depth)
        return mf_fail(MF_INVALID_VALUE, "\"%s\" is not the name of a kernel", name);
    return MF_OK;
}
