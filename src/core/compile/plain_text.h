/* Source as editors and web pages leave it, made into what the compilers and scanners expect. */
#ifndef MF_CORE_COMPILE_PLAIN_TEXT_H
#define MF_CORE_COMPILE_PLAIN_TEXT_H

#include "base/text.h"

/* Converts UTF-16 with a byte order mark to UTF-8, turns a lone "\r" into "\n", and blanks the
 * mark and no-break spaces outside literals. Fails for what is not text. `name` is for messages. */
mf_status mf_make_plain_text(mf_text *text, const char *name);

#endif
