/* Drives the parts of the CUDA back end that need no GPU, for spec/backends/nvrtc_spec.lua.
 *
 *     compile CAPABILITY SOURCE KERNEL      prints the kernel's parameters, and "cubin" or "ptx"
 *     compile-file CAPABILITY PATH KERNEL   likewise, for a source too long for an argument
 *     identify                              prints the NVRTC and the headers that are chosen
 *     list SOURCE                           prints the kernels' symbols
 *     signature TEXT                        prints the parameters that the text lists
 *     cut SOURCE KERNEL                     prints how many truncations of the cubin are accepted
 */
#include <stdio.h>

#include "core/compile/kernel.h"
#include "core/compile/signature.h"
#include "cuda/formats.h"

static const char *const none[] = {NULL};
static mf_device device = {.info.capability = 90};
static mf_kernel kernel = {.name = "the kernel"};
static mf_text output;

static void print_parameters(void)
{
    for (uint32_t i = 0; i < kernel.parameter_count; i++) {
        const mf_parameter *parameter = &kernel.parameters[i];
        printf("kind %d type %d size %u at %u\n", parameter->kind, parameter->type, parameter->size,
               parameter->offset);
    }
}

static mf_source source_of(const char *text)
{
    return (mf_source){
        .text = text, .defines = none, .include_dirs = none, .flags = none, .kernels = none};
}

/* The second compile uses the precompiled header that the first has made. */
static mf_status compile_again(const mf_source *source)
{
    static mf_text again;
    MF_TRY(mf_cuda_backend.compile(&device, source, &again));
    return again.count == output.count && memcmp(again.items, output.items, output.count) == 0
               ? MF_OK
               : mf_fail(MF_COMPILE_ERROR, "a second compile gave other code");
}

static mf_status compile(const char *text, const char *name, const char **code, size_t *size)
{
    mf_source source = source_of(text);
    source.kernels = (const char *const[]){name, NULL};
    source.generated = strcmp(name, MF_GENERATED_NAME) == 0;
    MF_TRY(mf_cuda_backend.compile(&device, &source, &output));
    if (source.generated)
        MF_TRY(compile_again(&source));
    *code = output.items + strlen(output.items) + 1;
    *size = (size_t)(output.items + output.count - *code);
    return mf_check_code(*code, *size);
}

static mf_status show_compiled(const char *text, const char *name)
{
    const char *code;
    size_t size;
    uint64_t codes[MF_MAX_ARGUMENTS];
    size_t count = 0;
    MF_TRY(compile(text, name, &code, &size));
    for (char *at = strpbrk(output.items, " \n"); at && *at == ' ' && count < MF_MAX_ARGUMENTS;)
        codes[count++] = strtoull(at, &at, 10);
    MF_TRY(mf_signature_from_codes(&kernel, codes, count));
    print_parameters();
    puts(code[0] == '/' ? "ptx" : "cubin");
    return MF_OK;
}

static mf_status show_compiled_file(const char *path, const char *name)
{
    static char *text;
    FILE *file = fopen(path, "r");
    if (!file)
        return mf_fail(MF_IO_ERROR, "cannot open %s", path);
    ssize_t length = getdelim(&text, &(size_t){0}, '\0', file);
    fclose(file);
    return length > 0 ? show_compiled(text, name) : mf_fail(MF_IO_ERROR, "cannot read %s", path);
}

static mf_status count_accepted_cuts(const char *text, const char *name)
{
    const char *code;
    size_t size;
    size_t accepted = 0;
    MF_TRY(compile(text, name, &code, &size));
    while (size--)
        accepted += mf_check_code(code, size) == MF_OK;
    printf("%zu\n", accepted);
    return MF_OK;
}

static mf_status run(int count, char **words)
{
    if (count == 4)
        device.info.capability = (uint32_t)strtoul(words[1], NULL, 10);
    if (count == 4 && strcmp(words[0], "compile") == 0)
        return show_compiled(words[2], words[3]);
    if (count == 4 && strcmp(words[0], "compile-file") == 0)
        return show_compiled_file(words[2], words[3]);
    if (count == 3 && strcmp(words[0], "cut") == 0)
        return count_accepted_cuts(words[1], words[2]);
    if (count == 2 && strcmp(words[0], "list") == 0) {
        mf_source source = source_of(words[1]);
        MF_TRY(mf_cuda_backend.list_kernels(&device, &source, &output));
        fputs(mf_text_string(&output), stdout);
        return MF_OK;
    }
    if (count == 1 && strcmp(words[0], "identify") == 0) {
        MF_TRY(mf_cuda_backend.identify(&device, &output));
        fputs(mf_text_string(&output), stdout);
        return MF_OK;
    }
    if (count != 2 || strcmp(words[0], "signature") != 0)
        return mf_fail(MF_INVALID_VALUE, "no such command");
    MF_TRY(mf_signature_from_text(&kernel, words[1]));
    print_parameters();
    return MF_OK;
}

int main(int count, char **words)
{
    mf_cuda_backend.count(); /* the driver, if there is one, bears on the choice of NVRTC */
    mf_status status = run(count - 1, words + 1);
    if (status != MF_OK)
        printf("%s: %s\n", mf_status_name(status), mf_last_error());
    return 0;
}
