/* A growable run of bytes that always ends in a zero byte. A failed append sticks: later ones do
 * nothing, so a writer checks once, with mf_text_status, when it is done. */
#ifndef MF_BASE_TEXT_H
#define MF_BASE_TEXT_H

#include "base/alloc.h"

typedef struct mf_text {
    char *items; /* owned; NULL until the first append */
    size_t count;
    size_t capacity;
    bool failed;
} mf_text;

void mf_text_append(mf_text *text, const void *bytes, size_t size);
void mf_text_put(mf_text *text, const char *string);
__attribute__((format(printf, 2, 3))) void mf_text_format(mf_text *text, const char *format, ...);
mf_status mf_text_status(const mf_text *text);
void mf_text_free(mf_text *text);

/* Appends a regular file's contents. */
mf_status mf_text_read_file(mf_text *text, const char *path);

static inline const char *mf_text_string(const mf_text *text)
{
    return text->items ? text->items : "";
}

#endif
