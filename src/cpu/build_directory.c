/* Finds the host's C++ compiler and runs it, without a shell. The host may ignore SIGCHLD or reap
 * children itself, and then the exit status is lost. So the compiler counts as finished when its
 * output closes, and as successful only if the file that it should make exists. */
#include "cpu/build_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/interrupt.h"

/* Where programs are looked for in a host that has no PATH, as nginx's workers have none. */
#define SYSTEM_PATH "/usr/bin:/bin"

enum {
    MAX_LOG_BYTES = 64 * 1024,
    POLL_MILLISECONDS = 5
};

void mf_cpu_add_word(mf_text *command, const char *start, const char *rest)
{
    mf_text_put(command, start);
    mf_text_append(command, rest, strlen(rest) + 1);
}

void mf_cpu_add_words(mf_text *command, const char *words)
{
    for (words += strspn(words, " "); *words; words += strspn(words, " ")) {
        size_t size = strcspn(words, " ");
        mf_text_append(command, words, size);
        mf_text_append(command, "", 1);
        words += size;
    }
}

void mf_cpu_add_file(mf_text *command, const mf_cpu_build_directory *directory, const char *name)
{
    mf_text_put(command, directory->folder);
    mf_cpu_add_word(command, "/", name);
}

static bool is_program(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode) && access(path, X_OK) == 0;
}

/* Looks for the program whose name is the first `size` bytes of `name`. */
static bool find_program(const char *name, size_t size, char path[PATH_MAX])
{
    if (memchr(name, '/', size))
        return snprintf(path, PATH_MAX, "%.*s", (int)size, name) < PATH_MAX && is_program(path);
    const char *folders = getenv("PATH");
    for (folders = folders && *folders ? folders : SYSTEM_PATH; *folders;
         folders += *folders == ':') {
        int length = (int)strcspn(folders, ":");
        if (length &&
            snprintf(path, PATH_MAX, "%.*s/%.*s", length, folders, (int)size, name) < PATH_MAX &&
            is_program(path))
            return true;
        folders += length;
    }
    return false;
}

/* As for make, $CXX may be several words, such as "ccache g++". */
static bool add_compiler(mf_text *command, const char *words)
{
    char path[PATH_MAX];
    size_t size = is_program(words) ? strlen(words) : strcspn(words, " ");
    if (!find_program(words, size, path))
        return false;
    mf_cpu_add_word(command, path, "");
    mf_cpu_add_words(command, words + size);
    return true;
}

mf_status mf_cpu_find_compiler(mf_text *command)
{
    const char *chosen = getenv("CXX");
    if (chosen && *chosen) {
        if (!add_compiler(command, chosen))
            return mf_fail(MF_UNSUPPORTED, "CXX names no C++ compiler: cannot find '%s'", chosen);
    } else if (!add_compiler(command, "c++") && !add_compiler(command, "g++") &&
               !add_compiler(command, "clang++")) {
        return mf_fail(MF_UNSUPPORTED, "the CPU back end needs a C++ compiler: install g++ or "
                                       "clang++, or name one in CXX");
    }
    return mf_text_status(command);
}

mf_status mf_cpu_build_directory_open(mf_cpu_build_directory *directory)
{
    MF_TRY(mf_cpu_find_compiler(&directory->compiler));
    return mf_folder_create(directory->folder);
}

void mf_cpu_build_directory_close(mf_cpu_build_directory *directory)
{
    mf_folder_remove(directory->folder);
    mf_text_free(&directory->compiler);
}

mf_status mf_cpu_build_directory_write(const mf_cpu_build_directory *directory, const char *name,
                                       const char *bytes, size_t size)
{
    return mf_folder_write(directory->folder, name, bytes, size);
}

mf_status mf_cpu_build_directory_read(const mf_cpu_build_directory *directory, const char *name,
                                      mf_text *out)
{
    char path[PATH_MAX];
    MF_TRY(mf_folder_path(directory->folder, name, path));
    return mf_text_read_file(out, path);
}

/* Returns an errno value. The child starts with no signal blocked and with SIGCHLD at its default,
 * so that it can wait for the assembler and the linker. One that may be interrupted gets a process
 * group, so that they can be stopped with it. */
static int spawn(char *const *words, char *const *variables, int output, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGCHLD);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (mf_interruptible() ? POSIX_SPAWN_SETPGROUP : 0));
    int error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!error)
        error = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    if (!error)
        error = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!error)
        error = posix_spawn(child, words[0], &actions, &attributes, words, variables);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* The compiler's environment is the host's, with three changes: messages are in English, PATH ends
 * with the system's folders, where the assembler and the linker are, and nothing is preloaded. */
static void add_environment(mf_text *variables)
{
    const char *path = getenv("PATH");
    mf_cpu_add_word(variables, "LC_ALL=", "C");
    mf_text_format(variables, "PATH=%s%s", path ? path : "", path && *path ? ":" : "");
    mf_cpu_add_word(variables, SYSTEM_PATH, "");
    for (char **entry = environ; entry && *entry; entry++) {
        if (strstr(*entry, "LC_ALL=") != *entry && strstr(*entry, "PATH=") != *entry &&
            strstr(*entry, "LD_PRELOAD=") != *entry)
            mf_cpu_add_word(variables, *entry, "");
    }
}

/* The caller frees the array, whose words point into the command. */
static mf_status list_words(const mf_text *command, char ***out)
{
    MF_TRY(mf_text_status(command));
    MF_TRY(MF_NEW(*out, command->count + 1));
    char **end = *out;
    for (size_t at = 0; at < command->count; at += strlen(command->items + at) + 1)
        *end++ = command->items + at;
    return MF_OK;
}

static mf_status start(const mf_text *command, int output, pid_t *child)
{
    char **words = NULL;
    char **variables = NULL;
    mf_text environment = {0};
    add_environment(&environment);
    mf_status status = list_words(command, &words);
    if (status == MF_OK)
        status = list_words(&environment, &variables);
    int error = status == MF_OK ? spawn(words, variables, output, child) : 0;
    if (error)
        status = mf_fail(MF_IO_ERROR, "cannot run %s: %s", command->items, strerror(error));
    free(variables);
    free(words);
    mf_text_free(&environment);
    return status;
}

/* Kills the compiler if this thread is interrupted before there is output. The open pipe shows that
 * the process group still exists. */
static ssize_t read_output(pid_t child, int input, char *chunk, size_t size, bool *killed)
{
    struct pollfd readable = {.fd = input, .events = POLLIN};
    while (!*killed && mf_interruptible() && poll(&readable, 1, POLL_MILLISECONDS) <= 0)
        *killed = mf_interrupted() && kill(-child, SIGKILL) == 0;
    return read(input, chunk, size);
}

/* Collects the output until it closes. Returns false if an exit status says that it failed. */
static bool await(pid_t child, int input, mf_text *log)
{
    char chunk[4096];
    bool killed = false;
    for (ssize_t size; (size = read_output(child, input, chunk, sizeof chunk, &killed)) != 0;) {
        if (size < 0 && errno != EINTR)
            break;
        if (size > 0 && log->count < MAX_LOG_BYTES)
            mf_text_append(log, chunk, (size_t)size);
    }
    int result = 0;
    while (waitpid(child, &result, 0) < 0 && errno == EINTR)
        continue;
    return result == 0 && !killed;
}

/* Fails with the compiler's output, less the path of the temporary folder. */
static mf_status explain(const mf_cpu_build_directory *directory, mf_text *log)
{
    MF_TRY(mf_text_status(log));
    if (log->count == 0)
        return mf_fail(MF_COMPILE_ERROR, "%s failed and gave no reason", directory->compiler.items);
    size_t size = strlen(directory->folder) + 1;
    for (char *at = log->items; (at = strstr(at, directory->folder)) && at[size - 1];)
        memmove(at, at + size, strlen(at + size) + 1);
    size_t length = strlen(log->items);
    while (length && log->items[length - 1] == '\n')
        length--;
    return mf_fail(MF_COMPILE_ERROR, "%.*s", (int)length, log->items);
}

mf_status mf_cpu_build_directory_run(const mf_cpu_build_directory *directory,
                                     const mf_text *arguments, const char *product)
{
    char path[PATH_MAX];
    int ends[2];
    MF_TRY(mf_text_status(arguments));
    MF_TRY(mf_folder_path(directory->folder, product, path));
    if (pipe2(ends, O_CLOEXEC) != 0)
        return mf_fail(MF_IO_ERROR, "cannot run the compiler: %s", strerror(errno));
    mf_text command = {0};
    mf_text log = {0};
    pid_t child = 0;
    mf_text_append(&command, directory->compiler.items, directory->compiler.count);
    mf_text_append(&command, arguments->items, arguments->count);
    mf_cpu_add_words(&command, "-o");
    mf_cpu_add_word(&command, path, "");
    mf_status status = start(&command, ends[1], &child);
    close(ends[1]);
    if (status == MF_OK && !(await(child, ends[0], &log) && access(path, F_OK) == 0))
        status = explain(directory, &log);
    close(ends[0]);
    mf_text_free(&command);
    mf_text_free(&log);
    return status;
}
