/* Follows #include lines without the preprocessor, and so errs towards too many files: it ignores
 * conditions, and takes a name from every folder that has it. A header that is in none of them is
 * the compiler's own, and is covered by the compiler's identity in the cache key. */
#include "core/compile/includes.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "core/compile/program.h"
#include "core/compile/tokens.h"

enum {
    MAX_FILES = 2048,
    MAX_BYTES = 16 << 20
};

/* Folders where a host compiler finds headers that are not its own. */
static const char *const path_variables[] = {"CPATH", "CPLUS_INCLUDE_PATH"};
#define LOCAL_HEADERS "/usr/local/include"

typedef struct scan {
    const mf_source *source;
    mf_strings files; /* found so far, each with its folder resolved */
} scan;

/* Only the folder is resolved: a file's own includes are relative to it, not to a link's target. */
static bool add_file(scan *scan, char *path)
{
    struct stat file_status;
    char resolved[PATH_MAX + NAME_MAX + 2];
    if (stat(path, &file_status) != 0 || S_ISDIR(file_status.st_mode))
        return true;
    char *name = strrchr(path, '/');
    *name++ = '\0';
    if (file_status.st_size > MAX_BYTES || !realpath(path[0] ? path : "/", resolved))
        return false;
    snprintf(resolved + strlen(resolved), NAME_MAX + 2, "/%s", name);
    for (size_t i = 0; i < scan->files.count; i++) {
        if (strcmp(scan->files.items[i], resolved) == 0)
            return true;
    }
    return scan->files.count < MAX_FILES && mf_strings_add(&scan->files, resolved) == MF_OK;
}

static bool look_in(scan *scan, const char *folder, size_t length, mf_token name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%.*s/%.*s", (int)length, folder, (int)name.length,
                    name.text) < (int)sizeof path &&
           add_file(scan, path);
}

static bool look_along(scan *scan, const char *folders, mf_token name)
{
    while (folders) {
        size_t length = strcspn(folders, ":");
        if (!look_in(scan, length ? folders : ".", length ? length : 1, name))
            return false;
        folders = folders[length] ? folders + length + 1 : NULL;
    }
    return true;
}

/* `from` is the including file, or NULL for a string. */
static bool look_up(scan *scan, const char *from, mf_token name)
{
    if (name.text[0] == '/')
        return look_in(scan, "", 0, name);
    bool known = look_along(scan, ".:" LOCAL_HEADERS, name);
    if (from)
        known = known && look_in(scan, from, (size_t)(strrchr(from, '/') - from), name);
    for (const char *const *folder = scan->source->include_dirs; *folder; folder++)
        known = known && look_in(scan, *folder, strlen(*folder), name);
    for (size_t i = 0; i < MF_COUNT_OF(path_variables); i++)
        known = known && look_along(scan, getenv(path_variables[i]), name);
    return known;
}

/* Fails for a name that a macro makes. */
static bool follow(scan *scan, const char *from, const char *at)
{
    const char *start = mf_next_token(&at).text;
    if (*start != '"' && *start != '<')
        return false;
    mf_token name = {start + 1, strcspn(start + 1, *start == '<' ? ">\n" : "\"\n")};
    return look_up(scan, from, name);
}

/* "%:" is another spelling of "#". */
static bool precedes_file_name(mf_token first, mf_token second)
{
    return (mf_token_is(first, "# :") &&
            mf_token_is(second, "include include_next import embed")) ||
           (mf_token_is(first, "__has_include") && mf_token_is(second, "("));
}

static bool scan_text(scan *scan, const char *from, const char *text)
{
    mf_text joined = {0};
    bool known = mf_join_lines(text, &joined);
    const char *at = joined.items;
    for (mf_token previous = {"", 0}, token; known && (token = mf_next_token(&at)).length;
         previous = token) {
        if (precedes_file_name(previous, token))
            known = follow(scan, from, at);
        else
            known = !mf_token_is(token, "__DATE__ __TIME__ __TIMESTAMP__");
    }
    mf_text_free(&joined);
    return known;
}

static bool scan_file(scan *scan, const char *path, mf_text *out)
{
    mf_text contents = {0};
    bool known = mf_text_read_file(&contents, path) == MF_OK &&
                 strlen(contents.items) == contents.count && scan_text(scan, path, contents.items);
    mf_text_format(out, "file %s%c%s%c", path, '\0', mf_text_string(&contents), '\0');
    mf_text_free(&contents);
    return known && !out->failed && out->count <= MAX_BYTES;
}

/* Such as --pre-include, precompiled headers and files of options. */
static bool flag_reads_files(const char *flag)
{
    static const char *const marks[] = {"include", "pch", "-isystem", "-iquote", "optf", "file"};
    for (size_t i = 0; i < MF_COUNT_OF(marks); i++) {
        if (strstr(flag, marks[i]))
            return true;
    }
    return false;
}

bool mf_collect_includes(const mf_source *source, mf_text *out)
{
    scan scan = {.source = source};
    bool known = scan_text(&scan, source->path, source->text);
    for (const char *const *define = source->defines; *define; define++)
        known = known && scan_text(&scan, source->path, *define);
    for (const char *const *flag = source->flags; *flag; flag++)
        known = known && !flag_reads_files(*flag);
    for (size_t i = 0; known && i < scan.files.count; i++)
        known = scan_file(&scan, scan.files.items[i], out);
    mf_strings_free(&scan.files);
    return known;
}
