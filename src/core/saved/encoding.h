/* The parts of a description: numbers, texts, element types and views. */
#ifndef MF_CORE_SAVED_ENCODING_H
#define MF_CORE_SAVED_ENCODING_H

#include "base/text.h"

/* Elements of a datum. The shape's type is the datum's, and its last stride is 1. */
typedef struct mf_saved_view {
    uint64_t origin;
    mf_shape shape;
} mf_saved_view;

void mf_put_number(mf_text *out, uint64_t number);
void mf_put_bytes(mf_text *out, const void *bytes, size_t size);
void mf_put_text(mf_text *out, const char *text); /* NULL stands for "" */
void mf_put_type(mf_text *out, mf_type type);
void mf_put_view(mf_text *out, const mf_saved_view *view);

/* Reads a description. Damage sticks: from then on numbers are 0 and texts empty, so a reader
 * checks with mf_cursor_status only before it acts on what it has read. */
typedef struct mf_cursor {
    const char *at;
    const char *end;
    const char *damage; /* the first that was found, or NULL */
} mf_cursor;

mf_status mf_cursor_status(const mf_cursor *cursor);

/* Notes the damage unless `holds`. */
void mf_require(mf_cursor *cursor, bool holds, const char *damage);

uint64_t mf_take_number(mf_cursor *cursor, uint64_t most);

/* A number below `count`. */
size_t mf_take_index(mf_cursor *cursor, size_t count);

/* The length of a list, which cannot be more than the bytes that are left. */
size_t mf_take_count(mf_cursor *cursor);

/* These two borrow from the description. */
const char *mf_take_bytes(mf_cursor *cursor, size_t *size);
const char *mf_take_text(mf_cursor *cursor);

mf_status mf_take_type(mf_cursor *cursor, mf_type *out);

/* Fails unless it lies within `count` elements of the type. */
mf_status mf_take_view(mf_cursor *cursor, mf_type type, uint64_t count, mf_saved_view *out);

#endif
