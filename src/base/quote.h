/* Escaping text for Graphviz and JSON. Invalid UTF-8 is replaced. */
#ifndef MF_BASE_QUOTE_H
#define MF_BASE_QUOTE_H

#include "base/text.h"

/* Appends text as it may stand between double quotes in Graphviz, or with `json` in JSON. */
void mf_text_quote(mf_text *out, const char *text, size_t length, bool json);

#endif
