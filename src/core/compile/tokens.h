/* Just enough of C++'s lexical rules to look through source without the compiler. */
#ifndef MF_CORE_COMPILE_TOKENS_H
#define MF_CORE_COMPILE_TOKENS_H

#include "base/text.h"

/* A word (numbers included), a quoted literal, a newline or one other character. */
typedef struct mf_token {
    const char *text;
    size_t length; /* 0 at the end */
} mf_token;

/* Appends `source` without its line splices. Returns false if it has a raw string literal, which
 * mf_next_token cannot follow. */
bool mf_join_lines(const char *source, mf_text *out);

/* Skips blanks and comments, and moves `*at` past the token. */
mf_token mf_next_token(const char **at);

/* Whether the token is one of the `words`, which single spaces separate. */
bool mf_token_is(mf_token token, const char *words);

static inline bool mf_is_word_character(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           c == '$' || (c & 0x80);
}

static inline bool mf_ends_line(mf_token token)
{
    return token.length == 0 || token.text[0] == '\n';
}

#endif
