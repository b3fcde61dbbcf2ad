/* Loaded code. A binary (see compile.c) holds a shared object, which is opened from memory, so that
 * no folder has to allow execution. Each load is a copy with __device__ variables of its own. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cpu/build_directory.h"
#include "cpu/cpu.h"
#include "cpu/execute.h"
#include "cpu/instructions.h"
#include "cpu/object.h"

struct mf_image {
    void *library;
    mf_symbols symbols; /* owned */
    size_t function_count;
    mf_cpu_function functions[];
};

/* dlopen takes a path that it has seen before for the same library, and descriptors are reused. So
 * each path is made unique by a serial number, written in binary with "./" for 1 and "/" for 0. */
static void *open_descriptor(int file)
{
    static atomic_uint_fast64_t serial;
    char process[32] = "self"; /* a pid if possible: a debugger reads "self" as itself */
    char path[256];
    ssize_t size = readlink("/proc/self", process, sizeof process - 1);
    if (size > 0)
        process[size] = '\0';
    char *end = path + snprintf(path, sizeof path, "/proc/%s/fd/", process);
    for (uint64_t bits = ++serial; bits; bits >>= 1)
        end = stpcpy(end, bits & 1 ? "./" : "/");
    snprintf(end, sizeof path - (size_t)(end - path), "%d", file);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static mf_status open_library(const void *binary, size_t size, void **out)
{
    int file = memfd_create("moonflow-kernel", MFD_CLOEXEC);
    if (file < 0)
        return mf_fail(MF_IO_ERROR, "cannot load a kernel: %s", strerror(errno));
    mf_status status = mf_cpu_write_all(file, binary, size, "a kernel's code");
    if (status == MF_OK) {
        *out = open_descriptor(file);
        if (!*out)
            status = mf_fail(MF_DEVICE_ERROR, "cannot load a kernel: %s", dlerror());
    }
    close(file);
    return status;
}

/* With no object file, as for saved code, the symbols are only the variables. */
static mf_status read_symbols(mf_image *image, const char *binary, size_t size, size_t object_size)
{
    struct link_map *map;
    if (dlinfo(image->library, RTLD_DI_LINKMAP, (void *)&map) != 0)
        return mf_fail(MF_DEVICE_ERROR, "cannot load a kernel: %s", dlerror());
    MF_TRY(object_size ? mf_cpu_read_symbols(binary + size, object_size, &image->symbols)
                       : mf_cpu_read_variables(binary, size, &image->symbols));
    return mf_cpu_locate_symbols(binary, size, map->l_addr, &image->symbols);
}

/* Takes *size from that of the binary down to that of its shared object. */
static mf_status split(const char *binary, size_t *size, uint64_t *object_size)
{
    *object_size = UINT64_MAX;
    if (*size >= sizeof *object_size) {
        *size -= sizeof *object_size;
        memcpy(object_size, binary + *size, sizeof *object_size);
    }
    if (*object_size > *size)
        return mf_fail(MF_COMPILE_ERROR, "the compiled code is truncated");
    *size -= *object_size;
    return MF_OK;
}

static mf_status load(mf_device *device, const char *binary, size_t size, size_t object_size,
                      mf_image **out)
{
    void *library;
    MF_TRY(open_library(binary, size, &library));
    void *generated = dlsym(library, MF_GENERATED_NAME);
    const mf_cpu_kernel *kernels = generated ? NULL : dlsym(library, "mf_cpu_kernels");
    size_t count = generated != NULL;
    while (kernels && kernels[count].name)
        count++;
    mf_image *image = mf_allocate(1, sizeof *image + count * sizeof *image->functions);
    if (!image) {
        dlclose(library);
        return MF_OUT_OF_MEMORY;
    }
    image->library = library;
    image->function_count = count;
    if (generated)
        memcpy(&image->functions[0].generated, &generated, sizeof generated);
    for (size_t i = 0; kernels && i < count; i++)
        image->functions[i].kernel = &kernels[i];
    mf_status status = generated ? MF_OK : read_symbols(image, binary, size, object_size);
    if (status == MF_OK)
        *out = image;
    else
        mf_cpu_unload(device, image);
    return status;
}

mf_status mf_cpu_load(mf_device *device, const void *binary, size_t size, mf_image **out)
{
    uint64_t object_size;
    MF_TRY(split(binary, &size, &object_size));
    return load(device, binary, size, object_size, out);
}

mf_status mf_cpu_extract(mf_device *device, const mf_text *binary, bool foreign, mf_code *out)
{
    (void)device;
    (void)foreign; /* no such file loads here */
    size_t size = binary->count;
    uint64_t object_size;
    MF_TRY(split(binary->items, &size, &object_size));
    MF_TRY(mf_cpu_read_instructions(binary->items, size, &out->target));
    mf_text_append(&out->bytes, binary->items, size);
    return mf_text_status(&out->bytes);
}

mf_status mf_cpu_load_saved(mf_device *device, const mf_code *code, mf_image **out)
{
    MF_TRY(mf_cpu_check_instructions(mf_text_string(&code->target)));
    return load(device, mf_text_string(&code->bytes), code->bytes.count, 0, out);
}

void mf_cpu_unload(mf_device *device, mf_image *image)
{
    (void)device;
    dlclose(image->library);
    mf_symbols_free(&image->symbols);
    free(image);
}

const mf_symbols *mf_cpu_symbols(const mf_image *image)
{
    return &image->symbols;
}

static size_t symbol_of(const mf_image *image, const mf_cpu_kernel *kernel)
{
    for (size_t i = 0; kernel && i < image->symbols.count; i++) {
        if ((uintptr_t)image->symbols.items[i].address == (uintptr_t)kernel->run)
            return i;
    }
    return MF_NO_SYMBOL;
}

static const char *name_of(const mf_cpu_function *function)
{
    return function->kernel ? function->kernel->name : MF_GENERATED_NAME;
}

mf_status mf_cpu_image_function(mf_device *device, mf_image *image, size_t index, mf_function *out,
                                const uint64_t **codes, size_t *code_count)
{
    (void)device;
    if (index >= image->function_count)
        return mf_fail(MF_INVALID_VALUE, "the compiled code has no kernel %zu", index);
    const mf_cpu_kernel *kernel = image->functions[index].kernel;
    *out = (mf_function){.handle = &image->functions[index],
                         .name = name_of(&image->functions[index]),
                         .max_threads = kernel ? kernel->max_threads : MF_CPU_MAX_THREADS,
                         .max_shared_bytes = MF_CPU_MAX_SHARED_BYTES,
                         .symbols = &image->symbols,
                         .symbol = symbol_of(image, kernel)};
    *codes = kernel ? (const uint64_t *)kernel->codes : NULL;
    *code_count = kernel ? kernel->code_count : 0;
    return MF_OK;
}

mf_status mf_cpu_function_named(mf_device *device, mf_image *image, const char *name,
                                const mf_parameter *parameters, size_t count, mf_function *out)
{
    (void)parameters;
    const uint64_t *codes;
    for (size_t i = 0; i < image->function_count; i++) {
        if (strcmp(name_of(&image->functions[i]), name) == 0)
            return mf_cpu_image_function(device, image, i, out, &codes, &count);
    }
    return mf_fail(MF_INVALID_VALUE, "the code has no kernel named %s", name);
}

mf_status mf_cpu_check_call(const mf_kernel_call *call)
{
    const mf_cpu_function *function = call->function->handle;
    const uint32_t *block = call->shape.block;
    if (function->generated)
        return MF_OK;
    double threads = (double)block[0] * block[1] * block[2];
    if (threads < 1 || threads > call->function->max_threads)
        return mf_fail(MF_INVALID_VALUE, "a block of %s has 1 to %u threads, not %.0f",
                       function->kernel->name, call->function->max_threads, threads);
    if (call->shape.shared_bytes > MF_CPU_MAX_SHARED_BYTES)
        return mf_fail(MF_INVALID_VALUE, "%s may have %d bytes of shared memory, not %u",
                       function->kernel->name, MF_CPU_MAX_SHARED_BYTES, call->shape.shared_bytes);
    return MF_OK;
}
