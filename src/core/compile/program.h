/* A program is source with its options, owned and never changed. Its paths are absolute, because a
 * device may compile it long after the process has moved to another folder. */
#ifndef MF_CORE_COMPILE_PROGRAM_H
#define MF_CORE_COMPILE_PROGRAM_H

#include "base/object.h"
#include "core/device/backend.h"

/* Owned strings. Once there is one, NULL follows the last. */
typedef MF_ARRAY(char *) mf_strings;

mf_status mf_strings_add(mf_strings *strings, const char *text);
void mf_strings_free(mf_strings *strings);

/* Never NULL. */
const char *const *mf_strings_list(const mf_strings *strings);

/* Owned: one unit's code for several kinds of device, the fastest first. */
typedef MF_ARRAY(mf_code) mf_codes;

/* Appends an empty one. */
mf_status mf_codes_add(mf_codes *codes, mf_code **out);
void mf_codes_free(mf_codes *codes);

typedef struct mf_program {
    mf_object object;
    mf_text text; /* or the bytes of a compiled file */
    mf_text path; /* empty for a string */
    mf_strings defines;
    mf_strings include_dirs;
    mf_strings flags; /* without -D and -I, which have moved to the lists above */
    bool generated;
    bool compiled;                   /* PTX, a cubin or a fatbin, or saved code */
    mf_codes saved;                  /* in place of `text` */
    const mf_backend *saved_backend; /* NULL unless it is saved code */
} mf_program;

/* `path` and `options` may be NULL. */
mf_status mf_program_create(const char *text, size_t size, const char *path,
                            const mf_compile_options *options, mf_program **out);

/* Borrows from the program and from `kernels`. */
mf_source mf_program_source(const mf_program *program, const mf_strings *kernels);

/* Appends bytes that are equal for two sources only if the sources are. */
void mf_source_key(const mf_source *source, mf_text *key);

#endif
