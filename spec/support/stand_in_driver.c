/* A libcuda.so.1 that describes GPUs and runs nothing: it refuses to load code, and lets most other
 * calls pass. The environment says what it plays:
 *
 *     DRIVER      its version, as in cuda.h; by default that of the header
 *     INIT        what cuInit returns
 *     GPUS        a letter for each GPU, which is also its UUID; by default "a"
 *     CAPABILITY  of the first GPU; by default 90, which the others have
 *     LOADS       if 1, it copies memory, takes code of generated kernels, and prints its kind and
 *                 the nodes of graphs
 *     WORK        if set, events stay pending until end_work(), and then give this result */
#include <cuda.h>
#include <elf.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int setting(const char *name, int otherwise)
{
    const char *value = getenv(name);
    return value ? (int)strtol(value, NULL, 10) : otherwise;
}

static const char *gpus(void)
{
    const char *letters = getenv("GPUS");
    return letters ? letters : "a";
}

CUresult cuInit(unsigned flags)
{
    (void)flags;
    return (CUresult)setting("INIT", CUDA_SUCCESS);
}

CUresult cuDriverGetVersion(int *version)
{
    *version = setting("DRIVER", CUDA_VERSION);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    *uuid = (CUuuid){{gpus()[device]}};
    return CUDA_SUCCESS;
}

static CUresult get_count(int *count)
{
    *count = (int)strlen(gpus());
    return CUDA_SUCCESS;
}

static CUresult get_name(char *name, int size, CUdevice device)
{
    snprintf(name, (size_t)size, "Stand-in %c", gpus()[device]);
    return CUDA_SUCCESS;
}

static CUresult get_memory(size_t *bytes)
{
    *bytes = (size_t)1 << 30;
    return CUDA_SUCCESS;
}

static CUresult get_attribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    int capability = device == 0 ? setting("CAPABILITY", 90) : 90;
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? capability / 10
             : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? capability % 10
                                                                         : 1;
    if (attribute == CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH)
        *value = capability >= 90;
    if (attribute == CU_DEVICE_ATTRIBUTE_MPS_ENABLED)
        *value = 0;
    if (attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        *value = (capability == 90 ? 227 : 99) << 10;
    if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        *value = capability == 90 ? 132 : 20;
    return CUDA_SUCCESS;
}

static CUresult retain_context(CUcontext *context)
{
    static char primary;
    *context = (CUcontext)&primary;
    return CUDA_SUCCESS;
}

static CUresult name_error(CUresult error, const char **name)
{
    *name = error == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH ? "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" : NULL;
    return CUDA_SUCCESS;
}

static CUresult describe_error(CUresult error, const char **meaning)
{
    *meaning = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "error 700" : NULL;
    return CUDA_SUCCESS;
}

/* Nothing frees it. */
static CUresult allocate(void **memory, size_t bytes)
{
    *memory = calloc(1, bytes);
    return *memory ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* A library is the size of its one kernel's one parameter, and a kernel is its library. */
static CUresult load_library(size_t *library, const char *code)
{
    static const char cubin_parameter[] = {0x04, 0x17, 0x0c, 0x00};
    if (code[0] == '\x7f') {
        Elf64_Ehdr header;
        memcpy(&header, code, sizeof header);
        const char *record = memmem(code, header.e_shoff, cubin_parameter, sizeof cubin_parameter);
        uint32_t last_word;
        memcpy(&last_word, record + 12, sizeof last_word);
        *library = last_word >> 18;
        puts("loaded a cubin");
    } else {
        const char *parameter = strstr(code, "mf_generated_param_0[");
        *library = parameter ? strtoul(strchr(parameter, '[') + 1, NULL, 10) : 1;
        printf("loaded PTX for %.5s\n", strstr(code, ".target ") + strlen(".target "));
    }
    return CUDA_SUCCESS;
}

static CUresult get_kernel(size_t *kernel, size_t library)
{
    *kernel = library;
    return CUDA_SUCCESS;
}

static CUresult get_kernel_name(const char **name)
{
    *name = "mf_generated";
    return CUDA_SUCCESS;
}

static CUresult get_kernel_attribute(int *value, CUfunction_attribute attribute)
{
    *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
    return CUDA_SUCCESS;
}

static CUresult get_parameter(size_t kernel, size_t index, size_t *offset, size_t *size)
{
    *offset = 0;
    *size = kernel;
    return index == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* Blocks on a multiprocessor, or clusters. */
static CUresult get_occupancy(int *count)
{
    *count = 1;
    return CUDA_SUCCESS;
}

static CUresult add_node(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                         const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *parameters)
{
    static CUgraph body;
    (void)node, (void)graph, (void)after, (void)edges, (void)count;
    if (parameters->type == CU_GRAPH_NODE_TYPE_KERNEL)
        printf("a node of %u blocks\n", parameters->kernel.gridDimX);
    if (parameters->type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
        parameters->conditional.phGraph_out = &body;
        puts("a conditional node");
    }
    return CUDA_SUCCESS;
}

static CUresult copy(void *target, const void *source, size_t bytes)
{
    memmove(target, source, bytes);
    return CUDA_SUCCESS;
}

static atomic_bool work_has_ended;

void end_work(void);

void end_work(void)
{
    work_has_ended = true;
}

/* An event is the address of one of these, by whether a wait for it would sleep. */
static char spinning_event;
static char sleeping_event;

static CUresult create_event(CUevent *event, unsigned flags)
{
    *event = (CUevent)(flags & CU_EVENT_BLOCKING_SYNC ? &sleeping_event : &spinning_event);
    return CUDA_SUCCESS;
}

static CUresult query_event(void)
{
    return getenv("WORK") && !work_has_ended ? CUDA_ERROR_NOT_READY : (CUresult)setting("WORK", 0);
}

/* Refuses to spin. */
static CUresult synchronize_event(CUevent event)
{
    while (query_event() == CUDA_ERROR_NOT_READY) {
        if (event != (CUevent)&sleeping_event)
            return CUDA_ERROR_NOT_SUPPORTED;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return query_event();
}

static CUresult pass(void)
{
    return CUDA_SUCCESS;
}

static CUresult refuse(void)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

/* The parameters are named as in cuda.h. */
CUresult cuGetProcAddress_v2(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *symbolStatus)
{
    static const struct {
        const char *name;
        void *address;
    } functions[] = {
        {"cuInit", cuInit},
        {"cuDeviceGet", cuDeviceGet},
        {"cuDeviceGetCount", get_count},
        {"cuDeviceGetName", get_name},
        {"cuDeviceTotalMem", get_memory},
        {"cuDeviceGetAttribute", get_attribute},
        {"cuDevicePrimaryCtxRetain", retain_context},
        {"cuMemAlloc", allocate},
        {"cuMemHostAlloc", allocate},
        {"cuLibraryLoadData", refuse},
        {"cuGetErrorName", name_error},
        {"cuGetErrorString", describe_error},
        {"cuEventCreate", create_event},
        {"cuEventQuery", query_event},
        {"cuEventSynchronize", synchronize_event},
    };
    static const struct {
        const char *name;
        void *address;
    } loading[] = {
        {"cuLibraryLoadData", load_library},
        {"cuLibraryGetKernel", get_kernel},
        {"cuKernelGetName", get_kernel_name},
        {"cuKernelGetAttribute", get_kernel_attribute},
        {"cuKernelGetParamInfo", get_parameter},
        {"cuMemcpyAsync", copy},
        {"cuGraphAddNode", add_node},
        {"cuOccupancyMaxActiveClusters", get_occupancy},
        {"cuOccupancyMaxActiveBlocksPerMultiprocessor", get_occupancy},
    };
    (void)cudaVersion;
    (void)flags;
    if (symbolStatus)
        *symbolStatus = CU_GET_PROC_ADDRESS_SUCCESS;
    *pfn = pass;
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        if (strcmp(symbol, functions[i].name) == 0)
            *pfn = functions[i].address;
    }
    for (size_t i = 0; setting("LOADS", 0) && i < sizeof loading / sizeof *loading; i++) {
        if (strcmp(symbol, loading[i].name) == 0)
            *pfn = loading[i].address;
    }
    return CUDA_SUCCESS;
}
