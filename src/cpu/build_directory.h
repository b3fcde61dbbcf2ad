/* A build directory is a private temporary folder in which the host's C++ compiler is run. */
#ifndef MF_CPU_BUILD_DIRECTORY_H
#define MF_CPU_BUILD_DIRECTORY_H

#include "base/folder.h"
#include "base/text.h"

/* Must start zeroed. A command is a text of arguments, each ended by a zero byte. */
typedef struct mf_cpu_build_directory {
    mf_text compiler; /* a command */
    char folder[PATH_MAX];
} mf_cpu_build_directory;

/* Appends the command for the compiler: $CXX, else the first of c++, g++ and clang++. Its first
 * word is the program's path. */
mf_status mf_cpu_find_compiler(mf_text *command);

/* Closing removes the folder, and must be done even if opening failed. */
mf_status mf_cpu_build_directory_open(mf_cpu_build_directory *directory);
void mf_cpu_build_directory_close(mf_cpu_build_directory *directory);

/* `name` may lie in folders, which are made. */
mf_status mf_cpu_build_directory_write(const mf_cpu_build_directory *directory, const char *name,
                                       const char *bytes, size_t size);
mf_status mf_cpu_build_directory_read(const mf_cpu_build_directory *directory, const char *name,
                                      mf_text *out);

/* Runs the compiler to make the file `product`. If that fails, its output is the message. */
mf_status mf_cpu_build_directory_run(const mf_cpu_build_directory *directory,
                                     const mf_text *arguments, const char *product);

/* Appends `start` and `rest`, joined, as one word. */
void mf_cpu_add_word(mf_text *command, const char *start, const char *rest);

/* Appends each word of a list that has spaces between them. */
void mf_cpu_add_words(mf_text *command, const char *words);

/* Appends the path of a file in the build directory as one word. */
void mf_cpu_add_file(mf_text *command, const mf_cpu_build_directory *directory, const char *name);

#define mf_cpu_write_all mf_write_all

#endif
