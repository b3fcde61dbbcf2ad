/* The assembler copies each file into the library, and lays out the table of them. The Makefile
 * defines MF_EMBEDDED_PATHS as a string of their paths, with commas between. */
#include "base/embedded.h"

#include <string.h>

_Static_assert(sizeof(mf_embedded) == 3 * sizeof(void *), "an entry is three address-sized words");

__asm__(".pushsection .data.rel.ro, \"aw\"\n"
        ".balign 8\n"
        ".globl mf_embedded_files\n"
        ".hidden mf_embedded_files\n"
        "mf_embedded_files:\n"
        ".irp path, " MF_EMBEDDED_PATHS "\n"
        "    .pushsection .rodata\n"
        "    1: .asciz \"\\path\"\n"
        "    2: .incbin \"\\path\"\n"
        "    3: .byte 0\n"
        "    .popsection\n"
        "    .dc.a 1b, 2b, 3b - 2b\n"
        ".endr\n"
        ".dc.a 0, 0, 0\n"
        ".popsection\n");

const mf_embedded *mf_embedded_find(const char *path)
{
    for (const mf_embedded *file = mf_embedded_files; file->path; file++)
        if (strcmp(file->path, path) == 0)
            return file;
    return NULL;
}
