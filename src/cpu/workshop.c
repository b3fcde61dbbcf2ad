/* Running the compiler, with no shell. The host may ignore SIGCHLD or reap children itself, so the
 * exit status can be lost: the end of the compiler's output says when it is done, and the product
 * says whether it succeeded. */
#include "cpu/workshop.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_LOG_BYTES = 64 * 1024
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

void mf_cpu_add_file(mf_text *command, const mf_cpu_workshop *shop, const char *name)
{
    mf_text_put(command, shop->folder);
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
    for (folders = folders ? folders : "/usr/bin:/bin"; *folders; folders += *folders == ':') {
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

mf_status mf_cpu_workshop_open(mf_cpu_workshop *shop)
{
    MF_TRY(mf_cpu_find_compiler(&shop->compiler));
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    snprintf(shop->folder, sizeof shop->folder, "%s%s/moonflow-XXXXXX", *parent == '/' ? "" : "./",
             parent);
    if (mkdtemp(shop->folder))
        return MF_OK;
    shop->folder[0] = '\0';
    return mf_fail(MF_IO_ERROR, "cannot make a folder in %s to compile in: %s", parent,
                   strerror(errno));
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk)
{
    (void)facts;
    (void)kind;
    (void)walk;
    remove(path);
    return 0;
}

void mf_cpu_workshop_close(mf_cpu_workshop *shop)
{
    if (shop->folder[0])
        nftw(shop->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    mf_text_free(&shop->compiler);
}

static mf_status locate(const mf_cpu_workshop *shop, const char *name, char path[PATH_MAX])
{
    if (snprintf(path, PATH_MAX, "%s/%s", shop->folder, name) >= PATH_MAX)
        return mf_fail(MF_IO_ERROR, "the path of the temporary folder is too long");
    return MF_OK;
}

mf_status mf_cpu_write_all(int file, const void *bytes, size_t size, const char *what)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return mf_fail(MF_IO_ERROR, "cannot write %s: %s", what, strerror(errno));
        done += written > 0 ? (size_t)written : 0;
    }
    return MF_OK;
}

mf_status mf_cpu_workshop_write(const mf_cpu_workshop *shop, const char *name, const char *bytes,
                                size_t size)
{
    char path[PATH_MAX];
    MF_TRY(locate(shop, name, path));
    for (char *slash = path + strlen(shop->folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return mf_fail(MF_IO_ERROR, "cannot create %s: %s", path, strerror(errno));
    mf_status status = mf_cpu_write_all(file, bytes, size, path);
    close(file);
    return status;
}

mf_status mf_cpu_workshop_read(const mf_cpu_workshop *shop, const char *name, mf_text *out)
{
    char path[PATH_MAX];
    MF_TRY(locate(shop, name, path));
    return mf_text_read_file(out, path);
}

/* Returns an errno value. The child starts with no signal blocked and may wait for its own. */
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
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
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

/* The host's variables, less a preloaded library such as a sanitizer's, which is not meant for the
 * compiler, and with plain messages. The array is the caller's. */
static mf_status list_variables(char ***out)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    MF_TRY(MF_NEW(*out, count + 2));
    char **end = *out;
    *end++ = "LC_ALL=C";
    for (size_t i = 0; i < count; i++) {
        if (strstr(environ[i], "LD_PRELOAD=") != environ[i] &&
            strstr(environ[i], "LC_ALL=") != environ[i])
            *end++ = environ[i];
    }
    return MF_OK;
}

/* The array is the caller's, and borrows from the command. */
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
    mf_status status = list_words(command, &words);
    if (status == MF_OK)
        status = list_variables(&variables);
    int error = status == MF_OK ? spawn(words, variables, output, child) : 0;
    if (error)
        status = mf_fail(MF_IO_ERROR, "cannot run %s: %s", command->items, strerror(error));
    free(variables);
    free(words);
    return status;
}

/* False if the child is known to have failed. */
static bool await(pid_t child, int input, mf_text *log)
{
    char chunk[4096];
    for (ssize_t size; (size = read(input, chunk, sizeof chunk)) != 0;) {
        if (size < 0 && errno != EINTR)
            break;
        if (size > 0 && log->count < MAX_LOG_BYTES)
            mf_text_append(log, chunk, (size_t)size);
    }
    int result = 0;
    while (waitpid(child, &result, 0) < 0 && errno == EINTR)
        continue;
    return result == 0;
}

static mf_status explain(const mf_cpu_workshop *shop, mf_text *log)
{
    MF_TRY(mf_text_status(log));
    if (log->count == 0)
        return mf_fail(MF_COMPILE_ERROR, "%s failed and gave no reason", shop->compiler.items);
    size_t size = strlen(shop->folder) + 1;
    for (char *at = log->items; (at = strstr(at, shop->folder)) && at[size - 1];)
        memmove(at, at + size, strlen(at + size) + 1);
    size_t length = strlen(log->items);
    while (length && log->items[length - 1] == '\n')
        length--;
    return mf_fail(MF_COMPILE_ERROR, "%.*s", (int)length, log->items);
}

mf_status mf_cpu_workshop_run(const mf_cpu_workshop *shop, const mf_text *arguments,
                              const char *product)
{
    char path[PATH_MAX];
    int ends[2];
    MF_TRY(mf_text_status(arguments));
    MF_TRY(locate(shop, product, path));
    if (pipe2(ends, O_CLOEXEC) != 0)
        return mf_fail(MF_IO_ERROR, "cannot run the compiler: %s", strerror(errno));
    mf_text command = {0};
    mf_text log = {0};
    pid_t child = 0;
    mf_text_append(&command, shop->compiler.items, shop->compiler.count);
    mf_text_append(&command, arguments->items, arguments->count);
    mf_cpu_add_words(&command, "-o");
    mf_cpu_add_word(&command, path, "");
    mf_status status = start(&command, ends[1], &child);
    close(ends[1]);
    if (status == MF_OK && !(await(child, ends[0], &log) && access(path, F_OK) == 0))
        status = explain(shop, &log);
    close(ends[0]);
    mf_text_free(&command);
    mf_text_free(&log);
    return status;
}
