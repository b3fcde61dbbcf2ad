#include "base/quote.h"

/* The length of the valid UTF-8 sequence at `at`, or 0. */
static size_t sequence_length(const unsigned char *at, size_t left)
{
    size_t length = *at < 0x80   ? 1
                    : *at < 0xc2 ? 0
                    : *at < 0xe0 ? 2
                    : *at < 0xf0 ? 3
                    : *at < 0xf5 ? 4
                                 : 0;
    for (size_t i = 1; i < length; i++)
        if (i >= left || (at[i] & 0xc0) != 0x80)
            return 0;
    /* Overlong forms, surrogates, and numbers beyond the last character. */
    bool excluded = length > 2 && ((*at == 0xe0 && at[1] < 0xa0) || (*at == 0xed && at[1] > 0x9f) ||
                                   (*at == 0xf0 && at[1] < 0x90) || (*at == 0xf4 && at[1] > 0x8f));
    return excluded ? 0 : length;
}

void mf_text_quote(mf_text *out, const char *text, size_t length, bool json)
{
    for (size_t i = 0, size; i < length; i += size ? size : 1) {
        size = sequence_length((const unsigned char *)text + i, length - i);
        if (size == 0 || (unsigned char)text[i] < ' ')
            mf_text_put(out, size ? " " : "?");
        else if (text[i] == '"' || text[i] == '\\')
            mf_text_format(out, "\\%c", text[i]);
        else if (text[i] == '&' && !json)
            mf_text_put(out, "&amp;");
        else
            mf_text_append(out, text + i, size);
    }
}
