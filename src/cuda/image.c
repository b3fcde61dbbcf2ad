/* Loaded code: what compile.c made, or a user's PTX, cubin or fatbin. An image is a CUlibrary. It
 * and its kernels are loaded in full at once, since the driver's lazy loading can wait for running
 * kernels, and would do so at a launch. */
#include <stdio.h>

#include "core/device/abi.h"
#include "cuda/arguments.h"
#include "cuda/formats.h"
#include "cuda/ptx.h"
#include "cuda/residency.h"
#include "cuda/table.h"

enum {
    LOG_BYTES = 2048
};

typedef struct compiled_kernel {
    const char *symbol;
    size_t first_code;
    size_t code_count;
} compiled_kernel;

struct mf_image {
    CUlibrary library;
    CUmodule module;    /* the library in the primary context */
    mf_symbols symbols; /* owned */
    char *lines;        /* owned; the kernels' symbols point into it */
    MF_ARRAY(compiled_kernel) kernels;
    MF_ARRAY(uint64_t) codes;
    _Atomic(mf_entry_point *) entries; /* owned; the list only grows */
    /* The driver may compile PTX, and use these, after the call that was given them. */
    CUjit_option options[2];
    void *option_values[2];
    char log[LOG_BYTES];
};

void mf_cuda_unload(mf_device *device, mf_image *image)
{
    if (image->library)
        MF_DRIVER_QUIETLY(device, LibraryUnload, image->library);
    for (mf_entry_point *entry = image->entries, *next; entry; entry = next) {
        next = entry->next;
        free(entry);
    }
    mf_symbols_free(&image->symbols);
    free(image->lines);
    free(image->kernels.items);
    free(image->codes.items);
    free(image);
}

const mf_symbols *mf_cuda_symbols(const mf_image *image)
{
    return &image->symbols;
}

/* Finds the variables' addresses. A variable that the driver does not find still orders the kernels
 * that use it. */
static mf_status locate_variables(mf_device *device, mf_image *image)
{
    for (size_t i = 0; i < image->symbols.count; i++) {
        mf_symbol *symbol = &image->symbols.items[i];
        CUdeviceptr address = 0;
        size_t bytes = 0;
        if (symbol->kind == MF_SYMBOL_CODE || !*symbol->name)
            continue;
        CUresult result = MF_DRIVER_RESULT(device, ModuleGetGlobal, &address, &bytes, image->module,
                                           symbol->name);
        if (result == CUDA_ERROR_NOT_FOUND)
            continue;
        MF_TRY(mf_driver_status(device, result, "ModuleGetGlobal"));
        symbol->address = (void *)(uintptr_t)address;
        symbol->bytes = bytes;
    }
    return MF_OK;
}

/* The symbols are read from `ptx`, or if that is NULL from the code. */
static mf_status load_code(mf_device *device, mf_image *image, const char *code, size_t size,
                           const char *ptx)
{
    MF_TRY(mf_check_code(code, size));
    char *copy; /* aligned, and with the zero byte that ends PTX */
    MF_TRY(MF_NEW(copy, size + 1));
    memcpy(copy, code, size);
    image->options[0] = CU_JIT_ERROR_LOG_BUFFER;
    image->option_values[0] = image->log;
    image->options[1] = CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES;
    image->option_values[1] = (void *)(uintptr_t)(LOG_BYTES - 1);
    CUlibrary library = NULL;
    mf_status status = MF_DRIVER(device, LibraryLoadData, &library, copy, image->options,
                                 image->option_values, 2, NULL, NULL, 0);
    if (status == MF_OK) {
        image->library = library;
        status = MF_DRIVER(device, LibraryGetModule, &image->module, library);
    }
    if (status == MF_OK)
        status = ptx ? mf_ptx_symbols(ptx, &image->symbols)
                     : mf_read_symbols(copy, size, &image->symbols);
    if (status == MF_OK)
        status = locate_variables(device, image);
    free(copy);
    if (status != MF_OK && image->log[0])
        mf_set_error("%s\n%s", mf_last_error(), image->log);
    return status;
}

static mf_status read_kernel_line(mf_image *image, char *line)
{
    compiled_kernel kernel = {strsep(&line, " "), image->codes.count, 0};
    for (; line; kernel.code_count++)
        MF_TRY(MF_PUSH(image->codes, strtoull(strsep(&line, " "), NULL, 10)));
    return MF_PUSH(image->kernels, kernel);
}

static mf_status load_compiled(mf_device *device, mf_image *image, const char *binary, size_t size)
{
    size_t code_start = strnlen(binary, size) + 1;
    if (code_start > size)
        return mf_fail(MF_COMPILE_ERROR, "the compiled code is truncated");
    size_t line_bytes = strcspn(binary, "\f");
    MF_TRY(MF_NEW(image->lines, line_bytes + 1));
    memcpy(image->lines, binary, line_bytes);
    for (char *rest = image->lines; rest && *rest;)
        MF_TRY(read_kernel_line(image, strsep(&rest, "\n")));
    return load_code(device, image, binary + code_start, size - code_start, binary + line_bytes);
}

static mf_status load_file(mf_device *device, mf_image *image, const char *binary, size_t size)
{
    return load_code(device, image, binary, size, NULL);
}

static mf_status create(mf_device *device, const char *binary, size_t size, mf_image **out,
                        mf_status (*load)(mf_device *, mf_image *, const char *, size_t))
{
    mf_image *image;
    MF_TRY(MF_NEW(image, 1));
    mf_status status = load(device, image, binary, size);
    if (status == MF_OK)
        *out = image;
    else
        mf_cuda_unload(device, image);
    return status;
}

mf_status mf_cuda_load(mf_device *device, const void *binary, size_t size, mf_image **out)
{
    return create(device, binary, size, out, load_compiled);
}

mf_status mf_cuda_load_foreign(mf_device *device, const void *binary, size_t size, mf_image **out)
{
    return create(device, binary, size, out, load_file);
}

static bool is_overaligned(const mf_parameter *parameters, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (parameters[i].alignment > MF_BANK_ALIGNMENT)
            return true;
    }
    return false;
}

static mf_status get_entry(mf_device *device, mf_image *image, CUkernel kernel,
                           const mf_parameter *parameters, size_t count, void **out)
{
    bool overaligned = is_overaligned(parameters, count);
    mf_entry_point *entry = image->entries;
    while (entry && (overaligned || entry->overaligned || entry->kernel != kernel))
        entry = entry->next;
    if (!entry) {
        CUfunction function = NULL;
        MF_TRY(MF_DRIVER(device, KernelGetFunction, &function, kernel));
        entry = mf_allocate(1, sizeof *entry + count * sizeof *entry->offsets);
        if (!entry)
            return MF_OUT_OF_MEMORY;
        entry->kernel = kernel;
        entry->function = function;
        entry->overaligned = overaligned;
        entry->offset_count = count;
        for (size_t i = 0; i < count; i++)
            entry->offsets[i] = parameters[i].offset;
        while (!atomic_compare_exchange_weak(&image->entries, &entry->next, entry))
            continue;
    }
    *out = entry;
    return MF_OK;
}

/* Opts in to all the shared memory there is. A launch still takes only what it asks for. */
static mf_status prepare(mf_device *device, const mf_image *image, CUkernel kernel,
                         mf_function *out)
{
    const mf_gpu *gpu = mf_gpu_of(device);
    CUfunction loaded;
    int threads = 0;
    int static_bytes = 0;
    MF_TRY(MF_DRIVER(device, KernelGetFunction, &loaded, kernel));
    MF_TRY(MF_DRIVER(device, KernelGetAttribute, &threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                     kernel, gpu->handle));
    MF_TRY(MF_DRIVER(device, KernelGetAttribute, &static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                     kernel, gpu->handle));
    int dynamic_bytes = gpu->shared_bytes - static_bytes;
    MF_TRY(MF_DRIVER(device, KernelSetAttribute, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                     dynamic_bytes, kernel, gpu->handle));
    out->max_threads = (uint32_t)threads;
    out->max_shared_bytes = (uint32_t)dynamic_bytes;
    MF_TRY(mf_prepare_clusters(device, kernel, out->cluster));
    const char *name = "";
    MF_TRY(MF_DRIVER(device, KernelGetName, &name, kernel));
    out->name = name;
    out->symbols = &image->symbols;
    out->symbol = mf_symbols_find(out->symbols, name, strlen(name));
    if (out->symbol == MF_NO_SYMBOL)
        out->symbol = mf_symbols_find(out->symbols, "", 0);
    return MF_OK;
}

mf_status mf_cuda_function(mf_device *device, mf_image *image, size_t index, mf_function *out,
                           const uint64_t **codes, size_t *code_count)
{
    const compiled_kernel *compiled = &image->kernels.items[index];
    CUkernel kernel = NULL;
    CUresult result =
        MF_DRIVER_RESULT(device, LibraryGetKernel, &kernel, image->library, compiled->symbol);
    if (result == CUDA_ERROR_NOT_FOUND)
        return mf_fail(MF_COMPILE_ERROR, "%s is not a __global__ function with a body",
                       compiled->symbol);
    MF_TRY(mf_driver_status(device, result, "LibraryGetKernel"));
    *codes = compiled->code_count ? image->codes.items + compiled->first_code : NULL;
    *code_count = compiled->code_count;
    /* The core refuses a kernel with more. */
    mf_parameter parameters[MF_MAX_ARGUMENTS];
    size_t count = mf_min(*code_count, MF_MAX_ARGUMENTS);
    mf_lay_out(*codes, count, parameters);
    MF_TRY(prepare(device, image, kernel, out));
    return get_entry(device, image, kernel, parameters, count, &out->handle);
}

/* Finds the kernel whose C++ name is `name`, and lists all the symbols in `symbols`. */
static mf_status match_kernel(mf_device *device, const CUkernel *kernels, unsigned count,
                              const char *name, mf_text *symbols, CUkernel *out)
{
    unsigned matches = 0;
    for (unsigned i = 0; i < count; i++) {
        const char *symbol = "";
        MF_TRY(MF_DRIVER(device, KernelGetName, &symbol, kernels[i]));
        mf_text plain = {0};
        if (mf_name_of_symbol(symbol, &plain) && strcmp(mf_text_string(&plain), name) == 0) {
            *out = kernels[i];
            matches++;
        }
        mf_text_format(symbols, "%s%s", i ? ", " : "", symbol);
        symbols->failed |= plain.failed;
        mf_text_free(&plain);
    }
    MF_TRY(mf_text_status(symbols));
    if (matches != 1)
        return mf_fail(MF_INVALID_VALUE, "the file has %s kernel named %s; it has: %s",
                       matches ? "more than one" : "no", name, count ? symbols->items : "none");
    return MF_OK;
}

static mf_status find_kernel(mf_device *device, mf_image *image, const char *name, CUkernel *out)
{
    CUresult result = MF_DRIVER_RESULT(device, LibraryGetKernel, out, image->library, name);
    if (result != CUDA_ERROR_NOT_FOUND)
        return mf_driver_status(device, result, "LibraryGetKernel");
    unsigned count = 0;
    CUkernel *kernels;
    mf_text symbols = {0};
    MF_TRY(MF_DRIVER(device, LibraryGetKernelCount, &count, image->library));
    MF_TRY(MF_NEW(kernels, (size_t)count + 1));
    mf_status status =
        count ? MF_DRIVER(device, LibraryEnumerateKernels, kernels, count, image->library) : MF_OK;
    if (status == MF_OK)
        status = match_kernel(device, kernels, count, name, &symbols, out);
    mf_text_free(&symbols);
    free((void *)kernels);
    return status;
}

static mf_status check_layout(mf_device *device, CUkernel kernel, const char *name,
                              const mf_parameter *parameters, size_t count)
{
    bool packed = !is_overaligned(parameters, count);
    size_t actual = 0;
    for (;; actual++) {
        size_t offset = 0;
        size_t size = 0;
        CUresult result =
            MF_DRIVER_RESULT(device, KernelGetParamInfo, kernel, actual, &offset, &size);
        if (result == CUDA_ERROR_INVALID_VALUE)
            break;
        MF_TRY(mf_driver_status(device, result, "KernelGetParamInfo"));
        if (actual < count &&
            ((packed && offset != parameters[actual].offset) || size != parameters[actual].size))
            return mf_fail(MF_INVALID_VALUE,
                           "parameter %zu of %s has %zu bytes at offset %zu, but the signature "
                           "gives it %u at offset %u",
                           actual + 1, name, size, offset, parameters[actual].size,
                           parameters[actual].offset);
    }
    if (actual != count)
        return mf_fail(MF_INVALID_VALUE, "%s has %zu parameters, but the signature lists %zu", name,
                       actual, count);
    return MF_OK;
}

mf_status mf_cuda_function_named(mf_device *device, mf_image *image, const char *name,
                                 const mf_parameter *parameters, size_t count, mf_function *out)
{
    CUkernel kernel = NULL;
    MF_TRY(find_kernel(device, image, name, &kernel));
    MF_TRY(prepare(device, image, kernel, out));
    MF_TRY(check_layout(device, kernel, name, parameters, count));
    return get_entry(device, image, kernel, parameters, count, &out->handle);
}
