/* No step changes the number of a line. */
#include "core/compile/plain_text.h"

#include <iconv.h>

#include "core/compile/tokens.h"

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static mf_status convert_utf16(mf_text *text, const char *name)
{
    char *converted;
    size_t capacity = 2 * text->count;
    MF_TRY(MF_NEW(converted, capacity + 1));
    char *from = text->items;
    char *to = converted;
    size_t left = text->count;
    size_t room = capacity;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (converter != (iconv_t)-1) {
        iconv(converter, &from, &left, &to, &room);
        iconv_close(converter);
    }
    mf_text_free(text);
    *text = (mf_text){.items = converted, .count = capacity - room, .capacity = capacity + 1};
    return left ? mf_fail(MF_COMPILE_ERROR, "cannot read %s as UTF-16; save it as UTF-8", name)
                : MF_OK;
}

static void blank_no_break_spaces(char *text)
{
    const char *at = text;
    for (mf_token token; (token = mf_next_token(&at)).length;) {
        char *word = text + (token.text - text);
        for (size_t i = 0; mf_is_word_character(*token.text) && i < token.length; i++) {
            if (starts_with(word + i, "\xc2\xa0"))
                memset(word + i, ' ', 2);
        }
    }
}

mf_status mf_make_plain_text(mf_text *text, const char *name)
{
    static const char mark[] = "\xef\xbb\xbf";
    if (starts_with(text->items, "\xff\xfe") || starts_with(text->items, "\xfe\xff"))
        MF_TRY(convert_utf16(text, name));
    if (strlen(text->items) != text->count)
        return mf_fail(MF_COMPILE_ERROR, "%s is not text: it has a zero byte", name);
    if (starts_with(text->items, mark))
        memset(text->items, ' ', strlen(mark));
    for (char *at = text->items; (at = strchr(at, '\r')); at++) {
        if (at[1] != '\n')
            *at = '\n';
    }
    if (strstr(text->items, "\xc2\xa0"))
        blank_no_break_spaces(text->items);
    return MF_OK;
}
