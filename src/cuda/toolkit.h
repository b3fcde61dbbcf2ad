/* The CUDA Toolkit: where NVRTC and the headers are, and NVRTC's functions. Finding it is cheap and
 * opening it is not, so a run that finds all its kernels in the disk cache only finds it. */
#ifndef MF_CUDA_TOOLKIT_H
#define MF_CUDA_TOOLKIT_H

#include <limits.h>
#include <nvrtc.h>

#include "base/error.h"

enum {
    MF_LEAST_CAPABILITY = 60
};

typedef struct mf_toolkit {
    char library[PATH_MAX];
    char headers[PATH_MAX]; /* empty if there are none */
    char cccl[PATH_MAX];    /* where cuda/std and CUB are, which may be `headers` */
    int version;            /* 12040 for 12.4 */
    long long size;         /* of the library */
    long long modified;
} mf_toolkit;

mf_status mf_toolkit_find(const mf_toolkit **out);

/* Fails, with the cause and the remedy, unless kernels can be compiled for this GPU. */
mf_status mf_toolkit_check(const mf_device_info *gpu);

#define MF_NVRTC_FUNCTIONS(X)                                                                      \
    X(AddNameExpression)                                                                           \
    X(CompileProgram)                                                                              \
    X(CreateProgram)                                                                               \
    X(DestroyProgram)                                                                              \
    X(GetCUBIN)                                                                                    \
    X(GetCUBINSize)                                                                                \
    X(GetErrorString)                                                                              \
    X(GetLoweredName)                                                                              \
    X(GetNumSupportedArchs)                                                                        \
    X(GetPTX)                                                                                      \
    X(GetPTXSize)                                                                                  \
    X(GetProgramLog)                                                                               \
    X(GetProgramLogSize)                                                                           \
    X(GetSupportedArchs)                                                                           \
    X(Version)

/* Filled in by mf_nvrtc_open, and constant from then on. */
extern struct mf_nvrtc {
#define MF_DECLARE(name) __typeof__(nvrtc##name) *(name);
    MF_NVRTC_FUNCTIONS(MF_DECLARE)
#undef MF_DECLARE
    /* NULL in an older NVRTC, whose compiles cannot be cancelled. */
    nvrtcResult (*SetFlowCallback)(nvrtcProgram, int (*cancels)(void *, void *), void *payload);
} mf_nvrtc;

mf_status mf_nvrtc_open(void);

#endif
