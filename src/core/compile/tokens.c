/* Tokens of C++ source. */
#include "core/compile/tokens.h"

static const char *skip_blanks(const char *at)
{
    for (;;) {
        at += strspn(at, " \t\r\f\v");
        if (at[0] == '/' && at[1] == '/')
            return at + strcspn(at, "\n");
        if (at[0] != '/' || at[1] != '*')
            return at;
        const char *end = strstr(at + 2, "*/");
        at = end ? end + 2 : at + strlen(at);
    }
}

static const char *skip_word(const char *at)
{
    bool number = *at >= '0' && *at <= '9';
    while (mf_is_word_character(*at) || (number && *at == '\''))
        at++;
    return at;
}

static const char *skip_literal(const char *at)
{
    char quote = *at++;
    while (*at && *at != quote && *at != '\n')
        at += at[0] == '\\' && at[1] ? 2 : 1;
    return at + (*at == quote);
}

mf_token mf_next_token(const char **at)
{
    const char *start = skip_blanks(*at);
    if (mf_is_word_character(*start))
        *at = skip_word(start);
    else if (*start == '"' || *start == '\'')
        *at = skip_literal(start);
    else
        *at = start + (*start != '\0');
    return (mf_token){start, (size_t)(*at - start)};
}

bool mf_token_is(mf_token token, const char *words)
{
    while (*words) {
        size_t length = strcspn(words, " ");
        if (length == token.length && memcmp(words, token.text, length) == 0)
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

static bool has_raw_string(const char *at)
{
    for (mf_token token; (token = mf_next_token(&at)).length;) {
        if (*at == '"' && mf_token_is(token, "R LR uR UR u8R"))
            return true;
    }
    return false;
}

bool mf_join_lines(const char *source, mf_text *out)
{
    size_t start = out->count;
    do {
        size_t length = strcspn(source, "\\");
        mf_text_append(out, source, length);
        source += length;
        if (*source) {
            const char *next = source + 1 + strspn(source + 1, " \t\r");
            if (*next != '\n')
                mf_text_put(out, "\\");
            source = *next == '\n' ? next + 1 : source + 1;
        }
    } while (*source);
    return !out->failed && !has_raw_string(out->items + start);
}
